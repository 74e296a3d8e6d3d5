"""One rule."""

import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamrules.data.float32 import reach
from streamrules.data.meaning import is_blank, number_in, position_of, quantity, same
from streamrules.data.values import FeatureName, Row, is_missing, softmax, spell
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


FARTHEST = 1e6
"""Naive Bayes counts a value as at most this many deviations from a mean, so sums stay finite."""


@picklable
@dataclass(frozen=True, slots=True)
class Distribution:
    """Class probabilities that are the same for every covered row."""

    probabilities: tuple[float, ...]

    @classmethod
    def of(cls, counts: Sequence[float]) -> "Distribution":
        """Return the shares of class counts, which are equal if there are none."""
        total = sum(counts)
        return cls(tuple([count / total if total > 0 else 1 / len(counts) for count in counts]))

    def given(self, x: Row) -> tuple[float, ...]:
        return self.probabilities


@picklable
@dataclass(frozen=True, slots=True)
class Gaussian:
    """A numeric feature's mean and standard deviation in each class."""

    feature: FeatureName
    means: tuple[float, ...]
    deviations: tuple[float, ...]

    def log_likelihoods(self, value: Any) -> tuple[float, ...] | None:
        if math.isnan(value := quantity(value, f"feature {self.feature!r}")):
            return None
        return tuple(
            -0.5 * min(abs(value - mean) / deviation, FARTHEST) ** 2 - math.log(deviation)
            for mean, deviation in zip(self.means, self.deviations, strict=True)
        )


@picklable
@dataclass(frozen=True, slots=True)
class Frequencies:
    """The likelihood of each known category in each class. Other categories say nothing."""

    feature: FeatureName
    categories: tuple[Any, ...]
    likelihoods: tuple[tuple[float, ...], ...]

    def log_likelihoods(self, value: Any) -> tuple[float, ...] | None:
        if (place := position_of(value, self.categories)) is None:
            return None
        return tuple(map(math.log, self.likelihoods[place]))


@picklable
@dataclass(frozen=True, slots=True)
class NaiveBayes:
    """Class probabilities that naive Bayes adjusts to the features of each covered row."""

    probabilities: tuple[float, ...]
    evidence: tuple[Gaussian | Frequencies, ...]

    def given(self, x: Row) -> tuple[float, ...]:
        scores = [math.log(prior) if prior > 0 else -math.inf for prior in self.probabilities]
        for model in self.evidence:
            value = x.get(model.feature)
            if not is_missing(value) and (terms := model.log_likelihoods(value)):
                scores = [score + term for score, term in zip(scores, terms, strict=True)]
        return softmax(scores)


@picklable
@dataclass(frozen=True, slots=True)
class Slope:
    """How many `unit`s a number, held between `low` and `high`, lies above `centre`."""

    feature: FeatureName
    low: float
    high: float
    centre: float
    unit: float

    def units(self, x: Row) -> float:
        if math.isnan(value := number_in(x, self.feature)):
            return 0.0
        return (min(max(value, self.low), self.high) - self.centre) / self.unit

    def __str__(self) -> str:
        return (
            f"{spell(self.feature)}, per {spell(self.unit)} above {spell(self.centre)}"
            f" (from {spell(self.low)} to {spell(self.high)})"
        )


@picklable
@dataclass(frozen=True, slots=True)
class Points:
    """Points for each of a card's scores; with a slope, points per unit."""

    points: tuple[float, ...]
    slope: Slope | None = None

    def given(self, x: Row) -> tuple[float, ...]:
        if self.slope is None:
            return self.points
        units = self.slope.units(x)
        return tuple([units * points for points in self.points])


Outcome = Distribution | NaiveBayes | Points


@picklable
@dataclass(frozen=True, slots=True)
class Rule:
    """If all `conditions` hold, then `outcome`. `support` is the share of rows that it covers.

    >>> from streamrules.rules import Distribution, Operator
    >>> rule = Rule((Condition("age", Operator.ABOVE, 60.0),), Distribution((0.2, 0.8)), 0.1)
    >>> str(rule), rule.covers({"age": 70})
    ('IF age > 60', True)
    """

    conditions: tuple[Condition, ...]
    outcome: Outcome
    support: float | None = None

    @property
    def slope(self) -> Slope | None:
        return self.outcome.slope if isinstance(self.outcome, Points) else None

    @property
    def features(self) -> tuple[FeatureName, ...]:
        """Those that its conditions test, and that of its slope."""
        names = [condition.feature for condition in self.conditions]
        return tuple(dict.fromkeys([*names, self.slope.feature] if self.slope else names))

    def covers(self, x: Row) -> bool:
        """Tell whether all the conditions hold for a row."""
        for condition in self.conditions:
            if not condition.holds(x):
                return False
        return True

    def __str__(self) -> str:
        """Name the rows that the rule speaks of."""
        if self.conditions:
            return f"IF {conjunction(self.conditions)}" + (f": {self.slope}" if self.slope else "")
        if isinstance(self.outcome, Points):
            return str(self.outcome.slope or "base")
        return "OTHERWISE"
