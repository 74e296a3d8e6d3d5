"""Recording decisions, telling a retry from a new one, and looking one up."""

from __future__ import annotations

import json
import os
import sqlite3
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import to_json

from streamrules.data.values import FeatureName
from streamrules.serving.answering import Answer, RowToRecord
from streamrules.serving.learning.waiting import same_features
from streamrules.serving.refusals import FieldError, id_in_use
from streamrules.serving.store import schema
from streamrules.serving.store.schema import Terms

if TYPE_CHECKING:  # `why` has no need of pydantic.
    from streamrules.serving.messages import Message

Decision = dict[str, Any]
"""A stored decision as JSON: its answer, its row, its times and its outcome."""
_PURGED_AT_ONCE = 200


class Triage(NamedTuple):
    """The rows of a request, parted into the new ones and the retries."""

    new: list[Message]  # Each has an id by now.
    places: list[int]  # Of the new rows, in the request.
    answers: list[Answer | int]  # For each row, its recorded answer or its place among the new.
    past: dict[str, tuple[float, bool]]  # An id's time in `--past`, and if it has an outcome there.

    def all_answers(self, new_answers: list[Answer]) -> list[Answer]:
        """Return the answer to each row of the request, given those to the new rows."""
        return [new_answers[each] if isinstance(each, int) else each for each in self.answers]

    def located(self, error: FieldError) -> FieldError:
        """Make an error about one of the new rows name its place in the request."""
        error.place = self.places[error.place or 0]
        return error

    def is_in_past(self, row_id: str, asked_at: float) -> bool:
        """Tell whether a new row is one of `--past`, and not just a later use of its id."""
        if row_id not in self.past:
            return False
        time, has_outcome = self.past[row_id]
        return time == asked_at or not has_outcome


def triage(sql: sqlite3.Connection, messages: list[Message], terms: Terms, now: float) -> Triage:
    """Find the rows that have been answered already, and that still wait for their outcomes."""
    query = """
        SELECT id, rows.time, version, label, due, x, reply FROM rows LEFT JOIN decisions
        USING (number) WHERE id IN ({}) ORDER BY number"""
    ids = [str(message["id"]) for message in messages if "id" in message]
    parted, undecided = Triage([], [], [], {}), {}
    for row_id, time, version, label, due, cells, answer in schema.in_batches(sql, query, ids):
        if version is None:
            parted.past[row_id] = time, label is not None
        elif label is None and cells is not None:
            undecided[row_id] = due, cells, answer
        else:
            undecided.pop(row_id, None)
    listed: dict[str, int] = {}
    prefix = f"d-{os.urandom(10).hex()}"  # New ids that share a start are quick to index.
    for place, message in enumerate(messages):
        if "id" not in message:
            message = {**message, "id": f"{prefix}-{place}"}
        row_id = str(message["id"])
        if row_id in undecided and row_id not in listed:
            due, cells, answer = undecided[row_id]
            if same_features(message["x"], json.loads(cells)):
                parted.answers.append(json.loads(answer))
                continue
            if not (terms.timing.assumes_label and due <= now):
                raise id_in_use(place)
        if row_id not in listed:
            listed[row_id] = len(parted.new)
            parted.new.append(message)
            parted.places.append(place)
        elif not same_features(message["x"], parted.new[listed[row_id]]["x"]):
            raise id_in_use(place)
        parted.answers.append(listed[row_id])
    return parted


