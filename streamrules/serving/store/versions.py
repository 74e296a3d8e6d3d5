"""A store's versions: the one that serves, its challengers, and those that are retired."""

import json
import sqlite3
from collections.abc import Collection
from typing import Any, NamedTuple

from streamrules.data.meaning import position_of, same
from streamrules.errors import InputError, listing
from streamrules.rules import RuleSet
from streamrules.rules.loading import parsed_rules
from streamrules.serving.answering import inputs_of
from streamrules.serving.store import schema
from streamrules.serving.store.schema import Terms

SERVING, CHALLENGER, RETIRED = "serving", "challenger", "retired"
_NAMES = "number, version, state, added, who, since, validation, card IS NULL"


class Version(NamedTuple):
    """`since` is when it last began to serve. `validation` is JSON."""

    number: int
    version: str
    state: str
    added: str
    who: str
    since: str | None
    validation: str | None
    learns: bool

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("version", "state", "added", "who", "since")}
        return own | {
            "learns": bool(self.learns),
            "validation": json.loads(self.validation or "{}"),
        }


def every(sql: sqlite3.Connection) -> list[Version]:
    return [Version(*own) for own in sql.execute(f"SELECT {_NAMES} FROM versions ORDER BY number")]


def named(sql: sqlite3.Connection, name: str) -> Version | None:
    found = sql.execute(f"SELECT {_NAMES} FROM versions WHERE version = ?", [name]).fetchone()
    return found and Version(*found)


def serving(sql: sqlite3.Connection) -> Version:
    return next(own for own in every(sql) if own.state == SERVING)


def card_of(sql: sqlite3.Connection, version: Version) -> RuleSet:
    (text,) = sql.execute("SELECT card FROM versions WHERE number = ?", [version.number]).fetchone()
    return parsed_rules(text.encode())


def add(
    sql: sqlite3.Connection, name: str, card: RuleSet | None, who: str, wall: float, note: str
) -> None:
    """Add a card, or with None the model that learns. The first serves, and others challenge."""
    is_first, now = not every(sql), schema.real_time(wall)
    state, text = SERVING if is_first else CHALLENGER, None if card is None else card.to_json()
    own = name, state, text, now, who, now if is_first else None
    sql.execute("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)", own)
    schema.add_to_audit(sql, wall, who, "start" if is_first else "upload", note, version=name)


def approve(sql: sqlite3.Connection, version: Version, who: str, wall: float, note: str) -> None:
    sql.execute("UPDATE versions SET state = ? WHERE state = ?", [RETIRED, SERVING])
    own = SERVING, schema.real_time(wall), version.number
    sql.execute("UPDATE versions SET state = ?, since = ? WHERE number = ?", own)
    schema.add_to_audit(sql, wall, who, "approval", note, version=version.version)


def retire_challengers(sql: sqlite3.Connection, who: str) -> None:
    own = RETIRED, CHALLENGER, who
    sql.execute("UPDATE versions SET state = ? WHERE state = ? AND who = ?", own)


def set_validation(sql: sqlite3.Connection, name: str, measures: dict[str, Any]) -> None:
    query = "UPDATE versions SET validation = ? WHERE version = ? AND validation IS NULL"
    sql.execute(query, [json.dumps(measures), name])


def check(card: RuleSet, terms: Terms, cells: Collection[Any]) -> None:
    """Refuse a card that cannot be scored on a store's rows. `cells` are those they have had."""
    own, ours = card.recipe, terms.recipe
    if not card.has_learned:
        raise InputError("this card has learned nothing")
    strange = terms.classes and [y for y in card.classes if position_of(y, terms.classes) is None]
    if bool(card.classes) == terms.numeric or strange:
        said = [listing(each) or "a number" for each in (card.classes, terms.classes)]
        raise InputError("this card predicts {}, but the service predicts {}".format(*said))
    counted = [name for name in card.features() if name in own.counted and name not in cells]
    features = [name for name in card.features() if name not in cells]
    keys = {own.counted[name] for name in counted} - {*ours.history}
    absent = [name for name in inputs_of(features, own) if cells and name not in {*cells, *keys}]
    lacking = [*map(repr, absent), *sorted(f"the history of {key!r}" for key in keys)]
    if lacking:
        raise InputError(f"this card needs {', '.join(lacking)}, which the stored decisions lack")
    shared = ["target", "time", "time_format", *["delay", "otherwise", "positive"] * bool(counted)]
    for name in shared:
        mine, theirs = getattr(own, name), getattr(ours, name)
        is_free = mine is None or (name == "target" and theirs is None)
        if not same(mine, theirs) and not (is_free and name in shared[:3]):
            raise InputError(f"this card's {name} is {mine!r}, but the store's is {theirs!r}")
