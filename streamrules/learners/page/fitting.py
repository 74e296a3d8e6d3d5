"""`fit_page`: the one way from a sample of rows to a one-page card."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from streamrules import arguments
from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import position_of
from streamrules.data.schema import name_key
from streamrules.data.values import FeatureName, Label, format_value
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.learners.page import constants as c
from streamrules.learners.page import search, shaping, writing
from streamrules.learners.page.bins import BinnedFeature, OfEvents, bins_of
from streamrules.learners.page.candidates import candidates
from streamrules.learners.page.habits import habits_of
from streamrules.learners.page.review import refitted_rules, warn_if_reversed, with_missing_in_place
from streamrules.learners.page.rows import TrainingRows, check_two_classes, training_rows
from streamrules.learners.page.search import PooledRows, Units
from streamrules.learners.page.shaping import Brief
from streamrules.learners.page.writing import Directions
from streamrules.logs.recipe import Recipe, running_counts
from streamrules.ordinal import ordering
from streamrules.rules import Points, Rule, RuleSet, ScaledPoints
from streamrules.rules.design import DIRECTIONS, Design, FeatureDesign, as_text, place
from streamrules.rules.population import population_of
from streamrules.rules.scoring import Columns
from streamrules.streams.sampling import Sample, Sampler

USUAL_SCALE: c.ScoreScale = (600, 50, 20)


def checked_lines(lines: object) -> int:
    """Accept a budget of printed lines."""
    return arguments.whole("lines", lines, 2, c.MOST_LINES)


def checked_scale(scale: Any) -> c.ScoreScale:
    """Accept a score, its odds, and the points that double them."""
    try:
        score, odds, double = scale
    except (TypeError, ValueError):
        raise InputError(f"scale needs three numbers, such as 600,50,20, not {scale!r}") from None
    return (
        arguments.number("the scale's score", score),
        arguments.number("the scale's odds", odds, 0, above=True),
        arguments.number("the scale's points to double the odds", double, 0, above=True),
    )


def page_sample(blocks: Iterable[Block], numeric: bool) -> Sample | None:
    """Draw the sample that a page is fitted to. A third class is refused as soon as it comes."""
    sampler = Sampler(c.MOST_ROWS, numeric, c.MOST_CELLS)
    for block in blocks:
        sampler.add(block)
        check_two_classes(sampler.classes.by_code)
    return sampler.sample()


def fit_page(
    sample: Sample,
    recipe: Recipe,
    *,
    lines: int,
    scale: c.ScoreScale = USUAL_SCALE,
    monotonic_cst: ordering.Directions | None = None,
    highest_class: Label = None,
    brief: Brief = shaping.NO_BRIEF,
    weights_are_counts: bool = False,
    quiet: bool = False,
) -> RuleSet:
    """Fit a one-page card to a sample, with checked arguments that are as for `fit_card`.

    `recipe` names the positive class and the keys with a history; the card does not keep it.
    `highest_class` overrules which class `monotonic_cst` is about. With `weights_are_counts`, a
    weight is so many rows. With `quiet`, too few rows bring no warning, and there are no
    `candidates`. The card has no `cutoffs` yet.
    """
    positive, earlier, like = recipe.positive, brief.earlier, brief.like
    if earlier is not None and isinstance(old := earlier.combination, ScaledPoints):
        positive, old_scale = earlier.classes[1 - old.favoured], (old.score, old.odds, old.double)
        is_locked = brief.is_inherited and earlier.blueprint.has_points
        if is_locked and scale not in (USUAL_SCALE, old_scale):
            raise InputError(
                f"the card's design has points on its own scale; leave out {option('scale')}"
            )
        scale = old_scale if scale == USUAL_SCALE else scale
    rows = training_rows(sample, positive, weights_are_counts, recipe, earlier)
    units = search.units_of(rows, scale)
    # As for monotonic_cst, a direction is about the greater of two numbers or booleans.
    are_ordered = rows.classes and not any(isinstance(label, str) for label in rows.classes)
    sign = -1 if recipe.positive is None and are_ordered and not rows.positive else 1
    is_highest = highest_class is None or highest_class == rows.classes[rows.positive]
    stated = _directions(
        monotonic_cst, rows, 1 if highest_class is None else sign * (2 * is_highest - 1)
    )
    with place(brief.name):
        written = shaping.for_rows(brief, stated, rows, recipe, units, sign)
        design = Design.of(written) if written else Design()
        policy, borne_out = _policy(design, rows, units, brief)
    fit = _PageFit(rows, units, recipe, design, sign)
    if like is not None:
        rules, is_page = fit.reviewed(like, borne_out), like.page
    else:
        names = shaping.allowed(design, recipe, list(rows.columns))
        rules, is_page = fit.searched(names, borne_out, lines, brief), True

    card = _card([*rules, *policy], [*rules, *borne_out], rows, units, sample)
    card = replace(card, page=is_page, design_text=as_text(written))
    card = with_missing_in_place(card, like)
    if earlier is not None:
        card = replace(card, costs=earlier.costs, exact=earlier.exact * brief.keeps_lines)
    if quiet:
        return card
    if like is not None:
        warn_if_reversed(like, card, sign)
    else:
        _warn_if_short(card, rows)
    has_room = not brief.keeps_lines and card.n_lines + 2 <= lines
    habits = habits_of(card, sample.block.columns, len(sample.block))
    considered = candidates(card, rows, recipe, brief, has_room)
    return card.with_record(candidates=considered, habits=habits)


def _directions(
    monotonic_cst: ordering.Directions | None, rows: TrainingRows, sign: int
) -> Directions:
    """Return the direction that is stated for each number, times a sign."""
    if monotonic_cst is None:
        return {}
    stated, directions = ordering.checked_directions(monotonic_cst), {}
    for name, direction in ordering.by_name(stated, list(rows.columns)).items():
        if name not in rows.columns:
            raise unknown("feature with a direction", name, rows.columns)
        if not isinstance(rows.columns[name], Categorical):
            directions[name] = sign * direction
        elif direction and not isinstance(stated, int):
            raise ordering.unordered_feature(name)
    return directions


def _policy(
    design: Design, rows: TrainingRows, units: Units, brief: Brief
) -> tuple[list[Rule], list[Rule]]:
    """Return the design's rules, and those of them that the rest is fitted around.

    Any other is far harsher than the rows bear out. Fitted lines would cancel it, and it would
    spoil the chances of the rows that it does not cover. So it is laid on top of the card.
    """
    policy, borne_out = [], []
    for number, stated in enumerate(design.rules):
        rule = Rule(stated.conditions, Points((writing.as_stated(stated.points or 0),)))
        covered = _columns([rule], rows, units).covered(rule)
        if not (covered.any() or brief.is_inherited):
            seen = shaping.about_values(rule.features, rows)
            warn(f"{brief.name}: rules[{number}] applies to no row; {seen}")
        policy.append(replace(rule, support=writing.support(float(rows.shares @ covered))))
        pooled = PooledRows(units.for_points, [covered.astype(np.int64)])
        start = np.append(units.for_points.first_bases(), 0)
        effect = pooled.fit([covered[pooled.rows]], np.array([c.RIDGE]), start)[0][-1]
        claim = rule.points[0] / units.factor
        if claim and (claim - effect) * np.sign(claim) <= c.BORNE_OUT:
            borne_out.append(rule)
    return policy, borne_out


class _PageFit:
    """Finds the rules of a card's features, within a design and around rules held still."""

    def __init__(
        self, rows: TrainingRows, units: Units, recipe: Recipe, design: Design, sign: int
    ) -> None:
        self._rows, self._units, self._recipe, self._design = rows, units, recipe, design
        self._directions = {
            name: sign * DIRECTIONS.get(design.feature(name).direction or "", 0)
            for name in rows.columns
        }

    def searched(
        self, names: Iterable[FeatureName], held: list[Rule], lines: int, brief: Brief
    ) -> list[Rule]:
        """Search these features for the best rules that print in so many lines, with the policy."""
        features, designs, rows = [], [], self._rows
        points = _columns(held, rows, self._units).totals()[:, 0]
        for name in sorted(names, key=name_key):
            bins = self._bins(name, chosen := self._design.feature(name))
            if bins.codes.min() < bins.codes.max() or chosen.is_kept:
                features.append(bins)
                designs.append(chosen)
                points += writing.locked_points(bins, chosen)[bins.codes] if chosen.points else 0
        n_policy = len(self._design.rules)
        needed = n_policy + sum(map(writing.least_lines, features, designs, repeat(rows.shares)))
        if needed > (c.MOST_LINES if brief.may_grow else lines):
            raise InputError(
                f"{brief.name} needs {needed} lines, but {option('lines', lines)} allows fewer"
            )
        units, budget = self._units.holding(points), max(lines, needed) - n_policy
        return writing.searched_rules(features, designs, self._directions, units, rows, budget)

    def reviewed(self, card: RuleSet, held: list[Rule]) -> list[Rule]:
        """Return a card's rules with new points. Its lines stay, unless the design has others."""
        rows, design = self._rows, self._design
        if any(position_of(label, card.classes) is None for label in rows.classes):
            raise InputError(f"the card's classes are {card.classes}, not {rows.classes}")
        names = shaping.allowed(design, self._recipe, card.features())
        anew = shaping.restated(design, card, list(rows.columns))
        rules = [rule for rule in card.fitted_rules() if {*rule.features} <= {*names} - {*anew}]
        if absent := [name for rule in rules for name in rule.features if name not in rows.columns]:
            raise InputError(
                f"the card's lines need {listing(dict.fromkeys(absent))}, which these rows lack; "
                f"for the card without them, say {option('drop', absent[:1])}"
            )
        locked = []
        if anew:
            old_rules = [*held, *_on_scale(rules, card, self._units)]
            for rule in self.searched(anew, old_rules, c.MOST_LINES, shaping.NO_BRIEF):
                if design.feature(rule.features[0]).points:
                    locked.append(rule)
                else:
                    rules += _on_scale([rule], self._units, card)
        units = self._units.holding(_columns([*held, *locked], rows, self._units).totals()[:, 0])
        numeric = _numbers_among(rules, rows)
        kept = replace(card, rules=tuple(rules), design_text="", numeric=numeric)
        return [*refitted_rules(kept, rows, units, self._directions), *locked]

    def _bins(self, name: FeatureName, chosen: FeatureDesign) -> BinnedFeature:
        rows, column = self._rows, self._rows.columns[name]
        is_count = name in running_counts(self._recipe.history) and not chosen.is_fixed
        if is_count and isinstance(column, np.ndarray):
            column = np.minimum(column, c.LARGEST_COUNT)
        if name in self._recipe.derived and chosen.special is None:
            chosen = replace(chosen, special=())  # No code hides among what we have worked out.
        is_span = name in self._recipe.history_features and str(name).endswith("_days_since")
        counts = rows.weights if rows.weights_are_counts else None
        if (feature := self._recipe.event_features.get(name)) is None:
            return bins_of(name, column, counts, chosen, is_span)
        owners = rows.owners.get(feature.key)
        of_events = OfEvents(feature.intricacy, feature.is_span, owners, rows.stretches)
        return bins_of(name, column, counts, chosen, feature.is_span)._replace(of_events=of_events)


