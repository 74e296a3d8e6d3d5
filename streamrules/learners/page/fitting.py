"""`fit_page`: the one way from a sample of rows to a one-page card."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamrules import arguments
from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import position_of
from streamrules.data.schema import name_key
from streamrules.data.values import FeatureName, Label, format_value
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page import search
from streamrules.learners.page.lines import BinnedFeature, FeatureLines, bins_of
from streamrules.learners.page.rows import TrainingRows, check_two_classes, training_rows
from streamrules.learners.page.search import Draft, PooledRows, Units
from streamrules.logs.recipe import Recipe, running_counts
from streamrules.ordinal import ordering
from streamrules.rules import Condition, Operator, Points, Rule, RuleSet, ScaledPoints
from streamrules.rules.card.layout import NAMES_PER_LINE, bounds
from streamrules.rules.population import population_of
from streamrules.rules.scoring import Columns
from streamrules.streams.sampling import Sample, Sampler

USUAL_SCALE: c.ScoreScale = (600, 50, 20)
_Directions = Mapping[FeatureName, int]
_Test = tuple[tuple[Condition, ...], list[int]]  # A line's conditions, and the bins they cover.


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
    like: RuleSet | None = None,
    weights_are_counts: bool = False,
    quiet: bool = False,
) -> RuleSet:
    """Fit a one-page card to a sample, with checked arguments that are as for `fit_card`.

    `recipe` names the positive class and the keys with a history; the card does not keep it.
    `highest_class` overrules which class the directions are about. With `weights_are_counts`, a
    weight is so many rows. With `quiet`, too few rows bring no warning.
    """
    positive = recipe.positive
    if like is not None and isinstance(like.combination, ScaledPoints):
        old = like.combination
        positive = like.classes[1 - old.favoured]
        scale = (old.score, old.odds, old.double) if scale == USUAL_SCALE else scale
    rows = training_rows(sample, positive, weights_are_counts, recipe, like)
    are_ordered = rows.classes and not any(isinstance(label, str) for label in rows.classes)
    if highest_class is None and recipe.positive is None and are_ordered:
        highest_class = rows.classes[-1]
    directions = _directions(monotonic_cst, rows, highest_class)
    units = search.units_of(rows, scale)

    if like is not None:
        rules = _refitted_rules(like, rows, units, directions)
        card = _card(rules, rows, units, sample, like.page)
        return replace(card, costs=like.costs, exact=like.exact)
    rules = _searched_rules(rows, units, directions, lines, recipe)
    card = _card(rules, rows, units, sample, page=True)
    if not quiet:
        _warn_if_short(card, rows)
    return card


def _directions(
    monotonic_cst: ordering.Directions | None, rows: TrainingRows, highest_class: Label
) -> _Directions:
    """Return each number's direction for `rows.outcomes`, given that for `highest_class`."""
    if monotonic_cst is None:
        return {}
    stated = ordering.checked_directions(monotonic_cst)
    sign = 1 if highest_class is None or highest_class == rows.classes[rows.positive] else -1
    directions = {}
    for name, direction in ordering.by_name(stated, list(rows.columns)).items():
        if name not in rows.columns:
            raise unknown("feature with a direction", name, rows.columns)
        if not isinstance(rows.columns[name], Categorical):
            directions[name] = sign * direction
        elif direction and not isinstance(stated, int):
            raise ordering.unordered_feature(name)
    return directions


def _searched_rules(
    rows: TrainingRows, units: Units, directions: _Directions, lines: int, recipe: Recipe
) -> list[Rule]:
    """Search for the best rules that print in so many lines."""
    columns, counts = dict(rows.columns), rows.weights if rows.weights_are_counts else None
    for name in running_counts(recipe.history):
        if isinstance(column := columns.get(name), np.ndarray):
            columns[name] = np.minimum(column, c.LARGEST_COUNT)
    features = [bins_of(name, columns[name], counts) for name in sorted(columns, key=name_key)]
    features = [bins for bins in features if bins.codes.min() < bins.codes.max()]
    by_place = [directions.get(bins.feature, 0) for bins in features]
    draft = search.LineSearch(units.for_lines, features, by_place, units.reach).within(lines)
    return _written_rules(draft, features, units, rows.shares)


