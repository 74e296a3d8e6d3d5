"""The ids and times of a log's rows, which travel beside the features and are never learned."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.times import TimeScale


@dataclass(frozen=True)
class Events:
    """The log's own columns for consecutive rows. Each may be absent."""

    lines: NDArray[Any]  # where each row is in its source
    unit: str  # what `lines` counts
    ids: NDArray[Any] | None = None  # as the source has them
    time_cells: NDArray[Any] | None = None  # the same
    times: NDArray[Any] | None = None
    label_times: NDArray[Any] | None = None
    scale: TimeScale | None = None
    keys: NDArray[Any] | None = None  # [row, key of the history]

    @classmethod
    def join(cls, parts: Sequence[Events]) -> Events:
        names = set.intersection(*(set(part._arrays()) for part in parts))
        joined: Any = {name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
        return dataclasses.replace(parts[0], **dict.fromkeys(parts[0]._arrays()) | joined)

    def __getitem__(self, rows: Any) -> Events:
        return dataclasses.replace(self, **{n: array[rows] for n, array in self._arrays().items()})

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


def widened(period: tuple[str, ...], events: Events | None) -> tuple[str, ...]:
    """Extend a first and a last time, as text, to the end of some later rows."""
    if events is None or events.times is None or events.scale is None or not len(events.times):
        return period
    first, last = map(events.scale.written, events.times[[0, -1]].tolist())
    return period[0] if period else first, last
