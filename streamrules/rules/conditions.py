"""Tests on one feature."""

import enum
import functools
from dataclasses import dataclass
from typing import Any

from streamrules.data.float32 import reach
from streamrules.data.meaning import is_blank, number_in, same
from streamrules.data.values import FeatureName, Row, is_missing, spell
from streamrules.pickling import picklable


@picklable
class Operator(enum.StrEnum):
    """How a condition compares a feature with its value."""

    AT_MOST = "<="
    ABOVE = ">"
    AT_LEAST = ">="
    EQUALS = "="
    ONE_OF = "in"
    MISSING = "is missing"
    PRESENT = "is not missing"


BOUNDS = (Operator.AT_MOST, Operator.ABOVE, Operator.AT_LEAST)


@picklable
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
        """Tell whether a row passes this test."""
        if self.operator in BOUNDS:
            number = number_in(x, self.feature)
            if self.operator is Operator.AT_LEAST:
                return bool(number >= self.value)
            cut = reach(self.value)
            return number > cut if self.operator is Operator.ABOVE else number <= cut
        value = x.get(self.feature)
        if self.operator is Operator.EQUALS:
            return not is_missing(value) and same(value, self.value)
        if self.operator in (Operator.MISSING, Operator.PRESENT):
            return is_blank(value) == (self.operator is Operator.MISSING)
        return not is_missing(value) and any(same(value, own) for own in self.categories)

    @property
    def categories(self) -> tuple[Any, ...]:
        """The values that a test of equality lets through."""
        return tuple(self.value) if self.operator is Operator.ONE_OF else (self.value,)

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
