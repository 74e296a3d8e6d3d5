"""The history features of a raw row or table, for a model's or a card's own methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data import tables
from streamrules.data.meaning import is_gap
from streamrules.errors import InputError, listing, warn
from streamrules.logs.history.outcomes import Cells, LogRows
from streamrules.logs.history.state import History
from streamrules.logs.recipe import RecipeOptions
from streamrules.logs.times import TimeReader


def of_row(recipe: RecipeOptions, x: Mapping[Any, Any], history: History | None) -> dict[Any, Any]:
    if history is None:
        raise InputError(
            f"the history of {listing(recipe.history)} is needed, and this row does not bring it; "
            "take rows from `read` or from a table of the whole log, or serve with --store"
        )
    found = history.peek(recipe, _log_rows(recipe, pd.DataFrame([x], dtype=object), None))
    return {name: None if own[0] != own[0] else own.item() for name, own in found.items()}


def of_table(recipe: RecipeOptions, frame: pd.DataFrame, history: History | None) -> dict[Any, Any]:
    """Count a table's rows in order of time, after those of a history that ends before them."""
    order = _times(recipe, frame, recipe.time).argsort(kind="stable")
    rows = _log_rows(recipe, frame, order)
    if history and len(frame) and not follows(history, rows):
        history = None
    if history is None and rows.labels is None and len(frame):
        warn_of_no_outcomes(recipe, "add the earlier rows with their outcomes to the table")
    found = history.peek(recipe, rows) if history else History(recipe).add(recipe, rows)
    return {name: own[order.argsort()] for name, own in found.items()}


def follows(history: History, rows: LogRows) -> bool:
    """Tell whether rows come after all of a model's history. Warn if they do not."""
    if history.clock is None or rows.scale.microseconds(rows.times[:1])[0] >= history.clock:
        return True
    warn(
        "these rows start before the end of the model's own history, which holds their future; "
        "their history is therefore counted from them alone"
    )
    return False


def warn_of_no_outcomes(recipe: RecipeOptions, advice: str) -> None:
    warn(
        f"the history of {listing(recipe.history)} is needed, but these rows have no outcomes "
        f"and no past, so every key is taken for a new one; {advice}"
    )


def _log_rows(recipe: RecipeOptions, frame: pd.DataFrame, order: Any) -> LogRows:
    rows = slice(None) if order is None else order

    def coded(name: Any, gaps: bool = False) -> Cells:
        if name not in frame:
            return Cells(np.full(len(frame), -1), ())
        codes, values = tables.factorize(frame[name], name)
        unknown = (own in recipe.codes or (gaps and is_gap(own)) for own in values)
        return Cells(
            codes[rows], [None if no else v for v, no in zip(values, unknown, strict=True)]
        )

    labelled = order is not None and recipe.target in frame
    if labelled and recipe.label_time is not None and recipe.label_time not in frame:
        raise InputError(f"the history needs {recipe.label_time!r}, to know when outcomes count")
    timed = labelled and recipe.label_time is not None
    return LogRows(
        recipe.scale,
        _times(recipe, frame, recipe.time)[rows],
        list(map(coded, recipe.history)),
        frame[recipe.id].to_numpy(object)[rows] if recipe.id in frame else None,
        coded(recipe.target, gaps=recipe.positive is None) if labelled else None,
        _times(recipe, frame, recipe.label_time, gaps=True)[rows] if timed else None,
    )


def _times(recipe: RecipeOptions, frame: pd.DataFrame, name: Any, gaps: bool = False) -> Any:
    reader, times = TimeReader(name, recipe.time_format, recipe.codes), None
    if name in frame:
        times = reader.read(frame[name], lambda row: f"row {row + 1}")
    if reader.scale and reader.scale.dates != recipe.scale.dates:
        raise InputError(f"{name!r} must hold {'dates' if recipe.scale.dates else 'numbers'}")
    times = np.full(len(frame), recipe.scale.never) if times is None else times
    if not gaps and (times == recipe.scale.never).any():
        raise InputError(f"the history needs the time of each row, as {name!r}")
    return times
