"""A card arranged for reading: a base, a table of ranges for each feature, and the other rules.

The rules on one feature may overlap. The ranges that are made from them do not, and so
they can also be rounded to whole points, on the scale that lenders use.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamrules import arguments
from streamrules.data.float32 import reach
from streamrules.data.meaning import as_label, meaning, position_of
from streamrules.data.values import FeatureName, Label, Row, display_order
from streamrules.errors import InputError, unknown
from streamrules.jit.arrays import Floats
from streamrules.rules import Condition, Operator, Points, Rule
from streamrules.rules.combinations import OrderedPoints, ScaledPoints, Total, check_card
from streamrules.rules.design import as_text
from streamrules.rules.population import ANY_OTHER, Spread
from streamrules.rules.rule import EQUALITIES, categories_in, excluded_by, thresholds_in

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

EXACT = 1e-12
"""A relative difference that only rounding errors cause."""
NAMES_PER_LINE = 8
_MOST_SEEN = 3
"""The line for all other categories names those that it knows, if they are no more than this."""
_FEW_COUNTS = 2
"""A slope over no more whole numbers than this is printed as a line for each."""
_NOT_IN_RANGES = (Operator.AT_LEAST, *EQUALITIES)
"""The tests of a number that no range `low < value <= high` can express."""
_STEP_ERROR = 0.035
"""The error that steps in place of slopes may bring, as a share of the score's deviation."""
_HIGHEST_STEP = 0.5  # In log odds.


@dataclass(frozen=True)
class FeatureRange:
    """Some values of a feature, with their points for each score and their share of the rows.

    A range of numbers is `low < value <= high`. Its `points` are those at `low`, and change by
    `rate` for each 1 above that. Any other range has `categories`, or is of missing values.
    """

    points: Floats
    rate: Floats
    share: float
    low: float = math.nan
    high: float = math.nan
    categories: tuple[Any, ...] = ()
    missing: bool = False
    seen: tuple[Any, ...] = ()  # The known categories that `ANY_OTHER` stands for, if few.
    excluded: tuple[float, ...] = ()  # Special codes between its ends, which have their own lines.

    @property
    def is_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def is_rest(self) -> bool:
        """Whether it holds the categories that no other range names."""
        return ANY_OTHER in self.categories

    @property
    def is_sloped(self) -> bool:
        return bool(self.rate.any())

    @property
    def rise(self) -> Floats:
        return self.rate * (self.high - self.low) if self.is_sloped else self.rate

    def tests(self, feature: FeatureName) -> list[tuple[Condition, ...]]:
        """Return each set of conditions by which a value can be in this range."""
        ways = [bounds(feature, self.low, self.high, self.excluded)] if self.is_interval else []
        if self.categories:
            ways.append((Condition(feature, Operator.ONE_OF, self.categories),))
        return [*ways, (Condition(feature, Operator.MISSING),)] if self.missing else ways


@dataclass(frozen=True)
class FeatureRanges:
    """One feature's ranges. Unless the card is a page, the commonest has 0 points."""

    feature: FeatureName
    ranges: list[FeatureRange]
    spread: Spread | None
    on_page: bool = False

    @property
    def whole(self) -> bool:
        return self.spread is not None and self.spread.whole

    @property
    def unit(self) -> float:
        """What its slopes are given per."""
        sloped = [part for part in self.ranges if part.is_sloped]
        return natural_unit(sloped[-1].high - sloped[0].low, self.whole) if sloped else 1.0

    @property
    def importance(self) -> float:
        """The standard deviation of its points over the rows, or without those, over its ranges."""
        shares = np.array([part.share if self.spread else 1.0 for part in self.ranges]) + EXACT
        middles = np.array([part.points + part.rise / 2 for part in self.ranges])
        gaps = middles - np.average(middles, 0, shares)
        rises = np.array([part.rise for part in self.ranges])
        size = max(abs(gaps).max(), abs(rises).max(), 1e-300)  # Or squares might overflow.
        variances = np.average((gaps / size) ** 2 + (rises / size) ** 2 / 12, 0, shares)
        return float(size * math.sqrt(variances.sum()))


