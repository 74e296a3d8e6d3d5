"""The terms of a learning card that apply to many rows, worded as `explain_one` words them."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from streamrules.rules.columns import Columns
from streamrules.rules.explanation import award
from streamrules.rules.outcomes import Points
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule
from streamrules.values import spell


class Terms:
    """Words each line once, and a slope once for each amount that prints differently."""

    def __init__(self, card: Predictor) -> None:
        self._rules = (card.fallback, *card)
        self._scores = [spell(name) for name in card.score_names]
        self._names, self._points = list(map(str, self._rules)), list(map(_points, self._rules))
        pairs = zip(self._names, self._points, strict=True)
        self._texts = [award(name, self._scores, points) for name, points in pairs]
        self._in_hundredths = len(self._scores) == 1 and bool(card.classes)

    def of_table(self, columns: Columns) -> list[list[str]]:
        texts = np.empty((len(columns), len(self._rules)), object)
        applies = np.column_stack([columns.covered(rule) for rule in self._rules])
        for place, rule in enumerate(self._rules):
            sloping = rule.slope is not None
            texts[:, place] = (
                self._of_slope(place, columns.values(rule)) if sloping else self._texts[place]
            )
        flat, ends = texts[applies].tolist(), applies.sum(axis=1).cumsum().tolist()
        return [flat[start:stop] for start, stop in itertools.pairwise([0, *ends])]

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
