"""The store's tables, and the terms by which it reads rows and outcomes."""

import json
import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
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
class Terms:
    """What all the versions of a store share: the first one's recipe, and what it predicts."""

    recipe: Recipe
    numeric: bool
    classes: tuple[Label, ...]
    positive: Label

    @cached_property
    def timing(self) -> Timing:
        """When outcomes count."""
        return Timing(self.recipe.wait, self.recipe.otherwise, self.recipe.scale).by_clock()

    @cached_property
    def span(self) -> Any:
        """The delay, on the rows' scale."""
        wait = self.recipe.wait
        return self.recipe.scale.span(wait if isinstance(wait, timedelta) else timedelta())

    @cached_property
    def assumes(self) -> bool:
        """Whether a row has an outcome when its delay ends, even if none has come."""
        return bool(self.span) and self.recipe.otherwise is not None

    def due(self, time: Any, label_time: Any) -> Any:
        """Return when a row's outcome counts, or None if it must first come."""
        if self.assumes:
            return time + self.span
        return None if label_time is None else max(time + self.span, label_time)

    def settled(self, label: str | None, label_time: Any, due: Any) -> Label:
        """Return the outcome of a row that is due. `label` is JSON."""
        late = label is None or label_time > due
        return self.recipe.otherwise if late else json.loads(label or "")

    def to_saved(self) -> dict[str, Any]:
        own = {"numeric": self.numeric, "classes": self.classes, "positive": self.positive}
        return {"version": VERSION, "recipe": self.recipe.to_dict(), **own}


def create(sql: sqlite3.Connection, terms: Terms) -> None:
    """Make the tables within a transaction, which the caller ends."""
    keys = [f"key_{place}" for place in range(len(terms.recipe.history))]
    refuse = "SELECT RAISE(ABORT, 'the audit trail is only ever added to')"
    script = _TABLES.format(keys="".join(f", {key} TEXT" for key in keys), refuse=refuse)
    for key in keys:
        script += f"CREATE INDEX rows_{key} ON rows ({key}, due) WHERE {key} IS NOT NULL;"
    sql.executescript(f"BEGIN; {script}")
    set_fact(sql, "terms", terms.to_saved())


def terms_of(sql: sqlite3.Connection, path: Path) -> Terms:
    if not sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'facts'").fetchone():
        raise InputError(f"{path} is not a store of `streamrules serve`")
    saved = fact(sql, "terms")
    if saved["version"] > VERSION:
        raise InputError(f"{path} was written by a newer streamrules")
    own = saved["numeric"], tuple(saved["classes"]), saved["positive"]
    return Terms(Recipe(**saved["recipe"]), *own)


def fact(sql: sqlite3.Connection, name: str) -> Any:
    found = sql.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
    return json.loads(found[0]) if found else {}


def set_fact(sql: sqlite3.Connection, name: str, value: Any) -> None:
    sql.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [name, json.dumps(value)])


def add_to_audit(
    sql: sqlite3.Connection, wall: float, who: str, action: str, note: str, **subject: Any
) -> None:
    own = real_time(wall), who, action, subject.get("version"), subject.get("id"), note
    sql.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", own)


def audit_trail(
    sql: sqlite3.Connection, condition: str = "1", *values: Any
) -> list[dict[str, Any]]:
    names = ("time", "who", "action", "version", "id", "note")
    query = f"SELECT {', '.join(names)} FROM audit WHERE {condition}"
    return [dict(zip(names, own, strict=True)) for own in sql.execute(query, values)]


def real_time(wall: float | None) -> str | None:
    return None if wall is None else datetime.fromtimestamp(int(wall), UTC).isoformat(" ")


def in_batches(sql: sqlite3.Connection, query: str, values: list[Any]) -> list[Any]:
    """Run a query whose `{}` stands for a list, of which SQLite takes only so much at once."""
    found = []
    for start in range(0, len(values), 500):
        part = values[start : start + 500]
        found += sql.execute(query.format(",".join("?" * len(part))), part).fetchall()
    return found
