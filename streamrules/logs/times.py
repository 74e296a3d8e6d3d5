"""Parsing a column of times: ISO 8601, a stated pattern, plain numbers, or typed dates."""

import contextlib
import numbers
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from streamrules.data.meaning import USUAL_MISSING, MissingCodes, says_total, spells_number
from streamrules.data.times import (
    DAY_FIRST,
    EXCEL,
    EXCEL_1970,
    MONTH_FIRST,
    NANOSECONDS_A_DAY,
    SEVERAL_ZONES,
    UNITS,
    TimeScale,
)
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, RowError, option
from streamrules.jit.arrays import Flags, Floats
from streamrules.logs.dates import as_iso, common_zone, is_day, is_year_last, order_shown, zones_in
from streamrules.logs.timing import Times

if TYPE_CHECKING:
    from streamrules.logs.recipe import Recipe

LAST_MOMENT = NANOSECONDS_A_DAY - 1
"""How long after its midnight an outcome counts that has only a date."""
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
_ORDERS = {DAY_FIRST: r"%d[-/.]%m[-/.]%[Yy]", MONTH_FIRST: r"%m[-/.]%d[-/.]%[Yy]"}
_EXCEL_DAYS = range(61, 132_000)
"""From March 1900, before which Excel counts a leap day that never was, to the year 2261."""
_LIKE_EXCEL = range(32_874, 54_789)  # 1990 to 2049; counted from 1970, they begin in 2060.


def _plain_number(cell: Any) -> float | None:
    is_number = isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool)
    return float(cell) if is_number or spells_number(cell) else None


