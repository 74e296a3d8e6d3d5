"""Reading the columns of an event log: its id, its times, and its calendar features."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.core.block import Column
from streamrules.core.logs.events import Events
from streamrules.errors import InputError, option
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.kinds import Place
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Chunk
from streamrules.recipe.times import CALENDAR_PARTS, TimeReader, calendar_parts
from streamrules.values import FeatureName


class EventReader:
    """Reads each row's id and times, and checks that they are in order."""

    def __init__(self, options: ReadOptions, cells: Cells, declared: Mapping[Any, str]) -> None:
        self._options = options
        self._time, self._label_time = (
            TimeReader(name, declared.get(name, options.time_format), cells)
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

    def _times(self, column: pd.Series, place: Place) -> NDArray[Any]:
        times, scale, name = self._time.read(column, place), self._time.scale, self._time.name
        if times is None or scale is None or (gaps := times == scale.never).any():
            row = 0 if times is None else int(gaps.argmax())
            raise InputError(
                f"{place.of(row)}, column {name!r}: the time is missing; fill it in, or leave the "
                "row out"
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
        if (label_times := self._label_time.read(column, place)) is None:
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
    cells: NDArray[Any] = np.where(column.isna(), np.array(None), column.to_numpy(object))
    return cells


class CalendarReader:
    """Turns a date column into the features `<name>_hour`, `<name>_weekday` and `<name>_month`."""

    def __init__(self, name: FeatureName, time_format: str | None, cells: Cells) -> None:
        self._reader = TimeReader(name, time_format, cells)
        self.features = [f"{name}_{part}" for part in CALENDAR_PARTS]

    def read(self, chunk: Chunk, place: Place) -> dict[FeatureName, Column]:
        reader = self._reader
        times = reader.read(chunk.series(reader.name), place, local=True)
        if times is None or reader.scale is None:
            return dict.fromkeys(self.features, np.full(len(chunk.lines), np.nan))
        if not (reader.scale.dates or reader.scale.unit):
            raise InputError(
                f"column {reader.name!r} holds plain numbers, which have no calendar; say "
                f"{option('time_format', 's')} if they are seconds since 1970, or give a pattern, "
                f"such as {option('time_format', '%Y%m%d')}"
            )
        return dict(zip(self.features, calendar_parts(times, reader.scale), strict=True))


def dated_columns(
    names: Sequence[FeatureName], features: Collection[FeatureName]
) -> list[FeatureName]:
    """Return the columns from which a model's features must be made again."""
    lacking = {*features} - {*map(str, names)}
    return [name for name in names if any(f"{name}_{part}" in lacking for part in CALENDAR_PARTS)]
