"""Reading and writing lengths that are given in rows or in time, such as `1000` and `"7d"`."""

import math
import re
from datetime import timedelta
from typing import Any

from streamrules import arguments
from streamrules.errors import InputError, option

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "min": 60, "s": 1, "ms": 1e-3, "us": 1e-6}
UNITS = {**_SECONDS, "ns": 1e-9}
"""The seconds in each unit that `time_format` may state for plain numbers."""
_WORDS = {"week": "w", "day": "d", "hour": "h", "minute": "min", "second": "s", "sec": "s"}
_SPELLINGS = {unit: unit for unit in _SECONDS} | _WORDS | {f"{w}s": u for w, u in _WORDS.items()}
_PART = re.compile(r"(\d{1,18}(?:\.\d+)?) ?([a-z]+) ?")
_LONGEST = timedelta(days=36_525)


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


def exact(duration: timedelta) -> str:
    """Write a duration without rounding, in the largest unit up to days that divides it."""
    units = {unit: timedelta(seconds=_SECONDS[unit]) for unit in list(_SECONDS)[1:]}
    unit = next(unit for unit in units if not duration % units[unit]) if duration else "s"
    return f"{duration // units[unit]}{unit}"


def spelled(seconds: float, digits: int = 0) -> str:
    """Write a duration for a reader, in the largest unit that it has two of, rounded up."""
    unit = next((u for u in ("d", "h", "min", "s") if seconds >= 2 * _SECONDS[u]), "ms")
    return f"{math.ceil(seconds / _SECONDS[unit] * 10**digits) / 10**digits:g}{unit}"
