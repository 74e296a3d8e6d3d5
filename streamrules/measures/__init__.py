"""Measures that the evaluators and the service share. One that is undefined is NaN."""

import math
from typing import Any


def ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else math.nan


def without_nan(value: Any) -> Any:
    """Prepare measures for JSON, where an undefined one is null."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
