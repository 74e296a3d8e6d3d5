"""Slow work on all of a store's decisions: to export them, to validate on them, and to refit.

The service leaves the last two to a process of its own, which runs this module.
"""

import contextlib
import functools
import itertools
import json
import math
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import evaluators
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.fitting import USUAL_LINES, CardFit, brief_of
from streamrules.learners.page.shaping import Brief
from streamrules.logs.events.tables import EventFeature
from streamrules.logs.recipe import Recipe
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected
from streamrules.rules import RuleSet, ScaledPoints, Total
from streamrules.serving.database import Database
from streamrules.serving.store import assessing, decisions, events, schema, versions
from streamrules.serving.store.schema import StoreTerms
from streamrules.streams.settled import Moment
from streamrules.streams.table import free_name

_ROWS_AT_ONCE, _MOST_ROWS, _MOST_CELLS = 20_000, 400_000, 20_000_000
_OfEvents = dict[FeatureName, EventFeature]
_CALENDAR_OPTIONS = ("calendar", "time_format", "date_order", "missing")
_COLUMNS = "id, rows.time, label, label_time, due, x, derived"
_LOG_OPTIONS = ("id", "time", "target", "label_time", "delay", "otherwise")


class _Stored(NamedTuple):
    """A decision as the store has it. All but the id and the times is JSON."""

    id: str
    time: float
    label: str | None
    label_time: Any
    due: Any
    x: bytes
    derived: bytes | None
    reply: bytes


def _select(database: Database, reply: str, ending: str, *values: float) -> Iterator[_Stored]:
    query = f"SELECT {_COLUMNS}, {reply} FROM decisions JOIN rows USING (number) {ending}"
    return map(_Stored._make, database.execute(query, values))


def exported(database: Database, terms: StoreTerms) -> Iterator[pd.DataFrame]:
    """Yield every decision in parts, with its features, its answer and its outcome."""
    state = schema.fact(database, "state")
    recipe = _log_recipe(terms, state["cells"])
    cursor = _select(database, "reply", "ORDER BY number")
    while rows := list(itertools.islice(cursor, _ROWS_AT_ONCE)):
        features = _features(database, terms, rows, _at_hand(database, terms))
        frame = _frame(rows, terms, recipe, state["cells"], features)
        answers = [json.loads(row.reply) for row in rows]
        added: dict[str, Any] = {"due": _times([row.due for row in rows], terms)}
        for name in ("version", "score", "prediction"):
            cells = (answer[name] for answer in answers)
            added[name] = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in cells]
        for place, (name, column) in enumerate(added.items(), 2):
            frame.insert(place, free_name(name, frame), column)
        if terms.timing.assumes_label:
            assumed = [row.due <= state["now"] and row.label is None for row in rows]
            frame.loc[assumed, recipe.target] = recipe.otherwise
        yield frame.infer_objects()


