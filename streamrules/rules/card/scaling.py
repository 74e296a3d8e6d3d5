"""Converting a card to whole points, on the scale that lenders use."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from streamrules import arguments
from streamrules.data.meaning import as_label, position_of
from streamrules.data.values import Label, display_order
from streamrules.errors import InputError, unknown
from streamrules.rules.card.layout import FeatureRanges, Range, bounds, lay_out
from streamrules.rules.combinations import OrderedPoints, ScaledPoints, check_card
from streamrules.rules.rule import Condition, Operator, Points, Rule

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_STEP_ERROR = 0.035
"""The error that steps in place of slopes may bring, as a share of the score's deviation."""
_HIGHEST_STEP = 0.5  # In log odds.


def positive_of(card: RuleSet, positive: Label) -> int:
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


def _weight(part: Range, table: FeatureRanges) -> float:
    return math.cbrt(max(part.share, 0.002) if table.spread else 0.5)


def _step_height(tables: list[FeatureRanges]) -> float:
    """Return the height of a step in a range that holds all rows. Rarer ones get higher steps.

    A step of height h is wrong by h² / 12 on average. That sum is least if h³·share is constant.
    """
    allowed = _STEP_ERROR**2 * sum(table.importance**2 for table in tables)
    weights = [_weight(part, table) for table in tables for part in table.ranges if part.is_sloped]
    return math.sqrt(12 * allowed / sum(weights)) if weights else 0.0


def _whole_rules(table: FeatureRanges, rest: int, height: float, highest: float) -> Iterator[Rule]:
    """Yield the rules of all a table's ranges but the last, less the `rest` points of that one."""
    feature, steps = table.feature, []
    for part in table.ranges[:-1]:
        if part.is_interval:
            steps += _steps(part, max(min(height / _weight(part, table), highest), 1), table.whole)
            continue
        outcome = Points((round(part.points[0]) - rest,))
        for category in part.categories:
            yield Rule((Condition(feature, Operator.EQUALS, category),), outcome)
        if part.missing:
            yield Rule((Condition(feature, Operator.MISSING),), outcome)
    for points, group in itertools.groupby(steps, lambda step: round(step.points[0]) - rest):
        level = list(group)
        yield Rule(bounds(feature, level[0].low, level[-1].high), Points((points,)))


def _steps(part: Range, height: float, whole: bool) -> list[Range]:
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
