"""The names of derived features."""

from collections.abc import Iterable

from streamrules.data.values import FeatureName

CALENDAR_PARTS = ("hour", "weekday", "month")
RATE_WINDOWS = (3, 30, 300)
HISTORY_PARTS = ("rows", "rows_1d", "rows_30d", "days_since", *(f"rate_{n}" for n in RATE_WINDOWS))


def calendar_names(column: FeatureName) -> list[str]:
    return [f"{column}_{part}" for part in CALENDAR_PARTS]


def history_names(key: FeatureName) -> list[str]:
    return [f"{key}_{part}" for part in HISTORY_PARTS]


def running_counts(keys: Iterable[FeatureName]) -> tuple[str, ...]:
    """Return the history features that only ever grow."""
    return tuple(f"{key}_rows" for key in keys)
