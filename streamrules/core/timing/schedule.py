"""The schedule that decides when each label is due. Every loop over a stream consumes it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streamrules.core.backlog import Backlog
from streamrules.core.block import Categorical
from streamrules.core.timing.deadline import Deadline, refuse_untimed_labels
from streamrules.core.timing.horizon import HorizonMeter
from streamrules.core.timing.waiting import WaitingRows
from streamrules.errors import InputError, option, warn
from streamrules.jit.arrays import Ints
from streamrules.values import Label


class Batch(NamedTuple):
    """Rows to predict and rows to learn, and how they interleave.

    `train[j]` is learned once `due[j]` rows of `test` have been predicted, and `due` never falls.
    Both hold a `Block`, or anything else that can be sliced by rows.
    """

    test: Any
    train: Any
    due: Ints
    horizon: int = 0  # About how many labels wait meanwhile.

    @classmethod
    def to_predict(cls, rows: Any) -> "Batch":
        return cls(rows, rows[:0], np.zeros(0, np.int64))

    @classmethod
    def to_learn(cls, rows: Any) -> "Batch":
        return cls(rows[:0], rows, np.zeros(len(rows), np.int64))

    @classmethod
    def test_then_train(cls, rows: Any) -> "Batch":
        return cls(rows, rows, np.arange(1, len(rows) + 1))

    def n_due(self, n_predicted: Sequence[int]) -> list[int]:
        """Return, for each number of predictions, how many rows are learned before the next."""
        return self.due.searchsorted(n_predicted, "right").tolist()  # type: ignore[no-any-return]


class Schedule:
    """Decides when each label is due: at the later of its own time and the end of the delay.

    It is learned before any row that is asked at or after that moment, but never before its own
    row has been answered. Labels that are due together are learned in the order of their rows.
    """

    def __init__(
        self,
        delay: int | timedelta,
        join: Callable[[Sequence[Any]], Any],
        otherwise: Label = None,
        label_share: float = 1.0,
        seed: int = 0,
        numeric: bool = False,
    ) -> None:
        self._delay, self._label_share, self._seed = delay, label_share, seed
        self.rows = delay if isinstance(delay, int) else 0  # The delay, if it is in rows.
        self._deadline = None if otherwise is None else Deadline(delay, otherwise, numeric)
        self._in_order: Backlog[Any] = Backlog(self.rows, join)
        self._by_time, self._meter = WaitingRows(), HorizonMeter()

    @property
    def pending(self) -> int:
        """The number of rows whose deadline came after the end of the stream."""
        return self._deadline.pending if self._deadline else 0

    def batches(self, chunks: Iterable[Any]) -> Iterator[Batch]:
        """Pair each chunk with the rows that fall due during it."""
        if isinstance(self._delay, timedelta):
            chunks = with_times(chunks, "delay")
        random, n_rows = np.random.default_rng(self._seed) if self._label_share < 1 else None, 0
        chunks = self._deadline.apply(chunks) if self._deadline else chunks
        for rows in self._metered(chunks):
            train = rows
            if random:
                codes = np.where(
                    random.random(len(rows)) < self._label_share, rows.labels.codes, -1
                )
                train = rows.relabelled(Categorical(codes, rows.labels.values))
            yield self._advance(rows, train, n_rows)
            n_rows += len(rows)

    def finish(self) -> Iterator[Batch]:
        """Release the rows that are still waiting when the stream ends."""
        return map(Batch.to_learn, [*self._in_order.held(), *self._by_time.remaining()])

    def due_times(self, rows: Any) -> Any:
        """Return the moment at which each row's label is due, or None if only rows count."""
        events = rows.events
        if events is None or events.times is None:
            return None
        if isinstance(self._delay, int):
            return events.label_times
        ends = events.scale.later(events.times, self._delay)
        return ends if events.label_times is None else np.maximum(ends, events.label_times)

    def _advance(self, test: Any, train: Any, n_rows: int) -> Batch:
        if (due_times := self.due_times(test)) is None:
            train = self._in_order.push(train)
            return Batch(
                test,
                train,
                np.arange(len(test) - len(train) + 1, len(test) + 1),
                math.ceil(self.rows * self._label_share),
            )
        if test.events.label_times is not None:
            refuse_untimed_labels(test, test.labels.codes >= 0)
        due_rows = np.arange(len(test)) + (n_rows + 1 + self.rows)
        self._by_time.add(replace(train, events=None), due_times, due_rows)
        batch = Batch(test, *self._by_time.release(test.events.times, n_rows), self._meter.horizon)
        self._meter.count(train.labels.codes >= 0, batch.due)
        return batch

    def _metered(self, chunks: Iterable[Any]) -> Iterator[Any]:
        for rows in chunks:
            by_time = rows.events is not None and self.due_times(rows[:1]) is not None
            yield from self._meter.cut(rows) if by_time else [rows]


def with_times(chunks: Iterable[Any], name: str) -> Iterator[Any]:
    """Pass on the chunks of a stream, once it is clear that the duration `name` applies to it."""
    for number, rows in enumerate(chunks):
        if rows.events is None or rows.events.times is None:
            raise InputError(
                f"a {name} that is a duration needs the time of each row; read the stream with "
                f"{option('time', 'COLUMN')}, or give a whole number of rows"
            )
        if not (number or rows.events.scale.dates or rows.events.scale.unit):
            warn(
                f"the times are plain numbers, which {option(name)} takes for seconds; state their "
                f"unit, as in {option('time_format', 's')} or {option('time_format', 'd')}"
            )
        yield rows
