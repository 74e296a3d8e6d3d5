"""Rule conditions as records that kernels can test, and their conversion to `Condition`."""

import math

import numpy as np

from streamrules.data.float32 import cut_reaching
from streamrules.data.schema import Schema
from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import inlined
from streamrules.rules import Condition, Operator

CONDITION = np.dtype([("column", "i8"), ("low", "f8"), ("high", "f8")])
"""`low < value <= high`, or "is missing" if those are NaN.

A number has an infinite end, unless it is a band. With two, the test is "is not missing".
A category has its code as `high`, and half less as `low`.
"""


@inlined
def passes_one(test: np.void, row: Floats) -> bool:
    """Tell whether a row passes a test."""
    value = row[test["column"]]
    within = (test["low"] < value) & (value <= test["high"])
    return bool(within | (np.isnan(value) & np.isnan(test["low"])))


@inlined
def passes(tests: Records, count: int, row: Floats) -> bool:
    """Tell whether a row passes the first `count` tests."""
    holds = True
    for i in range(count):  # No early exit: it would be mispredicted.
        holds &= passes_one(tests[i], row)
    return holds


def conditions_from(schema: Schema, tests: Records) -> tuple[Condition, ...]:
    """Return the conditions that a rule's tests stand for, in the features' own names."""
    return tuple([part for test in tests.tolist() for part in _conditions(schema, *test)])


def _conditions(schema: Schema, column: int, low: float, high: float) -> list[Condition]:
    name = schema.names.by_code[column]
    if math.isnan(low):
        return [Condition(name, Operator.MISSING)]
    if (low, high) == (-math.inf, math.inf):
        return [Condition(name, Operator.PRESENT)]
    if column in schema.categories:
        return [Condition(name, Operator.EQUALS, schema.category(column, high))]
    bounds = ((Operator.ABOVE, low), (Operator.AT_MOST, high))
    return [Condition(name, test, cut_reaching(end)) for test, end in bounds if not math.isinf(end)]
