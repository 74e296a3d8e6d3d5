"""Recording decisions, telling a retry from a new one, and looking one up."""

import json
import os
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamrules.data.values import Row
from streamrules.logs.rowwise import same_features
from streamrules.serving.answering import Answer
from streamrules.serving.messages import Fault, FieldError, Message
from streamrules.serving.store import schema
from streamrules.serving.store.schema import Terms

_PURGED_AT_ONCE = 200


class Sorted(NamedTuple):
    """A request's items. Each of `replies` is a recorded one, or the number of a `new` item."""

    new: list[Message]
    places: list[int]  # Of the new items, in the request.
    replies: list[Any]
    in_the_past: dict[str, tuple[Any, bool]]  # A row's time there, and whether it has an outcome.


def with_ids(items: list[Message]) -> list[Message]:
    """Give an id to each item that has none. Those of a list share a start, to index quickly."""
    start = os.urandom(10).hex()
    return [own if "id" in own else {**own, "id": f"d-{start}-{n}"} for n, own in enumerate(items)]


def sort_out(sql: sqlite3.Connection, items: list[Message], terms: Terms, now: Any) -> Sorted:
    """Find the items that have been answered already, and that still wait for their outcomes."""
    query = """
        SELECT id, rows.time, version, label, due, x, reply FROM rows LEFT JOIN decisions
        USING (number) WHERE id IN ({}) ORDER BY number"""
    known = schema.in_batches(sql, query, [str(item["id"]) for item in items if "id" in item])
    past = {own[0]: (own[1], own[3] is not None) for own in known if own[2] is None}
    earlier = {own[0]: own[3:] for own in known if own[2] is not None}
    found, listed = Sorted([], [], [], past), dict[str, int]()
    for place, item in enumerate(with_ids(items)):
        if (key := str(item["id"])) in listed:
            _check_same(item["x"], found.new[listed[key]]["x"], place)
            found.replies.append(listed[key])
            continue
        label, due, x, reply = earlier.get(key, (None, None, None, None))
        if label is None and x is not None:
            has_ended = terms.assumes and due <= now
            if not has_ended or same_features(item["x"], json.loads(x)):
                _check_same(item["x"], json.loads(x), place)
                found.replies.append(json.loads(reply))
                continue
        listed[key] = len(found.new)
        found.replies.append(len(found.new))
        found.new.append(item)
        found.places.append(place)
    return found


def record(
    sql: sqlite3.Connection,
    rows: list[Any],
    replies: list[Answer],
    version: int,
    terms: Terms,
    wall: float,
) -> None:
    """Store rows, each with its `raw` cells, its features `x` and its time `at`."""
    from pydantic_core import to_json

    (first,) = sql.execute("SELECT coalesce(max(number), 0) + 1 FROM rows").fetchone()
    no_keys, derived = [None] * len(terms.recipe.history), terms.recipe.derived
    short, long = [], []
    for number, (row, reply) in enumerate(zip(rows, replies, strict=True), first):
        time, x = row["at"], row["x"]
        keys = no_keys if "twin" in row else row.get("keys", no_keys)
        own = *forecast_in(reply, terms), None, None, None, terms.due(time, None), *keys
        short.append((number, str(row["id"]), time, version, *own))
        made = to_json({name: x[name] for name in derived if name in x}) if derived else None
        written = to_json(reply, inf_nan_mode="null")
        long.append((number, time, wall, to_json(row["raw"]), made, written))
    sql.executemany(f"INSERT INTO rows VALUES ({','.join('?' * (10 + len(no_keys)))})", short)
    sql.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", long)


def forecast_in(reply: Answer, terms: Terms) -> tuple[Any, Any]:
    """Return the number by which an answer is judged, and the class that this is the chance of."""
    if (shares := reply.get("probabilities")) is None:
        return reply["prediction"], None
    if terms.positive is not None:
        return shares.get(terms.positive, 0.0), None
    choice = max(shares, key=shares.get, default=None)
    return shares.get(choice), json.dumps(choice)


def features_in(x: bytes, derived: bytes | None, terms: Terms) -> dict[Any, Any]:
    """Return a decision's cells with its derived features. One of those that is absent is a gap."""
    return dict.fromkeys(terms.recipe.counted) | json.loads(derived or "{}") | json.loads(x)  # type: ignore[no-any-return]


def look_up(sql: sqlite3.Connection, terms: Terms, key: str) -> list[dict[str, Any]]:
    """Return each decision with this id, oldest first."""
    query = """
        SELECT rows.time, made, x, derived, reply, label, label_time, received, due
        FROM rows JOIN decisions USING (number) WHERE id = ? ORDER BY number"""
    scale, now, found = terms.recipe.scale, schema.fact(sql, "state").get("now"), []
    for time, made, x, derived, reply, label, came, received, due in sql.execute(query, [key]):
        cells = json.loads(x)
        own = {"time": scale.written(time), "made": schema.real_time(made), **json.loads(reply)}
        own["x"], own["outcome"] = (
            cells | features_in(x, derived, terms),
            json.loads(label or "null"),
        )
        own["derived"] = [name for name in own["x"] if name not in cells]
        if label is not None:
            own["outcome_time"], own["outcome_came"] = (
                scale.written(came),
                schema.real_time(received),
            )
        if terms.assumes and due <= now and (label is None or came > due):
            own["assumed"] = terms.recipe.otherwise
        found.append(own | {"due": None if due is None else scale.written(due)})
    for own, later in zip(found, [*found[1:], None], strict=False):
        span = own["made"], later["made"] if later else "9"
        own["corrections"] = schema.audit_trail(sql, "id = ? AND time BETWEEN ? AND ?", key, *span)
    return found


def expired(sql: sqlite3.Connection, before: Any) -> list[Any]:
    """Return the numbers of some of the decisions that are older than this."""
    query = f"SELECT number FROM decisions WHERE time < ? LIMIT {_PURGED_AT_ONCE}"
    return sql.execute(query, [before]).fetchall()


def purge(sql: sqlite3.Connection, numbers: Iterable[Any], terms: Terms) -> None:
    """Delete decisions. If there is a history, it keeps their ids, times, keys and outcomes."""
    for table in ("decisions",) if terms.recipe.history else ("decisions", "rows"):
        sql.executemany(f"DELETE FROM {table} WHERE number = ?", numbers)


def _check_same(x: Row, earlier: Row, place: int) -> None:
    if not same_features(x, earlier):
        raise FieldError("id", "another row is waiting under this id", Fault.CONFLICT, place)
