"""Reading the columns of an event log: its id and its times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Events
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, option
from streamrules.logs.times import TimeReader
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.kinds import Place
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Chunk


class EventReader:
    """Reads each row's id and times, and checks that they are in order."""

    def __init__(self, options: ReadOptions, cells: Cells, declared: Mapping[Any, str]) -> None:
        self._options = options
        self._time, self._label_time = (
            TimeReader(name, declared.get(name, options.time_format), cells.missing, cells.number)
            for name in (options.time, options.label_time)
        )
        self._latest: Any = None

    def read(self, chunk: Chunk, place: Place) -> Events | None:
        options, found = self._options, dict[str, Any]()
        if options.id is not None:
            found["ids"] = _as_given(chunk.series(options.id))
        if options.time is not None:
            column = chunk.series(options.time)
            times = self._times(column, place)
            found |= {"times": times, "time_cells": _as_given(column), "scale": self._time.scale}
        if options.label_time is not None:
            found["label_times"] = self._label_times(chunk, times, place)
        return Events(np.asarray(chunk.lines), place.unit, **found) if found else None

    @property
    def scale(self) -> TimeScale | None:
        return self._time.scale

    def _times(self, column: pd.Series, place: Place) -> NDArray[Any]:
        times, scale, name = self._time.read(column, place.of), self._time.scale, self._time.name
        if times is None or scale is None or (gaps := times == scale.never).any():
            row = 0 if times is None else int(gaps.argmax())
            raise InputError(
                f"{place.of(row)}, column {name!r}: the time is missing; fill it in, or leave the "
                f"row out, as {option('skip_lines', [place.lines[row]])} does for a file's totals"
            )
        earlier = np.append(times[:1] if self._latest is None else self._latest, times[:-1])
        if not self._options.sort and (backwards := times < earlier).any():
            row = int(backwards.argmax())
            raise InputError(
                f"{place.of(row)}, column {name!r}: {column.iloc[row]} is out of order, being "
                f"earlier than the row before it; sort the rows, or say {option('sort', True)}"
            )
        self._latest = times[-1]
        return times

    def _label_times(self, chunk: Chunk, times: NDArray[Any], place: Place) -> NDArray[Any]:
        name, scale = self._label_time.name, self._time.scale
        assert scale is not None
        column = chunk.series(name)
        if (label_times := self._label_time.read(column, place.of)) is None:
            return np.full(len(times), scale.never)
        if (own := self._label_time.scale) and own != scale:
            what = "a time zone" if own.dates == scale.dates else "dates"
            raise InputError(
                f"{place.of(int((label_times != own.never).argmax()))}: only one of "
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
