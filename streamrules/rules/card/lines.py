"""A card's printed lines, and scoring a row or a block by them, so that it can be ticked off."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import FeatureName, Row, display_order, format_value
from streamrules.jit.arrays import Flags, Floats
from streamrules.pickling import picklable
from streamrules.rules.card import layout, phrases
from streamrules.rules.card.layout import FeatureRange, FeatureRanges
from streamrules.rules.combinations import ScaledPoints, Total, add_up, points_template
from streamrules.rules.design import PolicyRule
from streamrules.rules.rule import Condition, Operator, Points, Rule, Slope

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet
    from streamrules.rules.scoring import Columns

_NEXT_TO_NOTHING = 1.5
"""In units of the last printed digit. Ranges that are closer than this are shown as one."""
Item = dict[str, Any]
"""The fields of a `PrintedLine`, ready for JSON."""
_Ways = list[tuple[Condition, ...]]
"""Sets of conditions, any one of which makes a line apply."""
_Objects = NDArray[np.object_]


class Line(NamedTuple):
    """A printed line. It applies if one of its `rules` does, and then earns that rule's points."""

    feature: FeatureName  # None for the base, and a tuple for a combination.
    words: str
    points: list[str]
    rules: tuple[Rule, ...]
    share: str = ""
    continues: bool = False  # It is the slope within the line above it.
    is_rest: bool = False  # It applies instead if no earlier line of its feature does.
    is_policy: bool = False


class Section(NamedTuple):
    """The part of a printed card that is about one feature."""

    title: str
    table: FeatureRanges
    lines: list[Line]


class PrintedCard:
    """A card in words and rounded figures: its `base`, `sections`, `others` and `policy`.

    The others are the lines on several features. `heading` and `scores` head the columns.
    """

    def __init__(self, card: RuleSet) -> None:
        self._card, self._score_order = card, display_order(card.score_names)
        self.decimals = layout.printed_decimals(card)
        is_scaled = isinstance(card.combination, ScaledPoints)
        tolerance = 0.0 if is_scaled else _NEXT_TO_NOTHING * 10.0**-self.decimals
        base, tables, others = layout.lay_out(card, tolerance)
        self.heading = "points for"
        self.scores = [phrases.visible(card.score_names[score]) for score in self._score_order]
        if isinstance(card.combination, Total | ScaledPoints):
            self.heading, self.scores = "", ["points"]
        self.base = self._line(None, "base", [()], base, None)
        self.sections = [
            Section(phrases.title(card, table.feature), table, self._table_lines(table))
            for table in tables
        ]
        self.others = [line for rule in others for line in self._combination_lines(rule)]
        self.policy = [self._policy_line(card[n], rule) for n, rule in card.policy.items()]

    def _policy_line(self, rule: Rule, stated: PolicyRule) -> Line:
        words, points = phrases.policy_words(self._card, stated), np.array(rule.points)
        line = self._line(rule.features, words, [rule.conditions], points, rule.support)
        return line._replace(is_policy=True)

    def _table_lines(self, table: FeatureRanges) -> list[Line]:
        feature, lines = table.feature, []
        for part in (part for group in table.ranges for part in _split_group(table, group)):
            # A line for missing values is needed only if they occur, or get points.
            is_zero = (abs(part.points) < 10.0**-self.decimals / 2).all()
            if part.missing and is_zero and not (part.categories or part.share or table.on_page):
                continue
            words = phrases.range_words(self._card, table, part)
            share = part.share if table.spread else None
            line = self._line(feature, words, part.tests(feature), part.points, share)
            lines.append(line._replace(is_rest=part.is_rest))
            if part.is_sloped:
                words = f"and per {format_value(table.unit)} above {phrases.number(part.low)}"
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
        low, high = phrases.number(slope.low), phrases.number(slope.high)
        words = (
            f"and per {format_value(slope.unit)} of {phrases.title(self._card, slope.feature)} "
            f"above {low}, counting it as {high} at most"
        )
        return [line, self._slope_line(line, words, replace(slope, centre=slope.low), points)]

    def _line(
        self, feature: FeatureName, words: str, ways: _Ways, points: Floats, share: float | None
    ) -> Line:
        rules = tuple(Rule(tests, Points(tuple(points.tolist())), share) for tests in ways)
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


def _signed(points: float, decimals: int) -> str:
    rounded = round(points, decimals)
    if abs(rounded) >= 1e15 or (rounded and decimals > 12):
        return f"{points:+.4g}"
    return f"{rounded:+.{max(decimals, 0)}f}" if rounded else "0"


