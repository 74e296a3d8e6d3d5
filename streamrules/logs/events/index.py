"""Working out the features of events, by binary search among running totals.

The events are put in order of key and time, so those of one window lie side by side. Amounts are
added up as whole units and billionths. That is exact, and so every engine gets the same sums.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.logs.events.columns import EventColumns, hash_of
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


class Timeline(NamedTuple):
    """The times of some events in order of key and time, and where those of each key start."""

    times: Ints
    starts: Ints  # By the key's number, with two more: for a key without events, and for the end.

    def of(self, chosen: Flags) -> "Timeline":
        """Return the timeline of some of these events."""
        places = np.flatnonzero(chosen)
        return Timeline(self.times[places], places.searchsorted(self.starts))

    def places(self, codes: Ints, times: Any) -> Ints:
        """Return for keys, by their numbers, where their events from these times on begin."""
        places, ends = self.starts[codes] + 0 * times, self.starts[codes + 1]
        step = 1 << int((ends - places).max(initial=0)).bit_length()
        while step := step >> 1:  # All the binary searches advance together.
            probes = places + (step - 1)
            places += step * ((probes < ends) & (self.times.take(probes, mode="clip") < times))
        return places  # type: ignore[no-any-return]


class EventIndex:
    """A table's events in order of one key and of time, ready to give these `features` of it."""

    def __init__(
        self, events: EventColumns, key: FeatureName, features: Collection[EventFeature], lag: int
    ) -> None:
        self.codes, self._features, self._lag = events.codes[key], features, lag
        keys = events.columns.get(key, np.zeros(0, np.int32))
        order = _by_key_and_time(keys, events.times)
        sizes = np.bincount(keys + 1, minlength=len(self.codes) + 2)
        self.timeline = whole = Timeline(events.times[order], sizes.cumsum())

        self._totals: dict[FeatureName, _RunningTotals] = {}
        self._timelines: dict[object, Timeline] = {}  # Of the occasions, and of each value.
        for column in dict.fromkeys(f.column for f in features if f.column is not None):
            cells = events.columns.get(column, np.zeros(0))[order]
            if values := {f.value for f in features if f.column == column} - {None}:
                self._timelines |= {(column, v): whole.of(cells == hash_of(v)) for v in values}
            else:
                _check_size(column, keys, events.columns.get(column, cells))
                self._totals[column] = _RunningTotals.of(cells)
        if any(feature.aggregate is Aggregate.OCCASIONS for feature in features):
            is_first = np.append(True, whole.times[1:] != whole.times[:-1])[: len(order)]
            is_first[whole.starts[whole.starts < len(order)]] = True
            self._timelines[Aggregate.OCCASIONS] = whole.of(is_first)
        self._reaches = list({feature.reach for feature in features} - {None})

    def __len__(self) -> int:
        return len(self.timeline.times)

    def sums(self, column: FeatureName, starts: Ints, ends: Ints) -> Floats:
        """Add up a column from some places of the `timeline` to others."""
        return self._totals[column].between(starts, ends)[0]

    def features(self, keys: Sequence[str | None], times: Ints) -> dict[FeatureName, Floats]:
        """Return the features of rows with these keys, asked at these times."""
        known, unknown = self.codes, len(self.codes)
        codes = np.array([known.get(key, unknown) for key in keys], np.int64)  # type: ignore[arg-type]
        lacks_key = np.array([key is None for key in keys], np.bool_)
        limits = times - self._lag - np.array([0, *self._reaches])[:, None]
        columns: dict[FeatureName, Floats] = {}
        bounds: dict[int, Ints] = {}  # For each timeline, the end and then each window's start.
        for feature in self._features:
            subject = (
                feature.aggregate if feature.column is None else (feature.column, feature.value)
            )
            timeline = self._timelines.get(subject, self.timeline)
            if id(timeline) not in bounds:
                bounds[id(timeline)] = timeline.places(codes, limits)
            ends, *starts = bounds[id(timeline)]
            reach = feature.reach
            first = timeline.starts[codes] if reach is None else starts[self._reaches.index(reach)]
            cells = self._aggregated(feature, timeline, codes, first, ends, times)
            columns[feature.name] = np.where(lacks_key, np.nan, cells)
        return columns

    def _aggregated(
        self,
        feature: EventFeature,
        timeline: Timeline,
        codes: Ints,
        starts: Ints,
        ends: Ints,
        times: Ints,
    ) -> Any:
        aggregate, has_one = feature.aggregate, ends > starts
        if aggregate in (Aggregate.COUNT, Aggregate.OCCASIONS):
            return ends - starts
        if feature.is_span or aggregate is Aggregate.LAST:
            places = starts if aggregate is Aggregate.DAYS_SINCE_FIRST else ends - 1
            happened = timeline.times.take(places, mode="clip") if has_one.any() else times
            if feature.is_span:
                return np.where(has_one, (times - happened) / DAY, np.nan)
            starts = np.where(has_one, timeline.places(codes, happened), ends)
        sums, counts = self._totals[feature.column].between(starts, ends)
        return sums if aggregate is Aggregate.SUM else sums / np.where(counts, counts, np.nan)


def _by_key_and_time(keys: NDArray[Any], times: Ints) -> NDArray[Any]:
    """Return the order that `np.lexsort` would, several times as fast."""
    by_time = times.argsort().astype(np.int32)
    pairs: Ints = (keys[by_time].astype(np.int64) << 32) + np.arange(len(keys))
    pairs.sort()
    return by_time.take(pairs & 0xFFFFFFFF)


def _check_size(column: FeatureName, keys: Ints, amounts: Floats) -> None:
    largest = max(np.fmax.reduce(amounts, initial=0), -np.fmin.reduce(amounts, initial=0))
    if largest * len(amounts) < _LARGEST_TOTAL:
        return
    if np.bincount(keys + 1, np.nan_to_num(abs(amounts))).max() >= _LARGEST_TOTAL:
        raise InputError(
            f"the events of one key add up to over {_LARGEST_TOTAL:g} in {column!r}; give that "
            "column in a larger unit, or leave it out with the table's option drop"
        )
