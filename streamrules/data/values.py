"""The types of labels, features and rows, and how single values are compared and written."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

FeatureName: TypeAlias = Hashable
Label: TypeAlias = Any
"""A class: text, a boolean or a number."""
Row: TypeAlias = Mapping[Any, Any]
"""One row's features by name, which River calls `x`."""


def is_missing(value: object) -> bool:
    """Tell whether a value is None, NaN, or pandas' NA or NaT."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA refuses to be true or false.
        return True
    except ValueError:  # So does an array, which is not missing.
        return False


def format_value(value: object) -> str:
    """Write a name or a value for display, exactly and on one line.

    >>> [format_value(value) for value in (2.0, 0.125, "cook", " cook")]
    ['2', '0.125', 'cook', "' cook'"]
    """
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    text = str(value)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def first_largest(values: Sequence[float]) -> int:
    """Return the position of the maximum; the earliest wins a tie."""
    return max(range(len(values)), key=values.__getitem__)


def softmax(scores: Sequence[float]) -> tuple[float, ...]:
    """Turn scores into probabilities, each in proportion to its score's exponential."""
    top = max(scores)
    powers = [math.exp(score - top) for score in scores]
    total = sum(powers)
    return tuple(power / total for power in powers)


def display_order(labels: Sequence[Label]) -> list[int]:
    """Return the positions of the labels as a reader expects them: numbers rising, then text."""
    return sorted(range(len(labels)), key=lambda i: (isinstance(labels[i], str), labels[i]))


def format_measure(number: float) -> str:
    """Write a measure rounded to the digits that matter, whatever its size. NaN is left blank.

    >>> [format_measure(number) for number in (0.73219, 0.00012345, 25.0, 12.345, 123456.7)]
    ['0.732', '0.000123', '25', '12.35', '123,457']
    """
    if number != number:
        return ""
    if not 1e-9 <= abs(number) < 1e15:
        return f"{number:.3g}"
    if number % 1 == 0:
        return f"{number:,.0f}"
    whole_digits = math.floor(math.log10(abs(number))) + 1
    significant = 4 if whole_digits > 0 else 3
    return f"{number:,.{max(significant - whole_digits, 0)}f}"
