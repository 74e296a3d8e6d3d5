"""Turning any `Condition` into tests that kernels can make on an encoded row.

A condition has a test for each category that it names. No value passes two of those, so a rule
covers a row if it has as many passed tests as it has conditions.
"""

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from streamrules.base.named import likely_meant
from streamrules.data.float32 import reach, spellings
from streamrules.data.meaning import folded, meaning
from streamrules.data.schema import Schema
from streamrules.data.vocabulary import Overflow
from streamrules.errors import unknown
from streamrules.jit.arrays import Flags, Ints, Records
from streamrules.jit.bundle import Bundle
from streamrules.kernels.conditions import CONDITION
from streamrules.rules.rule import BOUNDS, Condition, Operator

Conditions: TypeAlias = tuple[Condition, ...]
Test: TypeAlias = tuple[int, float, float]


class HashingSchema(Schema):
    """A schema that gives a category a hash until it is learned, so that a rule can name it."""

    def code_of(self, column: int, category: object) -> float:
        known = self.categories[column]
        if category in known:
            return known[category]
        return Overflow.code_of(category if known.exact else folded(category))


class Matcher(Bundle):
    """The rules' conditions, as tests."""

    tests: Records  # those of each rule in turn
    starts: Ints  # [rule]: where its tests start, and in the last place where all end
    n_needed: Ints  # [rule]: how many tests a row must pass
    can_answer: Flags  # [rule]: whether all its features have been met


class Encoder:
    """Encodes conditions for the first `n_features` of a schema. Any other is always missing."""

    def __init__(self, schema: Schema, n_features: int) -> None:
        self.schema, self.n_features = schema, n_features

    def has_met(self, condition: Condition) -> bool:
        """Tell whether a condition's feature has had a value in a row that was learned."""
        return self.schema.names.get(condition.feature, math.inf) < self.n_features

    def check_name(self, condition: Condition) -> None:
        """Refuse a feature that is surely a slip. Any other may be yet to come."""
        if self.has_met(condition) or not self.n_features:
            return
        name, known = condition.feature, self.schema.names.by_code[: self.n_features]
        is_position = isinstance(name, int) and all(isinstance(other, str) for other in known)
        if is_position or likely_meant(name, known) is not None:
            raise unknown("feature", name, known)

    def fault(self, condition: Condition) -> str | None:
        """Return why a condition does not suit the kind of its feature, if that is so."""
        if not self.has_met(condition):
            return None
        is_categorical = self.schema.names[condition.feature] in self.schema.categories
        if condition.operator in BOUNDS:
            return "holds categories, so test it with EQUALS or ONE_OF" if is_categorical else None
        has_text = any(isinstance(meaning(value), str) for value in condition.categories)
        return "holds numbers, which equal no text" if has_text and not is_categorical else None

    def tests(self, condition: Condition) -> list[Test]:
        """Return the tests of which a row must pass one. There are none if it does not fit."""
        if not self.has_met(condition) or self.fault(condition):
            return []
        column = self.schema.names[condition.feature]
        return [(column, low, high) for low, high in self._ends(column, condition)]

    def _ends(self, column: int, condition: Condition) -> list[tuple[float, float]]:
        match condition.operator:
            case Operator.AT_MOST:
                return [(-math.inf, reach(condition.value))]
            case Operator.ABOVE:
                return [(reach(condition.value), math.inf)]
            case Operator.AT_LEAST:
                return [(math.nextafter(condition.value, -math.inf), math.inf)]
            case Operator.MISSING:
                return [(math.nan, math.nan)]
            case Operator.PRESENT:
                return [(-math.inf, math.inf)]
        values = condition.categories
        if column in self.schema.categories:
            points = {self.schema.code_of(column, value) for value in values}
        else:
            points = {number for value in values for number in spellings(float(meaning(value)))}
        return [(math.nextafter(point, -math.inf), point) for point in sorted(points)]

    def matcher(self, rules: Sequence[Conditions]) -> Matcher:
        """Return the tests of these rules."""
        tests_of = functools.cache(self.tests)
        by_rule = [[test for c in rule for test in tests_of(c)] for rule in rules]
        return Matcher(
            tests=np.array([test for tests in by_rule for test in tests], CONDITION),
            starts=np.cumsum([0, *map(len, by_rule)], dtype=np.int64),
            n_needed=np.array([sum(map(self._can_fail, rule)) for rule in rules], np.int64),
            can_answer=np.array([all(map(tests_of, rule)) for rule in rules], np.bool_),
        )

    def _can_fail(self, condition: Condition) -> bool:
        return condition.operator is not Operator.MISSING or self.has_met(condition)
