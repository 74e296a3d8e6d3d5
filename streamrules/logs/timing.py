"""The one rule for when a label is due, for single times, for arrays of them, and in SQL."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Chunk, Stamps
from streamrules.data.times import TimeScale
from streamrules.data.values import Label

Times: TypeAlias = NDArray[Any]
"""Times on a `TimeScale`: whole nanoseconds for dates, or else floats."""
_Time = TypeVar("_Time", float, Times)
_DATES = TimeScale(dates=True)


@dataclass(frozen=True)
class Timing:
    """When the labels of a log are due, which is when they may be learned or counted.

    A row is `asked` at one time, and its label is `known` at another. The label is due at the later
    of that and the row's deadline, which is the end of the `delay`. With `otherwise`, every row is
    due at its deadline, and takes that label unless its own is known by then. A delay in rows moves
    no time: the label also waits until so many more rows have been asked.

    >>> timing = Timing(timedelta(seconds=30), scale=TimeScale(dates=False))
    >>> timing.due(100, known=110), timing.due(100, known=150)
    (130.0, 150)
    >>> assuming = replace(timing, otherwise="repaid")
    >>> assuming.due(100, known=150), bool(assuming.is_late(100, known=150))
    (130.0, True)
    """

    delay: int | timedelta = 0
    otherwise: Label = None
    scale: TimeScale = _DATES

    @property
    def delay_rows(self) -> int:
        """The delay if it is a number of rows, or else 0."""
        return self.delay if isinstance(self.delay, int) else 0

    @property
    def duration(self) -> timedelta:
        """The delay if it is a duration, or else one of no length."""
        return self.delay if isinstance(self.delay, timedelta) else timedelta()

    @cached_property
    def span(self) -> float:
        """The duration in the units of the scale."""
        return self.scale.span(self.duration)

    @cached_property
    def assumes_label(self) -> bool:
        """Whether every row has a label at its deadline, even if none has come."""
        return self.otherwise is not None

    def on(self, scale: TimeScale) -> Self:
        """Return the same timing for times on another scale."""
        return self if scale == self.scale else replace(self, scale=scale)

    def without_row_delay(self) -> Self:
        """Return the timing of a service, which can wait for a duration but not for rows."""
        return self if self.duration else replace(self, delay=0, otherwise=None)

    def deadline(self, asked: _Time) -> _Time:
        """Return when the delay ends, or `scale.never` if that is too late to be held."""
        latest = self.scale.never - self.span
        if isinstance(asked, np.ndarray):
            return np.add(np.minimum(asked, latest), self.span)
        return min(asked, latest) + self.span

    def due(self, asked: _Time, known: _Time | None = None) -> _Time:
        """Return when a label is due.

        `known` is None for a label that came with its row, and `scale.never` for one yet to come.
        """
        deadline = self.deadline(asked)
        if known is None or self.assumes_label:
            return deadline
        if isinstance(deadline, np.ndarray):
            return np.maximum(deadline, known)
        return max(deadline, known)

    def is_late(self, asked: _Time, known: _Time) -> Any:
        """Tell whether a label missed its deadline, so that `otherwise` stands in its place.

        Times count to the microsecond, as in SQL. So 0.8 is not later than 0.7 + 0.1.
        """
        scale = self.scale
        return scale.in_microseconds(known) > scale.in_microseconds(self.due(asked, known))

    def due_times(self, stamps: Stamps | None) -> Times | None:
        """Return when each label of a block is due, or None if only the order of rows decides."""
        if stamps is None or stamps.times is None or stamps.scale is None:
            return None
        if stamps.label_times is None and not self.duration:
            return None
        return self.on(stamps.scale).due(stamps.times, stamps.label_times)

    def due_sql(self, asked: str, known: str | None) -> str:
        """Write `due` in SQL. Times are whole microseconds there, and NULL stands for never."""
        deadline = f"{asked} + {self.duration // timedelta(microseconds=1)}"
        if known is None or self.assumes_label:
            return deadline
        return (
            f"CASE WHEN {known} > {deadline} THEN {known} "
            f"WHEN {known} IS NOT NULL THEN {deadline} END"
        )

    def label_sql(self, asked: str, known: str | None, label: str, otherwise: str) -> str:
        """Write in SQL the label that a row has when it is due, if a label is assumed."""
        if known is not None:
            label = f"CASE WHEN {known} <= {self.due_sql(asked, known)} THEN {label} END"
        return f"coalesce({label}, {otherwise})"


def stamps_of(block: Chunk) -> Stamps:
    """Return the stamps of a block that is known to be from a log."""
    assert block.stamps is not None
    return block.stamps


def times_of(block: Chunk) -> Times:
    """Return when each row was asked, in a block that is known to have times."""
    assert block.stamps is not None and block.stamps.times is not None
    return block.stamps.times


def scale_of(block: Chunk) -> TimeScale:
    """Return the scale of a block that is known to have times."""
    assert block.stamps is not None and block.stamps.scale is not None
    return block.stamps.scale
