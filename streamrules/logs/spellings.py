"""Two ways of writing a time that need no pattern: Excel's day numbers, and names of months.

The SQL export shares these constants, so pandas is not imported here.
"""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

from streamrules.data.durations import UNITS
from streamrules.data.values import FeatureName
from streamrules.errors import option, warn

EXCEL = "excel"
"""The `time_format` of a spreadsheet's day numbers."""
EXCEL_1970 = 25_569
"""Excel's number for the first day of 1970."""
_EXCEL_DAYS = range(61, 132_000)
"""From March 1900, before which Excel counts a leap day that never was, to the year 2261."""
_LIKE_EXCEL = range(32_874, 54_789)  # 1990 to 2049; counted from 1970, they begin in 2060.
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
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


def from_excel(cells: Iterable[Any], number: Callable[[Any], float | None]) -> list[Any]:
    """Turn day numbers into times, to the second. Other cells stay as they are."""

    def to_time(cell: Any) -> Any:
        if (days := number(cell)) is None:
            return cell
        if not _EXCEL_DAYS.start <= days < _EXCEL_DAYS.stop:
            return "no day of Excel's"  # Text that is then refused.
        return datetime(1970, 1, 1) + timedelta(seconds=round((days - EXCEL_1970) * UNITS["d"]))

    return list(map(to_time, cells))


def warn_of_excel(name: FeatureName, first: float, unit: float | None) -> None:
    """Warn if a column that is read as days since 1970 starts like Excel's day numbers."""
    if unit == UNITS["d"] and _LIKE_EXCEL.start <= first < _LIKE_EXCEL.stop:
        warn(
            f"column {name!r} is read as days since 1970, but looks like Excel's day numbers, "
            f"whose weekdays would then be wrong; if so, say {option('time_format', EXCEL)}"
        )


def without_month_names(texts: list[str]) -> list[str]:
    """Write times such as `1 Dec 2010 08:26` in ISO 8601. Other texts stay as they are."""
    return [text if text[:4].isdigit() else _as_iso(text) for text in texts]


def _as_iso(text: str) -> str:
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
