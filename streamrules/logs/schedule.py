"""The schedule that decides when each label of a stream is due. Every loop over one consumes it."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from streamrules.data.backlog import Backlog
from streamrules.data.block import Block, Categorical, Chunk
from streamrules.data.events import Events
from streamrules.data.values import Label
from streamrules.errors import InputError, option, warn
from streamrules.jit.arrays import Ints
from streamrules.logs.batch import Batch
from streamrules.logs.deadline import Deadline, refuse_untimed_labels
from streamrules.logs.handover import MOST_UNLABELLED, Handover, Numbered
from streamrules.logs.horizon import HorizonMeter
from streamrules.logs.room import WaitingRoom
from streamrules.logs.waiting import DueQueue


def due_times(events: Events | None, delay: int | timedelta) -> Any:
    """Return the moment at which each row's label is due, or None if only rows count."""
    if events is None or events.times is None or events.scale is None:
        return None
    if isinstance(delay, int):
        return events.label_times
    ends = events.scale.later(events.times, delay)
    return ends if events.label_times is None else np.maximum(ends, events.label_times)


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
        handover: Handover | None = None,
    ) -> None:
        self.delay, self._label_share, self._seed = delay, label_share, seed
        self.rows = delay if isinstance(delay, int) else 0  # The delay, if it is in rows.
        self.has_label_times = self._has_released = False
        self._handover, self._room = handover, handover.room if handover else WaitingRoom()
        self._continues = bool(handover and handover.continues)
        classes = handover.classes if handover else ()
        self._deadline = None if otherwise is None else Deadline(delay, otherwise, numeric, classes)
        self._first = self._n_rows = self._room.meter.rows
        self._in_order: Backlog[Any] = Backlog(self.rows, join)
        # The numbers of those that an earlier file left there.
        self._earlier = np.zeros(0, np.int64)
        self._by_time = DueQueue()
        self._unlabelled: Backlog[Block] = Backlog(MOST_UNLABELLED, Block.join)

    @property
    def pending(self) -> int:
        """The number of rows whose deadline came after the end of the stream."""
        parts = self._deadline.pending if self._deadline else []
        return sum(int(np.count_nonzero(numbers >= self._first)) for _, numbers in parts)

    def settled(self, chunks: Iterable[Chunk]) -> Iterator[Any]:
        """Yield each chunk with the labels that will be learned from it."""
        return (rows for rows, _ in self._settled(chunks))

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        """Pair each chunk with the rows that fall due during it."""
        for rows, numbers in self._settled(chunks):
            by_time = due_times(rows.events and rows.events[:1], self.delay) is not None
            if numbers[0] < self._first:
                self._take_earlier(rows, numbers, by_time)
                continue
            for part in self._room.meter.cut(rows) if by_time else [rows]:
                own = np.arange(self._n_rows, self._n_rows + len(part))
                yield (batch := (self._timed if by_time else self._counted)(part, own))
                self._has_released |= len(batch.train) > 0
                self._n_rows += len(part)
                if (
                    self._continues
                    and not self._deadline
                    and part.events
                    and part.events.ids is not None
                ):
                    self._unlabelled.add(
                        _traced(part, own).take(np.flatnonzero(part.labels.codes < 0))
                    )

    def finish(self) -> list[Batch]:
        """Release the rows that still wait when the stream ends, or hand them to its sequel."""
        room, in_order = self._room, self._in_order.held()
        timed = [own for own in self._by_time.remaining() if len(own[0])]
        if room.meter.rows != self._n_rows:
            room.meter = HorizonMeter(self._n_rows)
        kept, late = list(self._deadline.pending) if self._deadline else [], []
        if not self._continues:
            late = [*in_order, *(rows for rows, _, _ in timed)]
            if late and self.delay and not self._has_released:
                warn(
                    f"{option('delay')} is longer than the whole source: every row was answered "
                    "before any label was due, so the scores show nothing of what was learned"
                )
            for _, numbers, _ in timed:
                room.meter.withdrawn.extend(numbers.tolist())
        elif not self._deadline:
            kept += [*self._with_numbers(in_order), *(own[:2] for own in timed)]
            kept += [(rows, rows.events.lines) for rows in self._unlabelled.held() if rows.events]
        if self._handover:
            room.learned_early = sum(int((rows.labels.codes >= 0).sum()) for rows in late)
            room.learned_until = timed[0][2][-1].item() if timed else None
            self._handover.end(kept)
        return list(map(Batch.to_learn, late))

    def _settled(self, chunks: Iterable[Chunk]) -> Iterator[Numbered]:
        timed = isinstance(self.delay, timedelta)
        numbered = self._numbered(with_times(chunks, "delay") if timed else chunks)
        return self._deadline.apply(numbered, self._first) if self._deadline else numbered

    def _numbered(self, chunks: Iterable[Chunk]) -> Iterator[Numbered]:
        start = self._first
        for rows in chunks:
            events = rows.events
            if self._handover and start == self._first:
                by_time = due_times(events, self.delay) is not None
                yield from self._handover.begin(rows, by_time, all_rows=bool(self._deadline))
            if events and events.times is not None:
                self._room.clock = events.times[-1].item()
                self.has_label_times = events.label_times is not None
            if self.has_label_times and not self._deadline:
                refuse_untimed_labels(rows, rows.labels.codes >= 0)
            yield rows, np.arange(start, start := start + len(rows))

    def _take_earlier(self, rows: Any, numbers: Ints, by_time: bool) -> None:
        if by_time:
            self._enqueue(self._shared(rows, numbers), numbers)
        else:
            self._in_order.put_back(self._shared(rows, numbers))
            self._earlier = numbers

    def _counted(self, test: Chunk, numbers: Ints) -> Batch:
        train = self._in_order.push(self._shared(test, numbers))
        due = np.arange(len(test) - len(train) + 1, len(test) + 1)
        return Batch(test, train, due.clip(0), math.ceil(self.rows * self._label_share))

    def _timed(self, test: Any, numbers: Ints) -> Batch:
        meter, offered = self._room.meter, self._shared(test, numbers)
        self._enqueue(offered, numbers)
        train, learned, due = self._by_time.release(test.events.times, self._n_rows - self.rows)
        batch = Batch(test, train, due, meter.horizon or 0)
        meter.withdrawn.extend(numbers[offered.labels.codes != test.labels.codes].tolist())
        meter.learn_many(learned, self._n_rows + due)
        meter.ask(len(test))
        return batch

    def _enqueue(self, rows: Block, numbers: Ints) -> None:
        held = _traced(rows, numbers) if self._continues else replace(rows, events=None)
        self._by_time.add(held, due_times(rows.events, self.delay), numbers)

    def _shared(self, rows: Any, numbers: Ints) -> Any:
        """Keep only `label_share` of the labels. Each row's draw depends on its number alone."""
        if self._label_share == 1:
            return rows
        random = np.random.Generator(np.random.PCG64(self._seed).advance(int(numbers[0])))
        kept = random.random(numbers[-1] - numbers[0] + 1)[numbers - numbers[0]] < self._label_share
        return rows.relabelled(
            Categorical(np.where(kept, rows.labels.codes, -1), rows.labels.values)
        )

    def _with_numbers(self, held: list[Any]) -> Iterator[Numbered]:
        """Number the latest rows of the log."""
        ends = [0, *itertools.accumulate(map(len, held))]
        own = np.arange(max(self._n_rows - ends[-1], self._first), self._n_rows)
        numbers = np.append(self._earlier, own)[len(self._earlier) + len(own) - ends[-1] :]
        return zip(held, (numbers[a:b] for a, b in itertools.pairwise(ends)), strict=True)


def _traced(rows: Block, numbers: Ints) -> Block:
    """Give rows all that a handover needs, in one form whichever file they are from."""
    events = rows.events
    assert events is not None
    ids = np.full(len(rows), None) if events.ids is None else events.ids.astype(object)
    known = events.times if events.label_times is None else events.label_times
    return replace(
        rows,
        events=Events(numbers, "row", ids, None, events.times, known, events.scale, events.keys),
    )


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
                f"unit, as in {option('time_format', 's')} or {option('time_format', 'excel')}"
            )
        yield rows
