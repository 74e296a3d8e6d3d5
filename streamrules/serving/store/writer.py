"""A store as its service has it open: telling retries, and recording decisions and outcomes."""

import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pydantic_core import to_json

from streamrules.data.meaning import as_builtin, as_label, is_blank, position_of, same_value
from streamrules.data.values import Label
from streamrules.errors import InputError, warn
from streamrules.logs.recipe import Recipe
from streamrules.rules.card.layout import positive_of
from streamrules.serving import refusals
from streamrules.serving.answering import Answer, Answerer, RowToRecord
from streamrules.serving.clock import LEAP
from streamrules.serving.database import Database, reading
from streamrules.serving.engine import with_timing
from streamrules.serving.learning.waiting import same_features
from streamrules.serving.messages import Message
from streamrules.serving.refusals import FieldError, OutcomeResult, result_for
from streamrules.serving.store import schema
from streamrules.serving.store.schema import StoreTerms
from streamrules.streams.targets import to_learn

_ReadTime = Callable[[object, str, float], float | None]
_MOST_CELLS = 2000
_TOO_LATE = "it came after the row's delay had ended, so the assumed outcome stands"
_FIRST_TIME = "it keeps the time of the outcome that it corrects"
_FAR_AHEAD = "its time is over half a year from now, and it does not count until then"


class Triage(NamedTuple):
    """The rows of a request, parted into the new ones and the retries."""

    new: list[Message]  # Each has an id by now.
    places: list[int]  # Of the new rows, in the request.
    answers: list[Answer | int]  # For each row, its recorded answer or its place among the new.
    past: dict[str, tuple[float, bool]]  # An id's time in `--past`, and if it has an outcome there.


class Change(NamedTuple):
    """A stored row with its new outcome. `label` and the `earlier` one are JSON."""

    number: int
    id: str
    time: float
    label: str
    label_time: float
    keys: tuple[str | None, ...]
    earlier: str | None
    is_decision: bool  # Or it is a row of the past.