class TimeReader:
    """Reads one column of times, chunk after chunk. Its first time fixes its `scale`.

    `number` reads a cell as a number, or gives None, with the marks that its file uses. Whether a
    date such as `01/12/2010` starts with its day is settled once: by the first cells that are read,
    or else by `look_ahead`, or else by the remembered `order`. `zone` is remembered likewise.
    """

    def __init__(
        self,
        name: FeatureName,
        time_format: str | None,
        missing: MissingCodes,
        number: Callable[[Any], float | None] = _plain_number,
        *,
        order: str | None = None,
        zone: str | None = None,
        look_ahead: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.name = name
        self.scale: TimeScale | None = None
        self.order: str | None = None
        self.zone: str | None = None  # That of all the times so far, or "several".
        self.has_hours = False  # Whether any time so far was not at midnight.
        self._unit = UNITS.get(time_format or "")
        self._is_excel = time_format == EXCEL
        self._are_dates = bool(time_format) and not self._unit
        self._pattern = time_format if "%" in (time_format or "") else None
        self._gaps = {*USUAL_MISSING, *missing.words, *missing.numbers, "NaT"}
        self._number, self._remembered_order, self._look_ahead = number, order, look_ahead
        self._remembered_zone = None if zone == SEVERAL_ZONES else zone

    @classmethod
    def for_recipe(cls, name: FeatureName, recipe: "Recipe") -> Self:
        """Return a reader of times that are spelled as a recipe says."""
        return cls(
            name, recipe.time_format, recipe.codes, order=recipe.date_order, zone=recipe.zone
        )

    def read_one(self, cell: object, *, local: bool = False) -> Any:
        """Return one time, or None for a gap. Plain ISO 8601 is spared the cost of pandas."""
        if isinstance(cell, list | dict):
            raise InputError(f"{self.name!r} must be a time, not a {type(cell).__name__}")
        may_be_plain = type(cell) is str and not self._pattern and cell not in self._gaps
        if may_be_plain and (parsed := _parse_plain_iso(str(cell), local)):
            time, self.scale = parsed
            return time
        self.order = self.order or self._remembered_order  # One date cannot overrule a log.
        times = self.read(pd.Series([cell], dtype=object), None, local=local)
        if times is None or self.scale is None or times[0] == self.scale.never:
            return None
        return times[0].item()

    def read(self, column: pd.Series, where: Where | None, *, local: bool = False) -> Times | None:
        """Return the times, with `scale.never` for a gap, or None if there have been only gaps.

        With `local`, a time with a zone keeps the hour that its clock showed.
        """
        rows = np.flatnonzero(~self._gaps_in(column))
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

    def read_outcomes(
        self, column: pd.Series, where: Where | None, by_day: bool = False
    ) -> Times | None:
        """Read when something became known. A date alone stands for the last moment of its day.

        In a column that is known to go `by_day`, so does any midnight.
        """
        times = self.read(column, where)
        if times is not None and self.scale and self.scale.dates and (by_day or not self._is_excel):
            midnights = np.flatnonzero(times % NANOSECONDS_A_DAY == 0)
            codes, cells = pd.factorize(column.iloc[midnights])
            are_days = np.array([by_day or is_day(cell) for cell in cells], np.bool_)
            times[midnights[are_days[codes]]] += LAST_MOMENT
        return times

    def beside_rows(self, known: Times, scale: TimeScale) -> tuple[Times, TimeScale]:
        """Fit the result of `read_outcomes`, and its scale, to the rows whose times this has read.

        Beside rows that have only dates, a date is its midnight. It is in the zone of the rows.
        """
        if not scale.dates:
            return known, scale
        are_days = known % NANOSECONDS_A_DAY == LAST_MOMENT
        known = known - are_days * (0 if self.has_hours else LAST_MOMENT)
        if self.zone and not scale.zoned and (are_days | (known == scale.never)).all():
            scale = TimeScale(dates=True, zoned=True)
            known[are_days] = self._in_utc(known[are_days]) if are_days.any() else 0
        return known, scale

    def _in_utc(self, clocks: Times) -> Times:
        """Return when the rows' clock showed these times. If it did so twice, take the later."""
        if (zone := common_zone([self.zone, self._remembered_zone])) == SEVERAL_ZONES:
            raise InputError(
                f"{self.name!r} has had several time zones, so it is not known when a day ends; "
                "give each outcome a time and a zone, or write all times as local ones"
            )
        local = pd.DatetimeIndex(clocks.view("M8[ns]"))
        instants = local.tz_localize(zone, np.zeros(len(clocks), np.bool_), "shift_forward")
        return instants.tz_convert(None).to_numpy().view(np.int64)

    def note_zones(self, column: pd.Series) -> None:
        """Update `zone` with further cells of a column whose times have one."""
        if self.zone != SEVERAL_ZONES and len(cells := column[~self._gaps_in(column)]):
            self.zone = common_zone([self.zone, *zones_in(cells)])

    def _gaps_in(self, column: pd.Series) -> Flags:
        gaps = column.isna()
        if column.dtype.kind != "M":
            return (gaps | column.isin(self._gaps)).to_numpy()
        for code in self._gaps:  # A code such as 9999-12-31 also fits typed dates.
            if re.match(r"\d{4}-\d\d-\d\d", str(code)):
                gaps |= column.astype(str).str.fullmatch(_as_typed(str(code)), na=False)
        return gaps.to_numpy()

    def _parse(self, cells: pd.Series, local: bool) -> ArrayLike:
        """Parse cells of which none is a gap."""
        may_be_numbers = not (self.scale or self._are_dates)
        if may_be_numbers and self._number(cells.iloc[0]) is not None:
            self.scale = TimeScale(dates=False, unit=self._unit)
        if self.scale and not self.scale.dates:
            return self._parse_numbers(cells, local)
        dates, zoned = self._to_dates(cells, local)
        _refuse(cells, ~dates.between(_EARLIEST, _LATEST), self._why_unreadable)
        self.scale = self.scale or TimeScale(dates=True, zoned=bool(zoned[0]))
        has = "no time zone" if self.scale.zoned else "a time zone"
        advice = "unlike the times before it; write a zone on all of them, or on none"
        _refuse(cells, zoned != self.scale.zoned, lambda cell: f"{cell!r} has {has}, {advice}")
        if self.scale.zoned:
            self.note_zones(cells)
        times = np.asarray(dates.dt.tz_localize(None), "M8[ns]").view(np.int64)
        self.has_hours = self.has_hours or bool((times % NANOSECONDS_A_DAY).any())
        return times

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
            if self._unit == UNITS["d"] and _LIKE_EXCEL.start <= times[0] < _LIKE_EXCEL.stop:
                advice = f"if it is one of Excel's day numbers, say {option('time_format', EXCEL)}"
                raise RowError(0, InputError(f"day {times[0]:g} from 1970 is after 2059; {advice}"))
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
            if not self.order and is_year_last(texts[0]):
                self.order = order_shown(cells) or self._look_ahead() or self._remembered_order
            return _parse_iso(texts, local, self.order)
        has_zone = "%z" in self._pattern.lower()
        dates = _to_datetime(pd.Series(texts, dtype=object), self._pattern, local and has_zone)
        zoned = np.full(len(texts), has_zone)
        # One pattern serves all of a log's columns, but typed dates and plain ISO 8601 need none,
        # and a column of dates alone needs only its order.
        fitting = (order for order, start in _ORDERS.items() if re.match(start, self._pattern))
        order = next(fitting, None)
        exempt = np.array([isinstance(cell, date) for cell in cells.tolist()])
        if dates.isna().all() and not self._pattern.startswith("%Y-%d"):
            plain = (as_iso(text, order) if is_day(text) else text for text in texts)
            exempt |= all(map(_PLAIN_ISO.fullmatch, plain))
        if not exempt.any():
            return dates, zoned
        iso_dates, iso_zoned = _parse_iso(texts, local, order)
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
        if self.order and is_year_last(text):
            first = "day" if self.order == DAY_FIRST else "month"
            return f"{text!r} is no date if the {first} comes first, as it does in the others"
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


def _as_typed(code: str) -> str:
    """Return a regular expression for a date as pandas may show it: with or without midnight."""
    return re.escape(code.removesuffix(" 00:00:00")) + r"( 00:00:00)?(\.0+)?(\+00:00)?"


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


def _parse_iso(texts: list[str], local: bool, order: str | None) -> tuple[pd.Series, Flags]:
    """Parse ISO 8601, or what `as_iso` turns into that. Return them, and which had a zone."""
    texts = [text if text[:4].isdigit() else as_iso(text, order) for text in texts]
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
