"""A card arranged for reading: a base, a table of ranges for each feature, and the other lines."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.float32 import reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName, Row, display_order
from streamrules.rules.combinations import ScaledPoints, Total
from streamrules.rules.population import Spread
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Condition, Operator, Points, Rule

ANY_OTHER = "\0any other"
"""Stands for a category that no rule names."""
NAMES_PER_LINE = 8
_MOST_SEEN = 3
_FEW_COUNTS = 2
"""A slope over no more whole numbers than this is printed as a line for each."""


@dataclass(frozen=True)
class Range:
    """Some values of a feature, with their points for each score and their share of the rows.

    A range of numbers is `low < value <= high`. Its `points` are those at `low`, and change by
    `rate` for each 1 above that. Any other range has `categories`, or is of missing values.
    """

    points: NDArray[Any]
    rate: NDArray[Any]
    share: float
    low: float = math.nan
    high: float = math.nan
    categories: tuple[Any, ...] = ()
    missing: bool = False
    seen: tuple[Any, ...] = ()  # The known categories that `ANY_OTHER` stands for, if few.

    @property
    def is_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def slopes(self) -> bool:
        return bool(self.rate.any())

    @property
    def rise(self) -> NDArray[Any]:
        return self.rate * (self.high - self.low) if self.slopes else self.rate

    def conditions(self, feature: FeatureName) -> tuple[Condition, ...]:
        """Describe a range of numbers."""
        return bounds(feature, self.low, self.high)


def bounds(feature: FeatureName, low: float, high: float) -> tuple[Condition, ...]:
    ends = ((Operator.ABOVE, low), (Operator.AT_MOST, high))
    tests = tuple(Condition(feature, test, end) for test, end in ends if math.isfinite(end))
    return tests or (Condition(feature, Operator.PRESENT),)


def fits_a_table(rule: Rule, numeric: bool) -> bool:
    """Tell whether a rule is on one feature, and can be put into its ranges."""
    unfit = (Operator.AT_LEAST, Operator.EQUALS, Operator.ONE_OF) if numeric else ()
    return len(rule.features) == 1 and not any(test.operator in unfit for test in rule.conditions)


def ends_in(rules: Sequence[Rule], feature: FeatureName) -> list[float]:
    """Return the numbers at which any of the rules begins or ends for a feature, rising."""
    tests = [test for rule in rules for test in rule.conditions if test.feature == feature]
    slopes = [rule.slope for rule in rules if rule.slope and rule.slope.feature == feature]
    cuts = [value for test in tests for value in test.categories if value is not None]
    return sorted(
        {*map(float, cuts), *(end for slope in slopes for end in (slope.low, slope.high))}
    )


def categories_in(rules: Sequence[Rule], feature: FeatureName) -> list[Any]:
    tests = [test for rule in rules for test in rule.conditions if test.feature == feature]
    found = {meaning(v): v for test in tests for v in test.categories if v is not None}
    values = list(found.values())
    return [values[place] for place in display_order(values)]


def of_numbers(
    feature: FeatureName, rules: Sequence[Rule], spread: Spread | None, least: float, counts: bool
) -> list[Range]:
    """Return rising ranges, then that of missing values. Neighbours within `least` are joined."""
    ranges: list[Range] = []
    for low, high in itertools.pairwise([-math.inf, *ends_in(rules, feature), math.inf]):
        inside = {feature: high if high < math.inf else above(low) if low > -math.inf else 0.0}
        active = [rule for rule in rules if rule.covers(inside)]
        rate = _sum([_rate(rule, low, high) for rule in active], rules)
        start = {feature: low} if low > -math.inf else inside
        points = _sum([rule.outcome.given(start) for rule in active], rules)
        own = Range(points, rate, _share_between(spread, low, high), low, high)
        for part in _by_count(own, spread) if counts else [own]:
            ranges[-1:] = _joined(ranges[-1], part, least) if ranges else [part]
    gap = _points(rules, {})
    return [*ranges, Range(gap, gap * 0, spread.missing if spread else 0.0, missing=True)]


def _by_count(own: Range, spread: Spread | None) -> list[Range]:
    if not own.slopes or own.high - own.low > _FEW_COUNTS or own.low % 1 or own.high % 1:
        return [own]
    return [
        Range(own.points + own.rate * (n - own.low), own.rate * 0, share, n - 1.0, float(n))
        for n in range(int(own.low) + 1, int(own.high) + 1)
        for share in [_share_between(spread, n - 1, n)]
    ]


def of_page(
    feature: FeatureName, rules: Sequence[Rule], spread: Spread | None, numeric: bool
) -> list[Range]:
    """Return a range for each rule, and say where the values belong that no rule covers."""
    if not numeric:
        return of_categories(feature, rules, spread, None)
    *found, gap = of_numbers(feature, rules, spread, -1.0, counts=False)
    neutral = [place for place, own in enumerate(found) if not (own.points.any() or own.slopes)]
    if any(rule.covers({}) for rule in rules) or (gap.share and not neutral):
        return [*found, gap]
    if gap.share:
        host = max(neutral, key=lambda place: found[place].share)
        found[host] = replace(found[host], share=found[host].share + gap.share, missing=True)
    return found


def of_categories(
    feature: FeatureName, rules: Sequence[Rule], spread: Spread | None, least: float | None
) -> list[Range]:
    """Return groups of categories, highest first, and then the rest.

    A group's points are within `least`. Without that, a group is what the same rules cover.
    """
    pairs = zip(spread.values, spread.shares, strict=True) if spread else ()
    shares, missing = {meaning(v): share for v, share in pairs}, spread.missing if spread else 0.0
    named = categories_in(rules, feature)
    if least is None:  # Codes go by their value.
        named = [named[place] for place in display_order(list(map(meaning, named)))]
    shares[ANY_OTHER] = max(1 - missing - sum(shares.get(meaning(v), 0.0) for v in named), 0.0)
    groups: list[Range] = []
    by_rules: dict[tuple[bool, ...], int] = {}
    for value in (ANY_OTHER, *named, None):
        points = _points(rules, {feature: value})
        share = missing if value is None else shares.get(meaning(value), 0.0)
        if least is None:
            covering = tuple(rule.covers({feature: value}) for rule in rules)
            place = by_rules.setdefault(covering, len(groups))
        else:
            alike = (i for i, own in enumerate(groups) if _near(own.points, points, least))
            place = next(alike, len(groups))
        like = groups[place] if place < len(groups) else Range(points, points * 0, 0.0)
        added = (*like.categories, *[value] * (value is not None))
        own = replace(like, share=like.share + share, categories=added, missing=value is None)
        groups[place : place + 1] = [own]
    rest, *others = groups
    ranked = sorted(others, key=lambda group: (not group.categories, -group.points[-1]))
    listed = {meaning(value) for group in others for value in group.categories}
    seen = tuple(v for v in (spread.values if spread else ()) if meaning(v) not in listed)
    return [*ranked, replace(rest, seen=seen if len(seen) <= _MOST_SEEN else ())]


def above(cut: float) -> float:
    """Return the least number that is above a cut."""
    return math.nextafter(reach(cut), math.inf)


def _sum(lines: Sequence[Sequence[float]], rules: Sequence[Rule]) -> NDArray[Any]:
    width = len(rules[0].outcome.given({}))
    sums: NDArray[Any] = np.array(lines, float).reshape(len(lines), width).sum(axis=0)
    return sums


def _points(rules: Sequence[Rule], x: Row) -> NDArray[Any]:
    return _sum([rule.outcome.given(x) for rule in rules if rule.covers(x)], rules)


def _rate(rule: Rule, low: float, high: float) -> list[float]:
    assert isinstance(rule.outcome, Points)
    rising = rule.slope is not None and rule.slope.low <= low and high <= rule.slope.high
    return [
        points / rule.slope.unit if rule.slope and rising else 0.0 for points in rule.outcome.points
    ]


def _share_between(spread: Spread | None, low: float, high: float) -> float:
    pairs = zip(spread.values, spread.shares, strict=True) if spread else ()
    return sum(share for value, share in pairs if low < value <= high)


def _near(first: NDArray[Any], second: NDArray[Any], least: float) -> bool:
    return bool((abs(first - second) <= least).all())


def _joined(first: Range, second: Range, least: float) -> list[Range]:
    """Join two neighbours if the first, carried on, stays near the second all the way."""
    both = replace(first, high=second.high, share=first.share + second.share)
    if math.isinf(second.high) and first.slopes:
        return [first, second]
    near = _near(first.points + first.rise, second.points, least)
    fits = near and _near(both.points + both.rise, second.points + second.rise, least)
    return [both] if fits else [first, second]


EXACT = 1e-12


@dataclass(frozen=True)
class FeatureRanges:
    """One feature's ranges, with points relative to a neutral one."""

    feature: FeatureName
    ranges: list[Range]
    spread: Spread | None
    on_page: bool = False

    @property
    def whole(self) -> bool:
        return self.spread is not None and self.spread.whole

    @property
    def unit(self) -> float:
        """What its slopes are given per: a power of ten of which they span 10 to 100."""
        sloping = [own for own in self.ranges if own.slopes]
        return natural_unit(sloping[-1].high - sloping[0].low, self.whole) if sloping else 1.0

    @property
    def importance(self) -> float:
        """The standard deviation of its points over the rows, or without those, over its ranges."""
        shares = np.array([own.share if self.spread else 1.0 for own in self.ranges]) + EXACT
        middles = np.array([own.points + own.rise / 2 for own in self.ranges])
        gaps = middles - np.average(middles, 0, shares)
        rises = np.array([own.rise for own in self.ranges])
        size = max(abs(gaps).max(), abs(rises).max(), 1e-300)  # Or squares might overflow.
        variances = np.average((gaps / size) ** 2 + (rises / size) ** 2 / 12, 0, shares)
        return float(size * math.sqrt(variances.sum()))


