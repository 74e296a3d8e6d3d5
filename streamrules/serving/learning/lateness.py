"""Telling how late a label is when it brings its own row, which has not been waiting."""

import bisect
from collections import deque
from collections.abc import Sequence
from typing import Any

from streamrules.data.values import Row

_TIMES_KEPT, _ROWS_KEPT = 100_000, 32
_ASSUMED = 1000
"""Rows. To take late labels for instant ones does far more harm than the reverse."""


class Lateness:
    """Remembers the latest rows that were asked, with or without an id."""

    def __init__(self) -> None:
        self._times: deque[Any] = deque(maxlen=_TIMES_KEPT)
        self._latest: deque[Row] = deque(maxlen=_ROWS_KEPT)

    def see(self, rows: Sequence[dict[str, Any]], now: Any) -> None:
        self._times.extend([row.get("time", now) for row in rows])
        self._latest.extendleft([row["x"] for row in rows[-_ROWS_KEPT:]])

    def of(self, row: dict[str, Any], horizon: int | None) -> int:
        """Return how many rows have been asked since this one, or else a guess."""
        if "time" in row and self._times and row["time"] <= self._times[-1]:
            if row["time"] == self._times[-1]:
                return 0
            return len(self._times) - bisect.bisect(self._times, row["time"])
        if row["x"] in self._latest:
            return self._latest.index(row["x"])
        return horizon or _ASSUMED
