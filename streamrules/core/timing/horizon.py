"""Telling learners their horizon: about how many labels are learned while one row waits."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamrules.core.inspection import parts
from streamrules.jit.arrays import Flags, Ints

_FIRST_SPAN, _LONGEST_SPAN = 256, 16_384


def tell(model: Any, horizon: int) -> None:
    """Pass the horizon to each part of a model that has `expect_delay`."""
    for part in parts(model):
        if hasattr(type(part), "expect_delay"):
            part.expect_delay(horizon)


class HorizonMeter:
    """Averages the number of labels that wait, over spans of rows.

    The spans end at fixed rows, so that the result does not depend on how a stream is chunked.
    """

    def __init__(self) -> None:
        self.horizon = 0
        self._start, self._end = 0, _FIRST_SPAN
        self._rows = self._waiting = self._total = 0

    def cut(self, rows: Any) -> Iterator[Any]:
        """Split a chunk where the spans end. Each part must then be passed to `count`."""
        while (room := self._end - self._rows) < len(rows):
            yield rows[:room]
            rows = rows[room:]
        yield rows

    def count(self, labelled: Flags, due: Ints) -> None:
        """Take note of which rows have labels to learn, and of when any labels were learned."""
        before: Ints = np.cumsum(labelled) - labelled
        waiting = self._waiting + before - np.bincount(due, minlength=len(labelled)).cumsum()
        self._total += int(waiting.sum())
        self._waiting += int(labelled.sum()) - len(due)
        self._rows += len(labelled)
        if self._rows == self._end:
            self.horizon, self._total = round(self._total / (self._end - self._start)), 0
            self._start, self._end = self._end, self._end + min(self._end, _LONGEST_SPAN)