class CardLayout(NamedTuple):
    """The base, one range of each table and the `others` that apply add up to the card's total.

    That is but for the points of any policy rules.
    """

    base: Floats
    tables: list[FeatureRanges]
    others: list[Rule]


def lay_out(card: RuleSet, tolerance: float = 0.0) -> CardLayout:
    """Arrange a card, most important first. For print, points within a `tolerance` are equal."""
    for_print = tolerance > 0
    tolerance = tolerance or EXACT * size_of_points(card)
    numeric = card.numeric_features()
    by_feature, others = defaultdict(list), []
    fitted = card.fitted_rules()
    special = {name: {*excluded_by(fitted, name)} for name in numeric} if card.page else {}

    def fits_a_range(test: Condition) -> bool:
        is_special = special.get(test.feature, set()).issuperset(test.categories)
        return test.feature not in numeric or test.operator not in _NOT_IN_RANGES or is_special

    for rule in fitted:
        if len(rule.features) == 1 and all(map(fits_a_range, rule.conditions)):
            by_feature[rule.features[0]].append(rule)
        elif card.page or _most_points(rule) > tolerance:
            others.append(rule)
    base, tables = np.array(card.fallback.points, float), []
    for feature, rules in by_feature.items():
        spread = card.spread(feature)
        if feature not in numeric:
            ranges = _category_ranges(feature, rules, spread, None if card.page else tolerance)
        elif card.page:
            ranges = _page_ranges(feature, rules, spread)
        else:
            by_count = for_print and spread is not None and spread.whole
            ranges = _numeric_ranges(feature, rules, spread, tolerance, by_count)
        if not card.page:
            commonest = max(ranges, key=lambda r: (r.share, not r.missing, -abs(r.points).sum()))
            base += commonest.points
            ranges = [replace(part, points=part.points - commonest.points) for part in ranges]
        if card.page or any((abs(r.points) + abs(r.rise) > tolerance).any() for r in ranges):
            tables.append(FeatureRanges(feature, ranges, spread, card.page))
    tables.sort(key=lambda table: -table.importance)
    return CardLayout(base, tables, sorted(others, key=lambda rule: -_importance(rule)))


def with_added_lines_as_policy(card: RuleSet) -> RuleSet:
    """Return a page in whose design each line that was added to its file by hand is a rule."""
    if not (card.page and card.population):
        return card
    kept, added = list[Rule](), list[Rule]()
    for rule in card.fitted_rules():
        name, *others = rule.features
        peers = [other for other in kept if other.features == (name,)]
        cells = [{name: value} for value in (*possible_values(card, name, [*peers, rule]), None)]
        overlaps = any(rule.covers(x) and any(peer.covers(x) for peer in peers) for x in cells)
        is_added = others or overlaps or card.spread(name) is None
        (added if is_added and not rule.slope else kept).append(rule)
    design = card.design
    for rule in added:
        when = [
            [t.feature, t.operator, t.value][: 2 + (t.value is not None)] for t in rule.conditions
        ]
        design.setdefault("rules", []).append({"when": when, "points": rule.points[0]})
    policy = [card[place] for place in card.policy]
    return replace(card, rules=(*kept, *policy, *added), design_text=as_text(design))


def bounds(
    feature: FeatureName, low: float, high: float, special: Iterable[float] = ()
) -> tuple[Condition, ...]:
    """Return the conditions for `low < feature <= high`, but for any `special` codes.

    Either end may be infinite.
    """
    ends = ((Operator.ABOVE, low), (Operator.AT_MOST, high))
    tests = tuple(Condition(feature, operator, end) for operator, end in ends if math.isfinite(end))
    if excluded := tuple(code for code in special if low < code <= high):
        tests += (Condition(feature, Operator.NONE_OF, excluded),)
    return tests or (Condition(feature, Operator.PRESENT),)


