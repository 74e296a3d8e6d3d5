"""A database as its service has it open: its state, and its rows with decisions and outcomes."""

import json
import math
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic_core import to_json

from streamrules.data.meaning import as_label, is_blank
from streamrules.data.values import Label
from streamrules.logs.recipe import Recipe
from streamrules.logs.room import REQUEST
from streamrules.logs.slips import Pace
from streamrules.rules.card.layout import positive_of
from streamrules.serving.answering import Answer, Answerer, AskedRow
from streamrules.serving.database import Database
from streamrules.serving.store import schema
from streamrules.serving.store.schema import StoreTerms
from streamrules.serving.watching.monitor import Feed

_MOST_CELLS, _PURGED_AT_ONCE = 2000, 200


@dataclass
class State:
    """What a service knows besides its tables. It is saved with each commit.

    Times are on the recipe's scale. No field is changed in place, so a shallow copy will do.
    """

    name: str = field(default_factory=lambda: uuid.uuid4().hex)  # Of the database.
    clock: float | None = None  # The time of the latest row, if that brought its own.
    now: float = 0.0
    reading: Sequence[Any] = ()  # Of the machine's clock.
    pace: Sequence[float] = ()  # Of the rows that brought their times.
    came: float = math.inf  # The real time at which the latest of those came, in seconds.
    has_hours: bool = False  # Whether any of them was not at midnight.
    is_local: bool = False  # Whether they came some hours off UTC.
    period: Sequence[float] = ()  # The first and the last time that the model was asked about.
    cells: Sequence[str] = ()  # The names that the decisions' rows have had.
    refitted: float | None = None
    refit_fault: str | None = None
    epoch: str = ""  # Names the model whose lessons these are.
    inherited: int = 0  # The rows up to this number were asked of an earlier model.
    position: int = 0  # Of the last lesson.
    saved: int = 0  # The position of the last checkpoint.
    turns: int = 0  # The number that the next waiting row gets.
    waiting: int = 0
    held: int = 0  # Labels that have come, and are not yet due.
    held_until: float | None = None
    expired: int = 0
    turned_away: float = -math.inf  # When a new row last found no room.
    lines: int = 0  # That `live` has read.

    def take_up(self, pace: Pace, came: float) -> None:
        """Allow for the rows of a model or a past, the latest of which came at this real time."""
        if pace.latest > Pace(*self.pace).latest:
            self.came = came
        self.pace = Pace(*self.pace).merged(pace)


class StoredRow(NamedTuple):
    """A row of the database, with any decision and any place in the waiting room."""

    number: int
    id: str | None
    time: Any  # None if it came with its label, and had no delay to wait out.
    version: int | None = None  # That answered it. None if from a log, or it came with its label.
    label: str | None = None  # As JSON.
    label_time: Any = None
    due: Any = None
    digest: int | None = None  # Of its cells, by which a repeat is told once those are forgotten.
    twin: int | None = None  # The number of an earlier copy, which stands for it in the history.
    in_balance: int | None = None  # See `history`.
    expired: bool | None = None
    origin: str | None = None  # These two are None unless it waits to be learned.
    body: bytes | None = None
    cells: bytes | None = None  # These two are None unless its decision is on record.
    reply: bytes | None = None
    keys: Sequence[str | None] = ()

    @property
    def is_request(self) -> bool:
        """Whether a caller has sent it, and it is not from a log."""
        return self.version is not None or self.origin == REQUEST


class Change(NamedTuple):
    """A stored row as it was, and the outcome that it is given. `label` is JSON."""

    row: StoredRow
    label: str
    label_time: float
    weight: float | None = None


