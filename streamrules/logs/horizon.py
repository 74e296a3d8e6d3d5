"""Telling learners their horizon: about how many labels are learned while one row waits."""

from array import array
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from streamrules.data.block import Chunk
from streamrules.jit.arrays import Ints

_FIRST_SPAN, _LONGEST_SPAN = 256, 16_384
_PATIENCE = 4
"""A label is given up once it has taken this many times as long as the slowest that came."""
_LEAST_LABELS = 30
_LISTS = ("open", "learned", "learned_at", "withdrawn")


class HorizonMeter:
    """Averages the number of labels that are on their way, over spans of rows.

    It knows only what a service would: which rows have been asked, and which have been learned.
    Labels that never come are allowed for by the share of old rows that have been given up. The
    spans end at fixed rows, so that the result does not depend on how a stream is chunked.
    """

    def __init__(self, first: int = 0) -> None:
        self.horizon: int | None = None  # It is unknown during the first span.
        self.first = self.rows = first  # The numbers of the first row and of the next.
        self.start = first  # Of the present span.
        self.given_up_before = first  # Earlier rows are not expected to have labels any more.
        self.labels = self.lost = 0  # How many have come, and how many have been given up.
        self.longest = 0  # The most rows that a label has waited for.
        self.waited_elsewhere = 0  # The waits of this span's rows that came with their labels.
        self.open = array("q")  # The rows of earlier spans that still wait.
        self.learned, self.learned_at = array("q"), array("q")
        self.withdrawn = array("q")  # Rows whose labels are known never to come.

    def to_saved(self) -> dict[str, Any]:
        """Return it as JSON."""
        return vars(self) | {name: _packed(vars(self)[name]) for name in _LISTS}

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        """Undo `to_saved`."""
        meter = cls()
        for name in vars(meter):
            setattr(meter, name, _unpacked(saved[name]) if name in _LISTS else saved[name])
        return meter

    @property
    def end(self) -> int:
        """The number of the row at which the present span ends."""
        return self.start + min(max(self.start - self.first, _FIRST_SPAN), _LONGEST_SPAN)

    def cut(self, rows: Chunk) -> Iterator[Chunk]:
        """Split a chunk where the spans end. Each part must then be passed to `ask`."""
        while (room := self.end - self.rows) < len(rows):
            yield rows[:room]
            rows = rows[room:]
        yield rows

    def ask(self, n_rows: int = 1, waited: int = 0) -> None:
        """Count rows. `waited` is how many others have been asked since, if they come late."""
        self.rows += n_rows
        self.waited_elsewhere += waited
        if self.rows == self.end:
            self._close_span()

    def learn(self, number: int) -> None:
        """Note that the row of this number has been learned now."""
        self.learned.append(number)
        self.learned_at.append(self.rows)

    def learn_many(self, numbers: Ints, n_asked: Ints) -> None:
        """Note that rows were learned, each when so many rows had been asked."""
        self.learned.frombytes(numbers.astype(np.int64).tobytes())
        self.learned_at.frombytes(n_asked.astype(np.int64).tobytes())

    def _close_span(self) -> None:
        start, end = self.start, self.rows
        earlier, learned, learned_at, withdrawn = (np.array(vars(self)[name]) for name in _LISTS)
        self.labels += len(learned)
        self.longest = int((learned_at - learned - 1).max(initial=self.longest))
        came_after_all = (self.first <= learned) & (learned < self.given_up_before)
        self.lost -= int(np.count_nonzero(came_after_all))
        if self.labels >= _LEAST_LABELS:
            self.given_up_before = max(self.given_up_before, end - _PATIENCE * self.longest)
        rows = np.append(earlier, np.arange(start, end))
        rows = rows[~np.isin(rows, np.append(learned, withdrawn))]
        young = rows[rows >= self.given_up_before]
        self.lost += len(rows) - len(young)

        def waited(numbers: Ints, until: Ints | int) -> int:
            return int((until - np.maximum(numbers + 1, start)).sum())

        total: float = self.waited_elsewhere + waited(learned, learned_at) + waited(young, end)
        if self.lost > 0:
            share = self.lost / (self.given_up_before - self.first)
            total -= share * waited(np.arange(self.given_up_before, end), end)
        self.horizon = max(round(total / (end - start)), 0)
        self.start, self.waited_elsewhere, self.open = end, 0, array("q", young.tobytes())
        self.learned, self.learned_at, self.withdrawn = array("q"), array("q"), array("q")


def _packed(numbers: "array[int]") -> list[int] | dict[str, list[int]]:
    """Write numbers as runs of equal steps, if that is shorter. A million rows may be open."""
    steps = np.diff(np.array(numbers), prepend=0)
    starts = np.flatnonzero(np.diff(steps, prepend=steps[:1] - 1))
    if 2 * len(starts) >= len(numbers):
        return list(numbers)
    return {"steps": steps[starts].tolist(), "lengths": np.diff(starts, append=len(steps)).tolist()}


def _unpacked(saved: Any) -> "array[int]":
    if isinstance(saved, dict):
        saved = np.repeat(np.array(saved["steps"], np.int64), saved["lengths"]).cumsum().tobytes()
    return array("q", saved)
