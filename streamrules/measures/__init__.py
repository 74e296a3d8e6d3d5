"""The measures and findings that the evaluators and the service share. An undefined one is NaN."""

import math
from typing import Any


def ratio(part: float, whole: float) -> float:
    """Divide, or return NaN if there is no whole."""
    return part / whole if whole > 0 else math.nan


def without_nan(document: dict[str, Any]) -> dict[str, Any]:
    """Prepare measures for JSON, where an undefined one is null, however deep it lies."""
    return {key: _or_null(member) for key, member in document.items()}


def _or_null(member: object) -> object:
    if isinstance(member, dict):
        return without_nan(member)
    if isinstance(member, list):
        return [_or_null(element) for element in member]
    return None if isinstance(member, float) and not math.isfinite(member) else member