def _warn_if_short(card: RuleSet, rows: TrainingRows) -> None:
    """Say so if the rows were too few for a full card, or gave no lines at all."""
    count, what = rows.weights.sum() if rows.weights_are_counts else len(rows.outcomes), "rows"
    if rows.classes:
        sizes = np.bincount(
            rows.outcomes.astype(int), rows.weights if rows.weights_are_counts else None
        )
        rarer = rows.classes[rows.positive if sizes.argmin() else 1 - rows.positive]
        count, what = sizes.min(), f"rows of the class {format_value(rarer)}"
    if count < c.FEW_OUTCOMES:
        warn(
            f"there are only {count:,.0f} {what} to fit to, so the card has only the "
            f"{card.n_lines} lines that luck cannot explain; more rows may bring more"
        )
    elif not len(card):
        warn("the card has no lines: no feature does better than luck would on these rows")


def _refitted_rules(
    card: RuleSet, rows: TrainingRows, units: Units, directions: _Directions
) -> list[Rule]:
    """Return a card's rules with new points, which stay as they were where rows are few."""
    if any(position_of(label, card.classes) is None for label in rows.classes):
        raise InputError(f"the card's classes are {card.classes}, not {rows.classes}")
    if absent := [name for name in card.features() if name not in rows.columns]:
        raise InputError(f"the card's lines need {listing(absent)}, which these rows lack")
    columns, free = Columns(rows.columns, len(rows.outcomes), card, exact=True), _free_rules(card)
    values = [columns.values(card[place]) for place in free]
    pooled = PooledRows(units.for_points, (pd.factorize(by_row)[0] for by_row in values))
    scale = card.combination
    factor = -scale.per_logit if isinstance(scale, ScaledPoints) else units.factor
    old_points = np.array([card[place].points[0] for place in free]) / factor
    bases, ridges = units.for_points.first_bases(), np.full(len(free), c.RIDGE)
    earned = [by_row[pooled.rows] for by_row in values]
    fitted, _ = pooled.fit(earned, ridges, np.append(bases, 0 * old_points), old_points)

    points = np.zeros(len(card))
    points[free] = fitted[len(bases) :]
    shares = np.array([rows.shares @ columns.covered(rule) for rule in card])
    for name in filter(directions.get, card.features()):
        _make_monotone(card, name, directions[name] > 0, points, shares)
    return [
        Rule(rule.conditions, Points((units.written(new),), rule.slope), _support(share))
        for rule, new, share in zip(card, units.rounded(points), shares.tolist(), strict=True)
    ]


def _free_rules(card: RuleSet) -> list[int]:
    """Return the places of all rules but each number's neutral range, which stays at 0."""
    neutral: dict[FeatureName, int] = {}
    for place in sorted(range(len(card)), key=lambda place: card[place].support or 0):
        if card.page and _is_range(card[place]) and not any(card[place].points):
            neutral[card[place].features[0]] = place
    return [place for place in range(len(card)) if place not in neutral.values()]


def _is_range(rule: Rule) -> bool:
    kinds = {test.operator for test in rule.conditions}
    allowed = {Operator.ABOVE, Operator.AT_MOST, Operator.PRESENT}
    return len(rule.features) == 1 and not rule.slope and kinds <= allowed


def _make_monotone(
    card: RuleSet, name: FeatureName, rising: bool, points: Floats, shares: Floats
) -> None:
    """Change the points of a feature's ranges, in place, to the nearest that rise or fall."""
    from scipy.optimize import isotonic_regression  # It is slow to import, and seldom needed.

    if not card.page:
        raise InputError(f"with {option('like')}, only a one-page card can be given directions")

    def start(place: int) -> float:
        lows = [test.value for test in card[place].conditions if test.operator is Operator.ABOVE]
        return max(lows, default=-np.inf)

    places = [place for place, rule in enumerate(card) if rule.features == (name,)]
    ranges = sorted((place for place in places if _is_range(card[place])), key=start)
    fit = isotonic_regression(points[ranges], weights=shares[ranges] + 1e-9, increasing=rising)
    points[ranges] = fit.x
    free = _free_rules(card)
    points[places] -= sum(points[place] for place in places if place not in free)


def _written_rules(
    draft: Draft, features: Sequence[BinnedFeature], units: Units, shares: Floats
) -> list[Rule]:
    """Return the rules of a draft's final fit, the most important feature first."""
    while True:
        draft = search.fitted_together(units.for_points, features, draft)
        lines, points = dict(draft.lines), dict(draft.points)
        for place, fitted in draft.lines.items():
            if pair := _needless_pair(fitted, points[place], units):
                lines[place] = _joined(fitted, *pair)
                points[place] = np.delete(points[place], max(pair))
        lines = {place: kept for place, kept in lines.items() if len(kept.ridges) > 1}
        if all(lines.get(place) is fitted for place, fitted in draft.lines.items()):
            break
        draft = draft._replace(lines=lines, points=points)
    written = [_rules_of_feature(features[i], lines[i], points[i], units, shares) for i in lines]
    return [rule for _, rules in sorted(written, key=lambda pair: -pair[0]) for rule in rules]


