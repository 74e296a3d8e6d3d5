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
from numpy.typing import ArrayLike

from streamrules.data.meaning import USUAL_MISSING, MissingCodes, says_total, spells_number
from streamrules.data.times import EXCEL, EXCEL_1970, MONTHS, UNITS, TimeScale
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, RowError, option, warn
from streamrules.jit.arrays import Flags, Floats
from streamrules.logs.timing import Times

Where = Callable[[int], str]
"""Says where a row of a chunk is, as in "line 12"."""

_EARLIEST = pd.Timestamp("1678-01-01", tz="UTC")
_LATEST = pd.Timestamp("2262-01-01", tz="UTC")
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_ZONE = r"(?<=\d[T ]\d)([:.,\d]*) ?(?:[zZ]|UTC|[-+]\d\d?(?::?\d\d)?)$"
_PLAIN_ISO = re.compile(
    r"(19|20|21)\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII
)
_YEAR_LAST = re.compile(r"\d{1,2}([-/.])\d{1,2}\1(\d{4}|\d\d)(?!\d)( \d+:\d+)?(:\d+)?( [AP]M)?")
_MONTH_NUMBERS = {name[:n]: number for number, name in enumerate(MONTHS, 1) for n in (3, 4, 9)}
"""Each month's number, by its name in full or cut short, as in `sep` and `sept`."""
_CLOCK = r"(?:,? (?P<hour>\d\d?)(?P<rest>:\d\d[:.\d]*) ?(?P<half>[AP]M)?(?P<zone>.*))?"
_DAY_FIRST, _MONTH_FIRST = [
    re.compile(rf"(?:[a-z]{{3,9}}, )?{day_and_month}(?P<year>\d{{4}}){_CLOCK}", re.IGNORECASE)
    for day_and_month in (
        r"(?P<day>\d\d?)[- /](?P<month>[a-z]{3,9})\.?[- /]",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? ",
    )
]
_EXCEL_DAYS = range(61, 132_000)
"""From March 1900, before which Excel counts a leap day that never was, to the year 2261."""
_LIKE_EXCEL = range(32_874, 54_789)  # 1990 to 2049; counted from 1970, they begin in 2060.


def _plain_number(cell: Any) -> float | None:
    is_number = isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool)
    return float(cell) if is_number or spells_number(cell) else None


