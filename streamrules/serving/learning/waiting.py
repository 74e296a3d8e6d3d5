"""A session's waiting rows and its memory of labels: the latest in memory, the rest on shelves."""

import dataclasses
import itertools
import math
import operator
from collections import OrderedDict
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from streamrules.data.values import Label
from streamrules.logs.room import WaitingRoom, WaitingRow
from streamrules.logs.rowwise import RowSchedule
from streamrules.serving.learning.shelf import BATCH, Record, Shelf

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
