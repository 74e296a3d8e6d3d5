"""How dates are spelled: the order of day and month, the names of months, and zones."""

import re
from collections.abc import Iterable

import pandas as pd

from streamrules.data.times import DAY_FIRST, MONTH_FIRST, MONTHS, SEVERAL_ZONES, UTC_ZONE

_CLOCK = r"(?:,? +(?P<hour>\d\d?)(?P<rest>:\d\d[:.\d]*) ?(?P<half>[AP]M)?(?P<zone>.*))?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_IN_FIGURES = {
    DAY_FIRST: re.compile(rf"(?P<day>\d\d?)([-/.])(?P<month>\d\d?)\2{_YEAR}{_CLOCK}", re.I),
    MONTH_FIRST: re.compile(rf"(?P<month>\d\d?)([-/.])(?P<day>\d\d?)\2{_YEAR}{_CLOCK}", re.I),
}
_IN_WORDS = [
    re.compile(rf"(?:[a-z]{{3,9}}, )?{day_and_month}(?P<year>\d{{4}}){_CLOCK}", re.I)
    for day_and_month in (
        r"(?P<day>\d\d?)[- /](?P<month>[a-z]{3,9})\.?[- /]",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? ",
    )
]
_MONTH_NUMBERS = {name[:n]: str(i) for i, name in enumerate(MONTHS, 1) for n in (3, 4, 9)}
"""Each month's number, by its name in full or cut short, as in `sep` and `sept`."""
_ZONE = re.compile(r"(?:z|utc|gmt|(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)$", re.I)


def is_year_last(text: str) -> bool:
    """Tell whether a text is a date such as `01/12/2010`, which needs an order to be read."""
    return bool(_IN_FIGURES[DAY_FIRST].fullmatch(text))


def order_shown(cells: pd.Series) -> str | None:
    """Return whether the day or the month comes first, if a date such as `25/12/2010` shows it."""
    days = {cell.strip().partition(" ")[0] for cell in cells.tolist() if isinstance(cell, str)}
    matches = filter(None, (_IN_FIGURES[DAY_FIRST].match(day) for day in days))
    dates = [match.group("day", "month", "year") for match in matches]
    firsts, lasts = {int(date[0]) for date in dates}, {int(date[2]) for date in dates}
    # 25/12/10 might begin with its year, unless its first part changes as a day does.
    ends_in_year = max(lasts, default=0) > 31 or len(firsts) > max(len(lasts), 2)
    n_day_first = sum(int(second) <= 12 < int(first) for first, second, _ in dates)
    n_month_first = sum(int(first) <= 12 < int(second) for first, second, _ in dates)
    if n_day_first > n_month_first:  # A date of the rarer kind is then refused.
        return DAY_FIRST if ends_in_year else None
    return MONTH_FIRST if n_month_first else None


def as_iso(text: str, order: str | None) -> str:
    """Write `1 Dec 2010 08:26`, or `1/12/10` in a known order, in ISO 8601. Other text stays."""
    match = _IN_FIGURES[order].fullmatch(text) if order else None
    if not (match := match or _IN_WORDS[0].fullmatch(text) or _IN_WORDS[1].fullmatch(text)):
        return text
    year, month = match["year"], _MONTH_NUMBERS.get(match["month"].lower(), match["month"])
    century = "" if len(year) == 4 else "20" if year < "69" else "19"  # As in `strptime`.
    day = f"{century}{year}-{month:0>2}-{match['day']:0>2}"
    if match["hour"] is None:
        return day
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    return f"{day} {hour:02}{match['rest']}{match['zone'].strip().replace('GMT', 'Z')}"


def is_day(cell: object) -> bool:
    """Tell whether a cell that has been read as a date states no time of day."""
    text = str(cell)
    return ":" not in text and sum(map(str.isdigit, text)) <= len("20101225")


def zones_in(cells: pd.Series) -> set[str]:
    """Name the zones of times that have one, as in "UTC", "+01:00" or "Europe/Paris"."""
    if zone := getattr(cells.dtype, "tz", None):
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
            return {name}
        cells = cells.iloc[[0, -1]]  # Its offset is fixed.
    endings = {str(cell).rstrip()[-len("+01:00") :] for cell in cells.tolist()}
    return set(map(_zone_at_end, endings))


def _zone_at_end(text: str) -> str:
    if not (match := _ZONE.search(text)):
        return SEVERAL_ZONES
    offset = f"{match['hours'] or '':0>2}:{match['minutes'] or '00'}"
    return UTC_ZONE if offset == "00:00" else match["sign"] + offset


def common_zone(zones: Iterable[str | None]) -> str | None:
    """Return the one zone among these, or "several", or None if there is none."""
    distinct = set(filter(None, zones))
    return SEVERAL_ZONES if len(distinct) > 1 else next(iter(distinct), None)
