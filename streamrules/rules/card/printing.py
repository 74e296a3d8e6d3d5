"""The cells of a printed card, which its text and its page share."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.values import FeatureName, display_order, spell
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import (
    ANY_OTHER,
    NAMES_PER_LINE,
    FeatureRanges,
    Layout,
    Range,
    decimals_of,
)
from streamrules.rules.combinations import ScaledPoints, Total
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Condition, Operator, Points, Rule, Slope

_NEXT_TO_NOTHING = 1.5
"""In units of the last printed digit. Ranges that are closer than this are shown as one."""


class Line(NamedTuple):
    """A printed line. It applies if one of its `rules` does, and then earns that rule's points."""

    feature: Any  # None for the base, and a tuple for a combination.
    words: str
    points: list[str]
    rules: tuple[Rule, ...]
    share: str = ""
    continues: bool = False  # It is the slope within the line above it.
    is_rest: bool = False  # It applies instead if no earlier line of its feature does.


class Wording:
    """A card's layout, with its points rounded for print."""

    def __init__(self, card: Predictor) -> None:
        self._order, self._card = display_order(card.score_names), card
        self.decimals = _decimals(card)
        whole = isinstance(card.combination, ScaledPoints)
        self.layout = Layout.of(card, 0.0 if whole else _NEXT_TO_NOTHING * 10.0**-self.decimals)
        self.scores = [phrases.visible(card.score_names[score]) for score in self._order]
        self.heading = "points for"
        if isinstance(card.combination, Total | ScaledPoints):
            self.heading, self.scores = "", ["points"]
        self.base = self._line(None, "base", [()], self.layout.base, None)
        self.others = [line for rule in self.layout.others for line in self._combination(rule)]

    @property
    def every_line(self) -> list[Line]:
        """All the lines but the base."""
        return [*(line for table in self.layout.tables for line in self.lines(table)), *self.others]

    def lines(self, table: FeatureRanges) -> list[Line]:
        name, lines = table.feature, []
        for own in (part for whole in table.ranges for part in _by_line(table, whole)):
            if not table.on_page and _goes_without_saying(own, 10.0**-self.decimals / 2):
                continue
            words, is_rest = phrases.of_range(self._card, table, own), ANY_OTHER in own.categories
            line = self._line(name, words, _tests(name, own), own.points, own.share)
            lines.append(line._replace(is_rest=is_rest))
            if own.slopes:
                words = f"and per {spell(table.unit)} above {phrases.number(own.low)}"
                slope = Slope(name, own.low, own.high, own.low, table.unit)
                lines.append(self._sloping(line, words, slope, own.rate * table.unit))
        return lines

    def _combination(self, rule: Rule) -> list[Line]:
        """A slope is printed as in a table: the points at its low end, and those for each unit."""
        assert isinstance(rule.outcome, Points)
        tests, slope, points = rule.conditions, rule.slope, np.array(rule.outcome.points)
        if slope and slope.feature not in (test.feature for test in tests):
            tests += (Condition(slope.feature, Operator.PRESENT),)
        words = phrases.of_conditions(tests, self._card)
        first = points * slope.units({slope.feature: slope.low}) if slope else points
        line = self._line(rule.features, words, [tests], first, rule.support)
        if slope is None:
            return [line]
        words = (
            f"and per {spell(slope.unit)} of {phrases.title(self._card, slope.feature)} above "
            f"{phrases.number(slope.low)}, counting it as {phrases.number(slope.high)} at most"
        )
        return [line, self._sloping(line, words, replace(slope, centre=slope.low), points)]

    def _line(
        self, feature: Any, words: str, tests: list[Any], points: Any, share: float | None
    ) -> Line:
        rules = tuple(Rule(own, Points(tuple(points.tolist())), share) for own in tests)
        shown = "" if share is None or self._card.population is None else percent(share)
        return Line(feature, words, self._figures(points), rules, shown)

    def _sloping(self, line: Line, words: str, slope: Slope, points: Any) -> Line:
        rule = Rule(line.rules[0].conditions, Points(tuple(points.tolist()), slope))
        return Line(line.feature, words, self._figures(points, 2), (rule,), continues=True)

    def _figures(self, points: Any, more: int = 0) -> list[str]:
        return [signed(points[score], self.decimals + more) for score in self._order]


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share < 5e-4 else f"{share:.1%}"


def _by_line(table: FeatureRanges, own: Range) -> list[Range]:
    """Split a group that has more names than a line holds."""
    if len(own.categories) <= NAMES_PER_LINE or ANY_OTHER in own.categories:
        return [own]
    pairs = zip(table.spread.values, table.spread.shares, strict=True) if table.spread else ()
    shares, starts = dict(pairs), range(0, len(own.categories), NAMES_PER_LINE)
    groups = [own.categories[start : start + NAMES_PER_LINE] for start in starts]
    sizes = [sum(shares.get(name, 0.0) for name in group) for group in groups[:-1]]
    parts = zip(groups, sizes, strict=False)
    first = [replace(own, categories=group, share=size, missing=False) for group, size in parts]
    return [*first, replace(own, categories=groups[-1], share=max(own.share - sum(sizes), 0.0))]


def _tests(feature: FeatureName, own: Range) -> list[tuple[Condition, ...]]:
    """Return the ways in which a value can be in a range."""
    found = [own.conditions(feature)] if own.is_interval else []
    if own.categories:
        found.append((Condition(feature, Operator.ONE_OF, own.categories),))
    return found + [(Condition(feature, Operator.MISSING),)] * own.missing


def signed(points: float, decimals: int) -> str:
    if abs(rounded := round(float(points), decimals)) >= 1e15 or (rounded and decimals > 12):
        return f"{points:+.4g}"
    return f"{rounded:+.{max(decimals, 0)}f}" if rounded else "0"


def _decimals(card: Predictor) -> int:
    if isinstance(card.combination, ScaledPoints):
        outcomes = [rule.outcome for rule in (card.fallback, *card)]
        amounts = [point for own in outcomes if isinstance(own, Points) for point in own.points]
        return 0 if all(float(amount).is_integer() for amount in amounts) else 2
    return decimals_of(card.combination) if isinstance(card.combination, Total) else 2


def _goes_without_saying(own: Range, least: float) -> bool:
    """A line for missing values is needed only if they occur, or get points."""
    return (
        own.missing
        and not own.categories
        and not own.share
        and bool((abs(own.points) < least).all())
    )
