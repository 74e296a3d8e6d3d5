"""The schedule of a service, which gets its rows and labels one at a time.

Its rule is that of `Schedule`, and tests/contracts/test_one_answer.py holds the two together.
"""

import heapq
import math
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from streamrules.data.meaning import is_gap
from streamrules.data.values import Label, Row
from streamrules.logs.room import REQUEST, WaitingRoom, WaitingRow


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
