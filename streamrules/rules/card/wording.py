"""The cells of a printed card, which its text and its page share."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from streamrules.rules.card.layout import FeatureRanges, Layout, size_of_points
from streamrules.rules.card.ranges import Range
from streamrules.rules.combinations import ScaledPoints, Total
from streamrules.rules.conditions import Condition, Operator
from streamrules.rules.outcomes import Points
from streamrules.rules.population import Population
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule
from streamrules.values import display_order, spell

_NEXT_TO_NOTHING = 1.5
"""In units of the last printed digit. Ranges that are closer than this are shown as one."""


class Line(NamedTuple):
    words: str
    points: list[str]
    share: str = ""
    continues: bool = False  # It is the slope within the range above it.


class Wording:
    """A card's layout, with its points rounded for print."""

    def __init__(self, card: Predictor) -> None:
        self._order, self._population = display_order(card.score_names), card.population
        self.decimals = _decimals(card)
        whole = isinstance(card.combination, ScaledPoints)
        self.layout = Layout.of(card, 0.0 if whole else _NEXT_TO_NOTHING * 10.0**-self.decimals)
        self.scores = [spell(card.score_names[score]) for score in self._order]
        self.heading = "points for"
        if isinstance(card.combination, Total | ScaledPoints):
            self.heading, self.scores = "", ["points"]
        self.base = Line("base", self._figures(self.layout.base))
        self.others = list(map(self._other, self.layout.others))

    def lines(self, table: FeatureRanges) -> list[Line]:
        lines = []
        for own in table.ranges:
            if _goes_without_saying(own, 10.0**-self.decimals / 2):
                continue
            lines.append(
                Line(own.label(table.whole), self._figures(own.points), self._share(own.share))
            )
            if own.slopes:
                words = f"and per {spell(table.unit)} above {spell(own.low)}"
                lines.append(Line(words, self._figures(own.rate * table.unit, 2), continues=True))
        return lines

    def _other(self, rule: Rule) -> Line:
        assert isinstance(rule.outcome, Points)
        figures = self._figures(rule.outcome.points, 2 if rule.slope else 0)
        return Line(
            str(_with_equalities(rule, self._population)), figures, self._share(rule.support)
        )

    def _figures(self, points: Any, more: int = 0) -> list[str]:
        return [signed(points[score], self.decimals + more) for score in self._order]

    def _share(self, share: float | None) -> str:
        if share is None or self._population is None:
            return ""
        return f"{share:.0%}" if share >= 0.01 or share < 5e-4 else f"{share:.1%}"


def _with_equalities(rule: Rule, population: Population | None) -> Rule:
    """Write a test that lets one whole number through, such as `7 < hour <= 8`, as `hour = 8`."""
    tests = []
    for name in dict.fromkeys(test.feature for test in rule.conditions):
        own = [test for test in rule.conditions if test.feature == name]
        ends = {test.operator: test.value for test in own}
        spread = population.spread(name) if population else None
        if spread and spread.whole and ends.keys() <= {Operator.ABOVE, Operator.AT_MOST}:
            low, high = (-1, 1) if spread.values == (0, 1) else (-math.inf, math.inf)
            low, high = ends.get(Operator.ABOVE, low), ends.get(Operator.AT_MOST, high)
            own = (
                [Condition(name, Operator.EQUALS, high)]
                if high - low == 1 and high % 1 == 0
                else own
            )
        tests += own
    return replace(rule, conditions=tuple(tests))


def signed(points: float, decimals: int) -> str:
    if abs(rounded := round(float(points), decimals)) >= 1e15 or (rounded and decimals > 12):
        return f"{points:+.4g}"
    return f"{rounded:+.{max(decimals, 0)}f}" if rounded else "0"


def _decimals(card: Predictor) -> int:
    if isinstance(card.combination, ScaledPoints):
        outcomes = [rule.outcome for rule in (card.fallback, *card)]
        amounts = [point for own in outcomes if isinstance(own, Points) for point in own.points]
        return 0 if all(float(amount).is_integer() for amount in amounts) else 2
    decimals = 2 - math.floor(math.log10(size_of_points(card)))
    return max(decimals, 0) if size_of_points(card) < 1e12 else decimals


def _goes_without_saying(own: Range, least: float) -> bool:
    """A line for missing values is needed only if they occur, or get points."""
    return (
        own.missing
        and not own.categories
        and not own.share
        and bool((abs(own.points) < least).all())
    )
