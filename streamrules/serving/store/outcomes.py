"""Matching outcomes to stored rows, and recording them."""

import json
import sqlite3
from collections.abc import Callable
from typing import NamedTuple

from streamrules.data.meaning import as_label, is_blank, plain, position_of, same
from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.serving import refusals
from streamrules.serving.clock import LEAP
from streamrules.serving.messages import Message
from streamrules.serving.refusals import OutcomeResult
from streamrules.serving.store import schema
from streamrules.serving.store.schema import Terms
from streamrules.streams.targets import to_learn

_TOO_LATE = "it came after the row's delay had ended, so the assumed outcome stands"
_FIRST_TIME = "it keeps the time of the outcome that it corrects"
_FAR_AHEAD = "its time is over half a year from now, and it does not count until then"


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


def label_of(y: object, terms: Terms, any_class: bool = False) -> Label:
    """Return an outcome as the store keeps it: as a number, or spelled as its class is."""
    refusals.check_label(None if is_blank(y) else y, terms.recipe.codes)
    if terms.numeric:
        return to_learn(y)
    label = as_label(plain(y, "a label"), terms.classes)
    if not any_class and position_of(label, terms.classes) is None:
        raise refusals.unknown_class(y, terms.classes)
    return label


def match(
    sql: sqlite3.Connection,
    outcomes: list[Message],
    terms: Terms,
    now: float,
    read_time: Callable[[object, str, float], float | None],
    any_class: bool,
) -> tuple[list[OutcomeResult], list[Change]]:
    """Return each outcome's result, and the changes to make."""
    rows_by_id = _latest_rows(sql, {str(outcome["id"]) for outcome in outcomes}, terms)
    results, changes = [], []
    for outcome in outcomes:
        if not (rows := rows_by_id.get(str(outcome["id"]))):
            results.append(refusals.result_for(outcome, refusals.UNKNOWN))
            continue
        row = rows[-1]
        try:
            label = label_of(outcome.get("y"), terms, any_class)
            effect = refusals.effect_of(label, row.label and json.loads(row.label))
            if effect == refusals.REPEATED:
                results.append(refusals.result_for(outcome, effect))
                continue
            stated_time = read_time(outcome.get("time"), "time", row.time)
        except InputError as error:
            results.append(refusals.refusal_for(outcome, error))
            continue
        # A correction counts as known from when the first outcome was.
        time = row.label_time if effect == refusals.CORRECTED else stated_time
        time = max(now, row.time) if time is None else time
        rows[:] = [
            row._replace(label=json.dumps(label), label_time=time, earlier=row.label)
            for row in rows
        ]
        changes += rows
        note = _note(rows[-1], label, stated_time, now, terms)
        results.append(refusals.result_for(outcome, effect, note))
    return results, changes


def _latest_rows(sql: sqlite3.Connection, ids: set[str], terms: Terms) -> dict[str, list[Change]]:
    """Return each id's latest row as it stands, after any copy of it in the past.

    That copy stands for it in the history, and so shares its outcome.
    """
    keys = "".join(f", key_{place}" for place in range(len(terms.recipe.history)))
    columns = f"number, id, time, label, label_time, version IS NOT NULL{keys}"
    stored = schema.in_batches(sql, f"SELECT {columns} FROM rows WHERE id IN ({{}})", list(ids))
    rows: dict[str, list[Change]] = {}
    for fields in sorted(stored):
        row = Change._make((*fields[:5], fields[6:], None, fields[5]))
        before = [] if any(row.keys) else rows.get(row.id, [])
        rows[row.id] = [*(copy for copy in before if not copy.is_decision), row]
    return rows


def _note(
    row: Change, label: Label, stated_time: float | None, now: float, terms: Terms
) -> str | None:
    """Say what a sender might not expect of an outcome that was taken."""
    timing = terms.timing
    is_late = timing.is_late(row.time, row.label_time)
    if is_late and not same(label, as_label(timing.otherwise, [label])):
        return _TOO_LATE
    if stated_time not in (None, row.label_time):
        return _FIRST_TIME
    wait = timing.due(row.time, row.label_time) - max(now, timing.deadline(row.time))
    return _FAR_AHEAD if timing.scale.dates and timing.scale.seconds(wait) > LEAP else None


def record(
    sql: sqlite3.Connection, changes: list[Change], terms: Terms, who: str, wall_time: float
) -> None:
    """Store the changes, and add each correction to the audit trail."""
    updates, corrections = [], []
    for row in changes:
        due, received = terms.due(row.time, row.label_time), wall_time if row.is_decision else None
        updates.append((row.label, row.label_time, due, received, row.number))
        if row.earlier and row.earlier != row.label:
            note = f"from {json.loads(row.earlier)!r} to {json.loads(row.label)!r}"
            corrections.append((row.id, note))
    query = "UPDATE rows SET label = ?, label_time = ?, due = ?, received = ? WHERE number = ?"
    sql.executemany(query, updates)
    for row_id, note in dict.fromkeys(corrections):
        schema.add_to_audit(sql, wall_time, who, "correction", note, id=row_id)
