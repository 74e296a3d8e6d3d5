"""The store's tables, and the terms by which it reads rows and outcomes."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.logs.timing import Timing

VERSION = 1
_TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE versions (
    number INTEGER PRIMARY KEY, version TEXT UNIQUE, state, card, added, who, since, validation);
CREATE TABLE rows (
    number INTEGER PRIMARY KEY, id TEXT, time, version, forecast, choice,
    label, label_time, received, due{keys});
CREATE INDEX rows_id ON rows (id);
CREATE INDEX rows_due ON rows (version, due) WHERE due IS NOT NULL;
CREATE INDEX rows_labelled ON rows (due) WHERE received IS NOT NULL;
CREATE TABLE decisions (number INTEGER PRIMARY KEY, time, made, x, derived, reply);
CREATE INDEX decisions_time ON decisions (time);
CREATE TABLE audit (number INTEGER PRIMARY KEY, time, who, action, version, id, note);
CREATE INDEX audit_id ON audit (id) WHERE id IS NOT NULL;
CREATE TRIGGER audit_update BEFORE UPDATE ON audit BEGIN {refuse}; END;
CREATE TRIGGER audit_delete BEFORE DELETE ON audit BEGIN {refuse}; END;
"""


@dataclass(frozen=True)
class StoreTerms:
    """What all the versions of a store share: the first one's recipe, and what it predicts."""

    recipe: Recipe
    numeric: bool
    classes: tuple[Label, ...]
    positive: Label

    @cached_property
    def timing(self) -> Timing:
        return self.recipe.timing.without_row_delay()

    def due(self, time: float, label_time: float | None) -> float | None:
        """Return a row's column `due`, which is None while its outcome must first come."""
        if label_time is None and not self.timing.assumes_label:
            return None
        return self.timing.due(time, label_time)

    def to_saved(self) -> dict[str, Any]:
        target = {"numeric": self.numeric, "classes": self.classes, "positive": self.positive}
        return {"version": VERSION, "recipe": self.recipe.to_dict(), **target}


def create(sql: sqlite3.Connection, terms: StoreTerms) -> None:
    """Make the tables within a transaction, which the caller ends."""
    keys = [f"key_{place}" for place in range(len(terms.recipe.history))]
    refuse = "SELECT RAISE(ABORT, 'the audit trail is only ever added to')"
    script = _TABLES.format(keys="".join(f", {key} TEXT" for key in keys), refuse=refuse)
    for key in keys:
        script += f"CREATE INDEX rows_{key} ON rows ({key}, due) WHERE {key} IS NOT NULL;"
    sql.executescript(f"BEGIN; {script}")
    set_fact(sql, "terms", terms.to_saved())


def terms_of(sql: sqlite3.Connection, path: Path) -> StoreTerms:
    """Return a store's terms, or refuse a file that is no store of this format."""
    if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'facts'").fetchone():
        raise InputError(f"{path} is not a store of `streamrules serve`")
    saved = fact(sql, "terms")
    if saved["version"] > VERSION:
        raise InputError(f"{path} was written by a newer streamrules")
    recipe = Recipe(**saved["recipe"])
    return StoreTerms(recipe, saved["numeric"], tuple(saved["classes"]), saved["positive"])


def fact(sql: sqlite3.Connection, name: str) -> Any:
    """Return the JSON object that is stored under a name, or an empty one."""
    row = sql.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return json.loads(row[0]) if row else {}


def set_fact(sql: sqlite3.Connection, name: str, value: Mapping[str, object]) -> None:
    """Store a JSON object under a name."""
    sql.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])


def add_to_audit(
    sql: sqlite3.Connection, wall: float, who: str, action: str, note: str, **subject: str
) -> None:
    """Record who did what, and when. The `subject` is a `version`, or a decision's `id`."""
    row = real_time(wall), who, action, subject.get("version"), subject.get("id"), note
    sql.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def audit_trail(
    sql: sqlite3.Connection, condition: str = "1", *values: object
) -> list[dict[str, Any]]:
    """Return the entries of the audit trail that meet a condition in SQL."""
    names = ("time", "who", "action", "version", "id", "note")
    query = f"SELECT {', '.join(names)} FROM audit WHERE {condition}"
    return [dict(zip(names, row, strict=True)) for row in sql.execute(query, values)]


def real_time(wall: float | None) -> str | None:
    """Write seconds since 1970 as a time in UTC."""
    return None if wall is None else datetime.fromtimestamp(int(wall), UTC).isoformat(" ")


def in_batches(sql: sqlite3.Connection, query: str, values: Sequence[object]) -> list[Any]:
    """Run a query whose `{}` stands for a list, of which SQLite takes only so much at once."""
    rows = []
    for start in range(0, len(values), 500):
        part = values[start : start + 500]
        rows += sql.execute(query.format(",".join("?" * len(part))), part).fetchall()
    return rows
