"""Checks on arguments. Each returns the value, or raises an error that names the argument."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from streamrules.errors import InputError, listing

_T = TypeVar("_T")


def whole(name: str, value: object, minimum: int = 0, maximum: int = 2**62) -> int:
    """Accept a whole number from `minimum` to `maximum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")
    if int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {value!r}")
    return int(value)


def optional_whole(name: str, value: object, minimum: int = 0) -> int | None:
    """Accept None, or a whole number of at least `minimum`."""
    return None if value is None else whole(name, value, minimum)


def is_finite_number(value: object) -> bool:
    """Tell whether a value is a real number that a float can hold."""
    try:
        return isinstance(value, numbers.Real) and math.isfinite(value)
    except OverflowError:  # An integer of hundreds of digits.
        return False


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Accept a finite number from `low` to `high`; with `above`, not `low` itself."""
    if isinstance(value, bool) or not is_finite_number(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high or (above and value == low):
        allowed = f"above {low:g}" if above else f"at least {low:g}"
        if high < math.inf:
            allowed = f"{allowed} and at most {high:g}" if above else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be {allowed}, not {value!r}")
    return float(value)


def one_of(name: str, value: _T, *choices: str) -> _T:
    """Accept one of the choices."""
    if value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}, not {value!r}")
    return value


def flag(name: str, value: object) -> bool:
    """Accept True or False."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}")
    return value


def names(name: str, value: object) -> list[Any] | None:
    """Accept None, one name, or a collection of distinct names."""
    if value is None:
        return None
    if isinstance(value, str):
        return [value]
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise InputError(f"{name} must be a list, not {value!r}")
    items = [item.item() if hasattr(item, "item") else item for item in value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"{name} must hold text or numbers, not {value!r}")
    if len(set(items)) < len(items):
        raise InputError(f"{name} names something twice: {listing(items)}")
    return items


def check_range(name: str, values: Any, stop: int, start: int = 0) -> None:
    """Refuse saved counts or positions that a kernel could not safely index with."""
    import numpy as np

    array = np.asarray(values)
    if not ((start <= array) & (array < stop)).all():
        raise ValueError(f"{name!r} holds a value outside the range from {start} to {stop - 1}")
