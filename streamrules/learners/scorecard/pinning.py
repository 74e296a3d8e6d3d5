"""Pinned rules: those that the user wants on the card, whatever they turn out to be worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streamrules.data.float32 import reach
from streamrules.data.meaning import quantity
from streamrules.data.schema import POOLED, Schema
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.compiling import direct
from streamrules.kernels.conditions import CONDITION
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import sample, search
from streamrules.learners.scorecard.arrays import TERM, CardArrays, CardState, TermSlots
from streamrules.rules import Condition, Operator
from streamrules.rules.design import place
from streamrules.rules.rule import BOUNDS, LISTS, condition_of

Pinned = list[list[Condition]]
_LIST = (list, tuple)
_LOWER = (Operator.ABOVE, Operator.AT_LEAST)


def checked(pinned: object, max_rules: int, max_conditions: int) -> Pinned | None:
    """Accept lists of conditions, each a `Condition` or a list such as `["age", ">", 60]`."""
    if pinned is None:
        return None
    if not (isinstance(pinned, _LIST) and all(isinstance(r, _LIST) and r for r in pinned)):
        raise InputError("pinned must be a list of rules, each a list of conditions")
    rules = [[_condition(test) for test in rule] for rule in pinned]
    if len(rules) > max_rules:
        raise InputError(f"{len(rules)} rules are pinned, but max_rules is {max_rules}")
    if (longest := max(map(len, rules), default=0)) > max_conditions:
        raise InputError(
            f"a pinned rule has {longest} conditions, but max_conditions is {max_conditions}"
        )
    if len(set(map(frozenset, rules))) < len(rules):
        raise InputError("a rule is pinned twice")
    return rules


def _condition(test: Any) -> Condition:
    parts = [test.feature, test.operator, test.value] if isinstance(test, Condition) else test
    with place("pinned"):
        return condition_of(parts, [operator for operator in Operator if operator not in LISTS])


def as_lists(pinned: Pinned) -> list[list[list[Any]]]:
    """Return the rules in a form that JSON can hold and `checked` accepts."""
    return [[[test.feature, str(test.operator), test.value] for test in rule] for rule in pinned]


def check_kinds(pinned: Pinned, categorical: Mapping[FeatureName, bool]) -> None:
    """Refuse a condition that does not suit its feature, of those whose kinds are given."""
    for test in (test for rule in pinned for test in rule if test.feature in categorical):
        if categorical[test.feature] and test.operator in BOUNDS:
            raise InputError(f"the pinned condition {test} needs numbers, but it is a category")
        if not categorical[test.feature] and test.operator is Operator.EQUALS:
            quantity(test.value, f"the pinned value of {test.feature!r}")


def sign_of(rule: Sequence[Condition], directions: Mapping[FeatureName, int]) -> int:
    """Return the sign that a rule's points must have, to keep monotone features so."""
    signs = set()
    for test in rule:
        if (direction := directions.get(test.feature, 0)) and test.operator is Operator.EQUALS:
            signs |= {1, -1}
        elif direction and test.operator in BOUNDS:
            signs.add(direction if test.operator in _LOWER else -direction)
    if len(signs) > 1:
        raise InputError(
            f"with any points, the pinned {' AND '.join(map(str, rule))} would break monotonic_cst"
        )
    return signs.pop() if signs else 0


def unseated(card: CardArrays, pinned: Pinned) -> list[int]:
    """Return the places of the pinned rules that are not on the card yet."""
    seated = card.terms.info["pinned"][: card.n_used]
    return [number for number in range(len(pinned)) if number + 1 not in seated]


def seat(state: CardState, pinned: Pinned, schema: Schema, n_met: int, max_rules: int) -> None:
    """Put on the card each pinned rule whose categories and features, of `n_met`, it has met."""
    card, names = state.card, schema.names.by_code[:n_met]
    for number in unseated(card, pinned):
        tests = [_encoded(condition, schema, n_met, state) for condition in pinned[number]]
        if None in tests:
            continue
        terms = TermSlots(np.zeros(1, TERM), np.zeros((1, card.terms.tests.shape[1]), CONDITION))
        terms.tests[0, : len(tests)] = tests
        terms.info[["kind", "size", "lasting", "pinned"]] = c.RULE, len(tests), 1, number + 1
        directions = dict(zip(names, state.bins.features["direction"], strict=False))
        terms.info["sign"] = sign_of(pinned[number], directions)
        info = card.terms.info[card.first_term : card.n_used]
        if len(info) >= max_rules:  # The least important goes, a current term if there is any.
            weakest = np.lexsort((info["importance"], info["lasting"], info["pinned"]))[0]
            direct[search.drop](card, card.first_term + int(weakest))
        direct[search.append](card, terms, 0, c.FIRST_VARIANCE)
        card.counters["next_refit"] = 0


def _encoded(
    test: Condition, schema: Schema, n_met: int, state: CardState
) -> tuple[int, float, float] | None:
    """Return a condition as a column and its bounds, or None if it cannot be tested yet."""
    column = schema.names.get(test.feature, n_met)
    if column >= n_met:
        return None
    if test.operator is Operator.MISSING:
        return column, math.nan, math.nan
    if test.operator is Operator.PRESENT:
        return column, -math.inf, math.inf
    if column in schema.categories:
        # Within a block the schema runs ahead, so look for a row that has had it.
        code = schema.code_of(column, test.value)
        latest = state.card.recent.rows[: state.card.n_rows, column]
        met = code in latest or code in state.sample.rows[: sample.size(state), column]
        return (column, code - 0.5, code) if met and code != POOLED else None
    value = quantity(test.value, "")
    lows = {Operator.ABOVE: reach(value), Operator.AT_MOST: -math.inf}
    low = lows.get(test.operator, math.nextafter(value, -math.inf))
    return column, low, math.inf if test.operator in _LOWER else reach(value)
