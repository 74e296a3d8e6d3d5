"""A session's waiting rows and its memory of labels: the latest in memory, the rest on shelves."""

import bisect
import dataclasses
import heapq
import itertools
import math
import operator
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from streamrules.data.meaning import is_gap
from streamrules.data.values import Label, Row
from streamrules.logs.room import REQUEST, WaitingRoom, WaitingRow
from streamrules.serving.learning.shelf import BATCH, Record, Shelf


def same_features(first: Row, second: Row) -> bool:
    given = [{name: own for name, own in x.items() if not is_gap(own)} for x in (first, second)]
    return given[0] == given[1]


class RowSchedule:
    """Finds a waiting room's rows by id, and lets each out when its label is due.

    With `assumes_label`, a row is due when the delay ends, whether or not it has a label by then.
    """

    def __init__(self, room: WaitingRoom, delay: timedelta, assumes_label: bool) -> None:
        self._room, self._span, self._assumes_label = room, room.scale.span(delay), assumes_label
        self.by_id = {row.id: row for row in room.rows.values() if row.id is not None}
        self._requeue()

    def __len__(self) -> int:
        return len(self._room.rows)

    def find(self, key: str | None) -> WaitingRow | None:
        return None if key is None else self.by_id.get(key)

    def hold(self, row: WaitingRow, waited: int = 0) -> bool:
        """Let a row wait, unless it does so already. It takes over an id that it has inherited."""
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

    def label(self, row: WaitingRow, label: Label, time: Any, now: Any) -> None:
        """Give a row its label, which became known at `time` if that is stated."""
        queued = self._due_time(row) is not None
        row.label, row.label_time = label, now if time is None and not queued else time
        if not queued:
            self._enqueue(row)

    def is_due(self, now: Any) -> bool:
        return bool(self._queue) and self._queue[0][0] <= now

    def release(self, now: Any, last: float = math.inf) -> Iterator[tuple[WaitingRow, bool]]:
        """Take out the rows that are due, in order, each with whether it had been given a label.

        A row whose label came too late loses it.
        Of those that are due at this very moment, only rows up to the number `last` are taken.
        """
        while found := self._next_due((now, last)):
            due, number = found
            if row := self._room.rows.get(number):
                self._remove(row)
                had_label = row.label is not None
                if row.label_time is not None and row.label_time > due:
                    row.label = None
                yield row, had_label

    def overflow(self, most: int, newest: WaitingRow, now: Any) -> Iterator[WaitingRow]:
        """Take out the oldest row if there are too many, or the newest while the delay is running.

        To end a delay early would teach the model only the outcomes that are quick to come.
        """
        while len(self) > most:
            oldest = self._oldest()
            early = oldest.time is not None and self._span and oldest.time + self._span > now
            needed = early or oldest.label is not None
            self._remove(row := newest if needed else oldest)
            yield row
            if row is newest:
                return

    def _next_due(self, limit: tuple[Any, float]) -> tuple[Any, int] | None:
        return heapq.heappop(self._queue) if self._queue and self._queue[0] <= limit else None

    def _oldest(self) -> WaitingRow:
        return next(iter(self._room.rows.values()))

    def _admit(self, row: WaitingRow) -> None:
        self._room.rows[row.number] = row
        if row.id is not None:
            self.by_id[row.id] = row
        self._enqueue(row)

    def _requeue(self) -> None:
        dues = ((self._due_time(row), number) for number, row in self._room.rows.items())
        self._queue = sorted((due, number) for due, number in dues if due is not None)

    def _due_time(self, row: WaitingRow) -> Any:
        deadline = -math.inf if row.time is None else row.time + self._span
        if self._assumes_label and row.time is not None:
            return deadline
        if row.label is None:
            return None
        return deadline if row.label_time is None else max(deadline, row.label_time)

    def _enqueue(self, row: WaitingRow) -> None:
        if (due := self._due_time(row)) is not None:
            heapq.heappush(self._queue, (due, row.number))

    def _remove(self, row: WaitingRow) -> None:
        del self._room.rows[row.number]
        if row.id is not None and self.by_id.get(row.id) is row:
            del self.by_id[row.id]


IN_MEMORY = 1000
_NAMES = [own.name for own in dataclasses.fields(WaitingRow)]
_values_of = operator.attrgetter(*_NAMES)


