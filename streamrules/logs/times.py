"""Parsing a column of times: ISO 8601, a stated pattern, plain numbers, or typed dates."""

import contextlib
import numbers
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.durations import UNITS
from streamrules.data.meaning import USUAL_MISSING, MissingCodes, says_total, spells_number
from streamrules.data.times import TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs import spellings

Where = Callable[[int], str]
"""Says where a row of a chunk is, as in "line 12"."""

_ZONE = r"(?<=\d[T ]\d)([:.,\d]*) ?(?:[zZ]|UTC|[-+]\d\d?(?::?\d\d)?)$"
_PLAIN_DATE = re.compile(
    r"(19|20|21)\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII
)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_SHORT_DATE = re.compile(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d\d)(?!\d)( \d+:\d+)?(:\d+)?( [AP]M)?")
_RANGE = pd.Timestamp("1678-01-01", tz="UTC"), pd.Timestamp("2262-01-01", tz="UTC")


def _plain_number(cell: Any) -> float | None:
    is_number = isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool)
    return float(cell) if is_number or spells_number(cell) else None


class TimeReader:
    """Reads one column, chunk after chunk. Its first value fixes its `scale`.

    `number` reads a cell as a number, or gives None, with the marks that its file uses.
    """

    def __init__(
        self,
        name: FeatureName,
        time_format: str | None,
        missing: MissingCodes,
        number: Callable[[Any], float | None] = _plain_number,
    ) -> None:
        self.name = name
        self.scale: TimeScale | None = None
        self._unit = UNITS.get(time_format or "")
        self._is_excel = time_format == spellings.EXCEL
        self._pattern = None if self._unit or self._is_excel else time_format
        self._gaps = {*USUAL_MISSING, *missing.words, *missing.numbers, "NaT"}
        self._number = number

    def read_one(self, cell: Any, *, local: bool = False) -> Any:
        """Return one time, or None for a gap. Plain ISO 8601 is spared the cost of pandas."""
        if isinstance(cell, list | dict):
            raise InputError(f"{self.name!r} must be a time, not a {type(cell).__name__}")
        if (
            not self._pattern
            and type(cell) is str
            and cell not in self._gaps
            and (found := _plain_date(cell, local))
        ):
            time, self.scale = found
            return time
        times = self.read(pd.Series([cell], dtype=object), None, local=local)
        if times is None or self.scale is None or times[0] == self.scale.never:
            return None
        return times[0].item()

    def read(
        self, column: pd.Series, where: Where | None, *, local: bool = False
    ) -> NDArray[Any] | None:
        """Return the times, with `scale.never` for a gap, or None if there have been only gaps.

        With `local`, a time with a zone keeps the hour that its clock showed.
        """
        gaps = column.isna()
        if column.dtype.kind != "M":
            gaps |= column.isin(list(self._gaps))
        rows = np.flatnonzero(~gaps.to_numpy())
        values = column.iloc[rows] if len(rows) < len(column) else column

        def refuse(wrong: Any, problem: Callable[[Any], str]) -> None:
            if np.any(wrong):
                row = int(np.argmax(wrong))
                (value,) = values.iloc[row : row + 1].tolist()
                place = f"{where(rows[row])}, column " if where else ""
                raise InputError(f"{place}{self.name!r}: {problem(value)}")

        parsed = self._parse(values, refuse, local) if len(rows) else []
        if self.scale is None:
            return None
        times = np.full(len(column), self.scale.never)
        times[rows] = parsed
        return times

    def _parse(self, values: pd.Series, refuse: Callable[..., None], local: bool) -> Any:
        if self._is_excel and values.dtype.kind != "M":
            values = pd.Series(spellings.from_excel(values.tolist(), self._number), dtype=object)
        elif not (self.scale or self._pattern or (first := self._number(values.iloc[0])) is None):
            self.scale = TimeScale(dates=False, unit=self._unit)
            spellings.warn_of_excel(self.name, first, self._unit)
        if self.scale and not self.scale.dates:
            found = values if values.dtype.kind in "fiu" else map(self._number, values)
            times = np.array(list(found), np.float64)
            refuse(~np.isfinite(times), "{!r} is not a number, as the times before it are".format)
            if local and self._unit:
                seconds = times * self._unit
                outside = (seconds < _RANGE[0].timestamp()) | (seconds > _RANGE[1].timestamp())
                refuse(
                    outside,
                    lambda value: f"{value!r} is no date in the unit of {option('time_format')}",
                )
            return times
        if not self._pattern:
            values = _cast_by_arrow(values)
        if values.dtype.kind == "M" and not isinstance(values.dtype, pd.ArrowDtype):
            zoned = np.full(len(values), values.dt.tz is not None)
            dates = values.dt.tz_localize(None) if local and zoned[0] else values
            dates = dates.dt.tz_convert("UTC") if dates.dt.tz else dates.dt.tz_localize("UTC")
        else:
            dates, zoned = self._from_cells(values, local)
        refuse(~dates.between(*_RANGE), self._unreadable)
        self.scale = self.scale or TimeScale(dates=True, zoned=bool(zoned[0]))
        has = "no time zone" if self.scale.zoned else "a time zone"
        advice = "unlike the times before it; write a zone on all of them, or on none"
        refuse(zoned != self.scale.zoned, lambda value: f"{value!r} has {has}, {advice}")
        return dates.dt.tz_localize(None).to_numpy("M8[ns]").view(np.int64)

    def _from_cells(self, values: pd.Series, local: bool) -> tuple[pd.Series, NDArray[np.bool_]]:
        """A pattern is for text. Typed dates need none, and nor does a column of ISO 8601."""
        text = _as_text(values)
        dates, zoned = self._from_text(text, local)
        if not self._pattern:
            return dates, zoned
        typed = np.array([isinstance(cell, date) for cell in values.tolist()])
        may_be_iso = dates.isna().all() and not self._pattern.startswith("%Y-%d")
        typed |= may_be_iso and all(map(_PLAIN_DATE.fullmatch, text))
        if typed.any():
            others, have_zones = TimeReader(self.name, None, MissingCodes())._from_text(text, local)
            return others.dt.as_unit("us").where(typed, dates), np.where(typed, have_zones, zoned)
        return dates, zoned

    def _from_text(self, text: list[str], local: bool) -> tuple[pd.Series, NDArray[np.bool_]]:
        text = text if self._pattern else spellings.without_month_names(text)
        cells, pattern = pd.Series(text, dtype=object), self._pattern or "ISO8601"
        zoned = np.full(len(text), "%z" in pattern.lower())
        joined = "".join(text)  # Searching one string is far quicker than searching each.
        if not self._pattern and (
            joined.count("-") != 2 * len(text) or any(c in joined for c in "zZ+U")
        ):
            bare = cells.str.replace(_ZONE, r"\1", regex=True)
            zoned = (bare != cells).to_numpy()
            cells = bare if local else cells.str.replace(" UTC", "Z")
        if "now" in joined or "today" in joined:  # pandas would read the clock.
            cells = cells.mask(cells.isin(["now", "today"]))
        try:
            if local and self._pattern and zoned[0]:  # pandas can give one zone at a time.
                each = (pd.to_datetime(cell, format=pattern, errors="coerce") for cell in cells)
                clocks = pd.Series([time.tz_localize(None) for time in each])
                return pd.to_datetime(clocks, utc=True), zoned
            dates = pd.to_datetime(cells, format=pattern, utc=True, errors="coerce", cache=False)
            return dates, zoned
        except (ValueError, re.error) as error:
            raise InputError(f"{option('time_format', pattern)} cannot be used: {error}") from None

    def _unreadable(self, value: Any) -> str:
        text = str(value).strip()
        if re.match(r"\d{4}-", text) and not _RANGE[0].year <= int(text[:4]) < _RANGE[1].year:
            return (
                f"{text!r} is outside the years 1678 to 2261; if it stands for no time, "
                f"say {option('missing', [text])}"
            )
        if says_total(text):
            return f"{text!r} is no time; leave out a row of totals with {option('skip_lines')}"
        if self._pattern:
            return f"{text!r} does not match {option('time_format', self._pattern)}"
        if short := _SHORT_DATE.fullmatch(text):
            mark, year, minutes, seconds, half = short.groups()
            clock = (" %I:%M" if half else " %H:%M") * bool(minutes) + ":%S" * bool(seconds)
            rest = f"{mark}{'%Y' if len(year) == 4 else '%y'}{clock}{' %p' * bool(half)}"
            day, month = (option("time_format", f"%{a}{mark}%{b}{rest}") for a, b in ("dm", "md"))
            if (place := [int(part) > 12 for part in text.split(mark)[:2]]) != [False, False]:
                return f"the date {text!r} needs its pattern; say {day if place[0] else month}"
            return f"the date {text!r} is ambiguous; say {day} if the day comes first, or {month}"
        return (
            f"{text!r} is not an ISO 8601 time, such as 2024-01-31 18:30; give its pattern, "
            f"as in {option('time_format', '%d %b %Y %H:%M')}"
        )


def _cast_by_arrow(values: pd.Series) -> pd.Series:
    """Read text that Arrow holds without making a Python string of each, if all is plain ISO."""
    if getattr(values.dtype, "storage", None) == "pyarrow" and values.dtype.kind in "OU":
        with contextlib.suppress(ValueError):
            return pd.Series(values.astype("timestamp[ns][pyarrow]").to_numpy("M8[ns]"))
    return values


def _as_text(values: pd.Series) -> list[str]:
    if values.dtype.kind == "f" and (values % 1 == 0).all():  # Such as 20240131, beside a gap.
        values = values.astype(np.int64)
    return list(map(str.strip, map(str, values.tolist())))


def _plain_date(text: str, local: bool) -> tuple[int, TimeScale] | None:
    if not _PLAIN_DATE.fullmatch(text):
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    elapsed, offset = time.replace(tzinfo=None) - _EPOCH, time.utcoffset()
    elapsed -= offset if offset and not local else timedelta()
    return 1000 * (elapsed // _MICROSECOND), TimeScale(dates=True, zoned=offset is not None)
