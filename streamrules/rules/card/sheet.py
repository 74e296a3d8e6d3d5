"""A one-page card as one table, with a bar beside each line, in type that fits one sheet."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamrules.rules.card import labels
from streamrules.rules.card.wording import Line, Wording
from streamrules.rules.combinations import ScaledPoints
from streamrules.rules.predictor import Predictor

_SIZES = (9.5, 9, 8.5, 8, 7.5, 7, 6.5, 6, 5.5)
_HEIGHT, _TITLE_WIDTH, _WORDS_WIDTH = 470, 108, 265
"""In points of type: the room that A4 leaves for the table, and for two of its columns."""
_MOST_MARKS = 11


class Bar(NamedTuple):
    line: Line
    start: float  # In percent of its column.
    width: float
    gains: bool


class Sheet(NamedTuple):
    base: Line
    features: list[tuple[str, list[Bar]]]
    zero: float
    size: float  # Of the type in print.
    chances: list[tuple[int, str]]  # Some totals, each with the chance of the positive class.


def of(card: Predictor, wording: Wording) -> Sheet:
    groups = [
        (labels.title(card, own.feature), wording.lines(own)) for own in wording.layout.tables
    ]
    groups += [("in combination", wording.others)] * bool(wording.others)
    points = [[_points(line) for line in lines] for _, lines in groups]
    low = min((min(*own, 0) for own in points), default=0)
    per_point = 100 / (max((max(*own, 0) for own in points), default=0) - low or 1)

    def bar(line: Line) -> Bar:
        own = _points(line)
        return Bar(line, (min(own, 0) - low) * per_point, abs(own) * per_point, own > 0)

    ends = (_points(wording.base) + sum(map(pick, points)) for pick in (min, max))
    size = next((size for size in _SIZES if _height(groups, size) <= _HEIGHT), _SIZES[-1])
    features = [(title, list(map(bar, lines))) for title, lines in groups]
    return Sheet(wording.base, features, -low * per_point, size, _chances(card, *ends))


def _points(line: Line) -> float:
    return 0.0 if line.continues else line.rules[0].outcome.given({})[0]


def _height(groups: list[tuple[str, list[Line]]], size: float) -> float:
    def rows(text: str, width: float) -> int:
        ems = sum(1.0 if ord(own) > 0x2E00 else 0.72 if own.isupper() else 0.56 for own in text)
        return math.ceil(1.1 * ems * size / width)

    counts = [
        max(rows(title, _TITLE_WIDTH), sum(rows(line.words, _WORDS_WIDTH) for line in lines))
        for title, lines in groups
    ]
    return (sum(counts) + 2) * size * 1.25 + 2 * sum(len(lines) for _, lines in groups)


def _chances(card: Predictor, low: Any, high: Any) -> list[tuple[int, str]]:
    if not isinstance(scale := card.combination, ScaledPoints) or high - low > 1e6:
        return []
    steps = (digit * 10**power for power in range(7) for digit in (1, 2, 5))
    step = next(own for own in steps if (high - low) / own < _MOST_MARKS - 1)
    totals = np.arange(math.floor(low / step), math.ceil(high / step) + 1) * step
    shares = scale.decide(totals[:, None].astype(float), 2)[1][:, 1 - scale.favoured]
    shown = [
        f"{own:.0%}" if 0.1 <= own < 0.99 else f"{own:.{1 + (own < 0.01)}%}"
        for own in shares.tolist()
    ]
    return list(zip(totals.tolist(), shown, strict=True))