class ShelvedSchedule(RowSchedule):
    """Fetches a row from the shelf when it is asked for, is due, or is the oldest."""

    def __init__(
        self, room: WaitingRoom, delay: timedelta, assumes_label: bool, shelf: Shelf | None
    ) -> None:
        super().__init__(room, delay, assumes_label)
        self.shelf = shelf

    def __len__(self) -> int:
        return super().__len__() + (self.shelf.size if self.shelf else 0)

    def find(self, key: str | None) -> WaitingRow | None:
        if key is not None and key not in self.by_id and self.shelf:
            self._seat(self.shelf.take(key))
        return super().find(key)

    def number_of(self, key: str) -> float:
        """Return the number of the row with this id, and leave it where it is."""
        found = self.by_id.get(key) or (self.shelf and self.shelf.find(key))
        return found.number if found else math.inf

    def is_due(self, now: Any) -> bool:
        return super().is_due(now) or bool(self.shelf and self.shelf.first_due[0] <= now)

    def tidy(self, at_once: bool = False) -> None:
        """Move the rows that have been in memory longest to the shelf, once they are many."""
        rows, shelf = self._room.rows, self.shelf
        if shelf and (at_once or max(len(rows) - IN_MEMORY, shelf.n_unmarked) > BATCH):
            old = list(itertools.islice(rows.values(), max(len(rows) - IN_MEMORY, 0)))
            shelf.put([self._record(row) for row in old])
            for row in old:
                self._remove(row)
            if len(self._queue) > 2 * len(rows) + BATCH:
                self._requeue()

    def unshelve(self) -> None:
        if self.shelf and self.shelf.size:
            self._seat(self.shelf.take_all())
            self._room.hold_only(self._room.rows.values())

    def _next_due(self, limit: tuple[Any, float]) -> tuple[Any, int] | None:
        while (shelf := self.shelf) and shelf.first_due <= min([limit, *self._queue[:1]]):
            self._seat(shelf.take_first_due())
        return super()._next_due(limit)

    def _oldest(self) -> WaitingRow:
        if not self.shelf:
            return super()._oldest()
        rows, first = self._room.rows, self.shelf.first_number
        if first < min(rows, default=math.inf):
            self._seat(self.shelf.take_oldest())
        return rows[min(rows)]

    def _record(self, row: WaitingRow) -> Record:
        body = dict(zip(_NAMES, _values_of(row), strict=True))
        return Record(row.number, row.id, self._due_time(row), body)

    def _seat(self, records: Iterable[Record]) -> None:
        for record in records:
            self._admit(WaitingRow(**record.body))


class Labelled:
    """The label that each of the latest ids has had, so that a second sending can be told."""

    def __init__(self, saved: dict[str, Any], shelf: Shelf | None) -> None:
        pairs = zip(saved.get("label", ()), saved.get("digest", ()), strict=True)
        self._latest = OrderedDict[Any, tuple[Label, Any]](
            zip(saved.get("id", ()), pairs, strict=True)
        )
        self._n_shelved, self.shelf, self.most = saved.get("shelved", 0), shelf, 0

    def to_saved(self) -> dict[str, Any]:
        labels, digests = ([own[place] for own in self._latest.values()] for place in (0, 1))
        return dict(id=list(self._latest), label=labels, digest=digests, shelved=self._n_shelved)  # noqa: C408

    def get(self, key: str | None) -> tuple[Label, int | None]:
        """Return an id's label and a digest of its row, or None for both."""
        if key in self._latest or key is None:
            return self._latest.get(key, (None, None))
        found = self.shelf and self.shelf.find(key)
        return (found.body["label"], found.body["digest"]) if found else (None, None)

    def add(self, key: str | None, label: Label, digest: int | None = None) -> None:
        if key is not None:
            self.forget(key)
            self._latest[key] = label, digest
        if self.shelf is None and len(self._latest) > self.most:
            self._latest.popitem(last=False)

    def forget(self, key: str | None) -> None:
        if key is not None and self._latest.pop(key, None) is None and self.shelf:
            self.shelf.take(key)

    def tidy(self, at_once: bool = False) -> None:
        latest, shelf = self._latest, self.shelf
        if shelf and (at_once or max(len(latest) - IN_MEMORY, shelf.n_unmarked) > BATCH):
            old = list(itertools.islice(latest.items(), max(len(latest) - IN_MEMORY, 0)))
            if (excess := shelf.size - self.most) > 0:
                shelf.take_oldest(excess)
            shelf.put(
                [
                    Record(number, key, None, {"label": label, "digest": digest})
                    for number, (key, (label, digest)) in enumerate(old, self._n_shelved)
                ]
            )
            self._n_shelved += len(old)
            for key, _ in old:
                del latest[key]

    def unshelve(self) -> None:
        old = self.shelf.take_all() if self.shelf else ()
        found = OrderedDict((own.id, (own.body["label"], own.body["digest"])) for own in old)
        self._latest = found | self._latest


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
