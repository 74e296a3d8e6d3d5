"""Calendar features: the hour, weekday and month that take the place of a date."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option

if TYPE_CHECKING:
    import pandas as pd

    from streamrules.jit.arrays import Floats
    from streamrules.logs.times import TimeReader, Where

CALENDAR_PARTS = ("hour", "weekday", "month")
_THURSDAY = 3  # The first day of 1970.


def calendar_names(column: FeatureName) -> list[str]:
    """Name the features that take the place of a column of dates."""
    return [f"{column}_{part}" for part in CALENDAR_PARTS]


def calendar_of_column(reader: TimeReader, column: pd.Series, where: Where) -> dict[str, Floats]:
    """Return the features of a column of dates, with NaN for a gap."""
    names = calendar_names(reader.name)
    times = reader.read(column, where, local=True)
    if times is None or reader.scale is None:
        return dict.fromkeys(names, np.full(len(column), np.nan))
    gaps = times == reader.scale.never
    parts = _parts(reader.name, reader.scale, np.where(gaps, 0, times))
    return {name: np.where(gaps, np.nan, part) for name, part in zip(names, parts, strict=True)}


def calendar_of_cell(reader: TimeReader, cell: object) -> dict[str, float | None]:
    """Return the features of one date, with None for a gap."""
    names = calendar_names(reader.name)
    time = reader.read_one(cell, local=True)
    if time is None or reader.scale is None:
        return dict.fromkeys(names)
    return dict(zip(names, map(float, _parts(reader.name, reader.scale, time)), strict=True))


def _parts(column: FeatureName, scale: TimeScale, times: Any) -> tuple[Any, Any, Any]:
    """Return the hour (0 to 23), weekday (0 for Monday) and month (1 to 12) of a time, or many."""
    if not (scale.dates or scale.unit):
        raise InputError(
            f"column {column!r} holds plain numbers, which have no calendar; say "
            f"{option('time_format', 's')} if they are seconds since 1970, or give a pattern, "
            f"such as {option('time_format', '%Y%m%d')}, or {option('time_format', 'excel')}"
        )
    # Half a millisecond makes up for fractions such as 1/24 of a day, which no float holds.
    hours = times // (3600 * 10**9) if scale.dates else (scale.seconds(times) + 5e-4) // 3600
    months = np.asarray(hours // 24, np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)
    return hours % 24, (hours // 24 + _THURSDAY) % 7, months % 12 + 1
