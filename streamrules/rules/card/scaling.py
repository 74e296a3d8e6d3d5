"""A card in whole points, on the scale that lenders use."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from streamrules import arguments
from streamrules.data.meaning import as_label, position_of
from streamrules.data.values import Label, display_order
from streamrules.errors import InputError, unknown
from streamrules.rules.card.layout import ANY_OTHER, FeatureRanges, Layout, Range
from streamrules.rules.combinations import OrderedPoints, ScaledPoints
from streamrules.rules.predictor import Predictor, check_card
from streamrules.rules.rule import Condition, Operator, Points, Rule

_Rules = TypeVar("_Rules", bound=Predictor)
_STEP_ERROR = 0.035
"""The error that steps in place of slopes may bring, as a share of the score's deviation."""
_HIGHEST_STEP = 0.5  # in log odds


def positive_of(card: Predictor, positive: Label) -> int:
    """Return the position of the class of interest: by default the recipe's, or the rarer."""
    if positive is not None:
        if (place := position_of(positive, card.classes)) is None:
            raise unknown("positive class", positive, card.classes)
        return place
    if isinstance(card.combination, ScaledPoints):
        return 1 - card.combination.favoured
    if card.recipe.positive is not None:
        place = position_of(as_label(card.recipe.positive, card.classes), card.classes)
        if place is not None:
            return place
    shares = card.population.class_shares if card.population else (0.5, 0.5)
    return min(display_order(card.classes)[::-1], key=shares.__getitem__)


def log_odds(card: Predictor, label: int) -> tuple[float, list[float]]:
    """Return `a` and `b`, such that a + b·totals is the log odds of one of two classes."""
    combination = card.combination
    if isinstance(combination, ScaledPoints):
        sign = 1 if combination.favoured == label else -1
        return -sign * combination.even / combination.per_logit, [sign / combination.per_logit]
    if isinstance(combination, OrderedPoints):
        sign = 1 if combination.order[1] == label else -1
        return -sign * combination.cutoffs[0], [sign]
    return 0.0, [1 if name == card.classes[label] else -1 for name in card.score_names]


def scaled(card: _Rules, score: float, odds: float, double: float, positive: Label) -> _Rules:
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
    if card.page and not any(rule.slope for rule in card):
        exact = _on_scale(card, scale)
        first, *lines = (
            _whole(r.conditions, r.outcome.given({})[0], r.support)
            for r in (exact.fallback, *exact)
        )
        return replace(card, rules=tuple(lines), fallback=first, combination=scale)
    layout = Layout.of(_on_scale(replace(card, page=False), scale))
    if sloping := [rule for rule in layout.others if rule.slope]:
        raise InputError(f"the line {str(sloping[0])!r} cannot be written in whole points")
    base, height = round(layout.base[0]), _step_height(layout)
    rules: list[Rule] = []
    for table in layout.tables:
        rest = round(table.ranges[-1].points[0])  # Whatever no rule covers goes into the base.
        base += rest
        rules += _whole_rules(table, rest, height, _HIGHEST_STEP * scale.per_logit)
    rules += [
        _whole(rule.conditions, rule.outcome.given({})[0], rule.support) for rule in layout.others
    ]
    kept = tuple(rule for rule in rules if rule.outcome.given({})[0])
    return replace(card, rules=kept, fallback=_whole((), base, None), combination=scale)


def _on_scale(card: Predictor, scale: ScaledPoints) -> Predictor:
    offset, factors = log_odds(card, scale.favoured)

    def converted(rule: Rule, more: float = 0.0) -> Rule:
        assert isinstance(rule.outcome, Points)
        logit = sum(p * factor for p, factor in zip(rule.outcome.points, factors, strict=True))
        return replace(rule, outcome=Points((logit * scale.per_logit + more,), rule.slope))

    base = converted(card.fallback, scale.even + offset * scale.per_logit)
    return replace(card, rules=tuple(map(converted, card)), fallback=base, combination=scale)


def _whole(conditions: tuple[Condition, ...], points: float, support: float | None) -> Rule:
    return Rule(conditions, Points((round(points),)), support)


def _weight(own: Range, table: FeatureRanges) -> float:
    return math.cbrt(max(own.share, 0.002) if table.spread else 0.5)


def _step_height(layout: Layout) -> float:
    """Return the height of a step in a range that holds all rows. Rarer ones get higher steps.

    A step of height h is wrong by h² / 12 on average. That sum is least if h³·share is constant.
    """
    allowed = _STEP_ERROR**2 * sum(table.importance**2 for table in layout.tables)
    weights = [_weight(own, t) for t in layout.tables for own in t.ranges if own.slopes]
    return math.sqrt(12 * allowed / sum(weights)) if weights else 0.0


def _whole_rules(table: FeatureRanges, rest: int, height: float, highest: float) -> Iterator[Rule]:
    feature, flat = table.feature, []
    for own in table.ranges[:-1]:
        if own.is_interval:
            flat += _steps(own, max(min(height / _weight(own, table), highest), 1.0), table.whole)
            continue
        points, named = round(own.points[0]) - rest, [v for v in own.categories if v != ANY_OTHER]
        for value in named:
            yield _whole((Condition(feature, Operator.EQUALS, value),), points, None)
        if own.missing:
            yield _whole((Condition(feature, Operator.MISSING),), points, None)
    for points, group in itertools.groupby(flat, lambda own: round(own.points[0]) - rest):
        first, *others = group
        yield _whole(
            replace(first, high=(others or [first])[-1].high).conditions(feature), points, None
        )


def _steps(own: Range, height: float, whole: bool) -> list[Range]:
    """Cut a slope into steps of about this height, at multiples of a round number."""
    if not own.slopes:
        return [own]
    widest = 1.3 * height / abs(own.rate[0])
    power = math.floor(math.log10(widest))
    digit = max(d for d in (1, 2, 5) if d == 1 or d * 10.0**power <= widest)
    digit, power = (1, 0) if whole and power < 0 else (digit, power)
    width = digit * 10.0**power
    multiples = range(math.ceil(own.low / width + 0.3), math.floor(own.high / width - 0.3) + 1)
    cuts = sorted({own.low, *(float(f"{digit * n}e{power}") for n in multiples), own.high})
    steps = []
    for low, high in itertools.pairwise(cuts):
        middle = min((low + high + whole) / 2, high)
        steps.append(
            replace(own, low=low, high=high, points=own.points + own.rate * (middle - own.low))
        )
    return steps
