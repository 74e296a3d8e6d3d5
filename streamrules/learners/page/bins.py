"""Bins: the finest ranges of a number, at round cuts, and the categories that could be named."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.float32 import as_written, reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName, display_order
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.rules.population import ANY_OTHER

_LEVELS = np.sort([*np.arange(1, c.QUANTILES) / c.QUANTILES, *c.TAILS])
_SHORT = 3
"""A value with no more significant digits is round enough to be a cut itself."""


class BinnedFeature(NamedTuple):
    """Each row's bin. The last bin is of missing values, and the one before of rare categories."""

    feature: FeatureName
    codes: Ints
    cuts: tuple[float, ...] | None = None  # None for a feature of categories.
    categories: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        """The number of bins."""
        return len(self.categories if self.cuts is None else self.cuts) + 2

    def sums(self, values: Floats) -> Floats:
        """Add up a value of each row by bin."""
        return np.bincount(self.codes, values, self.size).astype(float, copy=False)


def bins_of(feature: FeatureName, column: Column, counts: Floats | None) -> BinnedFeature:
    """Bin a column. `counts` says how many rows each stands for, if not one."""
    if isinstance(column, Categorical):
        sizes = np.bincount(column.codes + 1, counts, len(column.values) + 1)[1:]
        common = np.flatnonzero(sizes >= c.LEAST_CATEGORY)
        common = common[[column.values[code] != ANY_OTHER for code in common]]
        common = common[display_order([meaning(column.values[code]) for code in common])]
        places = np.full(len(sizes), len(common))
        places[common] = np.arange(len(common))
        codes = column.mapped(places.tolist(), len(common) + 1, np.int64)
        return BinnedFeature(feature, codes, None, tuple(column.values[code] for code in common))
    gaps = np.isnan(column)
    if counts is None:
        values, sizes = np.unique(column[~gaps], return_counts=True)
    else:
        values, groups = np.unique(column[~gaps], return_inverse=True)
        sizes = np.bincount(groups, counts[~gaps])
    cuts = _cuts_among(values, sizes)
    codes = np.searchsorted([reach(cut) for cut in cuts], column)
    codes[gaps] = len(cuts) + 1
    return BinnedFeature(feature, codes, cuts)


def _cuts_among(values: Floats, sizes: Floats | Ints) -> tuple[float, ...]:
    """Return round cuts near the quantiles of rising values, each of which parts some of them."""
    if len(values) <= len(_LEVELS) + 1:
        cuts = [_just_above(values, place) for place in range(len(values) - 1)]
    else:
        shares, whole = sizes / sizes.sum(), bool((values % 1 == 0).all())
        places = np.unique(shares.cumsum().searchsorted(_LEVELS - 1e-9))
        marks = values[[0, *places, -1]]
        ends = marks[:-1] / 2 + marks[1:] / 2
        cuts = [
            roundest(low, high, values[place], whole)
            for place, low, high in zip(places, ends, ends[1:], strict=False)
        ]
        # A value that many rows have, as 0 often is, must not be rounded past.
        for place in np.flatnonzero(shares[:-1] * c.QUANTILES >= 1).tolist():
            cuts.insert(0, _just_above(values, place))
    below = values.searchsorted([reach(cut) for cut in cuts], "right").tolist()
    distinct = dict(zip(below[::-1], cuts[::-1], strict=True))
    return tuple(sorted(cut for n, cut in distinct.items() if 0 < n < len(values)))


def _just_above(values: Floats, place: int) -> float:
    """Return a round cut between a value and the next: the value itself, if that is round."""
    value, following = as_written(float(values[place])), as_written(float(values[place + 1]))
    if value.is_integer() or float(f"{value:.{_SHORT}g}") == value:
        return value + 0.0
    return roundest(value, math.nextafter(following, -math.inf), value / 2 + following / 2, False)


def roundest(low: float, high: float, near: float, whole: bool) -> float:
    """Return the number from `low` to `high` with the fewest digits, and of those the nearest.

    >>> roundest(43, 61, 58, True), roundest(0.121, 0.138, 0.137, False)
    (50.0, 0.13)
    """
    if low <= 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, max(-1 if whole else -300, top - 15), -1):
        for digit in (5, 1):
            step = digit * 10.0**power
            multiples = sorted({math.floor(near / step), math.ceil(near / step)})
            numbers = [float(f"{digit * n}e{power}") for n in multiples]
            if within := [number for number in numbers if low <= number <= high]:
                return min(within, key=lambda number: abs(number - near))
    return as_written(float(near))