def _just_above(threshold: float) -> float:
    """Return the least number that a condition takes to be above a threshold."""
    return math.nextafter(reach(threshold), math.inf)


def possible_values(card: RuleSet, feature: FeatureName, rules: list[Rule]) -> list[Any]:
    """Return each category, or a number on each side of every threshold, but no missing value."""
    if feature in card.numeric_features():
        thresholds = thresholds_in(rules, feature) or [0.0]
        return [np.nextafter(thresholds[0], -np.inf), *thresholds, *map(_just_above, thresholds)]
    named, spread = categories_in(rules, feature), card.spread(feature)
    all_named = named and spread and {*spread.values} <= {*named}
    return named if all_named else [*named, ANY_OTHER]


def natural_unit(span: float, whole: bool = False) -> float:
    """Return the power of ten of which a span holds 10 to 100; for whole numbers, at least 1."""
    unit = float(f"1e{math.floor(math.log10(span)) - 1}")
    return max(unit, 1.0) if whole else unit


def decimals_of(total: Total) -> int:
    """Return the decimals in which a card for a number is printed."""
    decimals = 2 - math.floor(math.log10(total.deviation))
    return max(decimals, 0) if total.deviation < 1e12 else decimals


def printed_decimals(card: RuleSet) -> int:
    """Return the decimals in which a card's points are printed."""
    if isinstance(card.combination, ScaledPoints):
        amounts = [points for rule in (card.fallback, *card) for points in rule.points]
        return 0 if all(float(points).is_integer() for points in amounts) else 2
    return decimals_of(card.combination) if isinstance(card.combination, Total) else 2


def size_of_points(card: RuleSet) -> float:
    """Return how many points make a large difference."""
    if isinstance(card.combination, ScaledPoints):
        return card.combination.per_logit
    return card.combination.deviation if isinstance(card.combination, Total) else 1.0


def value_shares(spread: Spread | None) -> Iterable[tuple[Any, float]]:
    """Return each known value of a feature with its share of the rows."""
    return zip(spread.values, spread.shares, strict=True) if spread else ()


def _most_points(rule: Rule) -> float:
    """Return the most points by which a rule can move a score."""
    slope = rule.slope
    units = max(slope.high - slope.centre, slope.centre - slope.low) / slope.unit if slope else 1.0
    return float(max(map(abs, rule.points))) * units


def _importance(rule: Rule) -> float:
    share = 0.5 if rule.support is None else rule.support
    return _most_points(rule) * math.sqrt(share / 3 if rule.slope else share * (1 - share))


def _numeric_ranges(
    feature: FeatureName, rules: list[Rule], spread: Spread | None, tolerance: float, by_count: bool
) -> list[FeatureRange]:
    """Return rising ranges, and then that of missing values. Neighbours that agree are joined."""
    ranges: list[FeatureRange] = []
    for low, high in itertools.pairwise([-math.inf, *thresholds_in(rules, feature), math.inf]):
        inside = high if high < math.inf else _just_above(low) if low > -math.inf else 0.0
        covering = [rule for rule in rules if rule.covers({feature: inside})]
        start = {feature: low if low > -math.inf else inside}
        points = _sum([rule.outcome.given(start) for rule in covering], rules)
        rate = _sum([_rate(rule, low, high) for rule in covering], rules)
        interval = FeatureRange(points, rate, _share_between(spread, low, high), low, high)
        for part in _split_by_count(interval, spread) if by_count else [interval]:
            ranges[-1:] = _joined(ranges[-1], part, tolerance) if ranges else [part]
    points, share = _points_for({}, rules), spread.missing if spread else 0.0
    return [*ranges, FeatureRange(points, points * 0, share, missing=True)]


