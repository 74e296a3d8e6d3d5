"""The history features of a raw row or table, for a model's or a card's own methods."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from streamrules.data import tables
from streamrules.data.block import Block, Categorical, Column, Events
from streamrules.data.meaning import is_gap
from streamrules.data.values import FeatureName, Row, is_missing
from streamrules.errors import InputError, listing, warn
from streamrules.logs.history.state import Counted, History
from streamrules.logs.recipe import Recipe
from streamrules.logs.times import TimeReader
from streamrules.logs.timing import Times


def of_row(recipe: Recipe, x: Row, history: History | None) -> dict[FeatureName, float | None]:
    """Return the history features of one row, which is not counted."""
    if history is None:
        raise InputError(
            f"the history of {listing(recipe.history)} is needed, and this row does not bring it; "
            "take rows from `read` or from a table of the whole log, or serve with --store"
        )
    block = _log_block(recipe, pd.DataFrame([x], dtype=object), labelled=False)
    counted = history.peek(block, recipe.timing)
    return {name: None if is_missing(cell) else cell.item() for name, (cell,) in counted.items()}


def of_table(recipe: Recipe, frame: pd.DataFrame, history: History | None) -> Counted:
    """Count a table's rows in order of time, after those of a history that ends before them."""
    order = _read_times(recipe, frame, recipe.time).argsort(kind="stable")
    labelled = recipe.target in frame
    block = _log_block(recipe, frame, labelled)[order]
    if history and (not len(block) or history.can_go_on_with(block)):
        counted = history.peek(block, recipe.timing)
    else:
        if len(block) and not labelled:
            warn_of_no_outcomes(recipe, "add the earlier rows with their outcomes to the table")
        counted = History(recipe.history, recipe.positive).add(block, recipe.timing)
    places = order.argsort()
    return {name: column[places] for name, column in counted.items()}


def warn_of_no_outcomes(recipe: Recipe, advice: str) -> None:
    """Warn that a history has nothing to count."""
    warn(
        f"the history of {listing(recipe.history)} is needed, but these rows have no outcomes "
        f"and no past, so every key is taken for a new one; {advice}"
    )


def _log_block(recipe: Recipe, frame: pd.DataFrame, labelled: bool) -> Block:
    """Make a block of the columns that a history reads."""
    absent = Categorical(np.full(len(frame), -1), ())

    def coded(name: Hashable, numeric: bool = False) -> Categorical:
        if name not in frame:
            return absent
        codes, cells = tables.factorize(frame[name], name)
        known = (None if c in recipe.codes or (numeric and is_gap(c)) else c for c in cells)
        return Categorical(codes, tuple(known))

    timed = labelled and recipe.label_time is not None
    if timed and recipe.label_time not in frame:
        raise InputError(f"the history needs {recipe.label_time!r}, to know when outcomes count")
    times = _read_times(recipe, frame, recipe.time)
    keys: dict[FeatureName, Column] = {name: coded(name) for name in recipe.history}
    labels = coded(recipe.target, numeric=recipe.positive is None) if labelled else absent
    label_times = _read_times(recipe, frame, recipe.label_time, gaps=True) if timed else None
    ids = frame[recipe.id].to_numpy(object) if recipe.id in frame else None
    events = Events(np.arange(len(frame)), "row", ids, None, times, label_times, recipe.scale)
    return Block(keys, labels, None, events)


def _read_times(recipe: Recipe, frame: pd.DataFrame, name: Hashable, gaps: bool = False) -> Times:
    reader, times = TimeReader(name, recipe.time_format, recipe.codes), None
    if name in frame:
        times = reader.read(frame[name], lambda row: f"row {row + 1}")
    if reader.scale and reader.scale.dates != recipe.scale.dates:
        raise InputError(f"{name!r} must hold {'dates' if recipe.scale.dates else 'numbers'}")
    if times is None:
        times = np.full(len(frame), recipe.scale.never)
    if not gaps and (times == recipe.scale.never).any():
        raise InputError(f"the history needs the time of each row, as {name!r}")
    return times
