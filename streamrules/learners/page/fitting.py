"""Fitting a page to rows, or new points to the lines of a signed card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

from streamrules import arguments
from streamrules.data.block import Block, Categorical
from streamrules.data.meaning import position_of
from streamrules.data.schema import name_key
from streamrules.data.values import FeatureName, Label, spell
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page import writing
from streamrules.learners.page.bins import bins_of
from streamrules.learners.page.points import USUAL_SCALE as USUAL_SCALE
from streamrules.learners.page.points import Cells, Scale, Units, recent_base, units_of
from streamrules.learners.page.points import checked_scale as checked_scale
from streamrules.learners.page.rows import Rows, check_two_classes
from streamrules.learners.page.search import Search
from streamrules.logs.recipe import Recipe, running_counts
from streamrules.ordinal import ordering
from streamrules.rules import Operator, Points, Rule, RuleSet, ScaledPoints, spreads
from streamrules.rules.columns import Columns
from streamrules.streams.sampling import Sample, Sampler

MOST_LINES = 200


def checked_lines(lines: Any) -> int:
    return arguments.whole("lines", lines, 2, MOST_LINES)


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
    scale: Scale = USUAL_SCALE,
    monotonic_cst: Any = None,
    highest_class: Label = None,
    like: RuleSet | None = None,
    counted: bool = False,
    quiet: bool = False,
) -> RuleSet:
    """Fit a one-page card to a sample."""
    positive = recipe.positive
    if like is not None and isinstance(signed := like.combination, ScaledPoints):
        positive = like.classes[1 - signed.favoured]
        scale = (signed.score, signed.odds, signed.double) if scale == USUAL_SCALE else scale
    rows = Rows.of(
        sample.block,
        numeric=sample.numeric,
        positive=positive,
        order=sample.places,
        kept=sample.rates,
        n_rows=sample.n_rows,
        counted=counted,
        history=recipe.history,
    )
    if highest_class is None:
        highest_class = rising_class(rows, recipe.positive)
    directions = directions_of(monotonic_cst, rows, highest_class)
    if like is None:
        card = (page_of if quiet else warned_page_of)(rows, lines, scale, directions)
    elif any(position_of(label, like.classes) is None for label in rows.classes):
        raise InputError(f"the card's classes are {like.classes}, not {rows.classes}")
    else:
        card = refitted(like, rows, scale, directions)
    assert card.population is not None
    return replace(card, population=replace(card.population, period=sample.period))


def page_of(rows: Rows, lines: int, scale: Scale, directions: Mapping[Any, int]) -> RuleSet:
    """Return a card of at most so many lines. The directions are those of `Rows.outcomes`."""
    units, counts = units_of(rows, scale), rows.weights if rows.counted else None
    columns = dict(rows.columns)
    for name in running_counts(rows.history):
        if isinstance(own := columns.get(name), np.ndarray):
            columns[name] = np.minimum(own, c.LARGEST_COUNT)
    features = [bins_of(name, columns[name], counts) for name in sorted(columns, key=name_key)]
    features = [bins for bins in features if bins.codes.min() < bins.codes.max()]
    ways = [directions.get(bins.feature, 0) for bins in features]
    draft = Search(units.for_lines, features, ways, units.reach).within(lines)
    return _card(writing.rules_of(draft, features, units, rows.shares), rows, units, page=True)


def warned_page_of(rows: Rows, lines: int, scale: Scale, directions: Mapping[Any, int]) -> RuleSet:
    card = page_of(rows, lines, scale, directions)
    if warning := _warning_about(card, rows):
        warn(warning)
    return card


def refitted(card: RuleSet, rows: Rows, scale: Scale, directions: Mapping[Any, int]) -> RuleSet:
    """Return a card's lines with new points, which stay as they were where rows are few."""
    units = units_of(rows, scale)
    if absent := [name for name in card.features() if name not in rows.columns]:
        raise InputError(f"the card's lines need {listing(absent)}, which these rows lack")
    columns, free = Columns(rows.columns, len(rows.outcomes), card), _free_rules(card)
    values = [columns.values(card[place]) for place in free]
    cells = Cells(units.for_points, (pd.factorize(own)[0] for own in values))
    before = np.array([card[place].outcome.points[0] for place in free])  # type: ignore[union-attr]
    before = before / (units.factor if not card.classes else -card.combination.per_logit)  # type: ignore[attr-defined]
    bases, ridges = units.for_points.first_bases(), np.full(len(free), c.RIDGE)
    earned = [own[cells.rows] for own in values]
    found, _ = cells.fit(earned, ridges, np.append(bases, 0 * before), before)
    points = np.zeros(len(card))
    points[free] = found[len(bases) :]
    shares = np.array([rows.shares @ columns.covered(rule) for rule in card])
    for name in (name for name in card.features() if directions.get(name)):
        _make_monotone(card, name, directions[name], points, shares, free)
    rules = [
        Rule(rule.conditions, Points((units.written(own),), rule.slope), min(round(share, 5), 1.0))
        for rule, own, share in zip(card, units.rounded(points), shares.tolist(), strict=True)
    ]
    return replace(_card(rules, rows, units, card.page), costs=card.costs)


