"""Converting a card's arrays to rules and text."""

import math
from array import array
from typing import Any, NamedTuple

import numpy as np

from streamrules.core.kernels.conditions import conditions_from
from streamrules.core.schema import Schema
from streamrules.jit.arrays import Doubles
from streamrules.jit.compiling import direct
from streamrules.learners.scorecard.state import LOGISTIC, ORDINAL, SLOPE, SOFTMAX, Card, State
from streamrules.learners.scorecard.terms import write_values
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
from streamrules.rules.explanation import award
from streamrules.rules.values import Label, display_order, spell


class Term(NamedTuple):
    """The part of a term that does not change from row to row."""

    slot: int
    conditions: tuple[Condition, ...]
    slope: Slope | None
    per_unit: float


def describe_terms(card: Card, schema: Schema) -> list[Term]:
    """Return the terms in reading order: slopes, then rules from the shortest."""
    counters = card.counters[0]
    terms = [
        _describe_term(card, schema, slot)
        for slot in range(1 + counters["cutoffs"], counters["used"])
    ]
    return sorted(terms, key=_reading_order)


def _reading_order(term: Term) -> tuple[Any, ...]:
    if term.slope:
        return 0, str(term.slope.feature), term.slope.low
    tests = [
        (str(c.feature), c.operator, isinstance(c.value, str), c.value) for c in term.conditions
    ]
    return len(tests), tests


def _describe_term(card: Card, schema: Schema, slot: int) -> Term:
    term = card.terms.info[slot]
    tests = card.terms.tests[slot, : term["size"]]
    if term["kind"] != SLOPE:
        return Term(slot, conditions_from(schema, tests), None, 1.0)
    ((column, low, high),) = tests.tolist()
    # The range is at most five units, so that points rounded for print still add up.
    unit = float(f"1e{math.ceil(math.log10((high - low) / 5))}")
    slope = Slope(schema.names.by_code[column], low, high, float(term["centre"]), unit)
    return Term(slot, (), slope, float(term["scale"]) * unit)


class CardText:
    """Puts a card's current points beside its terms, which are worded once."""

    def __init__(self, state: State, schema: Schema, classes: tuple[Label, ...]) -> None:
        self._terms, self._classes = describe_terms(state.card, schema), classes
        self._link = state.card.counters["link"][0]
        # Readers expect points for "yes", True or 1, whichever class came first.
        self._favoured = display_order(classes)[-1]
        rules = self.rule_set(state, None)
        self._lines = [str(rule) for rule in rules]
        self._scores = [spell(name) for name in rules.score_names]

    def rule_set(self, state: State, row: Doubles | None) -> RuleSet:
        """Given a row, leave out the supports, which cost more than all the rest."""
        card = state.card
        points, held = self._points(state), card.recent.covered[: card.counters["rows"][0]]
        support = held.mean(axis=0).tolist() if row is None else [None] * len(points)
        rules = [
            Rule(conditions, Points(tuple([p * unit for p in points[slot]]), slope), support[slot])
            for slot, conditions, slope, unit in self._terms
        ]
        combination: Combination = SumOfPoints((self._favoured,))
        if self._link == SOFTMAX:
            combination = SumOfPoints(tuple(range(len(self._classes))))
        elif self._link == ORDINAL:
            cutoffs = tuple(line[0] for line in points[1 : len(self._classes)])
            combination = OrderedPoints(tuple(card.ranked.tolist()), cutoffs)
        return RuleSet(tuple(rules), Rule((), Points(tuple(points[0]))), self._classes, combination)

    def reasons(self, state: State, row: Doubles) -> list[str]:
        """Word an explanation without building its rules, which is several times faster."""
        card = state.card
        points, values = self._points(state), array("d", [0.0]) * len(card.terms.info)
        direct[write_values](
            card.terms, len(self._terms) + int(card.counters["cutoffs"][0]), row, values
        )
        lines = [award("base", self._scores, points[0])]
        for (slot, _, slope, _), line in zip(self._terms, self._lines, strict=True):
            if (value := values[slot]) or slope:
                lines.append(award(line, self._scores, [value * p for p in points[slot]]))
        return lines

    def _points(self, state: State) -> list[list[float]]:
        members = state.card.filters.weights
        weights = np.einsum("m,msk->sk", state.blend.shares[: len(members)], members)
        flipped = self._link == LOGISTIC and self._favoured == 0
        points: list[list[float]] = (0.0 - weights if flipped else weights).T.tolist()
        return points
