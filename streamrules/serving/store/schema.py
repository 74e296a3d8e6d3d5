"""The tables of a service's database, and the terms by which it reads rows and outcomes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.logs.recipe import Recipe
from streamrules.logs.timing import Timing
from streamrules.serving.database import Database

VERSION = 2
_REFUSE = "SELECT RAISE(ABORT, 'the audit trail is only ever added to')"
_RECORDS = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value)",
    """CREATE TABLE versions (number INTEGER PRIMARY KEY,
        version TEXT UNIQUE, state, card, added, who, since, validation)""",
    """CREATE TABLE rows (number INTEGER PRIMARY KEY, id TEXT, time, version, forecast, choice,
        label, label_time, received, due, digest, twin, in_balance, expired)""",
    "CREATE INDEX rows_id ON rows (id)",
    "CREATE INDEX rows_due ON rows (version, due) WHERE due IS NOT NULL",
    "CREATE INDEX rows_labelled ON rows (due) WHERE received IS NOT NULL",
    "CREATE TABLE decisions (number INTEGER PRIMARY KEY, time, made, x, derived, reply)",
    "CREATE INDEX decisions_time ON decisions (time)",
    "CREATE TABLE audit (number INTEGER PRIMARY KEY, time, who, action, version, id, note)",
    "CREATE INDEX audit_id ON audit (id) WHERE id IS NOT NULL",
    f"CREATE TRIGGER audit_update BEFORE UPDATE ON audit BEGIN {_REFUSE}; END",
    f"CREATE TRIGGER audit_delete BEFORE DELETE ON audit BEGIN {_REFUSE}; END",
)
LEARNING = (
    "CREATE TABLE waiting (number INTEGER PRIMARY KEY, turn, due, weight, origin, body)",
    "CREATE INDEX waiting_due ON waiting (due) WHERE due IS NOT NULL",
    "CREATE TABLE lessons (position INTEGER PRIMARY KEY, number, lesson)",
    "CREATE TABLE settled (position INTEGER PRIMARY KEY, number)",
    "CREATE TABLE balance (history)",
)
"""The tables that only a model that learns fills."""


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

    @cached_property
    def key_columns(self) -> list[str]:
        """The columns of `rows` that hold the keys of the history."""
        return [f"key_{place}" for place in range(len(self.recipe.history))]

    @cached_property
    def and_keys(self) -> str:
        """Those columns as the end of a list in SQL."""
        return "".join(f", {key}" for key in self.key_columns)

    def due(self, time: float | None, label_time: float | None) -> float | None:
        """Return when a row is due, or None while its outcome must first come.

        A row that has no time has no delay to wait out.
        """
        if time is None or (label_time is None and not self.timing.assumes_label):
            return label_time
        return self.timing.due(time, label_time)

    def to_saved(self) -> dict[str, Any]:
        target = {"numeric": self.numeric, "classes": self.classes, "positive": self.positive}
        return {"version": VERSION, "recipe": self.recipe.to_dict(), **target}


def create(database: Database, terms: StoreTerms) -> None:
    """Make the tables, as part of a transaction."""
    database.define([*_RECORDS, *LEARNING])
    add_keys(database, terms.key_columns)
    set_fact(database, "terms", terms.to_saved())


def add_keys(database: Database, columns: list[str]) -> None:
    """Give `rows` those of these key columns that it lacks."""
    for key in columns:
        if f"rows_{key}" not in database.tables():
            index = f"CREATE INDEX rows_{key} ON rows ({key}, due) WHERE {key} IS NOT NULL"
            database.define([f"ALTER TABLE rows ADD COLUMN {key} TEXT", index])


def terms_of(database: Database) -> StoreTerms:
    """Return a store's terms, or refuse a file that is no store of this format."""
    if "facts" not in database.tables():
        raise InputError(f"{database.path} is not a store of `streamrules serve`")
    saved = fact(database, "terms")
    if saved["version"] > VERSION:
        raise InputError(f"{database.path} was written by a newer streamrules")
    recipe = Recipe(**saved["recipe"])
    return StoreTerms(recipe, saved["numeric"], tuple(saved["classes"]), saved["positive"])


def fact(database: Database, name: str) -> Any:
    """Return the JSON object that is stored under a name, or an empty one."""
    row = database.first("SELECT value FROM facts WHERE name = ?", [name])
    return json.loads(row[0]) if row else {}


def set_fact(database: Database, name: str, value: Mapping[str, object]) -> None:
    """Store a JSON object under a name."""
    query = (
        "INSERT INTO facts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    )
    database.execute(query, [name, json.dumps(value)])


def add_to_audit(
    database: Database, wall: float, who: str, action: str, note: str, **subject: str
) -> None:
    """Record who did what, and when. The `subject` is a `version`, or a decision's `id`."""
    row = real_time(wall), who, action, subject.get("version"), subject.get("id"), note
    database.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def audit_trail(database: Database, condition: str = "1", *values: object) -> list[dict[str, Any]]:
    """Return the entries of the audit trail that meet a condition in SQL."""
    names = ("time", "who", "action", "version", "id", "note")
    query = f"SELECT {', '.join(names)} FROM audit WHERE {condition}"
    return [dict(zip(names, row, strict=True)) for row in database.execute(query, values)]


def real_time(wall: float | None) -> str | None:
    """Write seconds since 1970 as a time in UTC."""
    return None if wall is None else datetime.fromtimestamp(int(wall), UTC).isoformat(" ")
