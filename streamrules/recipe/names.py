"""The names of derived features."""

from streamrules.values import FeatureName

CALENDAR_PARTS = ("hour", "weekday", "month")


def calendar_names(column: FeatureName) -> list[str]:
    return [f"{column}_{part}" for part in CALENDAR_PARTS]
