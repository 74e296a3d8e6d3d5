"""The terms of a learning card that apply to many rows, worded as `explain_one` words them."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import spell
from streamrules.rules.card import items
from streamrules.rules.explanation import award
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Points, Rule
from streamrules.rules.scoring import Columns


class Terms:
    """Words each line once, and a slope once for each amount that prints differently."""

    def __init__(self, card: Predictor) -> None:
        self._rules, self._of = (card.fallback, *card), card.score_names
        self._scores = [spell(name) for name in card.score_names]
        self._names, self._points = list(map(str, self._rules)), list(map(_points, self._rules))
        pairs = zip(self._names, self._points, strict=True)
        self._texts = [award(name, self._scores, points) for name, points in pairs]
        self._in_hundredths = len(self._scores) == 1 and bool(card.classes)

    def of_table(self, columns: Columns) -> items.Itemised:
        applies = np.column_stack([columns.covered(rule) for rule in self._rules])
        texts: list[Any] = list(self._texts)
        cells, totals = list[Any](), np.zeros((len(columns), len(self._scores)))
        for place, rule in enumerate(self._rules):
            units, groups = np.ones(1), np.zeros(1, np.int64)
            if rule.slope is not None:
                texts[place] = self._of_slope(place, values := columns.values(rule))
                units, groups = np.unique(values, return_inverse=True)
            amounts, text = np.outer(units, self._points[place]), self._names[place]
            totals += amounts[groups] * applies[:, place, None]
            feature, points = items.feature_of(rule.features), items.of_amounts(self._of, amounts)
            own = [{"feature": feature, "text": text, "points": each} for each in points]
            cells.append(items.objects(own)[groups])
        rows = items.by_row(texts, applies), items.by_row(cells, applies)
        return items.Itemised(*rows, items.of_amounts(self._of, totals))

    def _of_slope(self, place: int, units: NDArray[np.float64]) -> NDArray[np.object_]:
        name, points = self._names[place], np.array(self._points[place])
        if self._in_hundredths:
            amounts = units * points[0]
            # The quarter keeps the sign, since -0.001 prints as -0.00.
            alike = np.rint(amounts * 100) + np.sign(amounts) / 4
            distinct, groups = np.unique(alike, return_inverse=True)
            texts = [_awarded(name, self._scores[0], own) for own in distinct.tolist()]
        else:
            distinct, groups = np.unique(units, return_inverse=True)
            texts = [award(name, self._scores, own) for own in np.outer(distinct, points).tolist()]
        return np.array(texts, object)[groups]


@functools.lru_cache(maxsize=8192)
def _awarded(name: str, score: str, hundredths: float) -> str:
    return award(name, [score], [hundredths / 100])


def _points(rule: Rule) -> tuple[float, ...]:
    assert isinstance(rule.outcome, Points)
    return rule.outcome.points