def _split_by_count(part: FeatureRange, spread: Spread | None) -> list[FeatureRange]:
    """Turn a slope over a few whole numbers into a flat range for each."""
    if not part.is_sloped or part.high - part.low > _FEW_COUNTS or part.low % 1 or part.high % 1:
        return [part]
    steps = []
    for count in range(int(part.low) + 1, int(part.high) + 1):
        points = part.points + part.rate * (count - part.low)
        share = _share_between(spread, count - 1, count)
        steps.append(FeatureRange(points, part.rate * 0, share, count - 1.0, float(count)))
    return steps


def _page_ranges(
    feature: FeatureName, rules: list[Rule], spread: Spread | None
) -> list[FeatureRange]:
    """Return a page's ranges of numbers. Missing values without a rule join a range of 0 points."""
    codes, plain = sorted({*excluded_by(rules, feature)}), []
    for rule in rules:
        if all(test.operator is not Operator.EQUALS for test in rule.conditions):
            tests = tuple(test for test in rule.conditions if test.operator is not Operator.NONE_OF)
            plain.append(replace(rule, conditions=tests or bounds(feature, -math.inf, math.inf)))
    *ranges, missing = _numeric_ranges(feature, plain, spread, tolerance=-1.0, by_count=False)
    shares = dict(value_shares(spread))
    for position, part in enumerate(ranges):
        if excluded := tuple(code for code in codes if part.low < code <= part.high):
            share = max(part.share - sum(shares.get(code, 0.0) for code in excluded), 0.0)
            ranges[position] = replace(part, share=share, excluded=excluded)
    neutral = [i for i, part in enumerate(ranges) if not (part.points.any() or part.is_sloped)]
    for code in codes:
        points = _points_for({feature: code}, rules)
        ranges.append(FeatureRange(points, points * 0, shares.get(code, 0.0), categories=(code,)))
    if any(rule.covers({}) for rule in rules) or (missing.share and not neutral):
        return [*ranges, missing]
    stated = spread.counts_as if spread else None
    hosts = [n for n in neutral if stated is not None and ranges[n].low < stated <= ranges[n].high]
    if hosts or missing.share:
        host = max(hosts or neutral, key=lambda position: ranges[position].share)
        ranges[host] = replace(ranges[host], share=ranges[host].share + missing.share, missing=True)
    return ranges


def _category_ranges(
    feature: FeatureName, rules: list[Rule], spread: Spread | None, tolerance: float | None
) -> list[FeatureRange]:
    """Return groups of categories, highest first, and then the rest.

    A group's points are within the `tolerance`. Without one, it is what the same rules cover.
    """
    named = categories_in(rules, feature)
    if tolerance is None:  # Codes go by their value.
        named = [named[position] for position in display_order(list(map(meaning, named)))]
    shares = {meaning(category): share for category, share in value_shares(spread)}
    shares[None] = spread.missing if spread else 0.0
    named_share = sum(shares.get(meaning(category), 0.0) for category in named)
    shares[ANY_OTHER] = max(1 - shares[None] - named_share, 0.0)
    groups: list[FeatureRange] = []
    by_covering: dict[tuple[bool, ...], int] = {}
    for category in (ANY_OTHER, *named, None):
        points = _points_for({feature: category}, rules)
        if tolerance is None:
            covering = tuple(rule.covers({feature: category}) for rule in rules)
            position = by_covering.setdefault(covering, len(groups))
        else:
            alike = (i for i, group in enumerate(groups) if _near(group.points, points, tolerance))
            position = next(alike, len(groups))
        if position == len(groups):
            groups.append(FeatureRange(points, points * 0, 0.0))
        group = groups[position]
        share = group.share + shares.get(meaning(category), 0.0)
        if category is None:
            groups[position] = replace(group, share=share, missing=True)
        else:
            groups[position] = replace(group, share=share, categories=(*group.categories, category))
    rest, *others = groups
    others.sort(key=lambda group: (not group.categories, -group.points[-1]))
    listed = {meaning(category) for group in others for category in group.categories}
    seen = tuple(value for value, _ in value_shares(spread) if meaning(value) not in listed)
    return [*others, replace(rest, seen=seen if len(seen) <= _MOST_SEEN else ())]


