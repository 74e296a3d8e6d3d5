"""The printed lines of a card that apply to a row, so that a score can be ticked off."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.rules.card import labels
from streamrules.rules.card.wording import Line, Wording
from streamrules.rules.columns import Columns
from streamrules.rules.combinations import ScaledPoints
from streamrules.rules.explanation import award
from streamrules.rules.predictor import Predictor, check_card
from streamrules.values import Row, spell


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


class Lines:
    """Finds the lines for rows that have had the recipe applied."""

    def __init__(self, card: Predictor) -> None:
        self._card, self.wording = card, (wording := Wording(card))
        self._tables = [wording.lines(table) for table in wording.layout.tables]
        self._whole = isinstance(card.combination, ScaledPoints) and not wording.decimals
        self._scores = [spell(name) for name in card.score_names]
        self._titles = {
            own.feature: labels.title(card, own.feature)
            + ":" * (own.feature in card.recipe.counted)
            for own in wording.layout.tables
        }
        self._sentence = functools.lru_cache(maxsize=8192)(self._worded)

    def totals(self, x: Row) -> list[float]:
        given = [
            rule.outcome.given(x) for rule in (self._card.fallback, *self._card) if rule.covers(x)
        ]
        return [math.fsum(own) for own in zip(*given, strict=True)]

    def of_row(self, x: Row) -> list[PrintedLine]:
        """Return the base and the lines that apply. The base takes up what rounding has hidden."""
        found = [(line, line.rules[0].outcome.given(x)) for line in self._applying(x)]
        earned = np.reshape([points for _, points in found], (-1, len(self._scores))).sum(axis=0)
        base = (self.wording.base, (self.totals(x) - earned).tolist())
        return [self.printed(line, points) for line, points in (base, *found)]

    def printed(self, line: Line, points: Any) -> PrintedLine:
        amounts = [int(own) if self._whole and own % 1 == 0 else own + 0.0 for own in points]
        by_class = dict(zip(self._card.score_names, amounts, strict=True))
        return PrintedLine(line.feature, line.words, by_class if amounts[1:] else amounts[0])

    def sentences(self, x: Row) -> list[str]:
        """Return the base and the lines that apply, each as text."""
        lines = (self.wording.base, *self._applying(x))
        return [
            self._sentence(own.feature, own.words, own.rules[0].outcome.given(x)) for own in lines
        ]

    def sentences_of_table(self, columns: Columns) -> list[list[str]]:
        found = [(self.wording.base, np.ones(len(columns), np.bool_)), *self.of_table(columns)]
        texts = np.empty((len(columns), len(found)), object)
        for place, (line, _) in enumerate(found):
            rule, units = line.rules[0], np.ones(1)
            if line.continues:
                units, groups = np.unique(columns.values(rule), return_inverse=True)
            amounts = np.outer(units, rule.outcome.points).tolist()  # type: ignore[union-attr]
            own = [self._sentence(line.feature, line.words, tuple(each)) for each in amounts]
            texts[:, place] = np.array(own, object)[groups] if line.continues else own[0]
        applies = np.column_stack([rows for _, rows in found])
        flat, ends = texts[applies].tolist(), applies.sum(axis=1).cumsum().tolist()
        return [flat[start:stop] for start, stop in itertools.pairwise([0, *ends])]

    def of_table(self, columns: Columns) -> Iterator[tuple[Line, NDArray[np.bool_]]]:
        """Yield each line but the base, with the rows to which it applies."""
        for lines in (*self._tables, self.wording.others):
            taken = np.zeros(len(columns), np.bool_)
            for line in lines:
                rows = ~taken if line.is_rest else np.any([*map(columns.covered, line.rules)], 0)
                taken |= rows
                yield line, rows

    def _applying(self, x: Row) -> Iterator[Line]:
        for lines in self._tables:
            for place, line in enumerate(lines):
                if line.is_rest or any(rule.covers(x) for rule in line.rules):
                    yield line
                    yield from (own for own in lines[place + 1 : place + 2] if own.continues)
                    break
        yield from (line for line in self.wording.others if line.rules[0].covers(x))

    def _worded(self, feature: Any, words: str, points: tuple[float, ...]) -> str:
        text = f"{self._titles[feature]} {words}" if feature in self._titles else words
        if self._whole and points[0] % 1 == 0:
            return f"{text}: {self._scores[0]} {points[0] + 0.0:+.0f}"
        return award(text, self._scores, points)


def lines_of(card: Predictor, what: str) -> Lines:
    check_card(card, what)
    return Lines(card)
