"""Applying a recipe to a row or a table."""

from collections.abc import Container, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data import tables
from streamrules.data.block import Block, Categorical, Column, Events
from streamrules.data.meaning import as_code, is_blank, is_gap
from streamrules.data.values import FeatureName, Row, is_missing
from streamrules.errors import InputError, listing, warn
from streamrules.logs.calendars import calendar_names, calendar_of_cell, calendar_of_column
from streamrules.logs.history.state import Counted, History
from streamrules.logs.recipe import Recipe
from streamrules.logs.times import TimeReader
from streamrules.logs.timing import Times

of_cell = calendar_of_cell


class FeatureMaker:
    """Makes the features of a recipe. A key of its history is a category."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self.codes = recipe, recipe.codes
        self.nominal = {*recipe.nominal, *recipe.history}

    def features(self, cells: Any, needed: Container[Any] | None, history: Any) -> Any:
        """Return the features of a row or a table. Doing this twice changes nothing more."""
        recipe, is_row = self._recipe, not isinstance(cells, pd.DataFrame)
        if not is_row:
            tables.check_distinct(cells)
        clean = self._cleaned_cell if is_row else self._cleaned_column
        found = {
            name: own if name in recipe.derived else clean(name, own)
            for name, own in cells.items()
            if name not in recipe.set_aside and (needed is None or name in needed)
        }
        for column in (column for column in recipe.calendar if column in cells):
            names = (name for name in calendar_names(column) if needed is None or name in needed)
            if lacking := [name for name in names if name not in found]:
                made = self._calendar(column, cells[column], is_row)
                found |= {name: made[name] for name in lacking}
        counted = (name for name in recipe.counted if needed is None or name in needed)
        if absent := [name for name in counted if name not in found]:
            found |= self._history(cells, absent, is_row, history)
        return found if is_row else pd.DataFrame(found, cells.index, copy=False)

    def _calendar(self, column: Any, dates: Any, is_row: bool) -> Mapping[Any, Any]:
        reader = TimeReader(column, self._recipe.time_format, self.codes)
        if is_row:
            return calendar_of_cell(reader, dates)
        return calendar_of_column(reader, dates, lambda row: f"row {row + 1}")

    def _history(self, cells: Any, lacking: list[Any], is_row: bool, history: Any) -> Any:
        recipe = self._recipe
        keys = {recipe.counted[name] for name in lacking}
        if is_row:  # A row from a stream leaves out what is missing.
            keys -= {key for name, key in recipe.counted.items() if name in cells}
            keys = {key for key in keys if not is_blank(self._cleaned_cell(key, cells.get(key)))}
            if not keys:
                return dict.fromkeys(lacking)
        elif absent := [key for key in keys if key not in cells]:
            raise InputError(f"the history needs the missing column {listing(absent)}")
        # It needs Numba, which is slow to load.

        made = (of_row if is_row else of_table)(recipe, cells, history)
        return {name: made[name] if recipe.counted[name] in keys else None for name in lacking}

    def _cleaned_cell(self, name: Any, cell: Any) -> Any:
        if self.codes and cell in self.codes:
            return None
        return as_code(cell) if name in self.nominal and not is_missing(cell) else cell

    def _cleaned_column(self, name: Any, column: pd.Series) -> Any:
        if name not in self.nominal and tables.holds_numbers(column):
            if not (gaps := column.isin(self.codes.numbers)).any():
                return column
            # As floats, long codes would lose digits.
            return (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(gaps)
        if not (self.codes or name in self.nominal):
            return column
        codes, values = tables.factorize(column, name)
        cleaned = [self._cleaned_cell(name, value) for value in values]
        if cleaned == values:
            return column
        return pd.Series(np.array([*cleaned, None], object)[codes], column.index, object)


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
