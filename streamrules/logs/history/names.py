"""The names of the history features, and the windows that they cover."""

from streamrules.data.values import FeatureName

RATE_WINDOWS = (3, 30, 300)
"""The numbers of a key's latest outcomes that are averaged."""
HISTORY_PARTS = ("rows", "rows_1d", "rows_30d", "days_since", *(f"rate_{n}" for n in RATE_WINDOWS))
DAY = 86_400_000_000
"""A day in microseconds."""


def history_names(column: FeatureName) -> list[str]:
    """Return the names of the history features of a key column."""
    return [f"{column}_{part}" for part in HISTORY_PARTS]
