"""Cutting the scored part of a stream into windows of so many rows, or of so much time."""

from datetime import timedelta
from typing import Any

import numpy as np

from streamrules.data.block import Chunk
from streamrules.data.times import TimeScale
from streamrules.logs.timing import Times


class Windows:
    """Finds where each window ends. They start at the first row after the warm-up.

    A span of time without rows has no window.
    """

    def __init__(self, length: int | timedelta, warmup: int) -> None:
        self.length = length
        self.warmup = warmup
        self._scale: TimeScale | None = None
        self._end_times: list[float] = []
        self._start: float | None = None
        self._latest = 0.0

    def ends(self, rows: Chunk, first_row: int) -> list[int]:
        """Return after how many of these rows each window closes."""
        times = rows.events.times if rows.events else None
        if isinstance(self.length, int):
            closed = max(first_row - self.warmup, 0) // self.length
            first_end = self.warmup + (closed + 1) * self.length - first_row
            ends = list(range(first_end, len(rows) + 1, self.length))
        if rows.events is None or times is None:
            return ends
        self._scale = rows.events.scale
        if isinstance(self.length, int):
            self._end_times += [times[end - 1] for end in ends]
        else:
            ends = self._ends_in_time(times, max(self.warmup - first_row, 0))
        self._latest = times[-1]
        return ends

    def end_times(self, n_windows: int) -> Any:
        """Return the time at which each window ended, or None if the stream has no times."""
        return self._scale and self._scale.shown([*self._end_times, self._latest][:n_windows])

    def _ends_in_time(self, times: Times, n_unscored: int) -> list[int]:
        assert self._scale is not None and isinstance(self.length, timedelta)
        if n_unscored >= len(times):
            return []
        if self._start is None:
            self._start = self._latest = times[n_unscored]
        span = self._scale.span(self.length)
        elapsed = np.append(self._latest, times[n_unscored:]) - self._start
        # A fraction such as 1 / 24 may fall just short of the boundary that it stands for.
        numbers = (elapsed if self._scale.dates else elapsed + span * 1e-9) // span
        changes = np.flatnonzero(np.diff(numbers))
        self._end_times += (self._start + (numbers[changes] + 1) * span).tolist()
        return [n_unscored + change for change in changes.tolist()]