def _split_group(table: FeatureRanges, group: FeatureRange) -> list[FeatureRange]:
    """Split a group of categories that has more names than a line holds."""
    if len(group.categories) <= layout.NAMES_PER_LINE or group.is_rest:
        return [group]
    shares = dict(layout.value_shares(table.spread))
    starts = range(0, len(group.categories), layout.NAMES_PER_LINE)
    *full, last = [group.categories[start : start + layout.NAMES_PER_LINE] for start in starts]
    parts = []
    for names in full:
        share = sum(shares.get(name, 0.0) for name in names)
        parts.append(replace(group, categories=names, share=share, missing=False))
    left = group.share - sum(part.share for part in parts)
    return [*parts, replace(group, categories=last, share=max(left, 0.0))]


@picklable
class PrintedLine(NamedTuple):
    """A line of a card as it is printed, and the points that a row gets from it.

    `feature` is None for the base, and a tuple for a combination. If the card has a score for each
    class, `points` is a dict.

    >>> PrintedLine("age", "over 60", 12).points
    12
    """

    feature: Any
    text: str
    points: Any


class ScoredRow(NamedTuple):
    """The lines that apply to a row, as sentences and as items, and what they add up to."""

    sentences: list[str]
    items: list[Item]
    score: Any  # The totals as `by_score` gives them.
    totals: list[float]


class Itemised(NamedTuple):
    """The sentences, the items and the score of each row of a block."""

    sentences: list[list[str]]
    items: list[list[Item]]
    scores: list[Any]


class CardScorer:
    """A card compiled into lines, which scores rows that have had the recipe applied.

    By default the lines are the printed ones. They are rounded, so the base's item takes up
    what they hide, and the items add up to the score. Otherwise each rule is a line, worded as
    `explain_one` words it, which is quick enough to compile for a card that is still learning.
    """

    def __init__(self, card: RuleSet, printed: bool = True) -> None:
        self._card, self._printed, self._names = card, printed, card.score_names
        self._tables: list[list[Line]] = []  # One line of each applies.
        self._titles: dict[FeatureName, str] = {}
        self._whole = False  # Whether points are given as integers.
        if printed:
            printout = PrintedCard(card)
            self.base, self._others = printout.base, printout.others + printout.policy
            for title, table, lines in printout.sections:
                is_phrase = title != phrases.visible(table.feature)
                self._titles[table.feature] = f"{title}: " if is_phrase else f"{title} "
                self._tables.append(lines)
            self._whole = isinstance(card.combination, ScaledPoints) and not printout.decimals
        else:
            self.base, *self._others = map(_rule_as_line, (card.fallback, *card))
        self.lines = [*itertools.chain(*self._tables), *self._others]  # All but the base.
        self._choices = [*map(_choices, self._tables)]
        self._choices += [[(line.rules[0], [line])] for line in self._others]
        self._template = points_template(self._names)
        self._whole_template = points_template(self._names, decimals=0)
        self._in_words = functools.lru_cache(maxsize=4096)(self._points_in_words)

    def words_of(self, rule: Rule) -> str:
        """Return the words of the line that prints a rule."""
        return next(line.words for line in self.lines if rule in line.rules)

    def score_row(self, x: Row) -> ScoredRow:
        """Return a row's totals, with the base and the lines that apply."""
        card = self._card
        covering = card.combination.select(card.rules, card.fallback, x)
        totals = add_up([rule.outcome.given(x) for rule in covering])
        lines = self._applying(x)
        amounts = [line.rules[0].outcome.given(x) for line in lines]
        scored = self.itemise(lines, amounts, totals)
        if self._printed:
            columns = zip(totals, *amounts[1:], strict=True)
            remainder = [functools.reduce(operator.sub, column) for column in columns]
            scored.items[0]["points"] = self.by_score(remainder)
        return scored

    def score_block(self, columns: Columns) -> Itemised:
        """Return what `score_row` would for each row, wording each distinct amount only once."""
        totals = columns.totals()
        remainder = totals.copy()
        shape = (len(columns), 1 + len(self.lines))
        applies = np.ones(shape, np.bool_)
        sentences, items = np.empty(shape, object), np.empty(shape, object)
        for place, (line, rows) in enumerate([(self.base, applies[:, 0]), *self.coverage(columns)]):
            rule = line.rules[0]
            applies[:, place] = rows
            if rule.slope:
                units, groups = np.unique(columns.values(rule), return_inverse=True)
                amounts = np.outer(units, rule.points)
                sentences[:, place] = self._sentences(line, amounts)[groups]
                items[:, place] = self._items(line, amounts)[groups]
            else:
                sentences[:, place].fill(self._sentence(line, rule.points))
                items[:, place].fill(self._item(line, rule.points))
            if self._printed and line is not self.base:
                remainder -= np.outer(columns.values(rule) if rule.slope else rows, rule.points)
        if self._printed and len(self._names) == 1:
            distinct, groups = np.unique(remainder[:, 0], return_inverse=True)
            items[:, 0] = self._items(self.base, distinct[:, None])[groups]
        elif self._printed:
            items[:, 0] = self._items(self.base, remainder)
        return Itemised(_by_row(sentences, applies), _by_row(items, applies), self._scores(totals))

    def itemise(
        self, lines: Sequence[Line], amounts: Sequence[Sequence[float]], totals: Sequence[float]
    ) -> ScoredRow:
        """Word a row's lines, given the points that it earns from each, and their totals."""
        sentences = list(map(self._sentence, lines, amounts))
        items = list(map(self._item, lines, amounts))
        return ScoredRow(sentences, items, self.by_score(totals), list(map(float, totals)))

    def coverage(self, columns: Columns) -> Iterator[tuple[Line, Flags]]:
        """Yield each line but the base, with the rows to which it applies."""
        for lines in (*self._tables, self._others):
            taken = np.zeros(len(columns), np.bool_)
            for line in lines:
                covered = map(columns.covered, line.rules)
                rows = ~taken if line.is_rest else functools.reduce(np.logical_or, covered)
                taken |= rows
                yield line, rows

    def by_score(self, points: Sequence[float]) -> Any:
        """Return points as one number, or as a dict if the card has a score for each class."""
        if len(points) > 1:
            return {name: amount + 0.0 for name, amount in zip(self._names, points, strict=True)}
        return int(points[0]) if self._whole and points[0] % 1 == 0 else points[0] + 0.0

    def _applying(self, x: Row) -> list[Line]:
        applying = [self.base]
        for choices in self._choices:
            for rule, lines in choices:
                if rule.covers(x):
                    applying += lines
                    break
        return applying

    def _sentence(self, line: Line, points: Sequence[float]) -> str:
        return f"{self._titles.get(line.feature, '')}{line.words}: {self._in_words(*points)}"

    def _points_in_words(self, *points: float) -> str:
        template = self._whole_template if self._whole and points[0] % 1 == 0 else self._template
        return template.format(*[amount + 0.0 for amount in points])  # Never -0.0.

    def _item(self, line: Line, points: Sequence[float]) -> Item:
        return {"feature": line.feature, "text": line.words, "points": self.by_score(points)}

    def _sentences(self, line: Line, amounts: Floats) -> _Objects:
        """Return a sentence for each row of amounts. Those that print alike share one."""
        groups = np.arange(len(amounts))
        if len(self._names) == 1 and self._card.classes and not self._whole:
            distinct, groups = np.unique(_alike_in_hundredths(amounts[:, 0]), return_inverse=True)
            amounts = distinct[:, None]
        sentences = [self._sentence(line, points) for points in amounts.tolist()]
        return np.array(sentences, object)[groups]

    def _items(self, line: Line, amounts: Floats) -> _Objects:
        feature, text, scores = line.feature, line.words, self._scores(amounts)
        items = [{"feature": feature, "text": text, "points": points} for points in scores]
        return np.fromiter(items, object, len(items))

    def _scores(self, amounts: Floats) -> list[Any]:
        if len(self._names) > 1:
            return [dict(zip(self._names, row, strict=True)) for row in (amounts + 0.0).tolist()]
        if self._whole and (amounts % 1).any():
            return list(map(self.by_score, amounts.tolist()))
        column = amounts[:, 0].astype(np.int64) if self._whole else amounts[:, 0] + 0.0
        return list(column.tolist())