def _on_scale(rules: list[Rule], source: RuleSet | Units, target: RuleSet | Units) -> list[Rule]:
    """Return rules whose points are on one scale with their points on another."""
    old, new = source.combination, target.combination
    ratio: float = 1
    if isinstance(old, ScaledPoints) and isinstance(new, ScaledPoints):
        ratio = new.double / old.double
    return [replace(rule, outcome=Points((rule.points[0] * ratio,), rule.slope)) for rule in rules]


def _numbers_among(rules: Sequence[Rule], rows: TrainingRows) -> tuple[FeatureName, ...]:
    used = dict.fromkeys(name for rule in rules for name in rule.features)
    return tuple(name for name in used if not isinstance(rows.columns[name], Categorical))


def _without_base(rules: Sequence[Rule], rows: TrainingRows, units: Units) -> RuleSet:
    card = RuleSet(tuple(rules), Rule((), Points((0,))), rows.classes, units.combination)
    return replace(card, numeric=_numbers_among(rules, rows))


def _columns(rules: Sequence[Rule], rows: TrainingRows, units: Units) -> Columns:
    """Return the rows, ready to be scored by some rules."""
    return Columns(rows.columns, len(rows.outcomes), _without_base(rules, rows, units), exact=True)


def _warn_if_short(card: RuleSet, rows: TrainingRows) -> None:
    """Say so if the rows were too few for a full card, or gave no lines at all."""
    counts = rows.weights if rows.weights_are_counts else np.ones(len(rows.outcomes))
    count, which = counts.sum(), ""
    if rows.classes:
        sizes = np.bincount(rows.outcomes.astype(int), counts)
        rarer = rows.classes[rows.positive if sizes.argmin() else 1 - rows.positive]
        count, which = sizes.min(), f" of the class {format_value(rarer)}"
    if count < c.FEW_OUTCOMES:
        few = "is only 1 row" if round(count) == 1 else f"are only {count:,.0f} rows"
        warn(
            f"there {few}{which} to fit to, so the card has only the "
            f"{card.n_lines} lines that luck cannot explain; more rows may bring more"
        )
    elif not len(card):
        warn("the card has no lines: no feature does better than luck would on these rows")


def _card(
    rules: Sequence[Rule], fitted: Sequence[Rule], rows: TrainingRows, units: Units, sample: Sample
) -> RuleSet:
    """Give rounded rules the base that suits the `fitted` ones, and a summary of the rows."""
    objective = units.holding(_columns(fitted, rows, units).totals()[:, 0]).for_points
    bases, _ = PooledRows(objective, []).fit([], np.zeros(0), objective.first_bases())
    base = units.written(search.recent_base(bases) * units.factor + units.shift)

    card = _without_base(rules, rows, units)
    used = {name: rows.columns[name] for name in card.features()}
    share = float(rows.shares @ rows.outcomes)
    class_shares = [1 - share, share][:: 1 if rows.positive else -1] if rows.classes else []
    population = population_of(card, used, rows.shares, rows.outcomes, class_shares, sample.n_rows)
    population = replace(population, period=sample.period)
    return replace(card, fallback=Rule((), Points((base,))), population=population)