def _free_rules(card: RuleSet) -> list[int]:
    """Return the places of all rules but each number's neutral range, which stays at 0."""
    neutral: dict[FeatureName, int] = {}
    for place in sorted(range(len(card)), key=lambda place: card[place].support or 0):
        if card.page and _is_range(card[place]) and not any(card[place].outcome.given({})):
            neutral[card[place].features[0]] = place
    return [place for place in range(len(card)) if place not in neutral.values()]


def _is_range(rule: Rule) -> bool:
    kinds = {test.operator for test in rule.conditions}
    allowed = {Operator.ABOVE, Operator.AT_MOST, Operator.PRESENT}
    return len(rule.features) == 1 and not rule.slope and kinds <= allowed


def _make_monotone(
    card: RuleSet, name: FeatureName, way: int, points: Floats, shares: Floats, free: list[int]
) -> None:
    if not card.page:
        raise InputError(f"with {option('like')}, only a one-page card can be given directions")

    def start(place: int) -> float:
        lows = [test.value for test in card[place].conditions if test.operator is Operator.ABOVE]
        return max(lows, default=-np.inf)

    own = [place for place, rule in enumerate(card) if rule.features == (name,)]
    chain = sorted((place for place in own if _is_range(card[place])), key=start)
    fit = isotonic_regression(points[chain], weights=shares[chain] + 1e-9, increasing=way > 0)
    points[chain] = fit.x
    points[own] -= sum(points[place] for place in own if place not in free)


def _card(rules: Sequence[Rule], rows: Rows, units: Units, page: bool) -> RuleSet:
    """Give rounded rules the base that suits them, and a summary of the rows."""
    card = RuleSet(tuple(rules), Rule((), Points((0,))), rows.classes, units.combination, page=page)
    used = {name: rows.columns[name] for name in card.features()}
    numeric = tuple(name for name, own in used.items() if not isinstance(own, Categorical))
    card = replace(card, numeric=numeric)
    columns = Columns(used, len(rows.outcomes), card)
    totals = np.zeros(len(columns))
    for rule in rules:
        totals += columns.values(rule) * rule.outcome.points[0]  # type: ignore[union-attr]
    cells, start = (
        Cells(units.for_points, [pd.factorize(totals)[0]]),
        units.for_points.first_bases(),
    )
    bases, _ = cells.fit([], np.zeros(0), start, offset=totals[cells.rows] / units.factor)
    base = units.written(recent_base(bases) * units.factor + units.shift)
    share = float(rows.shares @ rows.outcomes)
    class_shares = [1 - share, share][:: 1 if rows.positive else -1] if rows.classes else []
    population = spreads.population(
        card, used, rows.shares, rows.outcomes, class_shares, rows.n_rows
    )
    return replace(card, fallback=Rule((), Points((base,))), population=population)


def directions_of(monotonic_cst: Any, rows: Rows, towards: Any = None) -> dict[Any, int]:
    """Return the directions of `Rows.outcomes`, given those of the class `towards`."""
    if monotonic_cst is None:
        return {}
    stated = ordering.checked_directions(monotonic_cst)
    found = ordering.by_name(stated, list(rows.columns))
    for name, way in found.items():
        if name not in rows.columns:
            raise unknown("feature with a direction", name, rows.columns)
        if way and isinstance(rows.columns[name], Categorical) and not isinstance(stated, int):
            raise ordering.unordered_feature(name)
    sign = 1 if towards is None or towards == rows.classes[rows.positive] else -1
    numeric = [name for name in found if not isinstance(rows.columns[name], Categorical)]
    return {name: sign * found[name] for name in numeric}


def rising_class(rows: Rows, positive: Label) -> Label:
    """Return the class whose chance the directions are about, or None for the positive one."""
    ordered = rows.classes and not any(isinstance(label, str) for label in rows.classes)
    return rows.classes[-1] if ordered and positive is None else None


def _warning_about(card: RuleSet, rows: Rows) -> str | None:
    """Say so if the rows were too few for a full card, or gave no lines at all."""
    count, what = rows.weights.sum() if rows.counted else len(rows.outcomes), "rows"
    if rows.classes:
        sizes = np.bincount(rows.outcomes.astype(int), rows.weights if rows.counted else None)
        rarer = rows.classes[rows.positive if sizes.argmin() else 1 - rows.positive]
        count, what = sizes.min(), f"rows of the class {spell(rarer)}"
    if count < c.FEW_OUTCOMES:
        return (
            f"there are only {count:,.0f} {what} to fit to, so the card has only the "
            f"{card.n_lines} lines that luck cannot explain; more rows may bring more"
        )
    if not len(card):
        return "the card has no lines: no feature does better than luck would on these rows"
    return None