def _choices(table: list[Line]) -> list[tuple[Rule, list[Line]]]:
    """Return the rules of a table to try in turn, each with its line and any slope below that."""
    choices = []
    for line, below in itertools.zip_longest(table, table[1:]):
        if not line.continues:
            lines = [line, below] if below and below.continues else [line]
            rules = [replace(line.rules[0], conditions=())] if line.is_rest else line.rules
            choices += [(rule, lines) for rule in rules]
    return choices


def _rule_as_line(rule: Rule) -> Line:
    features = rule.features
    feature = features if len(features) > 1 else next(iter(features), None)
    return Line(feature, str(rule), [], (rule,))


def _alike_in_hundredths(amounts: Floats) -> Floats:
    """Replace the amounts that print alike with two decimals by one number that prints so too."""
    hundredths = amounts * 100
    # The quarter keeps the sign, since -0.001 prints as -0.00. A seeming tie may print either way.
    rounded = (np.rint(hundredths) + np.sign(amounts) / 4) / 100
    return np.where(hundredths % 1 == 0.5, amounts, rounded)


def _by_row(table: _Objects, applies: Flags) -> list[list[Any]]:
    """Return for each row a list of those of its cells that apply."""
    flat = table[applies].tolist()
    ends = applies.sum(axis=1).cumsum().tolist()
    return [flat[start:stop] for start, stop in itertools.pairwise([0, *ends])]
