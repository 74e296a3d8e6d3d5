"""The rows that a model has yet to learn, and the lessons that it has had since its checkpoint."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pydantic_core import from_json, to_json

from streamrules.data.values import Label, Row
from streamrules.logs.room import LOG, WaitingRow
from streamrules.serving.store.rows import Change, Store

REMEMBERED = 100_000
"""So many settled rows are kept at least, so that a label that is sent again can be told."""
_JOINED = "FROM waiting JOIN rows USING (number)"


class Lesson(NamedTuple):
    """One step in a model's learning. The same lessons always make the same model.

    A `label` is learned, and so is one that is `assumed`. A `correction` only mends the measures.
    `lateness` notes how many rows had `waited` on a label that brought its own row.
    """

    kind: Literal["label", "assumed", "correction", "lateness"]
    turns: int  # How many rows had begun to wait by then.
    label: Label = None
    id: str | None = None
    time: float | None = None
    turn: int = 0  # Of its own row.
    weight: float = 1.0
    x: Row | None = None
    forecast: dict[str, Any] | None = None
    waited: int = 0


class Waiting:
    """Lets each row out when its label is due, as a lesson.

    It is to a service, which gets rows and labels one at a time, what `Schedule` is to a stream.
    `new_lessons` have been written, and the model has yet to be given them.
    """

    def __init__(self, store: Store) -> None:
        self._store, self._database, self._state = store, store.database, store.state
        self.new_lessons: list[Lesson] = []
        self.first_due = self._first_due()

    def hold(self, rows: Iterable[tuple[int, WaitingRow]]) -> None:
        """Let stored rows wait. Each comes with its number in the database."""
        records, due_of = [], self._store.terms.due
        for number, row in rows:
            due, body = due_of(row.time, row.label_time), to_json((row.x, row.forecast))
            records.append((number, row.number, due, row.weight, row.origin, body))
            if due is not None:
                self._expect(due, is_new_label=row.label is not None)
        self._database.execute_many("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?)", records)
        self._state.waiting += len(records)

    def take_outcomes(self, changes: Iterable[Change]) -> None:
        """Schedule the rows that have been given labels. What has been learned stays learned."""
        updates, timing = [], self._store.terms.timing
        for row, label, label_time, weight in changes:
            if row.origin:
                due: Any = self._store.terms.due(row.time, label_time)
                updates.append((due, weight, row.number))
                self._expect(due, is_new_label=row.label is None)
            elif (row.version or row.digest) and (
                row.label or not timing.is_late(row.time, label_time)
            ):
                self.note(Lesson("correction", self._state.turns, json.loads(label), row.id))
        query = "UPDATE waiting SET due = ?, weight = coalesce(?, weight) WHERE number = ?"
        self._database.execute_many(query, updates)

    def release(self, now: float, last: float = math.inf, most: int | None = None) -> None:
        """Make lessons of the rows that are due, in order. A label that came too late is lost.

        Of those that are due at this very moment, only rows up to the number `last` are taken.
        """
        if self.first_due > now:
            return
        query = f"""
            SELECT waiting.due, number, label, label_time, id, time, turn, weight, body {_JOINED}
            WHERE waiting.due IS NOT NULL ORDER BY waiting.due, number"""
        timing, state = self._store.terms.timing, self._state
        lessons, numbers, self.first_due = list[Lesson](), list[int](), math.inf
        for due, number, label, known, *row, body in self._database.execute(query):
            if (due, number) > (now, last) or len(lessons) == most:
                self.first_due = due
                break
            state.held -= label is not None
            is_timed = timing.assumes_label and row[1] is not None
            if label is None or (is_timed and timing.is_late(row[1], known)):
                start = "assumed", state.turns, timing.otherwise
            else:
                start = "label", state.turns, from_json(label)
            lessons.append(Lesson._make((*start, *row, *from_json(body), 0)))
            numbers.append(number)
        self._write(lessons, numbers)
        self._remove(numbers)

    def overflow(self, most: int, n_new: int, now: float) -> list[str | None]:
        """Give up the oldest rows if too many wait, or new ones while the delay is running.

        To end a delay early would teach the model only the outcomes that are quick to come. Return
        the ids of the rows.
        """
        if (n_extra := self._state.waiting - most) <= 0:
            return []
        timing = self._store.terms.timing

        def may_go(fields: Any) -> bool:
            _, _, time, label = fields
            is_delayed = timing.span and time is not None and timing.deadline(time) > now
            return label is None and not is_delayed

        query = f"SELECT number, id, time, label {_JOINED} ORDER BY number {{}} LIMIT ?"
        rows = [*itertools.takewhile(may_go, self._database.execute(query.format(""), [n_extra]))]
        if n_turned_away := min(n_extra - len(rows), n_new):
            rows += self._database.execute(query.format("DESC"), [n_turned_away])
            self._state.turned_away = now
        self.give_up([number for number, *_ in rows])
        self._state.expired += len(rows)
        return [row_id for _, row_id, *_ in rows]

    def give_up(self, numbers: Sequence[int]) -> None:
        """Take out rows that have no labels, and that the model is never to learn."""
        records = [(number,) for number in numbers]
        self._database.execute_many("UPDATE rows SET expired = 1 WHERE number = ?", records)
        self._database.execute_many("INSERT INTO settled VALUES (NULL, ?)", records)
        self._remove(numbers)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Let nothing fall due during the block."""
        self.first_due = math.inf
        try:
            yield
        finally:
            self.first_due = self._first_due()

    def has_requests(self) -> bool:
        """Tell whether any row waits that a caller has sent."""
        return bool(self._database.first("SELECT 1 FROM waiting WHERE origin <> ?", [LOG]))

    def note(self, lesson: Lesson) -> None:
        """Write a lesson that takes no row out."""
        self._write([lesson], [None])

    def lessons_after(self, position: int) -> Iterator[tuple[int | None, Lesson]]:
        """Yield the lessons that a checkpoint lacks, each with the number of any row of its own."""
        query = "SELECT number, lesson FROM lessons WHERE position > ? ORDER BY position"
        for number, written in self._database.execute(query, [position]):
            yield number, Lesson._make(from_json(written))

    def forget_lessons(self) -> None:
        """Delete the lessons, which a checkpoint now has, and the rows that settled long ago."""
        execute = self._database.execute
        execute("INSERT INTO settled SELECT NULL, number FROM lessons WHERE number IS NOT NULL")
        execute("DELETE FROM lessons")
        old = f"FROM settled WHERE position <= (SELECT max(position) FROM settled) - {REMEMBERED}"
        self._store.forget(list(execute(f"SELECT number {old}")))
        execute(f"DELETE {old}")
        self._state.saved = self._state.position

    def rows(self) -> Iterator[WaitingRow]:
        """Yield all the waiting rows, as a model file holds them."""
        keys = self._store.terms.and_keys
        query = f"SELECT turn, body, id, time, label, label_time, weight, origin{keys} {_JOINED}"
        stored = self._database.execute(query)
        for turn, body, row_id, time, label, known, weight, origin, *cells in stored:
            (x, forecast), label = from_json(body), from_json(label or "null")
            known = None if known == -math.inf else known
            fields = label, known, weight, origin, forecast, cells or None
            yield WaitingRow(turn, x, row_id, time, *fields)

    def recount(self) -> None:
        """Bring the counts in line with the table, after it has been changed in bulk."""
        state, held_until = self._state, "max(CASE WHEN label IS NOT NULL THEN waiting.due END)"
        counts = self._database.first(f"SELECT count(*), count(label), {held_until} {_JOINED}")
        (state.waiting, state.held, until), self.first_due = counts, self._first_due()
        state.held_until = None if until == -math.inf else until

    def _expect(self, due: float, is_new_label: bool) -> None:
        self.first_due = min(self.first_due, due)
        if is_new_label:
            self._state.held += 1
            self._state.held_until = max(due, self._state.held_until or due)

    def _first_due(self) -> float:
        (due,) = self._database.first("SELECT min(due) FROM waiting WHERE due IS NOT NULL")
        return math.inf if due is None else due

    def _write(self, lessons: list[Lesson], numbers: Sequence[int | None]) -> None:
        positions = itertools.count(self._state.position + 1)
        records = zip(positions, numbers, map(to_json, lessons), strict=False)
        self._database.execute_many("INSERT INTO lessons VALUES (?, ?, ?)", records)
        self._state.position += len(lessons)
        self.new_lessons += lessons

    def _remove(self, numbers: Sequence[int]) -> None:
        self._database.execute_many("DELETE FROM waiting WHERE number = ?", zip(numbers))
        self._state.waiting -= len(numbers)
