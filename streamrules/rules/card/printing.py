"""The lines of a card as they are printed, which its text, its page and its scorer share."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamrules.data.values import FeatureName, display_order, spell
from streamrules.jit.arrays import Floats
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import (
    NAMES_PER_LINE,
    FeatureRanges,
    Range,
    bounds,
    decimals_of,
    lay_out,
    value_shares,
)
from streamrules.rules.combinations import ScaledPoints, Total
from streamrules.rules.rule import Condition, Operator, Points, Rule, Slope

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_NEXT_TO_NOTHING = 1.5
"""In units of the last printed digit. Ranges that are closer than this are shown as one."""


class Line(NamedTuple):
    """A printed line. It applies if one of its `rules` does, and then earns that rule's points."""

    feature: FeatureName  # None for the base, and a tuple for a combination.
    words: str
    points: list[str]
    rules: tuple[Rule, ...]
    share: str = ""
    continues: bool = False  # It is the slope within the line above it.
    is_rest: bool = False  # It applies instead if no earlier line of its feature does.


class FeatureLines(NamedTuple):
    """The part of a printed card that is about one feature."""

    title: str
    table: FeatureRanges
    lines: list[Line]


class PrintedCard:
    """A card in words and rounded figures: its `base`, its `sections` and its `others`.

    The last are the lines on several features. `heading` and `scores` head the columns.
    """

    def __init__(self, card: RuleSet) -> None:
        self._card, self._score_order = card, display_order(card.score_names)
        self.decimals = printed_decimals(card)
        is_scaled = isinstance(card.combination, ScaledPoints)
        layout = lay_out(card, 0.0 if is_scaled else _NEXT_TO_NOTHING * 10.0**-self.decimals)
        self.heading = "points for"
        self.scores = [phrases.visible(card.score_names[score]) for score in self._score_order]
        if isinstance(card.combination, Total | ScaledPoints):
            self.heading, self.scores = "", ["points"]
        self.base = self._line(None, "base", [()], layout.base, None)
        self.sections = [
            FeatureLines(phrases.title(card, table.feature), table, self._table_lines(table))
            for table in layout.tables
        ]
        self.others = [line for rule in layout.others for line in self._combination_lines(rule)]

    def _table_lines(self, table: FeatureRanges) -> list[Line]:
        feature, lines = table.feature, []
        for part in (part for group in table.ranges for part in _split_group(table, group)):
            # A line for missing values is needed only if they occur, or get points.
            is_zero = (abs(part.points) < 10.0**-self.decimals / 2).all()
            if part.missing and is_zero and not (part.categories or part.share or table.on_page):
                continue
            words = phrases.range_words(self._card, table, part)
            line = self._line(feature, words, _ways_in(feature, part), part.points, part.share)
            lines.append(line._replace(is_rest=part.is_rest))
            if part.is_sloped:
                words = f"and per {spell(table.unit)} above {phrases.number(part.low)}"
                slope = Slope(feature, part.low, part.high, part.low, table.unit)
                lines.append(self._slope_line(line, words, slope, part.rate * table.unit))
        return lines

    def _combination_lines(self, rule: Rule) -> list[Line]:
        """A slope is printed as in a table: the points at its low end, and those for each unit."""
        tests, slope, points = rule.conditions, rule.slope, np.array(rule.points)
        if slope and slope.feature not in (test.feature for test in tests):
            tests += (Condition(slope.feature, Operator.PRESENT),)
        words = phrases.condition_words(self._card, tests)
        at_start = points * slope.units({slope.feature: slope.low}) if slope else points
        line = self._line(rule.features, words, [tests], at_start, rule.support)
        if slope is None:
            return [line]
        words = (
            f"and per {spell(slope.unit)} of {phrases.title(self._card, slope.feature)} above "
            f"{phrases.number(slope.low)}, counting it as {phrases.number(slope.high)} at most"
        )
        return [line, self._slope_line(line, words, replace(slope, centre=slope.low), points)]

    def _line(
        self,
        feature: FeatureName,
        words: str,
        alternatives: list[tuple[Condition, ...]],
        points: Floats,
        share: float | None,
    ) -> Line:
        rules = tuple(Rule(tests, Points(tuple(points.tolist())), share) for tests in alternatives)
        shown = ""
        if share is not None and self._card.population is not None:
            shown = f"{share:.1%}" if 5e-4 <= share < 0.01 else f"{share:.0%}"
        return Line(feature, words, self._figures(points, self.decimals), rules, shown)

    def _slope_line(self, above: Line, words: str, slope: Slope, points: Floats) -> Line:
        rule = Rule(above.rules[0].conditions, Points(tuple(points.tolist()), slope))
        figures = self._figures(points, self.decimals + 2)
        return Line(above.feature, words, figures, (rule,), continues=True)

    def _figures(self, points: Floats, decimals: int) -> list[str]:
        return [_signed(float(points[score]), decimals) for score in self._score_order]


def printed_decimals(card: RuleSet) -> int:
    """Return the decimals in which a card's points are printed."""
    if isinstance(card.combination, ScaledPoints):
        amounts = [points for rule in (card.fallback, *card) for points in rule.points]
        return 0 if all(float(points).is_integer() for points in amounts) else 2
    return decimals_of(card.combination) if isinstance(card.combination, Total) else 2


def _signed(points: float, decimals: int) -> str:
    rounded = round(points, decimals)
    if abs(rounded) >= 1e15 or (rounded and decimals > 12):
        return f"{points:+.4g}"
    return f"{rounded:+.{max(decimals, 0)}f}" if rounded else "0"


def _split_group(table: FeatureRanges, group: Range) -> list[Range]:
    """Split a group of categories that has more names than a line holds."""
    if len(group.categories) <= NAMES_PER_LINE or group.is_rest:
        return [group]
    shares = dict(value_shares(table.spread))
    starts = range(0, len(group.categories), NAMES_PER_LINE)
    *full, last = [group.categories[start : start + NAMES_PER_LINE] for start in starts]
    parts = []
    for names in full:
        share = sum(shares.get(name, 0.0) for name in names)
        parts.append(replace(group, categories=names, share=share, missing=False))
    left = group.share - sum(part.share for part in parts)
    return [*parts, replace(group, categories=last, share=max(left, 0.0))]


def _ways_in(feature: FeatureName, part: Range) -> list[tuple[Condition, ...]]:
    """Return each set of conditions by which a value can be in a range."""
    ways = [bounds(feature, part.low, part.high)] if part.is_interval else []
    if part.categories:
        ways.append((Condition(feature, Operator.ONE_OF, part.categories),))
    if part.missing:
        ways.append((Condition(feature, Operator.MISSING),))
    return ways
