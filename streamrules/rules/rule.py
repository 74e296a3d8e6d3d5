"""A rule and its parts: conditions on features, and an outcome of probabilities or points.

Tuples of probabilities follow the order of `RuleSet.classes`.
"""

import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamrules.arguments import is_finite_number
from streamrules.data.float32 import reach
from streamrules.data.meaning import as_builtin, is_blank, meaning, number_in, quantity, same_value
from streamrules.data.values import (
    FeatureName,
    Row,
    display_order,
    format_value,
    is_missing,
    softmax,
)
from streamrules.errors import InputError
from streamrules.pickling import picklable

FARTHEST = 1e6
"""Naive Bayes counts a value as at most this many deviations from a mean, so sums stay finite."""


@picklable
class Operator(enum.StrEnum):
    """How a condition compares a feature with its value."""

    AT_MOST = "<="
    ABOVE = ">"
    AT_LEAST = ">="
    EQUALS = "="
    ONE_OF = "in"
    NONE_OF = "not in"
    MISSING = "is missing"
    PRESENT = "is not missing"


BOUNDS = (Operator.AT_MOST, Operator.ABOVE, Operator.AT_LEAST)
LISTS = (Operator.ONE_OF, Operator.NONE_OF)
EQUALITIES = (Operator.EQUALS, *LISTS)
PRESENCE = (Operator.MISSING, Operator.PRESENT)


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
            threshold = reach(self.value)
            return number > threshold if self.operator is Operator.ABOVE else number <= threshold
        cell = x.get(self.feature)
        if self.operator is Operator.EQUALS:
            return not is_missing(cell) and same_value(cell, self.value)
        if self.operator in PRESENCE:
            return is_blank(cell) == (self.operator is Operator.MISSING)
        is_listed = not is_missing(cell) and any(same_value(cell, each) for each in self.value)
        return is_listed if self.operator is Operator.ONE_OF else not (is_listed or is_blank(cell))

    @property
    def categories(self) -> tuple[Any, ...]:
        """The values that a test of equality names."""
        return tuple(self.value) if self.operator in LISTS else (self.value,)

    def __str__(self) -> str:
        test = f"{format_value(self.feature)} {self.operator}"
        if self.operator in LISTS:
            return f"{test} ({', '.join(map(format_value, self.value))})"
        return test if self.value is None else f"{test} {format_value(self.value)}"


def check_condition(test: Condition, place: str) -> None:
    """Refuse a condition whose value does not suit its operator. The message names its `place`."""
    value = test.value
    if test.operator in BOUNDS:
        fits = is_finite_number(value) and not isinstance(value, bool)
        needed = f"a finite number as its value, not {value!r}"
    elif test.operator in LISTS:
        fits, needed = isinstance(value, tuple) and len(value) > 0, "a list of values"
    elif test.operator is Operator.EQUALS:
        fits, needed = not isinstance(value, tuple | None), "one value"
    else:
        fits, needed = value is None, "no value"
    if not fits:
        raise InputError(f"{place}: {str(test.operator)!r} needs {needed}")


def condition_of(written: Any, operators: Sequence[str]) -> Condition:
    """Read a condition that is written as a list, such as `["age", ">", 60]`."""
    allowed = list(map(str, operators))
    is_list = isinstance(written, list | tuple) and len(written) in (2, 3)
    if not is_list or written[1] not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise InputError(f"a condition needs a feature and one of {listed}, not {written!r}")
    feature, operator, value = written[0], written[1], (*written, None)[2]
    if isinstance(value, list | tuple):
        value = tuple(as_builtin(each, "a condition's value") for each in value)
    elif value is not None:
        value = as_builtin(value, "a condition's value")
    condition = Condition(feature, Operator(operator), value)
    check_condition(condition, f"the condition on {feature!r}")
    return condition


def conjunction(conditions: tuple[Condition, ...]) -> str:
    """Join conditions with AND, showing two bounds on one feature as a range."""
    # True == 1 to a cache, yet they are spelled differently.
    return _conjunction(conditions, tuple([isinstance(test.value, bool) for test in conditions]))


