"""Applying a recipe to a row or a table."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data import tables
from streamrules.data.meaning import as_code, is_blank
from streamrules.data.values import is_missing
from streamrules.errors import InputError, listing
from streamrules.logs.calendars import calendar_names, calendar_of_cell, calendar_of_column
from streamrules.logs.recipe import Recipe
from streamrules.logs.times import TimeReader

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
        from streamrules.logs.history import lookup  # It needs Numba, which is slow to load.

        made = (lookup.of_row if is_row else lookup.of_table)(recipe, cells, history)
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
