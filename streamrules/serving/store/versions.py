"""A store's versions: the one that serves, its challengers, and those that are retired."""

import contextlib
import json
from collections.abc import Collection
from typing import Any, NamedTuple

from streamrules.data.meaning import position_of, same_value
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing
from streamrules.rules import Costs, RuleSet
from streamrules.rules.loading import parsed_rules
from streamrules.serving.answering import inputs_of
from streamrules.serving.database import Database
from streamrules.serving.store import events, schema
from streamrules.serving.store.rows import Store
from streamrules.serving.store.schema import StoreTerms

SERVING, CHALLENGER, RETIRED, REJECTED = "serving", "challenger", "retired", "rejected"
_SELECT = "SELECT number, version, state, added, who, since, card IS NULL, validation FROM versions"


class Version(NamedTuple):
    """A card, or the model that learns, as the store lists it."""

    number: int
    version: str  # Its fingerprint.
    state: str
    added: str
    who: str
    since: str | None  # When it last began to serve.
    learns: bool
    validation: str | None  # The measures that it is held to, as JSON.
    name: str | None  # What its owner calls it.

    @property
    def title(self) -> str:
        """Its name and its fingerprint."""
        return f"{self.name} ({self.version})" if self.name else self.version

    def to_dict(self) -> dict[str, Any]:
        """Return it as `/versions` gives it."""
        fields = {name: value for name, value in self._asdict().items() if name != "number"}
        validation = json.loads(self.validation or "{}")
        return fields | {"learns": bool(self.learns), "validation": validation}


def every(database: Database) -> list[Version]:
    """Return all the versions, oldest first."""
    names, listed = schema.fact(database, "names"), database.execute(f"{_SELECT} ORDER BY number")
    return [Version._make([*fields, names.get(fields[1])]) for fields in listed]


def named(database: Database, name: str) -> Version | None:
    """Return the version with this fingerprint, if there is one."""
    return next((version for version in every(database) if version.version == name), None)


def serving(database: Database) -> Version:
    """Return the version that answers."""
    return next(version for version in every(database) if version.state == SERVING)


def card_of(database: Database, version: Version) -> RuleSet:
    """Return the card of a version that does not learn."""
    (text,) = database.first("SELECT card FROM versions WHERE number = ?", [version.number])
    return parsed_rules(text.encode())


def add(
    database: Database, name: str, card: RuleSet | None, who: str, wall_time: float, note: str
) -> Version:
    """Add a card, or with None the model that learns. The first serves, and others challenge."""
    now, text = schema.real_time(wall_time), None if card is None else card.to_json()
    is_first = not every(database)
    state, since, action = (SERVING, now, "start") if is_first else (CHALLENGER, None, "upload")
    query = "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)"
    database.execute(query, [name, state, text, now, who, since])
    set_validation(database, name, {} if card is None else card.validation)
    schema.add_to_audit(database, wall_time, who, action, note, version=name)
    return every(database)[-1]


def add_card(
    store: Store, card: RuleSet, who: str, wall_time: float, note: str, costs: Costs | None = None
) -> Version:
    """Return a card's version, which is added if it is new and can score the stored rows.

    A card without costs takes over the serving version's, if they price all its decisions.
    """
    if known := named(store.database, card.fingerprint):
        return known
    if every(store.database):
        check(card, store.terms, sent := store.state.cells)
        used = {name: f for name, f in events.used_by(card).items() if name not in sent}
        events.StoredEvents(store.database, store.terms.recipe, used).check(card.recipe)
    if costs and not card.costs:
        with contextlib.suppress(InputError):
            origin, card = card.fingerprint, card.with_costs(costs)
            note = f"{note} (card {origin}, with the costs that were in force)".lstrip()
    known = named(store.database, card.fingerprint)
    return known or add(store.database, card.fingerprint, card, who, wall_time, note)


def set_name(database: Database, version: str, name: str) -> None:
    """Give a version the name by which its owner knows it."""
    schema.set_fact(database, "names", schema.fact(database, "names") | {version: name})


def reject(database: Database, name: str, who: str, wall_time: float, note: str) -> None:
    """Turn down a version that does not serve."""
    database.execute("UPDATE versions SET state = ? WHERE version = ?", [REJECTED, name])
    schema.add_to_audit(database, wall_time, who, "rejection", note, version=name)


def retire_challengers(database: Database, who: str) -> None:
    """Retire the challengers that this caller has added."""
    query = "UPDATE versions SET state = ? WHERE state = ? AND who = ?"
    database.execute(query, [RETIRED, CHALLENGER, who])


def approve(database: Database, name: str, who: str, wall_time: float, note: str) -> None:
    """Let a version serve, and retire the one that did."""
    database.execute("UPDATE versions SET state = ? WHERE state = ?", [RETIRED, SERVING])
    query = "UPDATE versions SET state = ?, since = ? WHERE version = ?"
    database.execute(query, [SERVING, schema.real_time(wall_time), name])
    schema.add_to_audit(database, wall_time, who, "approval", note, version=name)


def set_validation(database: Database, name: str, measures: dict[str, float]) -> None:
    """Give a version the measures that it is held to, if there are any and it has none."""
    query = "UPDATE versions SET validation = ? WHERE version = ? AND validation IS NULL"
    database.execute(query, [json.dumps(measures) if measures else None, name])


def check(card: RuleSet, terms: StoreTerms, cells: Collection[FeatureName]) -> None:
    """Refuse a card that cannot be scored on a store's rows. `cells` are those they have had."""
    if not card.has_learned:
        raise InputError("this card has learned nothing")
    is_strange = any(position_of(label, terms.classes) is None for label in card.classes)
    if bool(card.classes) == terms.numeric or (terms.classes and is_strange):
        by_card, by_store = (listing(each) or "a number" for each in (card.classes, terms.classes))
        raise InputError(f"this card predicts {by_card}, but the service predicts {by_store}")
    unsent = [name for name in card.features() if name not in cells]
    counted = [name for name in unsent if name in card.recipe.history_features]
    keys = {card.recipe.history_features[name] for name in counted} - {*terms.recipe.history}
    inputs = inputs_of(unsent, card.recipe) if cells else ()
    lacking = [repr(name) for name in inputs if name not in cells and name not in keys]
    lacking += sorted(f"the history of {key!r}" for key in keys)
    if lacking:
        raise InputError(f"this card needs {', '.join(lacking)}, which the stored decisions lack")
    options = ["target"] if None not in (card.recipe.target, terms.recipe.target) else []
    options += [name for name in ("time", "time_format") if getattr(card.recipe, name) is not None]
    options += ["delay", "otherwise", "positive"] if counted else []  # The history goes by these.
    for name in options:
        by_card, by_store = getattr(card.recipe, name), getattr(terms.recipe, name)
        if not same_value(by_card, by_store):
            raise InputError(f"this card's {name} is {by_card!r}, but the store's is {by_store!r}")
