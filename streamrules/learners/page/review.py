"""New points for the lines that a card has already, as a yearly review fits them."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrules.data.values import FeatureName
from streamrules.errors import InputError, as_flags, option, warn
from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page.rows import TrainingRows
from streamrules.learners.page.search import PooledRows, Units
from streamrules.learners.page.writing import Directions, support
from streamrules.rules import Operator, Points, Rule, RuleSet, ScaledPoints
from streamrules.rules.card.layout import FeatureRanges, lay_out
from streamrules.rules.export.design import place_of_missing
from streamrules.rules.scoring import Columns


def refitted_rules(
    card: RuleSet, rows: TrainingRows, units: Units, directions: Directions
) -> list[Rule]:
    """Return a card's rules with new points, which stay as they were where rows are few."""
    columns, scale = Columns(rows.columns, len(rows.outcomes), card, exact=True), card.combination
    factor = -scale.per_logit if isinstance(scale, ScaledPoints) else units.factor
    old_points = np.array([rule.points[0] for rule in card]) / factor
    points, terms = np.zeros(len(card)), _terms(card, old_points)
    while True:
        values = [
            np.sum([columns.values(card[n]) * weight for n, weight in term.weights.items()], axis=0)
            for term in terms
        ]
        pooled = PooledRows(units.for_points, (pd.factorize(by_row)[0] for by_row in values))
        bases, ridges = units.for_points.first_bases(), np.full(len(terms), c.RIDGE)
        earned, prior = [row[pooled.rows] for row in values], np.array([t.size for t in terms])
        sizes = pooled.fit(earned, ridges, np.append(bases, 0 * prior), prior)[0][len(bases) :]
        turned = [t for t, size in zip(terms, sizes, strict=True) if t.is_shape and size < 0]
        if not turned:
            break
        terms.remove(turned[0])
        name = card[min(turned[0].weights)].features[0]
        warn(f"the lines of {name!r} are left off: in these rows its effect runs against them")

    for term, size in zip(terms, sizes, strict=True):
        points[list(term.weights)] = size * np.array(list(term.weights.values()))
    shares = np.array([rows.shares @ columns.covered(rule) for rule in card])
    for name in filter(directions.get, card.features()):
        _make_monotone(card, name, directions[name] > 0, points, shares)
    return [
        Rule(rule.conditions, Points((units.written(new),), rule.slope), support(share))
        for rule, new, share in zip(card, units.rounded(points), shares.tolist(), strict=True)
        if new or card.page
    ]


class _TiedRules(NamedTuple):
    """Rules that are fitted as one. Each has its weight, by its place, times the term's size."""

    weights: dict[int, float]
    size: float  # On the earlier card.
    is_shape: bool = False  # It is all the lines of a number, which must not be turned over.


def _terms(card: RuleSet, points: Floats) -> list[_TiedRules]:
    """Return what is to be fitted. On a page that is each rule but the neutral ranges.

    A frozen card has a rule for each key of a group, and steps too fine to be fitted one by one.
    """
    if card.page:
        return [_TiedRules({place: 1}, points[place]) for place in _free_rules(card)]
    shaped = {
        table.feature
        for table in lay_out(card).tables
        if table.ranges[0].is_interval
        and (_way(table) or not any(part.is_sloped for part in table.ranges))
    }
    tied, numeric = defaultdict[Hashable, list[int]](list), card.numeric_features()
    for place, rule in enumerate(card):
        name, *others = rule.features
        is_alone = others or (name in numeric and name not in shaped)
        tied[place if is_alone else (name, name in shaped or points[place])].append(place)
    terms = []
    for places in tied.values():
        if len(names := card[places[0]].features) > 1 or names[0] not in shaped:
            terms.append(_TiedRules(dict.fromkeys(places, 1), points[places[0]]))
        elif size := abs(points[places]).max():
            terms.append(_TiedRules({place: points[place] / size for place in places}, size, True))
    return terms


def _steps(table: FeatureRanges) -> Floats:
    """Return the points at the start and at the end of each of a number's ranges."""
    ranges = [part for part in table.ranges if part.is_interval]
    return np.array([[part.points[0], part.points[0] + part.rise[0]] for part in ranges]).ravel()


def _way(table: FeatureRanges) -> int:
    """Return 1 if a number's points only rise, -1 if they only fall, and else 0."""
    changes = np.diff(_steps(table))
    least = 1e-9 * abs(changes).max(initial=0)
    return int((changes > least).any()) - int((changes < -least).any())


def warn_if_reversed(earlier: RuleSet, card: RuleSet, sign: int) -> None:
    """Name each free number of a page whose points ran one way, and now run the other.

    `sign` is -1 if directions are about the class that is not the positive one.
    """
    tables = {table.feature: table for table in lay_out(card).tables}
    for old in lay_out(earlier).tables if earlier.page else ():
        name, way = old.feature, _way(old)
        if not way or name not in tables or (chosen := card.blueprint.feature(name)).direction:
            continue
        steps = _steps(tables[name])
        if not chosen.points and way * np.arange(len(steps)) @ (steps - steps.mean()) < -1e-9:
            word = "rising" if sign * way * (-1 if card.classes else 1) > 0 else "falling"
            advice = option(word, name) if as_flags() else f"the direction {word!r} in a design"
            warn(
                f"the points of {name!r} now run the other way, as these rows do; the earlier "
                f"card states no direction, so to hold it, give {advice}"
            )


def with_missing_in_place(card: RuleSet, earlier: RuleSet | None) -> RuleSet:
    """Return a page whose missing values stay in the range that its design or `earlier` names."""
    if not (card.page and card.population and (earlier or card.design_text)):
        return card
    signed, shown, spreads = _hosts(earlier) if earlier else {}, _hosts(card), []
    for spread in card.population.spreads:
        name, chosen = spread.feature, card.blueprint.feature(spread.feature)
        value = signed.get(name) if chosen.missing is None else chosen.missing
        is_plain = isinstance(value, str | None) or value == shown.get(name)
        spreads.append(spread if is_plain else replace(spread, counts_as=value))
    return replace(card, population=replace(card.population, spreads=tuple(spreads)))


def _hosts(card: RuleSet) -> dict[FeatureName, float]:
    """Return the number that a missing value counts as, for each feature where it joins a range."""
    return {
        table.feature: place_of_missing(part)
        for table in lay_out(card).tables
        for part in table.ranges
        if part.missing and part.is_interval
    }


def _free_rules(card: RuleSet) -> list[int]:
    """Return the places of a page's rules but each number's neutral range, which stays at 0."""
    hosts, neutral = _hosts(card), dict[FeatureName, int]()
    for place in sorted(
        range(len(card)), key=lambda place: (card[place].covers(hosts), card[place].support or 0)
    ):
        if _is_range(card[place]) and not any(card[place].points):
            neutral[card[place].features[0]] = place
    return [place for place in range(len(card)) if place not in neutral.values()]


def _is_range(rule: Rule) -> bool:
    kinds = {test.operator for test in rule.conditions}
    allowed = {Operator.ABOVE, Operator.AT_MOST, Operator.PRESENT, Operator.NONE_OF}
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
