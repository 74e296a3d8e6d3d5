"""The printed lines of a card that apply to a row, so that a score can be ticked off."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import Row, spell
from streamrules.pickling import picklable
from streamrules.rules.card import items, phrases
from streamrules.rules.card.printing import Line, Wording
from streamrules.rules.combinations import ScaledPoints
from streamrules.rules.explanation import award
from streamrules.rules.predictor import Predictor, check_card
from streamrules.rules.scoring import Columns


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


class Lines:
    """Finds the lines for rows that have had the recipe applied."""

    def __init__(self, card: Predictor) -> None:
        self._card, self.wording = card, (wording := Wording(card))
        self._tables = [wording.lines(table) for table in wording.layout.tables]
        self._whole = isinstance(card.combination, ScaledPoints) and not wording.decimals
        self._names = card.score_names
        self._scores = [spell(name) for name in card.score_names]
        self._titles = {
            own.feature: phrases.title(card, own.feature)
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
        return [PrintedLine(**own) for own in self.itemised(x)[1]]

    def itemised(self, x: Row) -> tuple[list[str], list[items.Item], list[float]]:
        """Return the base and the lines that apply, as sentences and as items, and the totals.

        Among the items, the base takes up what rounding has hidden.
        """
        base, totals = self.wording.base, self.totals(x)
        found = [(line, line.rules[0].outcome.given(x)) for line in self._applying(x)]
        rest = [own - math.fsum(p[i] for _, p in found) for i, own in enumerate(totals)]
        said = [self._sentence(base.feature, base.words, base.rules[0].outcome.given(x))]
        said += [self._sentence(line.feature, line.words, points) for line, points in found]
        return said, [self._item(*own) for own in ((base, rest), *found)], totals

    def printed(self, line: Line, points: Any) -> PrintedLine:
        return PrintedLine(**self._item(line, points))

    def score(self, totals: Any) -> Any:
        return items.by_score(self._names, totals, self._whole)

    def itemised_table(self, columns: Columns, totals: NDArray[Any]) -> items.Itemised:
        found = [(self.wording.base, np.ones(len(columns), np.bool_)), *self.of_table(columns)]
        texts, cells, rest = list[Any](), list[Any](), totals.copy()
        for line, rows in found:
            rule, units, groups = line.rules[0], np.ones(1), np.zeros(1, np.int64)
            if line.continues:
                units, groups = np.unique(columns.values(rule), return_inverse=True)
            amounts = np.outer(units, rule.outcome.points)  # type: ignore[union-attr]
            said = [self._sentence(line.feature, line.words, tuple(a)) for a in amounts.tolist()]
            rest -= amounts[groups] * rows[:, None] * bool(cells)
            texts.append(items.objects(said)[groups])
            cells.append(self._items(line, amounts)[groups])
        if len(self._names) == 1:
            distinct, groups = np.unique(rest[:, 0], return_inverse=True)
            cells[0] = self._items(self.wording.base, distinct[:, None])[groups]
        else:
            cells[0] = self._items(self.wording.base, rest)
        applies = np.column_stack([rows for _, rows in found])
        scores = items.of_amounts(self._names, totals, self._whole)
        return items.Itemised(items.by_row(texts, applies), items.by_row(cells, applies), scores)

    def _item(self, line: Line, points: Any) -> items.Item:
        return {"feature": line.feature, "text": line.words, "points": self.score(points)}

    def _items(self, line: Line, amounts: NDArray[Any]) -> NDArray[np.object_]:
        feature, text = line.feature, line.words
        points = items.of_amounts(self._names, amounts, self._whole)
        return items.objects([{"feature": feature, "text": text, "points": p} for p in points])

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
