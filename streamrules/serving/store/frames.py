"""A store's decisions as tables: to export, to validate on, or to fit a new card to."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamrules.data.values import FeatureName
from streamrules.logs.recipe import Recipe
from streamrules.serving.store import decisions, schema
from streamrules.serving.store.schema import Terms
from streamrules.streams.table import free_name

_ROWS_AT_ONCE = 20_000
_MOST_ROWS = 400_000
_SELECT = """
    SELECT id, rows.time, label, label_time, due, x, derived, {reply}
    FROM decisions JOIN rows USING (number)"""


class _Selected(NamedTuple):
    """One line of `_SELECT`. The label, the cells, the derived features and the reply are JSON."""

    id: str
    time: float
    label: str | None
    label_time: float
    due: float
    cells: bytes
    derived: bytes | None
    reply: bytes


def exported(sql: sqlite3.Connection, terms: Terms) -> Iterator[pd.DataFrame]:
    """Yield every decision in parts, with its features, its answer and its outcome."""
    state = schema.fact(sql, "state")
    recipe = _log_recipe(terms, state["cells"])
    cursor = sql.execute(f"{_SELECT.format(reply='reply')} ORDER BY number")
    while rows := list(map(_Selected._make, cursor.fetchmany(_ROWS_AT_ONCE))):
        frame = _frame(rows, terms, recipe, state["cells"])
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


def latest(sql: sqlite3.Connection, terms: Terms) -> tuple[pd.DataFrame, Recipe]:
    """Return the latest decisions as a log, and the recipe that reads it."""
    state = schema.fact(sql, "state")
    query = f"""{_SELECT.format(reply="NULL")} WHERE decisions.time <= ?
        ORDER BY decisions.time DESC, number DESC LIMIT {_MOST_ROWS}"""
    rows = list(map(_Selected._make, sql.execute(query, [state.get("now", 0)])))[::-1]
    names = state.get("cells", ())
    recipe = _log_recipe(terms, names)
    return _frame(rows, terms, recipe, names).infer_objects(), recipe


def _log_recipe(terms: Terms, taken: Sequence[FeatureName]) -> Recipe:
    """Return the store's recipe, with a name for each column of the log that has none."""
    usual, recipe = {"id": "id", "time": "time", "target": "y"}, terms.recipe
    names: dict[str, Any] = {
        role: free_name(name, taken)
        for role, name in usual.items()
        if getattr(recipe, role) is None
    }
    return replace(recipe, **names, task="regression" if terms.numeric else recipe.task)


def _frame(
    rows: list[_Selected], terms: Terms, recipe: Recipe, names: Sequence[FeatureName]
) -> pd.DataFrame:
    features = [decisions.features_in(row.cells, row.derived, terms) for row in rows]
    if recipe.calendar:  # A card derives only those that it uses.
        dates = Recipe(
            calendar=recipe.calendar, time_format=recipe.time_format, missing=recipe.missing
        )
        features = [dates.apply(x, recipe.derived.keys() - x.keys()) | x for x in features]
    columns: dict[FeatureName, Any] = {recipe.id: [row.id for row in rows]}
    columns[recipe.time] = _times([row.time for row in rows], terms)
    for name in dict.fromkeys([*names, *recipe.derived]):
        if name not in (recipe.id, recipe.time, recipe.target, recipe.label_time):
            columns[name] = pd.Series([x.get(name) for x in features], dtype=object)
    if recipe.weight is not None:
        columns[recipe.weight] = [x.get(recipe.weight, 1) for x in features]
    if recipe.label_time is not None:
        columns[recipe.label_time] = _times([row.label_time for row in rows], terms)
    # With no column for its time, a label that came too late would be taken for one in time.
    labels = [
        json.loads(row.label)
        if row.label and (recipe.label_time or not terms.timing.is_late(row.time, row.label_time))
        else None
        for row in rows
    ]
    columns[recipe.target] = pd.Series(labels, dtype=object)
    return pd.DataFrame(columns)


def _times(times: Sequence[float | None], terms: Terms) -> pd.Series:
    shown = terms.recipe.scale.shown([time or 0 for time in times])
    return pd.Series(shown).where(np.array([time is not None for time in times], bool))
