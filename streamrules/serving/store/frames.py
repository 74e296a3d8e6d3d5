"""A store's decisions as tables: to export, to validate on, or to fit a new card to."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamrules.logs.recipe import Recipe
from streamrules.serving.store import decisions, schema
from streamrules.serving.store.schema import Terms
from streamrules.streams.table import free_name

_ROWS_AT_ONCE = 20_000
_MOST_ROWS = 400_000
_QUERY = """
    SELECT id, rows.time, label, label_time, due, x, derived, reply
    FROM decisions JOIN rows USING (number) WHERE decisions.time <= ?"""


def exported(sql: sqlite3.Connection, terms: Terms) -> Iterator[pd.DataFrame]:
    """Yield every decision in parts, with its features, its answer and its outcome."""
    recipe, state = named(sql, terms), schema.fact(sql, "state")
    cursor = sql.execute(f"{_QUERY} ORDER BY number", [np.inf])
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        frame, replies = (
            _frame(rows, terms, recipe, state["cells"]),
            [json.loads(r[7]) for r in rows],
        )
        ours: dict[str, Any] = {"due": _times([row[4] for row in rows], terms)}
        for name in ("version", "score", "prediction"):
            found = (own[name] for own in replies)
            ours[name] = [json.dumps(own) if isinstance(own, dict) else own for own in found]
        for place, (name, own) in enumerate(ours.items(), 2):
            frame.insert(place, free_name(name, frame), own)
        if terms.assumes:
            assumed = [row[4] <= state["now"] and row[2] is None for row in rows]
            frame.loc[assumed, recipe.target] = recipe.otherwise
        yield frame.infer_objects()


def latest(sql: sqlite3.Connection, terms: Terms) -> tuple[pd.DataFrame, Recipe]:
    """Return the latest decisions as a log, and the recipe that reads it."""
    recipe, state = named(sql, terms), schema.fact(sql, "state")
    query = f"{_QUERY.replace(', reply', '')} ORDER BY decisions.time DESC, number DESC LIMIT ?"
    rows = sql.execute(query, [state.get("now", 0), _MOST_ROWS]).fetchall()[::-1]
    return _frame(rows, terms, recipe, state.get("cells", ())).infer_objects(), recipe


def named(sql: sqlite3.Connection, terms: Terms) -> Recipe:
    """Return the store's recipe, with a name for each column of the log that has none."""
    taken, recipe = schema.fact(sql, "state").get("cells", ()), terms.recipe
    ours = {"id": "id", "time": "time", "target": "y"}
    names: Any = {
        role: free_name(own, taken) for role, own in ours.items() if getattr(recipe, role) is None
    }
    return replace(recipe, **names, task="regression" if terms.numeric else recipe.task)


def _frame(rows: list[Any], terms: Terms, recipe: Recipe, cells: Any) -> pd.DataFrame:
    features = [decisions.features_in(row[5], row[6], terms) for row in rows]
    roles = (recipe.id, recipe.time, recipe.target, recipe.label_time)
    columns: dict[Any, Any] = {recipe.id: [row[0] for row in rows]}
    columns[recipe.time] = _times([row[1] for row in rows], terms)
    dates = Recipe(calendar=recipe.calendar, time_format=recipe.time_format, missing=recipe.missing)
    for x in features if recipe.calendar else ():  # A card derives only those that it uses.
        x |= dates.apply(x, recipe.derived.keys() - x.keys()) | x
    for name in (name for name in dict.fromkeys([*cells, *recipe.derived]) if name not in roles):
        columns[name] = pd.Series([x.get(name) for x in features], dtype=object)
    if recipe.weight is not None:
        columns[recipe.weight] = [x.get(recipe.weight, 1) for x in features]
    if recipe.label_time is not None:
        columns[recipe.label_time] = _times([row[3] for row in rows], terms)
    # With no column for its time, a label that came too late would be taken for one in time.
    labels = (r[2] if recipe.label_time or r[2] is None or r[3] <= r[4] else None for r in rows)
    columns[recipe.target] = pd.Series([json.loads(own or "null") for own in labels], dtype=object)
    return pd.DataFrame(columns)


def _times(times: list[Any], terms: Terms) -> pd.Series:
    shown = terms.recipe.scale.shown([own or 0 for own in times])
    return pd.Series(shown).where(np.array([own is not None for own in times], bool))