@functools.lru_cache(maxsize=4096)
def _conjunction(conditions: tuple[Condition, ...], _booleans: tuple[bool, ...]) -> str:
    lower = {c.feature: c for c in conditions if c.operator in (Operator.ABOVE, Operator.AT_LEAST)}
    upper = {c.feature: c for c in conditions if c.operator is Operator.AT_MOST}
    parts = []
    for test in conditions:
        low, high = lower.get(test.feature), upper.get(test.feature)
        if not (low and high and test in (low, high)):
            parts.append(str(test))
        elif low.operator is Operator.AT_LEAST and low.value == high.value:
            parts.append(f"{format_value(low.feature)} = {format_value(low.value)}")
        else:
            sign = "<" if low.operator is Operator.ABOVE else "<="
            parts.append(f"{format_value(low.value)} {sign} {high}")
    return " AND ".join(dict.fromkeys(parts))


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
        """Return a value's log-likelihood in each class, or None if it is missing."""
        if math.isnan(number := quantity(value, f"feature {self.feature!r}")):
            return None
        return tuple(
            -0.5 * min(abs(number - mean) / deviation, FARTHEST) ** 2 - math.log(deviation)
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
        """Return a category's log-likelihood in each class, or None if it is unknown."""
        if value in self.categories:
            return tuple(map(math.log, self.likelihoods[self.categories.index(value)]))
        alike = (category for category in self.categories if same_value(value, category))
        return next(map(self.log_likelihoods, alike), None)


@picklable
@dataclass(frozen=True, slots=True)
class NaiveBayes:
    """Class probabilities that naive Bayes adjusts to the features of each covered row."""

    probabilities: tuple[float, ...]
    evidence: tuple[Gaussian | Frequencies, ...]

    def given(self, x: Row) -> tuple[float, ...]:
        """Return each class's probability for a row."""
        scores = [math.log(prior) if prior > 0 else -math.inf for prior in self.probabilities]
        for model in self.evidence:
            cell = x.get(model.feature)
            if not is_missing(cell) and (terms := model.log_likelihoods(cell)):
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
        """Return a row's number of units, which is 0 if its value is missing."""
        if math.isnan(number := number_in(x, self.feature)):
            return 0.0
        return (min(max(number, self.low), self.high) - self.centre) / self.unit

    def __str__(self) -> str:
        parts = (self.feature, self.unit, self.centre, self.low, self.high)
        return "{}, per {} above {} (from {} to {})".format(*map(format_value, parts))


@picklable
@dataclass(frozen=True, slots=True)
class Points:
    """Points for each of a card's scores; with a slope, points per unit."""

    points: tuple[float, ...]
    slope: Slope | None = None

    def given(self, x: Row) -> tuple[float, ...]:
        """Return the points that a covered row earns for each score."""
        if self.slope is None:
            return self.points
        units = self.slope.units(x)
        return tuple([units * points for points in self.points])


Outcome = Distribution | NaiveBayes | Points


@picklable
@dataclass(frozen=True, slots=True)
class Rule:
    """If all `conditions` hold, then `outcome`. `support` is the share of rows that it covers.

    >>> rule = Rule((Condition("age", Operator.ABOVE, 60.0),), Distribution((0.2, 0.8)), 0.1)
    >>> str(rule), rule.covers({"age": 70})
    ('IF age > 60', True)
    """

    conditions: tuple[Condition, ...]
    outcome: Outcome
    support: float | None = None

    @property
    def points(self) -> tuple[float, ...]:
        """Its points for each score, per unit if it has a slope. Only a card's rules have any."""
        return self.outcome.points if isinstance(self.outcome, Points) else ()

    @property
    def slope(self) -> Slope | None:
        return self.outcome.slope if isinstance(self.outcome, Points) else None

    @property
    def evidence(self) -> tuple[Gaussian | Frequencies, ...]:
        """Its naive Bayes model of each feature, if it has any."""
        return self.outcome.evidence if isinstance(self.outcome, NaiveBayes) else ()

    @property
    def features(self) -> tuple[FeatureName, ...]:
        """The features that its conditions test, and that of its slope."""
        names = [test.feature for test in self.conditions]
        return tuple(dict.fromkeys([*names, self.slope.feature] if self.slope else names))

    def covers(self, x: Row) -> bool:
        """Tell whether all the conditions hold for a row."""
        for test in self.conditions:
            if not test.holds(x):
                return False
        return True

    def __str__(self) -> str:
        """Name the rows that the rule speaks of."""
        if self.conditions:
            return f"IF {conjunction(self.conditions)}" + (f": {self.slope}" if self.slope else "")
        if isinstance(self.outcome, Points):
            return str(self.outcome.slope or "base")
        return "OTHERWISE"


def thresholds_in(rules: Sequence[Rule], feature: FeatureName) -> list[float]:
    """Return the numbers at which the rules' conditions and slopes cut a feature, rising."""
    slopes = [rule.slope for rule in rules if rule.slope and rule.slope.feature == feature]
    ends = [end for slope in slopes for end in (slope.low, slope.high)]
    return sorted({*map(float, _tested_values(rules, feature)), *ends})


def categories_in(rules: Sequence[Rule], feature: FeatureName) -> list[Any]:
    """Return the categories of a feature that the rules name, in the order for display."""
    distinct = list({meaning(value): value for value in _tested_values(rules, feature)}.values())
    return [distinct[position] for position in display_order(distinct)]


def excluded_by(rules: Sequence[Rule], feature: FeatureName) -> list[Any]:
    """Return the values of a feature that some of the rules leave out, such as special codes."""
    tests = [test for rule in rules for test in rule.conditions if test.feature == feature]
    return [value for test in tests if test.operator is Operator.NONE_OF for value in test.value]


def _tested_values(rules: Sequence[Rule], feature: FeatureName) -> list[Any]:
    tests = [test for rule in rules for test in rule.conditions if test.feature == feature]
    return [value for test in tests for value in test.categories if value is not None]