class Store:
    """The open file, and in `state` what changes with each write: its clock and its cells' names.

    A new one takes its terms from `first`, and its file mode from `like`. `timing` is any delay to
    go by from now on. The caller of a method that writes begins the transaction.
    """

    def __init__(self, path: Path, like: Path, first: Answerer, timing: Recipe) -> None:
        recipe = first.recipe if first.learner else with_timing(first.recipe, timing)
        terms = StoreTerms(recipe, first.numeric, first.classes, _positive_class(first))
        self.path, self.database = path, Database(path, like)
        self.sql = self.database.sql
        with reading(path), self.database.writing():
            if not self.sql.execute("SELECT 1 FROM sqlite_master").fetchone():
                schema.create(self.sql, terms)
            self.terms, self.state = schema.terms_of(self.sql, path), schema.fact(self.sql, "state")
            self.cells = set(self.state.setdefault("cells", []))
            if timing and (recipe := with_timing(self.terms.recipe, timing)) != self.terms.recipe:
                self._retime(recipe)

    def _retime(self, recipe: Recipe) -> None:
        if recipe.history:
            warn("the history now goes by the new delay, which the cards were not fitted with")
        self.terms = replace(self.terms, recipe=recipe)
        self.sql.create_function("due_at", 2, self.terms.due)
        self.sql.execute("UPDATE rows SET due = due_at(time, label_time)")
        schema.set_fact(self.sql, "terms", self.terms.to_saved())

    def follow(self, model: Answerer) -> None:
        """Take up the classes of a model that learns. Its positive class, once known, stays."""
        terms = self.terms
        if (model.classes, model.numeric) != (terms.classes, terms.numeric):
            positive = _positive_class(model) if terms.positive is None else terms.positive
            self.terms = StoreTerms(terms.recipe, model.numeric, model.classes, positive)
            schema.set_fact(self.sql, "terms", self.terms.to_saved())

    def triage(self, messages: list[Message], now: float) -> Triage:
        """Find the rows that have been answered already, and that still wait for their outcomes."""
        query = """
            SELECT id, rows.time, version, label, due, x, reply FROM rows LEFT JOIN decisions
            USING (number) WHERE id IN ({}) ORDER BY number"""
        ids = [str(message["id"]) for message in messages if "id" in message]
        known = schema.in_batches(self.sql, query, ids)
        past = {key: (time, y is not None) for key, time, version, y, *_ in known if not version}
        decided = {key: decision for key, _, version, *decision in known if version}
        triage, listed = Triage([], [], [], past), dict[str, int]()
        prefix = f"d-{os.urandom(10).hex()}"  # New ids that share a start are quick to index.
        for place, sent in enumerate(messages):
            message: Message = sent if "id" in sent else {**sent, "id": f"{prefix}-{place}"}
            row_id = str(message["id"])
            label, due, cells, answer = decided.get(row_id, (None, None, None, None))
            if label is None and cells is not None and row_id not in listed:
                if same_features(message["x"], json.loads(cells)):
                    triage.answers.append(json.loads(answer))
                    continue
                if not (self.terms.timing.assumes_label and due <= now):
                    raise FieldError("id", refusals.ID_IN_USE, 409, place)
            if row_id not in listed:
                listed[row_id] = len(triage.new)
                triage.new.append(message)
                triage.places.append(place)
            elif not same_features(message["x"], triage.new[listed[row_id]]["x"]):
                raise FieldError("id", refusals.ID_IN_USE, 409, place)
            triage.answers.append(listed[row_id])
        return triage

    def record(
        self, rows: list[RowToRecord], answers: list[Answer], version: int, wall_time: float
    ) -> None:
        """Store rows with the answers that a version gave them."""
        terms, summaries, details = self.terms, [], []
        (first,) = self.sql.execute("SELECT coalesce(max(number), 0) + 1 FROM rows").fetchone()
        no_keys, derived = [None for _ in terms.recipe.history], terms.recipe.derived
        for number, (row, answer) in enumerate(zip(rows, answers, strict=True), first):
            time, x = row["asked_at"], row["x"]
            keys = no_keys if row["in_past"] else row.get("keys", no_keys)
            forecast, due = _forecast_in(answer, terms.positive), terms.due(time, None)
            summaries.append((number, str(row["id"]), time, version, *forecast, due, *keys))
            made = to_json({name: x[name] for name in derived if name in x}) if derived else None
            reply = to_json(answer, inf_nan_mode="null")
            details.append((number, time, wall_time, to_json(row["cells"]), made, reply))
        marks = "?, ?, ?, ?, ?, ?, NULL, NULL, NULL, ?" + ", ?" * len(no_keys)
        self.sql.executemany(f"INSERT INTO rows VALUES ({marks})", summaries)
        self.sql.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", details)
        for row in rows:
            self._see(row)

    def _see(self, row: RowToRecord) -> None:
        """Move the clock, and note which cells the rows have had."""
        time, clock, cells = row.get("time"), self.state.get("clock"), row["cells"]
        lag = 0 if time is None or clock is None or "goes_back" in row else clock - time
        if "stated" not in row and not (lag > 0 and self.terms.recipe.scale.seconds(lag) < LEAP):
            self.state["clock"] = time
        if not cells.keys() <= self.cells and len(self.cells) < _MOST_CELLS:
            new = [name for name in cells if not (name in self.cells or is_blank(cells[name]))]
            self.cells.update(new)
            self.state["cells"] = [*self.state["cells"], *new]

    def match(
        self, outcomes: list[Message], now: float, read_time: _ReadTime, any_class: bool
    ) -> tuple[list[OutcomeResult], list[Change]]:
        """Return each outcome's result, and the changes to make. An id means its latest row."""
        rows_by_id = self._latest_rows({str(outcome["id"]) for outcome in outcomes})
        results, changes = [], []
        for outcome in outcomes:
            if not (rows := rows_by_id.get(str(outcome["id"]))):
                results.append(result_for(outcome, refusals.UNKNOWN))
                continue
            try:
                label, row = label_of(outcome.get("y"), self.terms, any_class), rows[-1]
                effect = refusals.effect_of(label, row.label and json.loads(row.label))
                if effect == refusals.REPEATED:
                    results.append(result_for(outcome, effect))
                    continue
                stated = read_time(outcome.get("time"), "time", row.time)
            except InputError as error:
                results.append(result_for(outcome, error))
                continue
            # A correction counts as known from when the first outcome was.
            time = row.label_time if effect == refusals.CORRECTED else stated
            time, text = max(now, row.time) if time is None else time, json.dumps(label)
            rows[:] = [row._replace(label=text, label_time=time, earlier=row.label) for row in rows]
            changes += rows
            results.append(result_for(outcome, effect, self._note(rows[-1], label, stated, now)))
        return results, changes

    def _latest_rows(self, ids: set[str]) -> dict[str, list[Change]]:
        """Return each id's latest row, after any copy in the past, which shares its outcome."""
        keys = "".join(f", key_{place}" for place in range(len(self.terms.recipe.history)))
        query = f"SELECT number, id, time, label, label_time, version{keys} FROM rows"
        rows: dict[str, list[Change]] = {}
        for fields in sorted(schema.in_batches(self.sql, query + " WHERE id IN ({})", list(ids))):
            row = Change._make((*fields[:5], fields[6:], None, fields[5] is not None))
            before = [] if any(row.keys) else rows.get(row.id, [])
            rows[row.id] = [*(copy for copy in before if not copy.is_decision), row]
        return rows

    def _note(self, row: Change, label: Label, stated: float | None, now: float) -> str | None:
        """Say what a sender might not expect of an outcome that was taken."""
        timing, scale = self.terms.timing, self.terms.recipe.scale
        due = timing.due(row.time, row.label_time)
        is_late = timing.is_late(row.time, row.label_time)
        if is_late and not same_value(label, as_label(timing.otherwise, [label])):
            return _TOO_LATE
        if stated not in (None, row.label_time):
            return _FIRST_TIME
        wait = due - max(now, timing.deadline(row.time)) if row.label_time > now else 0
        return _FAR_AHEAD if scale.dates and scale.seconds(wait) > LEAP else None

    def apply(self, changes: list[Change], who: str, wall_time: float) -> None:
        """Store new outcomes, and add each correction to the audit trail."""
        updates, corrections = [], []
        for row in changes:
            due = self.terms.due(row.time, row.label_time)
            received = wall_time if row.is_decision else None
            updates.append((row.label, row.label_time, due, received, row.number))
            if row.earlier and row.earlier != row.label:
                note = f"from {json.loads(row.earlier)!r} to {json.loads(row.label)!r}"
                corrections.append((row.id, note))
        query = "UPDATE rows SET label = ?, label_time = ?, due = ?, received = ? WHERE number = ?"
        self.sql.executemany(query, updates)
        for row_id, note in dict.fromkeys(corrections):
            schema.add_to_audit(self.sql, wall_time, who, "correction", note, id=row_id)


def label_of(y: object, terms: StoreTerms, any_class: bool = False) -> Label:
    """Return an outcome as the store keeps it: as a number, or spelled as its class is."""
    refusals.check_label(None if is_blank(y) else y, terms.recipe.codes)
    if terms.numeric:
        return to_learn(terms.recipe.as_number(terms.recipe.target, y))
    label = as_label(as_builtin(y, "a label"), terms.classes)
    if not any_class and position_of(label, terms.classes) is None:
        raise refusals.unknown_class(y, terms.classes)
    return label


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