@dataclass(frozen=True)
class Layout:
    """The base, one range of each table and the `others` that apply add up to the card's total."""

    base: NDArray[Any]
    tables: list[FeatureRanges]
    others: list[Rule]

    @classmethod
    def of(cls, card: Predictor, least: float = 0.0) -> "Layout":
        """Arrange a card. For print, points that differ by no more than `least` are the same."""
        numeric, by_feature, others = card.numeric_features(), defaultdict(list), []
        for_print, least = least > 0, least or EXACT * size_of_points(card)
        for rule in card:
            if rule.features and fits_a_table(rule, rule.features[0] in numeric):
                by_feature[rule.features[0]].append(rule)
            elif card.page or _size(rule) > least:
                others.append(rule)
        base, tables = np.array(card.fallback.outcome.given({}), float), []
        for feature, rules in by_feature.items():
            spread = card.population.spread(feature) if card.population else None
            if card.page:
                found = of_page(feature, rules, spread, feature in numeric)
                tables.append(FeatureRanges(feature, found, spread, on_page=True))
                continue
            if feature in numeric:
                counts = for_print and spread is not None and spread.whole
                found = of_numbers(feature, rules, spread, least, counts)
            else:
                found = of_categories(feature, rules, spread, least)
            zero = max(found, key=lambda own: (own.share, not own.missing, -abs(own.points).sum()))
            base += zero.points
            found = [replace(own, points=own.points - zero.points) for own in found]
            if any((abs(own.points) + abs(own.rise) > least).any() for own in found):
                tables.append(FeatureRanges(feature, found, spread))
        tables.sort(key=lambda table: -table.importance)
        return cls(base, tables, sorted(others, key=lambda rule: -_importance(rule)))


def natural_unit(span: float, whole: bool = False) -> float:
    unit = float(f"1e{math.floor(math.log10(span)) - 1}")
    return max(unit, 1.0) if whole else unit


def decimals_of(total: Total) -> int:
    """Return the decimals in which a card for a number is printed."""
    decimals = 2 - math.floor(math.log10(total.deviation))
    return max(decimals, 0) if total.deviation < 1e12 else decimals


def size_of_points(card: Predictor) -> float:
    """Return how many points make a large difference."""
    if isinstance(card.combination, ScaledPoints):
        return card.combination.per_logit
    return card.combination.deviation if isinstance(card.combination, Total) else 1.0


def _size(rule: Rule) -> float:
    """Return the most points by which a rule can move a score."""
    slope, points = rule.slope, rule.outcome.points if isinstance(rule.outcome, Points) else (0.0,)
    units = max(slope.high - slope.centre, slope.centre - slope.low) / slope.unit if slope else 1.0
    return float(max(map(abs, points))) * units


def _importance(rule: Rule) -> float:
    share = 0.5 if rule.support is None else rule.support
    return _size(rule) * math.sqrt(share / 3 if rule.slope else share * (1 - share))
