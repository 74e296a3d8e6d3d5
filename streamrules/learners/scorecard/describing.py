"""A card's arrays as rules."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamrules.core.literals import conditions_from
from streamrules.core.schema import Schema
from streamrules.learners.scorecard.state import ORDINAL, SLOPE, SOFTMAX, Card
from streamrules.rules import (
    Combination,
    Condition,
    OrderedPoints,
    Points,
    Rule,
    RuleSet,
    Slope,
    SumOfPoints,
)
from streamrules.rules.values import Label, display_order


class Wording(NamedTuple):
    """The part of a term that does not change from row to row."""

    slot: int
    conditions: tuple[Condition, ...]
    slope: Slope | None
    per_unit: float


def word_terms(card: Card, schema: Schema) -> list[Wording]:
    """Return the terms in reading order: slopes, then rules from the shortest."""
    clock = card.clock[0]
    terms = [_word(card, schema, slot) for slot in range(1 + clock["cutoffs"], clock["used"])]
    return sorted(terms, key=_reading_order)


def _reading_order(term: Wording) -> tuple[Any, ...]:
    if term.slope:
        return 0, str(term.slope.feature), term.slope.low
    tests = [
        (str(c.feature), c.operator, isinstance(c.value, str), c.value) for c in term.conditions
    ]
    return len(tests), tests


def _word(card: Card, schema: Schema, slot: int) -> Wording:
    term = card.terms.info[slot]
    tests = card.terms.tests[slot, : term["size"]]
    if term["kind"] != SLOPE:
        return Wording(slot, conditions_from(schema, tests), None, 1.0)
    ((column, low, high),) = tests.tolist()
    # The range is at most five units, so that points rounded for print still add up.
    unit = float(f"1e{math.ceil(math.log10((high - low) / 5))}")
    slope = Slope(schema.names.by_code[column], low, high, float(term["centre"]), unit)
    return Wording(slot, (), slope, float(term["scale"]) * unit)


def rule_set(card: Card, terms: list[Wording], classes: tuple[Label, ...]) -> RuleSet:
    clock = card.clock[0]
    weights = card.filters.weights[clock["leader"]]
    combination: Combination
    if clock["link"] == ORDINAL:
        cutoffs = tuple(weights[0, 1 : 1 + clock["cutoffs"]].tolist())
        combination = OrderedPoints(tuple(card.ranked.tolist()), cutoffs)
    elif clock["link"] == SOFTMAX:
        combination = SumOfPoints(tuple(range(len(classes))))
    else:
        # Readers expect points for "yes", True or 1, whichever class came first.
        favoured = display_order(classes)[-1]
        weights = weights if favoured == 1 else 0.0 - weights
        combination = SumOfPoints((favoured,))
    points = weights.T.tolist()
    held = card.recent.covered[: clock["rows"]]
    support = (np.count_nonzero(held, axis=0) / max(len(held), 1)).tolist()
    rules = [
        Rule(conditions, Points(tuple([p * per_unit for p in points[slot]]), slope), support[slot])
        for slot, conditions, slope, per_unit in terms
    ]
    return RuleSet(tuple(rules), Rule((), Points(tuple(points[0]))), classes, combination)
