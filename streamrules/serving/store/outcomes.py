"""Matching outcomes to stored rows, and recording them."""

import json
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

from streamrules.data.meaning import as_label, is_blank, plain, position_of, same
from streamrules.data.values import Label
from streamrules.errors import InputError, listing
from streamrules.serving import refusals
from streamrules.serving.clock import LEAP
from streamrules.serving.messages import Message
from streamrules.serving.store import schema
from streamrules.serving.store.schema import Terms
from streamrules.streams.targets import to_learn

_TOO_LATE = "it came after the row's delay had ended, so the assumed outcome stands"
_FIRST_TIME = "it keeps the time of the outcome that it corrects"
_FAR_AHEAD = "its time is over half a year from now, and it does not count until then"


class Change(NamedTuple):
    """A row's new outcome. `label` and `earlier` are JSON."""

    number: int
    id: str
    time: Any
    label: str
    label_time: Any
    keys: tuple[Any, ...]
    earlier: str | None
    is_decision: bool


def label_of(y: Any, terms: Terms, any_class: bool = False) -> Label:
    if isinstance(y, list | dict) or is_blank(y) or y in terms.recipe.codes:
        raise InputError("a label is needed, as text, a boolean or a number")
    if terms.numeric:
        return to_learn(y)
    label = as_label(plain(y, "a label"), terms.classes)
    if not any_class and position_of(label, terms.classes) is None:
        raise InputError(f"{y!r} is not one of the classes {listing(terms.classes)}")
    return label


def match(
    sql: sqlite3.Connection,
    items: list[Message],
    terms: Terms,
    now: Any,
    time_of: Callable[[Any, Any, Any], Any],
    any_class: bool,
) -> tuple[list[dict[str, Any]], list[Change]]:
    """Return each item's result, and the changes to make. An id means its latest row."""
    keys = "".join(f", key_{place}" for place in range(len(terms.recipe.history)))
    query = (
        f"SELECT number, id, time, label, label_time, version{keys} FROM rows WHERE id IN ({{}})"
    )
    rows: dict[str, list[Change]] = {}
    for own in sorted(schema.in_batches(sql, query, list({str(item["id"]) for item in items}))):
        row = Change(*own[:5], own[6:], None, own[5] is not None)  # type: ignore[call-arg]
        # A decision's twin in the past stands for it in the history, and shares its outcome.
        twins = [each for each in rows.get(row.id, ()) if not (each.is_decision or any(row.keys))]
        rows[row.id] = [*twins, row]
    found, changes = [], []
    for item in items:
        if not (own := rows.get(str(item["id"]))):
            found.append(refusals.result(item, refusals.UNKNOWN))
            continue
        try:
            label, row = label_of(item.get("y"), terms, any_class), own[-1]
            if row.label is not None and same(json.loads(row.label), label):
                found.append(refusals.result(item, refusals.REPEATED))
                continue
            time = time_of(item.get("time"), "time", row.time)
        except InputError as error:
            found.append(refusals.refusal(item, error))
            continue
        stated = time
        if row.label is not None:  # What is corrected was known from then on.
            time = row.label_time
        time = max(now, row.time) if time is None else time
        own[:] = [
            r._replace(label=json.dumps(label), label_time=time, earlier=r.label) for r in own
        ]
        changes += own
        what = refusals.RECORDED if row.label is None else refusals.CORRECTED
        found.append(refusals.result(item, what, note=_note(own[-1], label, stated, now, terms)))
    return found, changes


def _note(row: Change, label: Label, stated: Any, now: Any, terms: Terms) -> str | None:
    """Say what a sender might not expect of an outcome that was taken."""
    due, scale = terms.due(row.time, row.label_time), terms.recipe.scale
    if row.label_time > due and not same(label, as_label(terms.recipe.otherwise, [label])):
        return _TOO_LATE
    if stated not in (None, row.label_time):
        return _FIRST_TIME
    is_far = scale.dates and scale.seconds(due - max(now, row.time + terms.span)) > LEAP
    return _FAR_AHEAD if is_far else None


def record(
    sql: sqlite3.Connection, changes: list[Change], terms: Terms, who: str, wall: float
) -> None:
    sql.executemany(
        "UPDATE rows SET label = ?, label_time = ?, due = ?, received = ? WHERE number = ?",
        [
            (
                c.label,
                c.label_time,
                terms.due(c.time, c.label_time),
                wall if c.is_decision else None,
                c.number,
            )
            for c in changes
        ],
    )
    corrections = {
        (own.id, own.earlier, own.label): None
        for own in changes
        if own.earlier not in (None, own.label)
    }
    for key, earlier, label in corrections:
        note = f"from {json.loads(earlier or '')!r} to {json.loads(label)!r}"
        schema.add_to_audit(sql, wall, who, "correction", note, id=key)
