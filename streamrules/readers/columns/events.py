"""Reading the columns of an event log: its id and its times."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Events
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs.times import TimeReader
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.kinds import Place
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Table, TableChunk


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
