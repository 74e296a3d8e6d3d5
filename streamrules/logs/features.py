"""Applying a recipe to a raw row or table, for a model's or a card's own methods."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamrules.data import tables
from streamrules.data.block import Block, Categorical, Column, Stamps
from streamrules.data.meaning import as_code, is_blank, is_gap
from streamrules.data.values import FeatureName, Row, is_missing
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Ints
from streamrules.logs.calendars import calendar_names, calendar_of_cell, calendar_of_column
from streamrules.logs.counting import Counting
from streamrules.logs.history.needs import Needs
from streamrules.logs.history.state import Counted, History, moments_of
from streamrules.logs.slips import DAY
from streamrules.logs.times import TimeReader
from streamrules.logs.timing import Times, times_of

if TYPE_CHECKING:
    from streamrules.logs.recipe import Recipe


class FeatureMaker:
    """Makes the features of a recipe. A key of its history is a category."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._codes = recipe.codes
        self._nominal = {*recipe.nominal, *recipe.history}

    def features(
        self, cells: Any, needed: Container[FeatureName] | None, history: History | None
    ) -> Any:
        """Return the features of a row or a table. Doing this twice changes nothing more."""
        recipe = self._recipe
        is_row = not isinstance(cells, pd.DataFrame)
        if not is_row:
            tables.check_distinct(cells)
        clean = self._cleaned_cell if is_row else self._cleaned_column
        features = {
            name: value if name in recipe.derived else clean(name, value)
            for name, value in cells.items()
            if name not in recipe.set_aside and (needed is None or name in needed)
        }
        wanted = (name for name in recipe.derived if needed is None or name in needed)
        lacking = [name for name in wanted if name not in features]
        for column in recipe.calendar:
            names = [name for name in calendar_names(column) if name in lacking]
            if names and column in cells:
                calendar = self._calendar(column, cells[column], is_row)
                features |= {name: calendar[name] for name in names}
        if recipe.event_tables:
            self._check_events(cells, lacking, is_row)
        if uncounted := [name for name in lacking if name in recipe.history_features]:
            count = self._history_of_row if is_row else self.history_of_table
            counted = count(cells, {recipe.history_features[name] for name in uncounted}, history)
            features |= {name: counted.get(name) for name in uncounted}
        return features if is_row else pd.DataFrame(features, cells.index, copy=False)

    def _check_events(self, cells: Any, lacking: list[FeatureName], is_row: bool) -> None:
        """Refuse what lacks the features of its events. A row from a stream lacks only its gaps."""
        features = self._recipe.event_features
        absent = [features[name] for name in lacking if name in features]
        if is_row and absent:
            keys = {key for key in self._recipe.key if not is_blank(cells.get(key))}
            absent = [f for f in absent if f.key in keys and not f.has_gaps] or [
                f for f in absent if f.key in keys and features.keys().isdisjoint(cells)
            ]
        elif absent and not features.keys().isdisjoint(cells):
            absent = []  # It is refused as any table is that lacks a column.
        if absent:
            raise InputError(
                f"the events in {listing({feature.table for feature in absent})} are needed, and "
                "these rows do not bring their features; take the rows from `read` with events=, "
                "give events= to a card's `predict_many`, or serve with --store and --events"
            )

    def _cleaned_cell(self, name: FeatureName, cell: object) -> object:
        if name in self._recipe.spelled and cell not in self._codes:
            cell = self._recipe.as_number(name, cell)
        if self._codes and cell in self._codes:
            return None
        return as_code(cell) if name in self._nominal and not is_missing(cell) else cell

    def _cleaned_column(self, name: FeatureName, column: pd.Series) -> pd.Series:
        if name not in self._nominal and tables.holds_numbers(column):
            if not (gaps := column.isin(self._codes.numbers)).any():
                return column
            # As floats, long codes would lose digits.
            return (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(gaps)
        if not (self._codes or name in self._nominal or name in self._recipe.spelled):
            return column
        codes, values = tables.factorize(column, name)
        cleaned = [self._cleaned_cell(name, value) for value in values]
        if cleaned == values:
            return column
        return pd.Series(np.array([*cleaned, None], object)[codes], column.index, object)

    def _calendar(self, column: FeatureName, dates: Any, is_row: bool) -> Mapping[str, Any]:
        reader = TimeReader.for_recipe(column, self._recipe)
        if is_row:
            return calendar_of_cell(reader, dates)
        return calendar_of_column(reader, dates, _row_number)

    def _history_of_row(
        self, x: Row, keys: set[FeatureName], history: History | None
    ) -> dict[FeatureName, float]:
        """Look up those features of these keys that are not missing. The row is not counted."""
        recipe = self._recipe
        # A row from a stream has been counted, and leaves out the features that are missing.
        keys = keys - {key for name, key in recipe.history_features.items() if name in x}
        keys = {key for key in keys if not is_blank(self._cleaned_cell(key, x.get(key)))}
        if not keys:
            return {}
        if history is None:
            raise InputError(
                f"the history of {listing(recipe.history)} is needed, and this row does not bring "
                "it; take rows from `read` or from a table of the whole log, or serve with --store"
            )
        block = self.log_block(pd.DataFrame([x], dtype=object), labelled=False)
        if history.clock is not None and history.clock - moments_of(block)[0] > DAY * 10**6:
            raise InputError(
                "this row is over a day older than the end of the model's history, which holds its "
                "future; take it from `read`, or score a table of the whole log"
            )
        history.check_keys(block)
        return {
            name: cell.item()
            for name, (cell,) in history.peek(block, recipe.timing).items()
            if recipe.history_features[name] in keys and not is_missing(cell)
        }

    def history_of_table(
        self,
        frame: pd.DataFrame,
        keys: set[FeatureName],
        history: History | None = None,
        past: pd.DataFrame | None = None,
        needs: Needs | None = None,
    ) -> Counted:
        """Count a table's rows in order of time, after a `past`, or a history that ends before."""
        recipe = self._recipe
        for table in [frame] if past is None else [frame, past]:
            if absent := [key for key in keys if key not in table]:
                raise InputError(f"the history needs the missing column {listing(absent)}")
        if not len(frame):
            return {name: np.zeros(0) for name in recipe.history_features}
        block, order = self._in_order(frame)
        counted: Mapping[FeatureName, Any]
        if history and history.can_go_on_with(block):
            history.check_keys(block)
            counted = history.peek(block, recipe.timing)
        elif needs is None and recipe.target not in frame:
            raise InputError(
                f"the history of {listing(recipe.history)} is needed, but these rows have no "
                "outcomes and no past; add the earlier rows with their outcomes to the table"
            )
        else:
            earlier = None if past is None or not len(past) else [self._in_order(past)[0]]
            (block,) = Counting(replace(recipe, drop=()), history, needs).over([block], earlier)
            counted = block.columns
        places = order.argsort()
        names = counted.keys() & recipe.history_features.keys()
        return {name: np.asarray(counted[name])[places] for name in names}

    def _in_order(self, frame: pd.DataFrame) -> tuple[Block, Ints]:
        block = self.log_block(frame, labelled=self._recipe.target in frame)
        order = times_of(block).argsort(kind="stable")
        return block[order], order

    def log_block(self, frame: pd.DataFrame, labelled: bool) -> Block:
        """Make a block of the columns that a history and the events go by."""
        recipe = self._recipe
        absent = Categorical.missing(len(frame))
        clock = TimeReader.for_recipe(recipe.time, recipe)
        times = self._times(frame, clock, clock.read)
        if (times == recipe.scale.never).any():
            raise InputError(f"each row needs its time, as {recipe.time!r}")

        def coded(name: FeatureName, numeric: bool = False) -> Categorical:
            if name not in frame:
                return absent
            codes, cells = tables.factorize(frame[name], name)
            cells = [recipe.as_number(name, cell) for cell in cells] if numeric else cells
            known = (None if c in self._codes or (numeric and is_gap(c)) else c for c in cells)
            return Categorical(codes, tuple(known))

        timed = labelled and recipe.label_time is not None
        if timed and recipe.label_time not in frame:
            raise InputError(
                f"the history needs {recipe.label_time!r}, to know when outcomes count"
            )
        keys: dict[FeatureName, Column] = {key: coded(key) for key in recipe.history + recipe.key}
        labels = coded(recipe.target, numeric=recipe.positive is None) if labelled else absent
        label_times = None
        if timed:
            reader = TimeReader.for_recipe(recipe.label_time, recipe)
            known = self._times(frame, reader, reader.read_outcomes)
            scale = clock.scale or recipe.scale
            label_times, label_scale = clock.beside_rows(known, reader.scale or scale)
            if label_scale != scale:
                raise InputError(f"the times of {reader.name!r} {label_scale.unlike(scale)}")
        ids = frame[recipe.id].to_numpy(object) if recipe.id in frame else None
        numbers = np.arange(1, len(frame) + 1)
        stamps = Stamps(numbers, "row", ids, None, times, label_times, recipe.scale)
        return Block(keys, labels, None, stamps)

    def _times(
        self, frame: pd.DataFrame, reader: TimeReader, read: Callable[..., Times | None]
    ) -> Times:
        scale, name = self._recipe.scale, reader.name
        times = read(frame[name], _row_number) if name in frame else None
        if reader.scale and reader.scale.dates != scale.dates:
            raise InputError(f"{name!r} must hold {'dates' if scale.dates else 'numbers'}")
        return np.full(len(frame), scale.never) if times is None else times


def no_events(tables: Collection[str], strangers: Collection[str] = ()) -> InputError:
    """Return the refusal of a model whose tables of events are not given, or under other names."""
    advice = f"give {'them' if len(tables) > 1 else 'it'} with {option('events')}"
    if strangers:
        advice = f"if {listing(strangers)} is that, give it the option name={min(tables)}"
    if len(strangers) > len(tables):
        advice = "if the files are its parts, name them by their folder or a pattern in quotes"
    return InputError(f"the model needs the table of events {listing(sorted(tables))}; {advice}")


def _row_number(row: int) -> str:
    return f"row {row + 1}"
