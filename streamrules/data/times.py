"""The scale of a log's times: dates, or plain numbers in some unit."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.errors import InputError, option
from streamrules.pickling import picklable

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
        return (
            f"{_described(self)}, but those of the rows {_described(rows)}; "
            "write both in the same way"
        )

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

    def microseconds(self, times: NDArray[Any]) -> NDArray[np.int64]:
        """Return times as whole microseconds. Numbers without a unit are taken for seconds."""
        if self.dates:
            return np.asarray(times, np.int64) // 1000
        rounded = np.rint(times * ((self.unit or 1) * 1e6))
        if (abs(rounded) > _MOST_MICROSECONDS).any():
            raise InputError(
                f"the times are too large to be seconds; state their unit with "
                f"{option('time_format')}"
            )
        return np.asarray(rounded, np.int64)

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