def _card(
    rules: Sequence[Rule], rows: TrainingRows, units: Units, sample: Sample, page: bool
) -> RuleSet:
    """Give rounded rules the base that suits them, and a summary of the rows."""
    card = RuleSet(tuple(rules), Rule((), Points((0,))), rows.classes, units.combination, page=page)
    used = {name: rows.columns[name] for name in card.features()}
    numeric = tuple(name for name in used if not isinstance(used[name], Categorical))
    card = replace(card, numeric=numeric)
    totals = Columns(used, len(rows.outcomes), card, exact=True).totals()[:, 0]
    pooled = PooledRows(units.for_points, [pd.factorize(totals)[0]])
    offset = totals[pooled.rows] / units.factor
    bases, _ = pooled.fit([], np.zeros(0), units.for_points.first_bases(), offset=offset)
    base = units.written(search.recent_base(bases) * units.factor + units.shift)

    share = float(rows.shares @ rows.outcomes)
    class_shares = [1 - share, share][:: 1 if rows.positive else -1] if rows.classes else []
    population = population_of(card, used, rows.shares, rows.outcomes, class_shares, sample.n_rows)
    population = replace(population, period=sample.period)
    return replace(card, fallback=Rule((), Points((base,))), population=population)


def _needless_pair(lines: FeatureLines, points: Floats, units: Units) -> tuple[int, int] | None:
    """Find neighbours whose points go the wrong way, or two lines under a point apart."""
    least = 10.0**-units.decimals / abs(units.factor) * 1.001
    for line, sign in enumerate(lines.steps):
        if sign * (points[line + 1] - points[line]) < least:
            return line, line + 1
    for first, second in itertools.combinations(range(len(points)), 2):
        are_ranges = second <= len(lines.steps)
        is_missing = first and not lines.steps and (lines.of_bin[:-1] != second).all()
        if not (are_ranges or is_missing) and abs(points[first] - points[second]) < least:
            return first, second
    return None


def _joined(lines: FeatureLines, first: int, second: int) -> FeatureLines:
    """Merge a feature's second line into its first."""
    of_bin = np.where(lines.of_bin == second, first, lines.of_bin - (lines.of_bin > second))
    steps = lines.steps
    if second <= len(steps):
        steps = (*steps[:first], *steps[second:])
    return FeatureLines(of_bin, np.delete(lines.ridges, second), lines.n_printed, steps)


def _rules_of_feature(
    bins: BinnedFeature, lines: FeatureLines, points: Floats, units: Units, shares: Floats
) -> tuple[float, list[Rule]]:
    """Return a feature's importance and its rules. What no rule covers must be worth 0."""
    by_bin, missing = bins.sums(shares), int(lines.of_bin[-1])
    by_line, apart = lines.sums(by_bin), missing not in lines.of_bin[:-1]
    zero = 0  # The line that gets 0 points.
    if bins.cuts is not None:
        zero = int(by_line[: len(lines.steps) + 1].argmax()) if apart or not by_bin[-1] else missing
    printed = units.rounded(points - points[zero])
    tests = list(_ranges(bins, lines) if bins.cuts is not None else _groups(bins, lines, printed))
    if apart:
        tests.append(((Condition(bins.feature, Operator.MISSING),), [bins.size - 1]))
    rules = []
    for conditions, covered in tests:
        worth = units.written(printed[lines.of_bin[covered[0]]])
        rules.append(Rule(conditions, Points((worth,)), _support(float(by_bin[covered].sum()))))
    return float(by_line @ (points - by_line @ points) ** 2), rules


def _ranges(bins: BinnedFeature, lines: FeatureLines) -> Iterator[_Test]:
    ends = [-math.inf, *(bins.cuts or ()), math.inf]
    for line in range(len(lines.steps) + 1):
        covered = np.flatnonzero(lines.of_bin[:-1] == line).tolist()
        yield bounds(bins.feature, ends[covered[0]], ends[covered[-1] + 1]), covered


def _groups(bins: BinnedFeature, lines: FeatureLines, printed: Floats) -> Iterator[_Test]:
    for line in np.argsort(-printed[1:], kind="stable") + 1:
        group = np.flatnonzero(lines.of_bin[:-2] == line).tolist()
        for start in range(0, len(group), NAMES_PER_LINE):
            covered = group[start : start + NAMES_PER_LINE]
            names = tuple(bins.categories[code] for code in covered)
            test = (Operator.ONE_OF, names) if names[1:] else (Operator.EQUALS, names[0])
            yield (Condition(bins.feature, *test),), covered


def _support(share: float) -> float:
    return min(round(share, 5), 1.0)