class TimeReader:
    """Reads one column of times, chunk after chunk. Its first time fixes its `scale`.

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
        self._is_excel = time_format == EXCEL
        self._pattern = None if self._unit or self._is_excel else time_format
        self._gaps = {*USUAL_MISSING, *missing.words, *missing.numbers, "NaT"}
        self._number = number

    def read_one(self, cell: object, *, local: bool = False) -> Any:
        """Return one time, or None for a gap. Plain ISO 8601 is spared the cost of pandas."""
        if isinstance(cell, list | dict):
            raise InputError(f"{self.name!r} must be a time, not a {type(cell).__name__}")
        may_be_plain = type(cell) is str and not self._pattern and cell not in self._gaps
        if may_be_plain and (parsed := _parse_plain_iso(str(cell), local)):
            time, self.scale = parsed
            return time
        times = self.read(pd.Series([cell], dtype=object), None, local=local)
        if times is None or self.scale is None or times[0] == self.scale.never:
            return None
        return times[0].item()

    def read(self, column: pd.Series, where: Where | None, *, local: bool = False) -> Times | None:
        """Return the times, with `scale.never` for a gap, or None if there have been only gaps.

        With `local`, a time with a zone keeps the hour that its clock showed.
        """
        gaps = column.isna()
        if column.dtype.kind != "M":
            gaps |= column.isin(list(self._gaps))
        rows = np.flatnonzero(~gaps.to_numpy())
        cells = column.iloc[rows] if len(rows) < len(column) else column
        try:
            parsed: ArrayLike = self._parse(cells, local) if len(rows) else []
        except RowError as error:
            place = f"{where(rows[error.row])}, column " if where else ""
            raise InputError(f"{place}{self.name!r}: {error.cause}") from None
        if self.scale is None:
            return None
        times = np.full(len(column), self.scale.never)
        times[rows] = parsed
        return times

    def _parse(self, cells: pd.Series, local: bool) -> ArrayLike:
        """Parse cells of which none is a gap."""
        may_be_numbers = not (self.scale or self._pattern or self._is_excel)
        if may_be_numbers and (first := self._number(cells.iloc[0])) is not None:
            self.scale = TimeScale(dates=False, unit=self._unit)
            _warn_of_excel(self.name, first, self._unit)
        if self.scale and not self.scale.dates:
            return self._parse_numbers(cells, local)
        dates, zoned = self._to_dates(cells, local)
        _refuse(cells, ~dates.between(_EARLIEST, _LATEST), self._why_unreadable)
        self.scale = self.scale or TimeScale(dates=True, zoned=bool(zoned[0]))
        has = "no time zone" if self.scale.zoned else "a time zone"
        advice = "unlike the times before it; write a zone on all of them, or on none"
        _refuse(cells, zoned != self.scale.zoned, lambda cell: f"{cell!r} has {has}, {advice}")
        return np.asarray(dates.dt.tz_localize(None), "M8[ns]").view(np.int64)

    def _parse_numbers(self, cells: pd.Series, local: bool) -> Floats:
        parsed = cells if cells.dtype.kind in "fiu" else map(self._number, cells)
        times = np.array(list(parsed), np.float64)
        problem = "is not a number, as the times before it are"
        _refuse(cells, ~np.isfinite(times), lambda cell: f"{cell!r} {problem}")
        if local and self._unit:  # Then they are to be shown as dates.
            seconds = times * self._unit
            outside = (seconds < _EARLIEST.timestamp()) | (seconds > _LATEST.timestamp())
            unit = option("time_format")
            _refuse(cells, outside, lambda cell: f"{cell!r} is no date in the unit of {unit}")
        return times

    def _to_dates(self, cells: pd.Series, local: bool) -> tuple[pd.Series, Flags]:
        """Return dates in UTC, with NaT for an unreadable one, and which of them had a zone."""
        if self._is_excel and cells.dtype.kind != "M":
            converted = [_from_excel(cell, self._number(cell)) for cell in cells.tolist()]
            cells = pd.Series(converted, dtype=object)
        if not self._pattern:
            cells = _cast_by_arrow(cells)
        if cells.dtype.kind == "M" and not isinstance(cells.dtype, pd.ArrowDtype):
            zoned = np.full(len(cells), cells.dt.tz is not None)
            if cells.dt.tz is not None and not local:
                return cells.dt.tz_convert("UTC"), zoned
            return cells.dt.tz_localize(None).dt.tz_localize("UTC"), zoned
        texts = _as_texts(cells)
        if not self._pattern:
            return _parse_iso(texts, local)
        has_zone = "%z" in self._pattern.lower()
        dates = _to_datetime(pd.Series(texts, dtype=object), self._pattern, local and has_zone)
        zoned = np.full(len(texts), has_zone)
        # One pattern serves all of a log's columns, but typed dates and plain ISO 8601 need none.
        may_be_iso = dates.isna().all() and not self._pattern.startswith("%Y-%d")
        exempt = np.array([isinstance(cell, date) for cell in cells.tolist()])
        exempt |= may_be_iso and all(map(_PLAIN_ISO.fullmatch, texts))
        if not exempt.any():
            return dates, zoned
        iso_dates, iso_zoned = _parse_iso(texts, local)
        return iso_dates.dt.as_unit("us").where(exempt, dates), np.where(exempt, iso_zoned, zoned)

    def _why_unreadable(self, cell: object) -> str:
        text = str(cell).strip()
        if re.match(r"\d{4}-", text) and not _EARLIEST.year <= int(text[:4]) < _LATEST.year:
            return (
                f"{text!r} is outside the years 1678 to 2261; if it stands for no time, "
                f"say {option('missing', [text])}"
            )
        if says_total(text):
            return f"{text!r} is no time; leave out a row of totals with {option('skip_lines')}"
        if self._pattern:
            return f"{text!r} does not match {option('time_format', self._pattern)}"
        if match := _YEAR_LAST.fullmatch(text):
            return _suggest_patterns(match)
        return (
            f"{text!r} is not an ISO 8601 time, such as 2024-01-31 18:30; give its pattern, "
            f"as in {option('time_format', '%d %b %Y %H:%M')}"
        )


def _refuse(cells: pd.Series, wrong: ArrayLike, describe: Callable[[object], str]) -> None:
    """Refuse the first of the cells that are marked as wrong, if any is."""
    if np.any(wrong):
        position = int(np.argmax(wrong))
        (cell,) = cells.iloc[position : position + 1].tolist()  # This gives a built-in value.
        raise RowError(position, InputError(describe(cell)))


def _suggest_patterns(match: re.Match[str]) -> str:
    """Say which patterns would read a date such as `01/02/2024 9:30`."""
    text, (mark, year, minutes, seconds, half) = match[0], match.groups()
    rest = "%Y" if len(year) == 4 else "%y"
    if minutes:
        rest += " %I:%M" if half else " %H:%M"
    rest += (":%S" if seconds else "") + (" %p" if half else "")
    day_first = option("time_format", mark.join(["%d", "%m", rest]))
    month_first = option("time_format", mark.join(["%m", "%d", rest]))
    first, second = map(int, text.split(mark)[:2])
    if first > 12 or second > 12:
        advice = f"needs its pattern; say {day_first if first > 12 else month_first}"
    else:
        advice = f"is ambiguous; say {day_first} if the day comes first, or {month_first}"
    return f"the date {text!r} {advice}"


def _cast_by_arrow(cells: pd.Series) -> pd.Series:
    """Read text that Arrow holds without making a Python string of each, if all is plain ISO."""
    if getattr(cells.dtype, "storage", None) == "pyarrow" and cells.dtype.kind in "OU":
        with contextlib.suppress(ValueError):
            return pd.Series(cells.astype("timestamp[ns][pyarrow]").to_numpy("M8[ns]"))
    return cells


def _as_texts(cells: pd.Series) -> list[str]:
    if cells.dtype.kind == "f" and (cells % 1 == 0).all():  # Such as 20240131, beside a gap.
        cells = cells.astype(np.int64)
    return list(map(str.strip, map(str, cells.tolist())))


def _parse_iso(texts: list[str], local: bool) -> tuple[pd.Series, Flags]:
    """Parse ISO 8601, or times that name their month. Return them, and which had a zone."""
    texts = [text if text[:4].isdigit() else _as_iso(text) for text in texts]
    cells = pd.Series(texts, dtype=object)
    zoned = np.zeros(len(texts), np.bool_)
    joined = "".join(texts)  # Searching one string is far quicker than searching each.
    if joined.count("-") != 2 * len(texts) or any(sign in joined for sign in "zZ+U"):
        zoneless = cells.str.replace(_ZONE, r"\1", regex=True)
        zoned = (zoneless != cells).to_numpy()
        cells = zoneless if local else cells.str.replace(" UTC", "Z")
    return _to_datetime(cells, "ISO8601"), zoned


def _to_datetime(cells: pd.Series, pattern: str, drop_zones: bool = False) -> pd.Series:
    """Have pandas parse text as dates in UTC, with NaT for any that does not match."""
    joined = "".join(cells.tolist())
    if "now" in joined or "today" in joined:  # pandas would read the clock.
        cells = cells.mask(cells.isin(["now", "today"]))
    try:
        if drop_zones:  # pandas keeps the zones only if it is given one at a time.
            times = (pd.to_datetime(cell, format=pattern, errors="coerce") for cell in cells)
            return pd.to_datetime(pd.Series([time.tz_localize(None) for time in times]), utc=True)
        return pd.to_datetime(cells, format=pattern, utc=True, errors="coerce", cache=False)
    except (ValueError, re.error) as error:
        raise InputError(f"{option('time_format', pattern)} cannot be used: {error}") from None


def _parse_plain_iso(text: str, local: bool) -> tuple[int, TimeScale] | None:
    """Return a time and its scale without pandas, if the text is the usual form of ISO 8601."""
    if not _PLAIN_ISO.fullmatch(text):
        return None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    elapsed, offset = time.replace(tzinfo=None) - _EPOCH, time.utcoffset()
    if offset and not local:
        elapsed -= offset
    return 1000 * (elapsed // _MICROSECOND), TimeScale(dates=True, zoned=offset is not None)


def _from_excel(cell: object, days: float | None) -> object:
    """Turn a cell that holds a day number into a time, to the second. Any other stays as it is."""
    if days is None:
        return cell
    if not _EXCEL_DAYS.start <= days < _EXCEL_DAYS.stop:
        return "no day of Excel's"
    return _EPOCH + timedelta(seconds=round((days - EXCEL_1970) * UNITS["d"]))


def _warn_of_excel(name: FeatureName, first: float, unit: float | None) -> None:
    if unit == UNITS["d"] and _LIKE_EXCEL.start <= first < _LIKE_EXCEL.stop:
        warn(
            f"column {name!r} is read as days since 1970, but looks like Excel's day numbers, "
            f"whose weekdays would then be wrong; if so, say {option('time_format', EXCEL)}"
        )


def _as_iso(text: str) -> str:
    """Write a time such as `1 Dec 2010 08:26` in ISO 8601. Any other text stays as it is."""
    match = _DAY_FIRST.fullmatch(text) or _MONTH_FIRST.fullmatch(text)
    if not match or (month := _MONTH_NUMBERS.get(match["month"].lower())) is None:
        return text
    day = f"{match['year']}-{month:02}-{int(match['day']):02}"
    if match["hour"] is None:
        return day
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    return f"{day} {hour:02}{match['rest']}{match['zone'].strip().replace('GMT', 'Z')}"
