"""Tests on one feature."""

import enum
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamrules.rules.values import FeatureName, Row, is_missing, spell


class Operator(enum.StrEnum):
    """How a condition compares a feature with its value."""

    AT_MOST = "<="
    ABOVE = ">"
    AT_LEAST = ">="
    EQUALS = "="
    ONE_OF = "in"
    MISSING = "is missing"
    PRESENT = "is not missing"


_TESTS: dict[Operator, Callable[[Any, Any], Any]] = {
    Operator.AT_MOST: operator.le,
    Operator.ABOVE: operator.gt,
    Operator.AT_LEAST: operator.ge,
    Operator.EQUALS: operator.eq,
    Operator.ONE_OF: lambda value, allowed: value in allowed,
    Operator.MISSING: lambda *_: False,
    Operator.PRESENT: lambda *_: True,
}
_BOUNDS = (Operator.AT_MOST, Operator.ABOVE, Operator.AT_LEAST)


@dataclass(frozen=True, slots=True)
class Condition:
    """A test on one feature. A missing value fails every test but `is missing`.

    >>> adult = Condition("age", Operator.ABOVE, 17.0)
    >>> str(adult), adult.holds({"age": 30}), adult.holds({})
    ('age > 17', True, False)
    """

    feature: FeatureName
    operator: Operator
    value: Any = None

    def holds(self, x: Row) -> bool:
        value: Any = x.get(self.feature)
        if is_missing(value):
            return self.operator is Operator.MISSING
        if self.operator in _BOUNDS:
            value = float(value)  # As the learners do: a float32 would round the bound instead.
        return bool(_TESTS[self.operator](value, self.value))

    def __str__(self) -> str:
        test = f"{spell(self.feature)} {self.operator}"
        if self.operator is Operator.ONE_OF:
            return f"{test} ({', '.join(map(spell, self.value))})"
        return test if self.value is None else f"{test} {spell(self.value)}"


def conjunction(conditions: tuple[Condition, ...]) -> str:
    """Join conditions with AND, showing two bounds on one feature as a range."""
    # True == 1 to a cache, yet they are spelled differently.
    return _conjunction(conditions, tuple([isinstance(c.value, bool) for c in conditions]))


@functools.lru_cache(maxsize=4096)
def _conjunction(conditions: tuple[Condition, ...], _booleans: tuple[bool, ...]) -> str:
    lower = {c.feature: c for c in conditions if c.operator in (Operator.ABOVE, Operator.AT_LEAST)}
    upper = {c.feature: c for c in conditions if c.operator is Operator.AT_MOST}
    parts = []
    for condition in conditions:
        low, high = lower.get(condition.feature), upper.get(condition.feature)
        in_range = low and high and condition in (low, high)
        parts.append(_range(low, high) if low and high and in_range else str(condition))
    return " AND ".join(dict.fromkeys(parts))


def _range(low: Condition, high: Condition) -> str:
    if low.operator is Operator.AT_LEAST and low.value == high.value:
        return f"{spell(low.feature)} = {spell(low.value)}"
    return f"{spell(low.value)} {'<' if low.operator is Operator.ABOVE else '<='} {high}"
