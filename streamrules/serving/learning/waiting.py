"""What a session remembers of its rows: those that wait, their labels, and when they were asked.

The latest rows and labels are in memory, and the rest on shelves.
"""

import bisect
import heapq
import itertools
import math
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamrules.data.meaning import is_gap
from streamrules.data.values import Label, Row
from streamrules.logs.room import REQUEST, ROW_FIELDS, WaitingRoom, WaitingRow
from streamrules.logs.timing import Timing
from streamrules.serving.answering import AskedRow
from streamrules.serving.learning.files import BATCH, Record, Shelf

IN_MEMORY = 1000
_TIMES_KEPT, _ROWS_KEPT = 100_000, 32
_ASSUMED_LATENESS = 1000
"""Rows. To take late labels for instant ones does far more harm than the reverse."""


def same_features(first: Row, second: Row) -> bool:
    """Tell whether two rows are equal but for missing values."""
    given = [{name: cell for name, cell in x.items() if not is_gap(cell)} for x in (first, second)]
    return given[0] == given[1]


class RowSchedule:
    """Finds a waiting room's rows by id, and lets each out when its label is due.

    It is to a service, which gets rows and labels one at a time, what `Schedule` is to a stream.
    A row comes back from the shelf when it is asked for, is due, or is the oldest.
    """

    def __init__(self, room: WaitingRoom, timing: Timing, shelf: Shelf | None) -> None:
        self._room, self._timing, self._shelf = room, timing, shelf
        self._by_id = {row.id: row for row in room.rows.values() if row.id is not None}
        self._queue = self._new_queue()

    def __len__(self) -> int:
        return len(self._room.rows) + (self._shelf.size if self._shelf else 0)

    def find(self, row_id: str | None) -> WaitingRow | None:
        """Return the row that waits under this id, if any does."""
        if row_id not in self._by_id and row_id is not None and self._shelf:
            self._admit_records(self._shelf.take(row_id))
        return None if row_id is None else self._by_id.get(row_id)

    def number_of(self, row_id: str) -> float:
        """Return the number of the row with this id, or infinity. A shelved row stays there."""
        row = self._by_id.get(row_id) or (self._shelf and self._shelf.find(row_id))
        return row.number if row else math.inf

    def hold(self, row: WaitingRow, waited: int = 0) -> bool:
        """Let a row wait, unless it does so already. It takes the id of a row from elsewhere."""
        if earlier := self.find(row.id):
            same = same_features(earlier.x, row.x)
            if earlier.origin == REQUEST or (same and earlier.label is not None):
                return False
            if same or self._due_time(earlier) is None:
                self._remove(earlier)
            earlier.id = None
        self._admit(row)
        self._room.meter.ask(waited=waited)
        return True

    def label(self, row: WaitingRow, label: Label, time: float | None, now: float) -> None:
        """Give a row its label, which became known at `time` if that is stated."""
        queued = self._due_time(row) is not None
        row.label = label
        row.label_time = now if time is None and not queued else time
        if not queued:
            self._enqueue(row)

    def is_due(self, now: float) -> bool:
        """Tell whether any row is due."""
        on_shelf = self._shelf and self._shelf.first_due[0] <= now
        return bool(on_shelf or (self._queue and self._queue[0][0] <= now))

    def release(self, now: float, last: float = math.inf) -> Iterator[tuple[WaitingRow, bool]]:
        """Take out the rows that are due, in order, each with whether it had been given a label.

        A row whose label came too late loses it.
        Of those that are due at this very moment, only rows up to the number `last` are taken.
        """
        while (number := self._next_due((now, last))) is not None:
            if row := self._room.rows.get(number):
                self._remove(row)
                had_label, asked, known = row.label is not None, row.time, row.label_time
                if asked is not None and known is not None and self._timing.is_late(asked, known):
                    row.label = None
                yield row, had_label

    def overflow(self, most: int, newest: WaitingRow, now: float) -> Iterator[WaitingRow]:
        """Take out the oldest row if there are too many, or the newest while the delay is running.

        To end a delay early would teach the model only the outcomes that are quick to come.
        """
        timing = self._timing
        while len(self) > most:
            oldest = self._oldest()
            delayed = timing.span and oldest.time is not None and timing.deadline(oldest.time) > now
            row = newest if delayed or oldest.label is not None else oldest
            self._remove(row)
            yield row
            if row is newest:
                return

    def tidy(self, at_once: bool = False) -> None:
        """Move the rows that have been in memory longest to the shelf, once they are many."""
        rows, shelf = self._room.rows, self._shelf
        n_extra = max(len(rows) - IN_MEMORY, 0)
        if shelf and (at_once or max(n_extra, shelf.n_unmarked) > BATCH):
            oldest = list(itertools.islice(rows.values(), n_extra))
            shelf.put([Record(r.number, r.id, self._due_time(r), _as_dict(r)) for r in oldest])
            for row in oldest:
                self._remove(row)
            if len(self._queue) > 2 * len(rows) + BATCH:
                self._queue = self._new_queue()

    def unshelve(self) -> None:
        """Bring all rows into memory."""
        if self._shelf and self._shelf.size:
            self._admit_records(self._shelf.take_all())
            self._room.hold_only(self._room.rows.values())

    def _due_time(self, row: WaitingRow) -> float | None:
        """Return when a row is due, or None if its label must first come."""
        if row.time is not None and (row.label is not None or self._timing.assumes_label):
            return self._timing.due(row.time, row.label_time)
        if row.label is None:
            return None
        return -math.inf if row.label_time is None else row.label_time  # It has no delay to wait.

    def _new_queue(self) -> list[tuple[float, int]]:
        """Return a heap of due times and numbers. Rows that leave are not taken out of it."""
        dues = ((self._due_time(row), number) for number, row in self._room.rows.items())
        return sorted((due, number) for due, number in dues if due is not None)

    def _next_due(self, limit: tuple[float, float]) -> int | None:
        while self._shelf and self._shelf.first_due <= min([limit, *self._queue[:1]]):
            self._admit_records(self._shelf.take_first_due())
        return heapq.heappop(self._queue)[1] if self._queue and self._queue[0] <= limit else None

    def _oldest(self) -> WaitingRow:
        rows = self._room.rows
        if not self._shelf:
            return next(iter(rows.values()))
        if self._shelf.first_number < min(rows, default=math.inf):
            self._admit_records(self._shelf.take_oldest())
        return rows[min(rows)]

    def _admit_records(self, records: Iterable[Record]) -> None:
        for record in records:
            self._admit(WaitingRow(**record.body))

    def _admit(self, row: WaitingRow) -> None:
        self._room.rows[row.number] = row
        if row.id is not None:
            self._by_id[row.id] = row
        self._enqueue(row)

    def _enqueue(self, row: WaitingRow) -> None:
        if (due := self._due_time(row)) is not None:
            heapq.heappush(self._queue, (due, row.number))

    def _remove(self, row: WaitingRow) -> None:
        del self._room.rows[row.number]
        if row.id is not None and self._by_id.get(row.id) is row:
            del self._by_id[row.id]