class Store:
    """The open database. The caller commits what its methods write.

    Only one that is `on_record`, as that of --store is, keeps decisions and an audit of outcomes.
    A new one takes its terms from `first`.
    """

    def __init__(self, database: Database, first: Answerer, on_record: bool) -> None:
        self.database, self.path, self.on_record = database, database.path, on_record
        if not database.tables():
            terms = StoreTerms(first.recipe, first.numeric, first.classes, _positive_class(first))
            schema.create(database, terms)
        self.terms = schema.terms_of(database)
        if schema.fact(database, "terms")["version"] < schema.VERSION:
            from streamrules.migrations import service

            service.upgrade_store(database, self.terms)
        saved = schema.fact(database, "state")
        self.feed, self.state = Feed(**saved.pop("feed", {})), State(**saved)

    def save_state(self) -> None:
        """Write the state and the feed."""
        schema.set_fact(self.database, "state", vars(self.state) | {"feed": vars(self.feed)})

    def go_by(self, recipe: Recipe) -> None:
        """Take up a recipe, and work out anew when each row is due if its timing is another."""
        before, database = self.terms, self.database
        self.terms = terms = replace(before, recipe=recipe)
        schema.set_fact(database, "terms", terms.to_saved())
        if recipe.history != before.recipe.history:
            schema.add_keys(database, terms.key_columns)
            database.execute("DELETE FROM balance")
            for key in before.key_columns:
                database.execute(f"UPDATE rows SET {key} = NULL")
        if len({(each.timing.span, each.timing.assumes_label) for each in (before, terms)}) > 1:
            stored = database.execute("SELECT time, label_time, number FROM rows")
            dues = ((terms.due(time, known), number) for time, known, number in stored)
            database.execute_many("UPDATE rows SET due = ? WHERE number = ?", dues)
            due = "SELECT due FROM rows WHERE rows.number = waiting.number"
            database.execute(f"UPDATE waiting SET due = ({due})")

    def follow(self, model: Answerer) -> None:
        """Take up the classes of a model that learns. Its positive class, once known, stays."""
        terms = self.terms
        if (model.classes, model.numeric) != (terms.classes, terms.numeric):
            positive = _positive_class(model) if terms.positive is None else terms.positive
            self.terms = StoreTerms(terms.recipe, model.numeric, model.classes, positive)
            schema.set_fact(self.database, "terms", self.terms.to_saved())

    def rows_of(self, ids: Sequence[str]) -> dict[str, list[StoredRow]]:
        """Return the rows that each of these ids has had, oldest first."""
        query = f"""
            SELECT number, id, rows.time, version, label, label_time, rows.due, digest, twin,
                in_balance, expired, origin, body, x, reply{self.terms.and_keys}
            FROM rows LEFT JOIN waiting USING (number) LEFT JOIN decisions USING (number)
            WHERE id IN ({{}})"""
        by_id: dict[str, list[StoredRow]] = {}
        for fields in self.database.where_in(query, ids):  # The index gives them in order.
            by_id.setdefault(fields[1], []).append(StoredRow._make((*fields[:15], fields[15:])))
        return by_id

    def numbers_of(self, ids: Sequence[str]) -> dict[str, int]:
        """Return the number of each id's latest row."""
        return dict(self.database.where_in("SELECT id, number FROM rows WHERE id IN ({})", ids))

    def note_refit(self, now: float, fault: str | None) -> None:
        """Remember when a challenger was last fitted, or why none could be."""
        self.state.refitted, self.state.refit_fault = now, fault
        self.save_state()

    def next_number(self) -> int:
        """Return the number that the next row gets."""
        return self.database.first("SELECT coalesce(max(number), 0) + 1 FROM rows")[0]  # type: ignore[no-any-return]

    def insert(self, columns: str, rows: Iterable[Sequence[object]]) -> None:
        """Add rows that have these columns, and then the keys of the history."""
        names = columns + self.terms.and_keys
        marks = ", ?" * names.count(",")
        self.database.execute_many(f"INSERT INTO rows ({names}) VALUES (?{marks})", rows)

    def record(
        self, rows: Sequence[AskedRow], answers: Sequence[Answer], version: int | None, wall: float
    ) -> None:
        """Number rows and add them. Those that a `version` has answered are its decisions."""
        terms, decides = self.terms, self.on_record and version is not None
        summaries, no_keys = [], [None for _ in terms.key_columns]
        for number, (row, answer) in enumerate(zip(rows, answers, strict=True), self.next_number()):
            row.number, time = number, row.time
            forecast = _forecast_in(answer, terms.positive) if decides else (None, None)
            keys, due = no_keys if row.twin else row.keys, terms.due(time, None)
            summaries.append(
                (number, row.key, time, version, *forecast, due, row.digest, row.twin, *keys)
            )
        self.insert("number, id, time, version, forecast, choice, due, digest, twin", summaries)
        if decides:
            self._record_decisions(rows, answers, wall)

    def _record_decisions(
        self, rows: Sequence[AskedRow], answers: Sequence[Answer], wall: float
    ) -> None:
        recipe, state, details = self.terms.recipe, self.state, []
        known = set(state.cells)
        for row, answer in zip(rows, answers, strict=True):
            derived = None
            if recipe.derived:
                calendar = {name: row.x[name] for name in recipe.calendar_features if name in row.x}
                derived = to_json({**calendar, **(row.counted or {})})
            reply = to_json(answer, inf_nan_mode="null")
            details.append((row.number, row.time, wall, to_json(row.cells), derived, reply))
            if not row.cells.keys() <= known and len(known) < _MOST_CELLS:
                new = [n for n in row.cells if not (n in known or is_blank(row.cells[n]))]
                known.update(new)
                state.cells = [*state.cells, *new]
        self.database.execute_many("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", details)

    def give_outcomes(self, changes: Sequence[Change], who: str, wall: float) -> None:
        """Store outcomes, and add each correction to the audit trail."""
        updates, corrections = [], dict[tuple[str, str], None]()
        for row, label, known, _ in changes:
            received = wall if self.on_record and row.version else None
            updates.append((label, known, self.terms.due(row.time, known), received, row.number))
            if self.on_record and row.label and row.label != label:
                note = f"from {json.loads(row.label)!r} to {json.loads(label)!r}"
                corrections[str(row.id), note] = None
        query = "UPDATE rows SET label = ?, label_time = ?, due = ?, received = ? WHERE number = ?"
        self.database.execute_many(query, updates)
        for row_id, note in corrections:
            schema.add_to_audit(self.database, wall, who, "correction", note, id=row_id)

    def purge(self, before: float) -> bool:
        """Delete some decisions from before a time, and tell if there were any.

        A history keeps their ids, times, keys and outcomes, and so does a row that waits.
        """
        query = f"SELECT number FROM decisions WHERE time < ? LIMIT {_PURGED_AT_ONCE}"
        if numbers := list(self.database.execute(query, [before])):
            self.database.execute_many("DELETE FROM decisions WHERE number = ?", numbers)
            self.forget(numbers)
        return bool(numbers)

    def forget(self, numbers: Iterable[Sequence[int]]) -> None:
        """Delete those of these rows that no history, decision or model needs."""
        if not self.terms.recipe.history:
            self.database.execute_many(
                """DELETE FROM rows WHERE number = ?1
                AND NOT EXISTS (SELECT 1 FROM decisions WHERE number = ?1)
                AND NOT EXISTS (SELECT 1 FROM waiting WHERE number = ?1)
                AND number < (SELECT max(number) FROM rows)""",  # Or its number would be reused.
                numbers,
            )


def _forecast_in(answer: Answer, positive: Label) -> tuple[float | None, str | None]:
    """Return the number by which an answer is judged, and the class that this is the chance of."""
    if (chances := answer.get("probabilities")) is None:
        return answer["prediction"], None
    if positive is not None:
        return chances.get(positive, 0.0), None
    likeliest = max(chances, key=chances.__getitem__, default=None)
    return chances.get(likeliest), json.dumps(likeliest)


def _positive_class(answerer: Answerer) -> Label:
    classes = answerer.classes
    if answerer.recipe.positive is not None and classes:
        return as_label(answerer.recipe.positive, classes)
    return classes[positive_of(answerer.rules(), None)] if len(classes) == 2 else None