def _sum(amounts: Sequence[Sequence[float]], rules: list[Rule]) -> Floats:
    """Add amounts for each of the rules' scores. Without any amounts, those are all 0."""
    by_rule = np.array(amounts, float).reshape(len(amounts), len(rules[0].points))
    return np.asarray(by_rule.sum(axis=0))


def _points_for(x: Row, rules: list[Rule]) -> Floats:
    return _sum([rule.outcome.given(x) for rule in rules if rule.covers(x)], rules)


def _rate(rule: Rule, low: float, high: float) -> list[float]:
    """Return by how much a rule's points change for each 1 between `low` and `high`."""
    if rule.slope and rule.slope.low <= low and high <= rule.slope.high:
        return [points / rule.slope.unit for points in rule.points]
    return [0.0] * len(rule.points)


def _share_between(spread: Spread | None, low: float, high: float) -> float:
    return sum(share for value, share in value_shares(spread) if low < value <= high)


def _near(first: Floats, second: Floats, tolerance: float) -> bool:
    return bool((abs(first - second) <= tolerance).all())


def _joined(first: FeatureRange, second: FeatureRange, tolerance: float) -> list[FeatureRange]:
    """Join two neighbours if the first, carried on, stays near the second all the way."""
    if math.isinf(second.high) and first.is_sloped:
        return [first, second]
    both = replace(first, high=second.high, share=first.share + second.share)
    starts_near = _near(first.points + first.rise, second.points, tolerance)
    if starts_near and _near(both.points + both.rise, second.points + second.rise, tolerance):
        return [both]
    return [first, second]


def positive_of(card: RuleSet, positive: Label = None) -> int:
    """Return the position of the class of interest: by default the recipe's, or the rarer."""
    if positive is not None:
        if (position := position_of(positive, card.classes)) is None:
            raise unknown("positive class", positive, card.classes)
        return position
    if isinstance(card.combination, ScaledPoints):
        return 1 - card.combination.favoured
    if card.recipe.positive is not None:
        position = position_of(as_label(card.recipe.positive, card.classes), card.classes)
        if position is not None:
            return position
    shares = card.population.class_shares if card.population else (0.5, 0.5)
    return min(display_order(card.classes)[::-1], key=shares.__getitem__)


def log_odds(card: RuleSet, position: int) -> tuple[float, list[float]]:
    """Return the offset and the factors that turn totals into the log odds of one class of two."""
    combination = card.combination
    if isinstance(combination, ScaledPoints):
        sign = 1 if combination.favoured == position else -1
        return -sign * combination.even / combination.per_logit, [sign / combination.per_logit]
    if isinstance(combination, OrderedPoints):
        sign = 1 if combination.order[1] == position else -1
        return -sign * combination.cutoffs[0], [sign]
    return 0.0, [1 if name == card.classes[position] else -1 for name in card.score_names]


def scaled(card: RuleSet, score: float, odds: float, double: float, positive: Label) -> RuleSet:
    """Return a card of two classes in whole points, with steps in place of its slopes."""
    noise = check_card(card, "a scale of whole points").noise
    if len(card.classes) != 2:
        raise InputError(f"whole points need two classes, and this card has {len(card.classes)}")
    if card.blueprint.has_points:
        raise InputError("this card's design states points on its own scale, which must stay")
    scale = ScaledPoints(
        1 - positive_of(card, positive),
        arguments.number("score", score),
        arguments.number("odds", odds, 0, above=True),
        arguments.number("double", double, 0, above=True),
        noise,
    )
    exact = _on_scale(card, scale)
    if card.page and not any(rule.slope for rule in card):
        return replace(exact, rules=tuple(map(_rounded, exact)), fallback=_rounded(exact.fallback))
    layout = lay_out(replace(exact, page=False))
    if sloped := [rule for rule in layout.others if rule.slope]:
        raise InputError(f"the line {str(sloped[0])!r} cannot be written in whole points")
    base, height = round(layout.base[0]), _step_height(layout.tables)
    rules: list[Rule] = []
    for table in layout.tables:
        rest = round(table.ranges[-1].points[0])  # Whatever no rule covers goes into the base.
        base += rest
        rules += _whole_rules(table, rest, height, _HIGHEST_STEP * scale.per_logit)
    rules += map(_rounded, layout.others)
    with_points = tuple(rule for rule in rules if rule.points[0])
    return replace(exact, rules=with_points, fallback=Rule((), Points((base,))))