def _as_dict(row: WaitingRow) -> dict[str, Any]:
    return {name: getattr(row, name) for name in ROW_FIELDS}


class RecentLabels:
    """The label that each of the `most` latest ids has had, so that a repeat can be told."""

    def __init__(self, saved: dict[str, Any]) -> None:
        pairs = zip(saved.get("label", ()), saved.get("digest", ()), strict=True)
        self._latest: OrderedDict[str | None, tuple[Label, int | None]]
        self._latest = OrderedDict(zip(saved.get("id", ()), pairs, strict=True))
        self._n_put = saved.get("shelved", 0)
        self.shelf: Shelf | None = None
        self.most = 0

    def to_saved(self) -> dict[str, Any]:
        """Return the labels in memory as JSON."""
        labels = [label for label, _ in self._latest.values()]
        digests = [digest for _, digest in self._latest.values()]
        return {"id": [*self._latest], "label": labels, "digest": digests, "shelved": self._n_put}

    def get(self, row_id: str | None) -> tuple[Label, int | None]:
        """Return an id's label and a digest of its row, or None for both."""
        if row_id in self._latest or row_id is None:
            return self._latest.get(row_id, (None, None))
        record = self.shelf and self.shelf.find(row_id)
        return (record.body["label"], record.body["digest"]) if record else (None, None)

    def add(self, row_id: str | None, label: Label, digest: int | None = None) -> None:
        """Remember an id's label, in place of any earlier one."""
        if row_id is not None:
            self.forget(row_id)
            self._latest[row_id] = label, digest
        if self.shelf is None and len(self._latest) > self.most:
            self._latest.popitem(last=False)

    def forget(self, row_id: str | None) -> None:
        """Forget an id's label, if it has had one."""
        if row_id is not None and self._latest.pop(row_id, None) is None and self.shelf:
            self.shelf.take(row_id)

    def tidy(self, at_once: bool = False) -> None:
        """Move the oldest labels to the shelf, once they are many."""
        shelf, n_extra = self.shelf, max(len(self._latest) - IN_MEMORY, 0)
        if shelf and (at_once or max(n_extra, shelf.n_unmarked) > BATCH):
            if shelf.size > self.most:
                shelf.take_oldest(shelf.size - self.most)
            oldest = enumerate(itertools.islice(self._latest.items(), n_extra), self._n_put)
            records = [
                Record(number, row_id, None, {"label": label, "digest": digest})
                for number, (row_id, (label, digest)) in oldest
            ]
            shelf.put(records)
            self._n_put += n_extra
            for record in records:
                del self._latest[record.id]

    def unshelve(self) -> None:
        """Bring all labels into memory."""
        records = self.shelf.take_all() if self.shelf else []
        shelved = OrderedDict((r.id, (r.body["label"], r.body["digest"])) for r in records)
        self._latest = shelved | self._latest


class Lateness:
    """Tells how late a label is if it brings its own row, from the latest rows that were asked."""

    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=_TIMES_KEPT)
        self._latest: deque[Row] = deque(maxlen=_ROWS_KEPT)

    def see(self, rows: Sequence[AskedRow], now: float) -> None:
        """Note rows that have been asked, with or without ids."""
        self._times.extend([row.get("time", now) for row in rows])
        self._latest.extendleft([row["x"] for row in rows[-_ROWS_KEPT:]])

    def rows_since(self, row: AskedRow, horizon: int | None) -> int:
        """Return how many rows have been asked since this one, or else a guess."""
        if "time" in row and self._times and row["time"] <= self._times[-1]:
            if row["time"] == self._times[-1]:  # The times may be out of order.
                return 0
            return len(self._times) - bisect.bisect(self._times, row["time"])
        if row["x"] in self._latest:
            return self._latest.index(row["x"])
        return horizon or _ASSUMED_LATENESS
