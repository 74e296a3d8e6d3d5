"""Helpers for labels and feature values: what counts as missing, and how each is written."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

FeatureName: TypeAlias = Hashable
Label: TypeAlias = Any
"""A class: text, a boolean or a number."""
Row: TypeAlias = Mapping[Any, Any]


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN, or pandas' NA or NaT."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA refuses to be true or false.
        return True
    except ValueError:  # So does an array, which is not missing.
        return False


def spell(value: Any) -> str:
    """Write a name or value on one line, without rounding it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    text = str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def first_largest(values: Sequence[float]) -> int:
    """Return the position of the maximum; the earliest wins a tie."""
    return max(range(len(values)), key=values.__getitem__)


def softmax(scores: Sequence[float]) -> tuple[float, ...]:
    top = max(scores)
    powers = [math.exp(score - top) for score in scores]
    total = sum(powers)
    return tuple(power / total for power in powers)


def display_order(labels: Sequence[Label]) -> list[int]:
    """Return the positions of the labels as a reader expects them: numbers rising, then text."""
    return sorted(range(len(labels)), key=lambda i: (isinstance(labels[i], str), labels[i]))