def _on_scale(card: RuleSet, scale: ScaledPoints) -> RuleSet:
    """Return the same card on a scale, with nothing rounded."""
    offset, factors = log_odds(card, scale.favoured)

    def converted(rule: Rule, extra: float = 0.0) -> Rule:
        logit = sum(points * factor for points, factor in zip(rule.points, factors, strict=True))
        return replace(rule, outcome=Points((logit * scale.per_logit + extra,), rule.slope))

    base = converted(card.fallback, scale.even + offset * scale.per_logit)
    return replace(card, rules=tuple(map(converted, card)), fallback=base, combination=scale)


def _rounded(rule: Rule) -> Rule:
    return replace(rule, outcome=Points((round(rule.points[0]),)))


def _step_divisor(part: FeatureRange, table: FeatureRanges) -> float:
    """Return by what `_step_height` is divided in a range, which grows with its share of rows."""
    return math.cbrt(max(part.share, 0.002) if table.spread else 0.5)


def _step_height(tables: list[FeatureRanges]) -> float:
    """Return the height of a step in a range that holds all rows. Rarer ones get higher steps.

    A step of height h is wrong by h² / 12 on average. That sum is least if h³·share is constant.
    """
    allowed = _STEP_ERROR**2 * sum(table.importance**2 for table in tables)
    divisors = [_step_divisor(r, table) for table in tables for r in table.ranges if r.is_sloped]
    return math.sqrt(12 * allowed / sum(divisors)) if divisors else 0.0


def _whole_rules(table: FeatureRanges, rest: int, height: float, highest: float) -> Iterator[Rule]:
    """Yield the rules of all a table's ranges but the last, less the `rest` points of that one."""
    feature, steps = table.feature, []
    for part in table.ranges[:-1]:
        if part.is_interval:
            step_height = min(height / _step_divisor(part, table), highest)
            steps += _steps(part, max(step_height, 1), table.whole)
            continue
        outcome = Points((round(part.points[0]) - rest,))
        for category in part.categories:
            yield Rule((Condition(feature, Operator.EQUALS, category),), outcome)
        if part.missing:
            yield Rule((Condition(feature, Operator.MISSING),), outcome)
    for points, group in itertools.groupby(steps, lambda step: round(step.points[0]) - rest):
        level = list(group)
        yield Rule(bounds(feature, level[0].low, level[-1].high), Points((points,)))


def _steps(part: FeatureRange, height: float, whole: bool) -> list[FeatureRange]:
    """Cut a slope into steps of about this height, at multiples of a round number."""
    if not part.is_sloped:
        return [part]
    widest = 1.3 * height / abs(part.rate[0])
    power = math.floor(math.log10(widest))
    digit = next((digit for digit in (5, 2) if digit * 10.0**power <= widest), 1)
    if whole and power < 0:
        digit, power = 1, 0
    width = digit * 10.0**power
    multiples = range(math.ceil(part.low / width + 0.3), math.floor(part.high / width - 0.3) + 1)
    thresholds = sorted({part.low, *(float(f"{digit * n}e{power}") for n in multiples), part.high})
    steps = []
    for low, high in itertools.pairwise(thresholds):
        middle = min((low + high + whole) / 2, high)
        points = part.points + part.rate * (middle - part.low)
        steps.append(replace(part, low=low, high=high, points=points))
    return steps