def _latest(
    database: Database, terms: StoreTerms, of_events: _OfEvents
) -> tuple[pd.DataFrame, Recipe]:
    """Return the latest decisions as a log that has these features, and its recipe."""
    state = schema.fact(database, "state")
    ending = "WHERE decisions.time <= ? ORDER BY decisions.time DESC, number DESC LIMIT ?"
    most = min(_MOST_ROWS, _MOST_CELLS // (len(of_events) or 1))
    rows = list(_select(database, "NULL", ending, state.get("now", 0), most))[::-1]
    names = state.get("cells", ())
    recipe = _log_recipe(terms, names)
    features = _features(database, terms, rows, of_events)
    return _frame(rows, terms, recipe, names, features).infer_objects(), recipe


def _at_hand(database: Database, terms: StoreTerms) -> _OfEvents:
    """Return all the features that the stored events can give."""
    stored, features = events.StoredEvents(database, terms.recipe, {}), terms.recipe.event_features
    return {n: f for n, f in features.items() if not stored.table_of(f.table).lacks([f])}


def _features(
    database: Database, terms: StoreTerms, rows: list[_Stored], of_events: _OfEvents
) -> list[dict[FeatureName, Any]]:
    features = [decisions.features_in(row.x, row.derived, terms) for row in rows]
    events.complete(database, terms.recipe, of_events, features, [row.time for row in rows])
    return features


def _log_recipe(terms: StoreTerms, taken: Sequence[FeatureName]) -> Recipe:
    """Return the store's recipe, with a name for each column of the log that has none."""
    usual, recipe = {"id": "id", "time": "time", "target": "y"}, terms.recipe
    unnamed = [role for role in usual if getattr(recipe, role) is None]
    names: dict[str, Any] = {role: free_name(usual[role], taken) for role in unnamed}
    return replace(recipe, **names, task="regression" if terms.numeric else recipe.task)


def _frame(
    rows: list[_Stored], terms: StoreTerms, recipe: Recipe, names: list[str], features: list[Any]
) -> pd.DataFrame:
    if recipe.calendar:  # A card derives only those that it uses.
        dates = Recipe(**{name: getattr(recipe, name) for name in _CALENDAR_OPTIONS})
        features = [dates.apply(x, recipe.derived.keys() - x.keys()) | x for x in features]
    columns: dict[FeatureName, Any] = {recipe.id: [row.id for row in rows]}
    columns[recipe.time] = _times([row.time for row in rows], terms)
    derived = [name for name in recipe.derived if name not in recipe.event_features]
    of_events = (name for x in features[-1:] for name in x if name not in names)
    for name in dict.fromkeys([*names, *derived, *(of_events if recipe.key else ())]):
        if name not in (recipe.id, recipe.time, recipe.target, recipe.label_time):
            columns[name] = pd.Series([x.get(name) for x in features], dtype=object)
    if recipe.weight is not None:
        columns[recipe.weight] = [x.get(recipe.weight, 1) for x in features]
    if recipe.label_time is not None:
        columns[recipe.label_time] = _times([row.label_time for row in rows], terms)

    def is_late(row: _Stored) -> bool:
        return bool(row.label and terms.timing.is_late(row.time, row.label_time))

    # With no column for its time, a label that came too late would be taken for one in time.
    labels = [row.label if recipe.label_time or not is_late(row) else None for row in rows]
    columns[recipe.target] = pd.Series([json.loads(y or "null") for y in labels], dtype=object)
    return pd.DataFrame(columns)


def _times(times: Sequence[float | None], terms: StoreTerms) -> pd.Series:
    shown = terms.recipe.scale.shown([time or 0 for time in times])
    return pd.Series(shown).where(np.array([time is not None for time in times], bool))


def report(database: Database, name: str) -> str:
    """Validate a version on the stored decisions, against the serving card. Return the page."""
    terms, version = schema.terms_of(database), versions.named(database, name)
    if version is None or version.learns:
        raise InputError("a model that learns has no fixed card to report on; `freeze` it first")
    card, serving = versions.card_of(database, version), versions.serving(database)
    rival = None if serving == version or serving.learns else versions.card_of(database, serving)
    frame, recipe = _latest(database, terms, events.used_by(card) | events.used_by(rival or card))
    if frame.empty:
        raise InputError("there is nothing to validate on: no decision is stored yet")
    options = {option: getattr(recipe, option) for option in _LOG_OPTIONS}
    given = {key: value for key, value in options.items() if value != getattr(card.recipe, key)}
    expected = Expected.to_validate(card)
    stream = TableStream(frame, ReadOptions.from_keywords(**given), expected)
    stream.file_name = database.path.name
    now = Moment(schema.fact(database, "state")["now"])
    allowed: dict[str, Any] = {"short_history": True, "new_classes": True}
    validate = functools.partial(
        evaluators.validate, card, stream, until=now, against=rival, **allowed
    )
    if (fitted_until := assessing.fitted_until(card, terms)) > -math.inf:
        with contextlib.suppress(InputError):  # With no later rows, the report says they overlap.
            return validate(since=Moment(fitted_until + 1)).to_html()
    return validate().to_html()


def refit(database: Database) -> str:
    """Fit a card to the settled decisions, by the serving card's design. Return its JSON."""
    terms, serving = schema.terms_of(database), versions.serving(database)
    frame, recipe = _latest(database, terms, _at_hand(database, terms))
    old = RuleSet() if serving.learns else versions.card_of(database, serving)
    if isinstance(old.combination, ScaledPoints | Total):
        fit = CardFit(brief_of(old, keeps_lines=False), max(old.n_lines * old.page, USUAL_LINES))
    else:
        fit, recipe = CardFit(Brief({})), replace(recipe, positive=terms.positive)
    text_labels = any(isinstance(label, str) for label in terms.classes)
    stream = TableStream(frame, ReadOptions(), Expected(text_labels=text_labels, recipe=recipe))
    stream.file_name, stream.recipe = database.path.name, recipe
    card = fit.card(stream, until=Moment(schema.fact(database, "state")["now"]))
    if not card.fitted_rules():
        raise InputError("the stored outcomes are too few to support any line")
    return replace(card, recipe=terms.recipe, costs=old.costs).to_json()


def main(job: str, store: str, version: str = "") -> int:
    """Do a job, write its result or why it has none, and return the exit status."""
    if hasattr(os, "nice"):  # Requests come first.
        os.nice(10)
    if hasattr(signal, "SIGPIPE"):  # If the service has been killed, end without a word.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    warnings.simplefilter("ignore")
    try:
        with Database.snapshot(Path(store)) as database:
            result = refit(database) if job == "refit" else report(database, version)
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode())
        return 2
    sys.stdout.buffer.write(result.encode())
    return 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
