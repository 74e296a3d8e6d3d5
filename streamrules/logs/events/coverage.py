"""The time that a table of events covers, and whether that is enough for the rows to be scored."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from streamrules.data.times import TimeScale, rounded_duration
from streamrules.jit.arrays import Ints
from streamrules.logs.events.tables import EventFeature, EventTable, microseconds
from streamrules.logs.history.names import DAY

_STRAYS = 0.002
"""This share of the events at either end may be misdated, and so sets no expectation."""
_LONGER, _MOST = 1.5, 0.75
_LEEWAY = 3 * DAY  # An export may be a weekend old.


class Coverage(NamedTuple):
    """The times of a table's first and last event, in microseconds."""

    first: int
    last: int

    def late_by(self, table: EventTable, used: Collection[EventFeature], asked: int) -> int:
        """Return how long before a row the events stop, if that is plainly no pause, or else 0."""
        leeway = min([_LEEWAY, *filter(None, (feature.reach for feature in used))])
        silence = asked - microseconds(table.lag) - self.last
        return silence if silence > max(_LONGER * table.pause, leeway) else 0

    def lack(
        self, table: EventTable, used: Collection[EventFeature], asked: Ints, scale: TimeScale
    ) -> str | None:
        """Say how the events fall short of rows that are asked at these times, if they do."""
        if not (used and len(asked)):
            return None
        if silence := self.late_by(table, used, int(asked.max())):
            return (
                f"the events in {table.name!r} stop at {_written(self.last, scale)}, "
                f"{_in_words(silence)} before the row of {_written(asked.max(), scale)}"
            )
        depth = _MOST * (table.last - table.first)
        needed = max(depth if f.reach is None else min(f.reach, depth / _MOST) for f in used)
        held = asked.min() - microseconds(table.lag) - self.first
        if self.first > table.first + table.pause and held < needed - table.pause:
            return (
                f"the events in {table.name!r} start at {_written(self.first, scale)}, but the "
                f"row of {_written(asked.min(), scale)} needs those of the {_in_words(needed)} "
                "before it"
            )
        return None


def usual_times(times: Ints) -> dict[str, int]:
    """Return the `first`, `last` and `pause` of a table with these times."""
    n_strays = int(_STRAYS * len(times))
    usual = np.sort(times)[n_strays : len(times) - n_strays]
    pause = np.diff(usual).max(initial=0)
    return {"first": int(usual[0]), "last": int(usual[-1]), "pause": int(pause)}


def _written(time: int, scale: TimeScale) -> str:
    written = scale.written(scale.at(int(time) // 10**6))
    return written.removesuffix(" 00:00:00").removesuffix(" 23:59:59")


def _in_words(span: float) -> str:
    return rounded_duration(span / 1e6).replace("d", " days")
