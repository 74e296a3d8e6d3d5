"""Reading a table's columns by their roles: features, the target, and the id and times."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Categorical, Column, Events, as_categorical
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs.calendars import calendar_of_column
from streamrules.logs.times import TimeReader
from streamrules.readers.columns import checks
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.kinds import ColumnReader, LabelReader, Place, TargetReader
from streamrules.readers.expected import Expected
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.table import Kind, Table, TableChunk
from streamrules.streams.targets import REGRESSION, look_measured


def placed_chunks(
    table: Table, numeric: Collection[FeatureName] = ()
) -> Iterator[tuple[TableChunk, Place]]:
    """Yield each chunk of a table, with where its rows stand in the source."""
    n_rows = 0
    for chunk in table.chunks(numeric):
        yield chunk, Place(table.unit, chunk.lines, at_start=n_rows == 0)
        n_rows += len(chunk.lines)


class FeatureReader:
    """Reads a table's features, and makes those of the calendar that it does not bring itself.

    Attributes
    ----------
    readers
        The reader of each column that has been met.
    dates, made
        The readers of the columns of dates, and the names of the features made from those.
    """

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        expected: Expected,
        kinds: Mapping[FeatureName, Kind],
        reader_class: type[ColumnReader] = ColumnReader,
    ) -> None:
        recipe = options.recipe
        self._table = table
        self._kinds = kinds
        self._reader_class = reader_class
        self._derived = recipe.derived
        self._marks = expected.recipe.marks if expected.learned else None
        self._cells_without_codes = CellParser(options.layout)  # No code hides a derived value.
        self.cells = CellParser(options.layout, recipe.missing, usual=expected.learned)
        self.readers: dict[FeatureName, ColumnReader] = {}

        brought = set(table.names) - set(recipe.drop)
        self.made = [
            name
            for name, column in recipe.dated.items()
            if column in table.names and name not in brought
        ]
        columns = dict.fromkeys(recipe.dated[name] for name in self.made)
        self.dates = [time_reader(column, table, options, self.cells) for column in columns]

    def read(
        self, chunk: TableChunk, place: Place, names: Iterable[FeatureName]
    ) -> dict[FeatureName, Column]:
        """Return these columns of the table, and then the features that are made from dates."""
        features = {name: self._reader_of(name).read(chunk.columns[name], place) for name in names}
        for dates in self.dates:
            parts = calendar_of_column(dates, chunk.series(dates.name), place.of)
            features |= {name: part for name, part in parts.items() if name in self.made}
        return features

    def _reader_of(self, name: FeatureName) -> ColumnReader:
        if name not in self.readers:
            cells = self._cells_without_codes if name in self._derived else self.cells
            self.readers[name] = self._reader_class(name, self._kinds.get(name), cells, self._table)
            self.readers[name].learned_marks = self._marks
        return self.readers[name]


class TargetColumn:
    """Reads the target, as classes or as numbers. If the table lacks it, no row has a label.

    `task` is None until it is stated, or the leading rows show that the target is a number.
    """

    def __init__(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        recipe = options.recipe
        self.task = recipe.task or expected.task
        self._name = name = recipe.target
        self._table = table
        self._cells = CellParser(options.layout, recipe.missing, usual=expected.learned)
        known_kind = expected.kinds.get(name, table.declared.get(name))
        self._are_codes = name in recipe.nominal or known_kind is Kind.CATEGORY
        as_text = expected.text_labels or name in recipe.nominal
        self._classes = LabelReader(name, Kind.CATEGORY if as_text else None, self._cells, table)
        if not as_text and (values := table.declared_values.get(name)):
            self._classes.kind = self._classes.infer_kind(Categorical.of(values), declared=True)

    def read(self, chunk: TableChunk, place: Place) -> Categorical:
        """Return the labels of a chunk."""
        column = chunk.columns.get(self._name, no_labels(chunk))
        if self.task != REGRESSION:
            labels = self._classes.read(column, place)
            if self.task or not place.at_start:
                return labels
            leading = [label for _, label in labels[:LEADING_ROWS].first_rows()]
            if self._are_codes or not look_measured(leading):
                checks.warn_of_measured_target(self._name, leading)
                return labels
            self.task = REGRESSION
        reader = TargetReader(self._name, Kind.NUMBER, self._cells, self._table)
        return as_categorical(reader.read(column, place))


def no_labels(chunk: TableChunk) -> Categorical:
    """Return a missing label for each row of a chunk."""
    return Categorical(np.full(len(chunk.lines), -1), ())


def time_reader(
    name: FeatureName, table: Table, options: ReadOptions, cells: CellParser
) -> TimeReader:
    """Return the reader of a column of times. A pattern that the table declares comes first."""
    pattern = table.time_formats.get(name, options.recipe.time_format)
    return TimeReader(name, pattern, cells.missing, cells.number)


class EventReader:
    """Reads each row's id and times, and checks that they are in order."""

    def __init__(self, table: Table, options: ReadOptions, cells: CellParser) -> None:
        columns = {role: name for role, name in options.log_columns.items() if name in table.names}
        self._id = columns.get("id")
        self._time = time_reader(columns.get("time"), table, options, cells)
        self._label_time = time_reader(columns.get("label_time"), table, options, cells)
        self._will_be_sorted = options.sort
        self._latest: float | None = None

    @property
    def scale(self) -> TimeScale | None:
        """The scale of the times, once some have been read."""
        return self._time.scale

    def read(self, chunk: TableChunk, place: Place) -> Events | None:
        """Return the events of a chunk, or None if the table has neither ids nor times."""
        fields: dict[str, Any] = {}
        if self._id is not None:
            fields["ids"] = _as_given(chunk.series(self._id))
        if self._time.name is not None:
            column = chunk.series(self._time.name)
            times = self._times(column, place)
            fields |= {"times": times, "time_cells": _as_given(column), "scale": self._time.scale}
        if self._label_time.name is not None:
            fields["label_times"] = self._label_times(chunk, times, place)
        return Events(np.asarray(chunk.lines), place.unit, **fields) if fields else None

    def _times(self, column: pd.Series, place: Place) -> NDArray[Any]:
        times = self._time.read(column, place.of)
        name, scale = self._time.name, self._time.scale
        if times is None or scale is None or (gaps := times == scale.never).any():
            row = 0 if times is None else int(gaps.argmax())
            raise InputError(
                f"{place.of(row)}, column {name!r}: the time is missing; fill it in, or leave the "
                f"row out, as {option('skip_lines', [place.lines[row]])} does for a file's totals"
            )
        earlier = np.append(times[:1] if self._latest is None else self._latest, times[:-1])
        if not self._will_be_sorted and (backwards := times < earlier).any():
            row = int(backwards.argmax())
            raise InputError(
                f"{place.of(row)}, column {name!r}: {column.iloc[row]} is out of order, being "
                f"earlier than the row before it; sort the rows, or say {option('sort', True)}"
            )
        self._latest = times[-1]
        return times

    def _label_times(self, chunk: TableChunk, times: NDArray[Any], place: Place) -> NDArray[Any]:
        name, scale = self._label_time.name, self._time.scale
        assert scale is not None
        column = chunk.series(name)
        if (label_times := self._label_time.read(column, place.of)) is None:
            return np.full(len(times), scale.never)
        label_scale = self._label_time.scale
        if label_scale and label_scale != scale:
            what = "a time zone" if label_scale.dates == scale.dates else "dates"
            raise InputError(
                f"{place.of(int((label_times != label_scale.never).argmax()))}: only one of "
                f"{self._time.name!r} and {name!r} has {what}; write both in the same way"
            )
        if (early := label_times < times).any():
            row = int(early.argmax())
            asked = chunk.series(self._time.name).iloc[row]
            raise InputError(
                f"{place.of(row)}, column {name!r}: the outcome at {column.iloc[row]} is before "
                f"its row at {asked}; mend or leave out the row, or check that {option('time')} "
                f"and {option('label_time')} are not swapped"
            )
        return label_times


def _as_given(column: pd.Series) -> NDArray[Any]:
    """Return cells for the outputs. Whole numbers stay whole, even where a format made floats."""
    if column.dtype.kind == "f" and (column.dropna() % 1 == 0).all():
        return np.array([None if pd.isna(cell) else int(cell) for cell in column], object)
    cells: NDArray[Any] = column.to_numpy(object)
    return np.where(column.isna(), np.array(None), cells) if column.hasnans else cells
