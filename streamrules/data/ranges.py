"""Ranges of numbers as categories: text such as `"(2, 4]"`, which has an order and two edges.

A file or a DataFrame keeps only the text, so the text alone says which range a cell is.
"""

import bisect
import functools
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Self

from streamrules.data.float32 import reach
from streamrules.data.values import FeatureName, format_value
from streamrules.pickling import picklable

Edges = Mapping[FeatureName, Sequence[float]]
_EDGE = r"-?(?:\d+(?:\.\d+)?(?:e[-+]\d+)?|inf)"
_RANGE = re.compile(rf"\(({_EDGE}), ({_EDGE})(?:\]|(?<=inf)\))")


@picklable
class Range(str):
    """The numbers above `low`, up to and including `high`. It equals its text, and sorts by value.

    >>> small, large = Range("(2, 4]"), Range("(10, inf)")
    >>> small == "(2, 4]", small < large, large.low
    (True, True, 10.0)
    """

    siblings: Mapping[FeatureName, Sequence["Range"]] = {}  # It is replaced, and never changed.
    """Every feature's ranges in the discretiser that made this one."""

    @property
    def low(self) -> float:
        """The lower edge, which is not in the range."""
        return _checked_ends(self)[0]

    @property
    def high(self) -> float:
        """The upper edge."""
        return _checked_ends(self)[1]

    def __float__(self) -> float:
        """Return the number that it counts as, for a learner that wants one."""
        return number_for(self)

    def __deepcopy__(self, _memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, object] | None:
        return {name: value for name, value in vars(self).items() if name != "siblings"} or None

    def __lt__(self, other: str) -> bool:
        return _order(self) < _order(other)

    def __le__(self, other: str) -> bool:
        return _order(self) <= _order(other)

    def __gt__(self, other: str) -> bool:
        return _order(self) > _order(other)

    def __ge__(self, other: str) -> bool:
        return _order(self) >= _order(other)


@picklable
class Unplaced(Range):
    """The range `(-inf, inf)`, which stands for a `feature`'s `number` until there are edges."""

    feature: FeatureName
    number: float

    @classmethod
    def of(cls, feature: FeatureName, number: float) -> "Unplaced":
        """Wrap a number."""
        cell = cls("(-inf, inf)")
        cell.feature, cell.number = feature, number
        return cell

    def __float__(self) -> float:
        return self.number


def ranges_between(edges: Edges) -> dict[FeatureName, tuple[Range, ...]]:
    """Return each feature's ranges, from the lowest."""
    ranges = {}
    for feature, cuts in edges.items():
        ends = itertools.pairwise(map(format_value, [-math.inf, *cuts, math.inf]))
        texts = (f"({low}, inf)" if high == "inf" else f"({low}, {high}]" for low, high in ends)
        ranges[feature] = tuple(map(Range, texts))
        for cell in ranges[feature]:
            cell.siblings = ranges
    return ranges


def holding(ranges: Sequence[Range], number: float) -> Range:
    """Return the one of a feature's ranges that holds a number."""
    return ranges[bisect.bisect_left(ranges, number, key=lambda cell: reach(cell.high))]


@functools.lru_cache(maxsize=4096)
def ends_of(text: str) -> tuple[float, float] | None:
    """Return the edges of a range, or None for any other text."""
    match = _RANGE.fullmatch(text)
    return (float(match[1]), float(match[2])) if match else None


def is_range(cell: object) -> bool:
    """Tell whether a cell is a range, or the text of one."""
    return isinstance(cell, str) and ends_of(cell) is not None


def number_for(text: str) -> float:
    """Return the number that a range counts as: its upper edge, or else just above its lower one.

    A test against any edge then treats it as it would each number in the range.
    """
    low, high = _checked_ends(text)
    if math.isfinite(high):
        return high
    return math.nextafter(reach(low), math.inf) if math.isfinite(low) else math.nan


def _checked_ends(text: str) -> tuple[float, float]:
    if (ends := ends_of(text)) is None:
        raise ValueError(f"{text!r} is not a range")
    return ends


def _order(text: str) -> tuple[tuple[float, float], str]:
    """Return what sorts ranges by value, and any other text after them."""
    return ends_of(text) or (math.inf, math.inf), str(text)