def record(
    sql: sqlite3.Connection,
    rows: list[RowToRecord],
    answers: list[Answer],
    version: int,
    terms: Terms,
    wall_time: float,
) -> None:
    """Store rows with the answers that a version gave them."""
    (first,) = sql.execute("SELECT coalesce(max(number), 0) + 1 FROM rows").fetchone()
    no_keys: list[str | None] = [None] * len(terms.recipe.history)
    derived_names, summaries, details = terms.recipe.derived, [], []
    for number, (row, answer) in enumerate(zip(rows, answers, strict=True), first):
        time, x = row["asked_at"], row["x"]
        keys = no_keys if row["in_past"] else row.get("keys", no_keys)
        forecast, due = _forecast_in(answer, terms), terms.due(time, None)
        summaries.append((number, str(row["id"]), time, version, *forecast, due, *keys))
        derived = {name: x[name] for name in derived_names if name in x}
        written = to_json(derived) if derived_names else None, to_json(answer, inf_nan_mode="null")
        details.append((number, time, wall_time, to_json(row["cells"]), *written))
    marks = "?, ?, ?, ?, ?, ?, NULL, NULL, NULL, ?" + ", ?" * len(no_keys)
    sql.executemany(f"INSERT INTO rows VALUES ({marks})", summaries)
    sql.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", details)


def _forecast_in(answer: Answer, terms: Terms) -> tuple[float | None, str | None]:
    """Return the number by which an answer is judged, and the class that this is the chance of."""
    if (chances := answer.get("probabilities")) is None:
        return answer["prediction"], None
    if terms.positive is not None:
        return chances.get(terms.positive, 0.0), None
    likeliest = max(chances, key=chances.__getitem__, default=None)
    return chances.get(likeliest), json.dumps(likeliest)


def features_in(cells: bytes, derived: bytes | None, terms: Terms) -> dict[FeatureName, Any]:
    """Return a decision's cells with its derived features. One of those that is absent is a gap."""
    gaps = dict.fromkeys(terms.recipe.counted)
    return {**gaps, **json.loads(derived or "{}"), **json.loads(cells)}


def look_up(sql: sqlite3.Connection, terms: Terms, row_id: str) -> list[Decision]:
    """Return each decision with this id, oldest first."""
    query = """
        SELECT rows.time, made, x, derived, reply, label, label_time, received, due
        FROM rows JOIN decisions USING (number) WHERE id = ? ORDER BY number"""
    written, now = terms.recipe.scale.written, schema.fact(sql, "state").get("now")
    stored, decisions = sql.execute(query, [row_id]), []
    for time, made, cells, derived, answer, label, label_time, received, due in stored:
        sent = json.loads(cells)
        decision = {"time": written(time), "made": schema.real_time(made), **json.loads(answer)}
        decision["x"] = sent | features_in(cells, derived, terms)
        decision["outcome"] = json.loads(label or "null")
        decision["derived"] = [name for name in decision["x"] if name not in sent]
        if label is not None:
            decision["outcome_time"] = written(label_time)
            decision["outcome_came"] = schema.real_time(received)
        has_timed_out = terms.timing.assumes_label and due <= now
        if has_timed_out and (label is None or terms.timing.is_late(time, label_time)):
            decision["assumed"] = terms.recipe.otherwise
        decision["due"] = None if due is None else written(due)
        decisions.append(decision)
    ends = [decision["made"] for decision in decisions[1:]] + ["9"]  # This sorts after any date.
    for decision, end in zip(decisions, ends, strict=False):
        condition = "id = ? AND time BETWEEN ? AND ?"
        decision["corrections"] = schema.audit_trail(sql, condition, row_id, decision["made"], end)
    return decisions


def older_than(sql: sqlite3.Connection, time: float) -> list[tuple[int]]:
    """Return the numbers of a few of the decisions from before this time."""
    query = f"SELECT number FROM decisions WHERE time < ? LIMIT {_PURGED_AT_ONCE}"
    return sql.execute(query, [time]).fetchall()


def purge(sql: sqlite3.Connection, numbers: list[tuple[int]], terms: Terms) -> None:
    """Delete decisions. If there is a history, it keeps their ids, times, keys and outcomes."""
    for table in ("decisions",) if terms.recipe.history else ("decisions", "rows"):
        sql.executemany(f"DELETE FROM {table} WHERE number = ?", numbers)
