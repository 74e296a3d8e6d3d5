"""Working out the features of events, by binary search among running totals.

The events are put in order of key and time, so those of one window lie side by side. Amounts are
added up as whole units and billionths. That is exact, and so every engine gets the same sums.
"""

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.events.columns import EventColumns, codes_of, hash_of
from streamrules.logs.events.tables import Aggregate, EventFeature
from streamrules.logs.history.names import DAY

BILLION = 1e9
_LARGEST_TOTAL = 9e18  # Of a key's amounts, so that they fit 64 bits.


class _RunningTotals(NamedTuple):
    """What a column adds up to before each place. A part that would be all zeros is None."""

    units: Ints | None
    billionths: Ints | None
    gaps: NDArray[np.int32] | None

    @classmethod
    def of(cls, amounts: Floats) -> "_RunningTotals":
        """Add up amounts, which are used up. A total may wrap around: differences stay right."""
        gaps = np.isnan(amounts)
        amounts[gaps] = 0
        units = _running(whole := np.floor(amounts), np.int64)
        amounts -= whole
        del whole
        amounts *= BILLION
        amounts += 0.5
        return cls(units, _running(np.floor(amounts, amounts), np.int64), _running(gaps, np.int32))

    def between(self, starts: Ints, ends: Ints) -> tuple[Floats, Ints]:
        """Return the sums of these stretches, and how many amounts each has."""
        units, billionths, gaps = (0 * ends if t is None else t[ends] - t[starts] for t in self)
        return (units * BILLION + billionths) / BILLION, ends - starts - gaps


def _running(values: NDArray[Any], dtype: type) -> NDArray[Any] | None:
    if not values.any():
        return None
    totals: NDArray[Any] = np.zeros(len(values) + 1, dtype)
    totals[1:] = values
    return totals.cumsum(out=totals)


class EventIndex:
    """A table's events in order of one key and of time, ready to give these `features` of it."""

    def __init__(
        self, events: EventColumns, key: FeatureName, features: Collection[EventFeature], lag: int
    ) -> None:
        self.codes, self._features, self._lag = events.codes[key], features, lag
        self._stride = len(events) + 1
        by_time = events.times.argsort(kind="stable")
        self._times = events.times[by_time]
        keys = events.columns.get(key, by_time)  # A table without events has no columns.
        # An event's address holds its key's number, and its own place in the order of time.
        self._addresses = keys[by_time].astype(np.int64) * self._stride + np.arange(len(events))
        self._addresses.sort()
        order = by_time[self._addresses % self._stride]
        del by_time

        self._totals: dict[FeatureName, _RunningTotals] = {}
        self._places: dict[tuple[FeatureName, str | None], Ints] = {}
        for column in dict.fromkeys(f.column for f in features if f.column is not None):
            cells = events.columns.get(column, np.zeros(0))[order]
            if values := {f.value for f in features if f.column == column} - {None}:
                self._places |= {(column, v): np.flatnonzero(cells == hash_of(v)) for v in values}
            else:
                _check_size(column, keys, events.columns.get(column, cells))
                self._totals[column] = _RunningTotals.of(cells)

    def __len__(self) -> int:
        return len(self._times)

    @functools.cached_property
    def _occasions(self) -> Ints:
        """The place of the first event of each key at each of its times."""
        is_first = np.ones(len(self._addresses), np.bool_)
        keys, times = self._addresses // self._stride, self._time_at(slice(None))
        is_first[1:] = (keys[1:] != keys[:-1]) | (times[1:] != times[:-1])
        return np.flatnonzero(is_first)

    def places(self, codes: Ints, times: Any) -> Ints:
        """Return for keys, by their numbers, where their events from these times on begin."""
        addresses: Ints = codes * self._stride + self._times.searchsorted(times)
        return self._addresses.searchsorted(addresses)

    def sums(self, column: FeatureName, starts: Ints, ends: Ints) -> Floats:
        """Add up a column from some places to others."""
        return self._totals[column].between(starts, ends)[0]

    def features(self, keys: Sequence[str | None], times: Ints) -> dict[FeatureName, Floats]:
        """Return the features of rows with these keys, asked at these times."""
        codes = np.array(codes_of(keys, self.codes, len(self.codes)), np.int64)
        ends, lacks_key = self.places(codes, times - self._lag), codes < 0
        starts: dict[int | None, Ints] = {None: self._addresses.searchsorted(codes * self._stride)}
        columns: dict[FeatureName, Floats] = {}
        for feature in self._features:
            if (reach := feature.reach) is not None and reach not in starts:
                starts[reach] = self.places(codes, times - self._lag - reach)
            cells = self._aggregated(feature, starts[reach], ends, times)
            columns[feature.name] = np.where(lacks_key, np.nan, cells)
        return columns

    def _aggregated(self, feature: EventFeature, starts: Ints, ends: Ints, times: Ints) -> Any:
        aggregate, column = feature.aggregate, feature.column
        if column in self._totals:
            if aggregate is Aggregate.LAST and len(occasions := self._occasions):
                latest = occasions[occasions.searchsorted(ends) - 1]
                starts = np.where(ends > starts, latest, ends)
            sums, counts = self._totals[column].between(starts, ends)
            return sums if aggregate is Aggregate.SUM else sums / np.where(counts, counts, np.nan)
        among = self._places.get((column, feature.value))
        if (among := self._occasions if aggregate is Aggregate.OCCASIONS else among) is not None:
            starts, ends = among.searchsorted(starts), among.searchsorted(ends)
        if not feature.is_span:
            return ends - starts
        days, has_one = np.full(len(times), np.nan), ends > starts
        places = (ends - 1 if aggregate is Aggregate.DAYS_SINCE else starts)[has_one]
        happened = self._time_at(places if among is None else among[places])
        days[has_one] = (times[has_one] - happened) / DAY
        return days

    def _time_at(self, places: Ints | slice) -> Ints:
        return self._times[self._addresses[places] % self._stride]


def _check_size(column: FeatureName, keys: Ints, amounts: Floats) -> None:
    largest = max(np.fmax.reduce(amounts, initial=0), -np.fmin.reduce(amounts, initial=0))
    if largest * len(amounts) < _LARGEST_TOTAL:
        return
    if np.bincount(keys + 1, np.nan_to_num(abs(amounts))).max() >= _LARGEST_TOTAL:
        raise InputError(
            f"the events of one key add up to over {_LARGEST_TOTAL:g} in {column!r}; give that "
            "column in a larger unit, or leave it out with the table's option drop"
        )
