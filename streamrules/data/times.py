"""Times and durations: what a log's times count, and lengths such as `1000` rows or `"7d"`."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules import arguments
from streamrules.errors import InputError, option
from streamrules.pickling import picklable

EXCEL = "excel"
"""The `time_format` of a spreadsheet's day numbers."""
EXCEL_1970 = 25_569
"""Excel's number for the first day of 1970."""
DAY_FIRST, MONTH_FIRST = "dmy", "mdy"
"""The orders of a date such as `01/12/2010`."""
UTC_ZONE, SEVERAL_ZONES = "UTC", "several"
NANOSECONDS_A_DAY = 86_400 * 10**9
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
UNITS = {**_SECONDS, "ns": 1e-9}
"""The seconds in each unit that `time_format` may state for plain numbers."""
_WORDS = {"week": "w", "day": "d", "hour": "h", "minute": "min", "second": "s", "sec": "s"}
_SPELLINGS = {unit: unit for unit in _SECONDS} | _WORDS | {f"{w}s": u for w, u in _WORDS.items()}
_PART = re.compile(r"(\d{1,18}(?:\.\d+)?) ?([a-z]+) ?")
_LONGEST = timedelta(days=36_525)
_NEVER = np.iinfo(np.int64).max
_MOST_MICROSECONDS = 9e18


@picklable
@dataclass(frozen=True)
class TimeScale:
    """What a log's times count: nanoseconds since 1970 for dates, or else plain numbers."""

    dates: bool
    zoned: bool = False  # Dates that had a zone are held in UTC.
    unit: float | None = None  # The seconds in one of the plain numbers, if that was stated.

    @property
    def never(self) -> float:
        """The time of a label that has none. It is later than any other."""
        return _NEVER if self.dates else np.inf

    def unlike(self, rows: "TimeScale") -> str:
        """Say how these times differ from those of a log's rows."""
        advice = "write both in the same way"
        return f"{_described(self)}, but those of the rows {_described(rows)}; {advice}"

    def span(self, duration: timedelta) -> float:
        """Return a duration as a difference between two times."""
        microseconds = duration // timedelta(microseconds=1)
        return 1000 * microseconds if self.dates else microseconds / (1e6 * (self.unit or 1))

    def seconds(self, span: float) -> float:
        """Return a difference between two times in seconds."""
        return span / 1e9 if self.dates else span * (self.unit or 1)

    def at(self, seconds: float) -> float:
        """Return the time that is so many seconds after the start of 1970."""
        return 1000 * round(seconds * 1e6) if self.dates else seconds / (self.unit or 1)

    def in_microseconds(self, times: Any) -> Any:
        """Count a time or an array in whole microseconds. Numbers without a unit are seconds."""
        return times // 1000 if self.dates else np.rint(times * ((self.unit or 1) * 1e6))

    def microseconds(self, times: NDArray[Any]) -> NDArray[np.int64]:
        """Return `in_microseconds` as 64-bit integers, refusing times that do not fit."""
        counts = self.in_microseconds(times)
        if not self.dates and (abs(counts) > _MOST_MICROSECONDS).any():
            raise InputError(
                f"the times are too large to be seconds; state their unit with "
                f"{option('time_format')}"
            )
        return np.asarray(counts, np.int64)

    def shown(self, times: Any) -> Any:
        """Return times as the user knows them: pandas dates, or numbers."""
        import pandas as pd

        if not self.dates:
            return np.asarray(times, np.float64)
        return pd.to_datetime(np.asarray(times, np.int64), unit="ns", utc=self.zoned)

    def written(self, time: Any) -> str:
        """Write a time in full: in ISO 8601, or as the plain number that it is."""
        if not self.dates:
            return repr(float(time)).removesuffix(".0")
        start = datetime(1970, 1, 1, tzinfo=UTC if self.zoned else None)
        return (start + timedelta(microseconds=int(time) // 1000)).isoformat(" ")


def _described(scale: TimeScale) -> str:
    if not scale.dates:
        return "are plain numbers"
    return "have a time zone" if scale.zoned else "are dates with no time zone"


def check_time_format(given: object) -> None:
    """Refuse a `time_format` that is no pattern and no unit, such as pandas' "mixed"."""
    if isinstance(given, str) and "%" not in given and given not in (*UNITS, EXCEL, "ISO8601", ""):
        raise InputError(
            f"{option('time_format', given)} does not say how the times are written; leave it out, "
            f"or give a pattern, as in {option('time_format', '%d/%m/%Y %H:%M')}, or one of "
            f"{', '.join([*UNITS, EXCEL])}"
        )


def rows_or_duration(name: str, value: Any, minimum: int = 0) -> int | timedelta:
    """Accept a number of rows, a `timedelta`, or text such as `"1h30min"`."""
    name = option(name).removesuffix("=")
    if getattr(getattr(value, "dtype", None), "kind", "") == "m":
        value = value.astype("m8[us]").item()
    if not isinstance(value, str | timedelta):
        return arguments.whole(name, value, minimum)
    seconds = _seconds(name, value) if isinstance(value, str) else value.total_seconds()
    if not minimum * 1e-6 <= seconds <= _LONGEST.total_seconds():
        least = "more than 0" if minimum else "at least 0"
        raise InputError(f"{name} must be {least} and at most 100 years, not {value!r}")
    return timedelta(seconds=seconds) if isinstance(value, str) else value


def _seconds(name: str, text: str) -> float:
    lower = text.strip().lower()
    parts = _PART.findall(lower)
    if not parts or _PART.sub("", lower) or not all(unit in _SPELLINGS for _, unit in parts):
        raise InputError(
            f"{name} must be a whole number of rows, or a duration such as 30d, 12h or 15min, not "
            f"{text!r}; the units are {', '.join(_SECONDS)}"
        )
    return sum(float(count) * _SECONDS[_SPELLINGS[unit]] for count, unit in parts)


def exact_duration(duration: timedelta) -> str:
    """Write a duration without rounding, in the largest unit up to days that divides it."""
    units = {unit: timedelta(seconds=_SECONDS[unit]) for unit in list(_SECONDS)[1:]}
    unit = next(unit for unit in units if not duration % units[unit]) if duration else "s"
    return f"{duration // units[unit]}{unit}"


def rounded_duration(seconds: float, digits: int = 0) -> str:
    """Write a duration for a reader, in the largest unit that it has two of, rounded up."""
    unit = next((u for u in ("d", "h", "min", "s") if seconds >= 2 * _SECONDS[u]), "ms")
    return f"{math.ceil(seconds / _SECONDS[unit] * 10**digits) / 10**digits:g}{unit}"
