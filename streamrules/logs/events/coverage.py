"""The time that a table of events covers, and whether that is enough for the rows to be scored."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamrules.data.times import TimeScale, rounded_duration
from streamrules.jit.arrays import Ints
from streamrules.logs.events.tables import EventFeature, EventTable, microseconds
from streamrules.logs.history.names import DAY

_STRAY_SHARE, _STRAY_GAP = 0.002, 0.25
"""This share of the events at either end count as misdated, if a gap parts them from the rest
that is this share of the time that the rest cover."""
_PAUSE_FACTOR = 1.5
"""Events are missing if a pause is this many times the longest one in the training data."""
_SPAN_SHARE = 0.75
"""A feature without a window needs events for this share of the time that training had."""
_LEEWAY = 3 * DAY  # An export may be a weekend old.
_YEAR, _MOST_PAUSES = 365 * DAY, 100


class EventCoverage(NamedTuple):
    """The times of a table's first and last event, and of its longest pauses, in microseconds."""

    first: int
    last: int
    pauses: tuple[tuple[int, int], ...] = ()

    @classmethod
    def of(cls, times: Ints) -> "EventCoverage":
        """Describe some times, without any few that lie far from all the others."""
        times, n_strays = np.sort(times), int(_STRAY_SHARE * len(times))
        gaps = np.diff(times)
        far = np.flatnonzero(
            gaps > max(_STRAY_GAP * (times[-1 - n_strays] - times[n_strays]), _LEEWAY)
        )
        start = far[far < n_strays].max(initial=-1) + 1
        end = far[far >= len(gaps) - n_strays].min(initial=len(gaps))
        gaps, n_pauses = gaps[start:end], min(end - start, _MOST_PAUSES)
        longest = start + (gaps.argpartition(-n_pauses)[-n_pauses:] if len(gaps) else gaps)
        pauses = zip(times[longest].tolist(), times[longest + 1].tolist(), strict=True)
        return cls(int(times[start]), int(times[end]), tuple(pauses))

    @property
    def pause(self) -> int:
        """The longest time without an event."""
        return max((end - start for start, end in self.pauses), default=0)

    def lack(
        self, table: EventTable, used: Collection[EventFeature], asked: Ints, scale: TimeScale
    ) -> str | None:
        """Say how the events fall short of rows that are asked at these times, if they do."""
        if not (used and len(asked)):
            return None
        lag, reaches = microseconds(table.lag), [feature.reach for feature in used]
        earliest, latest = int(asked.min()), int(asked.max())
        longest = max(_PAUSE_FACTOR * table.pause, min([_LEEWAY, *filter(None, reaches)]))
        if (silence := latest - lag - self.last) > longest:
            return (
                f"the events in {table.name!r} stop at {_written(self.last, scale)}, "
                f"{_in_words(silence)} before the row of {_written(latest, scale)}"
            )
        since = earliest - lag - max(reach or _YEAR for reach in reaches)
        for start, end in self.pauses:
            if min(end, latest - lag) - max(start, since) > longest:
                period = " to ".join(_written(time, scale) for time in (start, end))
                return f"there are no events in {table.name!r} from {period}"
        span = table.last - table.first
        needed = max(_SPAN_SHARE * span if reach is None else min(reach, span) for reach in reaches)
        starts_late = self.first > table.first + table.pause
        if starts_late and earliest - lag - self.first < needed - table.pause:
            return (
                f"the events in {table.name!r} start at {_written(self.first, scale)}, but the "
                f"row of {_written(earliest, scale)} needs those of the {_in_words(needed)} "
                "before it"
            )
        return None


def _written(time: int, scale: TimeScale) -> str:
    written = scale.written(scale.at(int(time) // 10**6))
    return written.removesuffix(" 00:00:00").removesuffix(" 23:59:59")


def _in_words(span: float) -> str:
    return rounded_duration(span / 1e6).replace("d", " days")
