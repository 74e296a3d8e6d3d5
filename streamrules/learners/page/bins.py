"""A feature's bins: its finest ranges at round cuts and its special codes, or its categories."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamrules.data.block import Categorical, Column
from streamrules.data.float32 import as_written, reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName, display_order, format_value
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.rules.card.phrases import PER_DAY
from streamrules.rules.design import FeatureDesign
from streamrules.rules.population import ANY_OTHER

Groupings = Sequence[tuple[Ints, float]]
"""Ways to group rows, each as the rows' groups and the least number of those that a line needs."""
_LEVELS = np.sort([*np.arange(1, c.QUANTILES) / c.QUANTILES, *c.TAILS])
_SHORT = 3  # A value with no more significant digits is round enough to be a cut itself.
_LIKE_A_CODE = re.compile(r"-\d|-?(\d)\1+\d?")


class OfEvents(NamedTuple):
    """What the search must know of a feature of events."""

    intricacy: int  # From 0, for a count, to 3.
    is_span: bool
    owners: Ints | None  # Each row's key, if that is known, and its stretch of time.
    stretches: Ints


class BinnedFeature(NamedTuple):
    """Each row's bin. The last is of missing values, after special codes or rare categories."""

    feature: FeatureName
    codes: Ints
    cuts: tuple[float, ...] | None = None  # None for a feature of categories.
    categories: tuple[Any, ...] = ()
    special: tuple[float, ...] = ()
    parts_missing: bool = True  # Whether missing values may get a line of their own.
    of_events: OfEvents | None = None

    @property
    def size(self) -> int:
        return len(self.categories if self.cuts is None else self.cuts) + len(self.special) + 2

    @property
    def surcharge(self) -> float:
        """How many times as much as a plain feature's lines its own must be worth."""
        return 1 + c.SURCHARGE * (self.of_events.intricacy if self.of_events else 0)

    def sums(self, values: Floats) -> Floats:
        """Add up a value of each row by bin."""
        return np.bincount(self.codes, values, self.size).astype(float, copy=False)


def bins_of(
    feature: FeatureName,
    column: Column,
    counts: Floats | None,
    chosen: FeatureDesign,
    is_span: bool = False,
) -> BinnedFeature:
    """Bin a column, as far as its design leaves that open.

    `counts` says how many rows each stands for, if not one. A column that `is_span` has days.
    """
    if isinstance(column, Categorical):
        return _category_bins(feature, column, counts, chosen.groups)
    gaps = np.isnan(column)
    if counts is None:
        values, sizes = np.unique(column[~gaps], return_counts=True)
    else:
        values, groups = np.unique(column[~gaps], return_inverse=True)
        sizes = np.bincount(groups, counts[~gaps])
    special = chosen.special
    if special is None:
        special = _far_values(values, sizes)
        if chosen.direction:  # A true amount must keep to it.
            special = tuple(v for v in special if _LIKE_A_CODE.fullmatch(format_value(v)))
    special, usual = tuple(sorted(map(float, special))), ~np.isin(values, special)
    if chosen.cuts is None:
        cuts = _cuts_among(values[usual], sizes[usual], is_span)
    else:
        cuts = tuple(map(float, chosen.cuts))
    codes = np.searchsorted([reach(cut) for cut in cuts], column)
    for place, code in enumerate(special, len(cuts) + 1):
        codes[column == code] = place
    codes[gaps] = len(cuts) + len(special) + 1
    return BinnedFeature(feature, codes, cuts, (), special)


def _category_bins(
    feature: FeatureName,
    column: Categorical,
    counts: Floats | None,
    groups: Sequence[Sequence[Any]] | None,
) -> BinnedFeature:
    if groups is None:
        sizes = np.bincount(column.codes + 1, counts, len(column.values) + 1)[1:]
        named = [column.values[code] for code in np.flatnonzero(sizes >= c.LEAST_CATEGORY)]
        named = [value for value in named if value != ANY_OTHER]
        named = [named[place] for place in display_order(list(map(meaning, named)))]
    else:
        named = [value for group in groups for value in group]
    place_of = {meaning(value): place for place, value in enumerate(named)}
    places = [place_of.get(meaning(value), len(named)) for value in column.values]
    codes = column.mapped(places, len(named) + 1, np.int64)
    return BinnedFeature(feature, codes, None, tuple(named))


def _far_values(values: Floats, sizes: Floats | Ints) -> tuple[float, ...]:
    """Return the common values, at either end, that lie further out than all the rest spread."""
    is_common = sizes >= max(c.LEAST_CODE_SHARE * sizes.sum(), c.LEAST_CODE_ROWS)
    ends = range(min(c.MOST_CODES, len(values) // 2) + 1)
    if not (is_common[: c.MOST_CODES].any() or is_common[-c.MOST_CODES :].any()):
        return ()
    for n_low, n_high in sorted(((a, b) for a in ends for b in ends), key=sum, reverse=True):
        inside = slice(n_low, len(values) - n_high)
        rest, weights = values[inside], sizes[inside]
        if len(rest) < 3 or weights.sum() < c.LEAST_USUAL * sizes.sum():
            continue
        gaps = [rest[0] - values[n_low - 1]] if n_low else []
        gaps += [values[-n_high] - rest[-1]] if n_high else []
        factor = 1 if len(rest) > c.QUANTILES else c.FAR_FROM_FEW
        if all(gap / factor > rest[-1] - rest[0] for gap in gaps):
            is_common[inside] = False
            return tuple(values[is_common].tolist())
    return ()


def without_thin_bins(bins: BinnedFeature, groupings: Groupings) -> BinnedFeature:
    """Merge each bin whose rows are nearly all of one key, or of one stretch of time."""
    while (thin := are_thin(bins.codes, bins.size, groupings)).any():
        bins, codes = bins._replace(parts_missing=not thin[-1]), np.arange(bins.size)
        if bins.cuts is None:
            kept = ~thin[:-2]
            rare = kept.sum()  # The bin of all the others, before that of missing values.
            codes = np.append(np.where(kept, kept.cumsum() - 1, rare), [rare, rare + 1])
            names = tuple(name for name, stays in zip(bins.categories, kept, strict=False) if stays)
            return bins._replace(codes=codes[bins.codes], categories=names)
        if not (bins.cuts and (places := np.flatnonzero(thin[: len(bins.cuts) + 1])).size):
            break
        gone = np.unique(np.where(2 * places < len(bins.cuts), places, places - 1))  # Inwards.
        codes -= gone.searchsorted(codes)
        cuts = tuple(np.delete(bins.cuts, gone).tolist())
        bins = bins._replace(codes=codes[bins.codes], cuts=cuts)
    return bins


def are_thin(codes: Ints, count: int, groupings: Groupings) -> Flags:
    """Tell which of so many bins or lines rest on too few groups. `codes` has that of each row."""
    thin, sizes = np.zeros(count, np.bool_), np.bincount(codes, minlength=count)
    for groups, least in groupings:
        n_groups = int(groups.max()) + 1
        cell_of_row, cells = pd.factorize(codes * n_groups + groups)
        squares = np.bincount(cells // n_groups, np.bincount(cell_of_row) ** 2, count)
        thin |= sizes**2 < least * squares  # The effective number of groups, as Simpson counts.
    return thin


def _cuts_among(values: Floats, sizes: Floats | Ints, is_span: bool) -> tuple[float, ...]:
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
    cuts = list(map(_round_span, cuts)) if is_span else cuts
    below = values.searchsorted([reach(cut) for cut in cuts], "right").tolist()
    distinct = dict(zip(below[::-1], cuts[::-1], strict=True))
    return tuple(sorted(cut for n, cut in distinct.items() if 0 < n < len(values)))


def _round_span(days: float) -> float:
    """Move a cut at under a day to a round number of hours, minutes or seconds."""
    for per_day in PER_DAY.values() if days < 1 else ():
        if (amount := days * per_day) >= 1:
            step = 1 if amount < 13 or per_day == PER_DAY["hour"] else 5
            return step * round(amount / step) / per_day
    return days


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
