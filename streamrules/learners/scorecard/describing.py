"""Converting a card's arrays to rules and text."""

import dataclasses
import math
from array import array
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.schema import Schema
from streamrules.data.values import Label, display_order, spell
from streamrules.jit.arrays import Doubles, Records
from streamrules.jit.compiling import direct
from streamrules.kernels.conditions import conditions_from
from streamrules.learners.scorecard.arrays import (
    IDENTITY,
    LOGISTIC,
    NONE_NEGATIVE,
    ORDINAL,
    SLOPE,
    SOFTMAX,
    CardArrays,
    State,
)
from streamrules.learners.scorecard.lasting.design import write_terms
from streamrules.learners.scorecard.online.noise import served_noise
from streamrules.learners.scorecard.online.terms import write_values
from streamrules.learners.scorecard.pinning import Pinned, unseated
from streamrules.learners.scorecard.population import Past, summed_up
from streamrules.rules import (
    Combination,
    Condition,
    Operator,
    OrderedPoints,
    Points,
    Rule,
    RuleSet,
    Slope,
    SumOfPoints,
    Total,
)
from streamrules.rules.card.items import Item, by_score, feature_of
from streamrules.rules.card.layout import natural_unit
from streamrules.rules.explanation import award


class Term(NamedTuple):
    """The part of a term that does not change from row to row."""

    slot: int
    conditions: tuple[Condition, ...]
    slope: Slope | None
    per_unit: float


def describe_terms(card: CardArrays, schema: Schema, pinned: Pinned) -> list[Term]:
    """Return the terms in reading order: slopes, then rules from the shortest."""
    counters = card.counters[0]
    terms = [
        _describe_term(card, schema, slot, pinned)
        for slot in range(1 + counters["cutoffs"], counters["used"])
    ]
    return sorted(terms, key=_reading_order)


def _reading_order(term: Term) -> tuple[Any, ...]:
    if term.slope and not term.conditions:
        return 0, str(term.slope.feature), term.slope.low
    tests = [
        (str(c.feature), c.operator, [(isinstance(own, str), own) for own in c.categories])
        for c in term.conditions
    ]
    return len(tests), tests


def _describe_term(card: CardArrays, schema: Schema, slot: int, pinned: Pinned) -> Term:
    term = card.terms.info[slot]
    tests = card.terms.tests[slot, : term["size"]]
    if term["pinned"]:
        return Term(slot, tuple(pinned[term["pinned"] - 1]), None, 1.0)
    if term["kind"] != SLOPE:
        return Term(slot, _conditions(schema, term, tests), None, 1.0)
    (column, low, high), centre = tests[0].tolist(), float(term["centre"])
    unit = natural_unit(high - low, all(end.is_integer() for end in (low, centre, high)))
    slope = Slope(schema.names.by_code[column], low, high, centre, unit)
    return Term(slot, _conditions(schema, term, tests[1:]), slope, float(term["scale"]) * unit)


def _conditions(schema: Schema, term: np.void, tests: Records) -> tuple[Condition, ...]:
    found = conditions_from(schema, tests)
    if term["grouped"] < 2:
        return found
    column = int(term["group_column"])
    names = [schema.category(column, code) for code in term["group"][: term["grouped"]].tolist()]
    ordered = tuple(names[place] for place in display_order(names))
    group = Condition(schema.names.by_code[column], Operator.ONE_OF, ordered)
    return tuple(group if test.feature == group.feature else test for test in found)


class CardText:
    """Puts a card's current points beside its terms, which are worded once."""

    def __init__(
        self, state: State, schema: Schema, classes: tuple[Label, ...], pinned: Pinned
    ) -> None:
        self._terms, self._classes = describe_terms(state.card, schema, pinned), classes
        self._waiting = [tuple(pinned[number]) for number in unseated(state.card, pinned)]
        self._link = state.card.counters["link"][0]
        # Readers expect points for "yes", True or 1, whichever class came first.
        self._favoured = display_order(classes)[-1] if classes else 0
        rules = self.rule_set(state)
        self._lines = [(feature_of(rule.features), str(rule)) for rule in rules]
        self._names = rules.score_names
        self._scores = [spell(name) for name in rules.score_names]

    def whole(self, state: State, schema: Schema, rows: Past) -> RuleSet:
        """Return the card with what these rows say of it, which costs more than all the rest."""
        terms, used = state.card.terms, int(state.card.counters["used"][0])
        design = np.zeros((used, len(rows.rows)))
        direct[write_terms](terms, 0, used, rows.rows.T.copy(), design)
        cuts: dict[int, list[float]] = {}
        for term in self._terms:
            for column, *ends in terms.tests[term.slot, : terms.info["size"][term.slot]].tolist():
                cuts.setdefault(column, []).extend(filter(math.isfinite, ends))
            if (info := terms.info[term.slot])["grouped"]:
                cuts[info["group_column"]] += info["group"][: info["grouped"]].tolist()
        support = ((design != 0) * rows.shares).sum(axis=1).round(9).clip(max=1).tolist()
        rules = self.rule_set(state, support)
        return dataclasses.replace(rules, population=summed_up(state, rows, schema, cuts))

    def rule_set(self, state: State, support: list[float] | None = None) -> RuleSet:
        card, points = state.card, self._points(state)
        rules = [
            Rule(
                conditions,
                Points(tuple([p * unit for p in points[slot]]), slope),
                support[slot] if support else None,
            )
            for slot, conditions, slope, unit in self._terms
        ]
        rules += [Rule(tests, Points((0.0,) * len(points[0]))) for tests in self._waiting]
        noise = direct[served_noise](card)
        floor = 0.0 if card.counters["signs"][0] == NONE_NEGATIVE else None
        combination: Combination = SumOfPoints((self._favoured,), noise)
        if self._link == SOFTMAX:
            combination = SumOfPoints(tuple(range(len(self._classes))), noise)
        elif self._link == IDENTITY:
            combination = Total(float(card.counters["spread"][0]), floor)
        elif self._link == ORDINAL:
            cutoffs = tuple(line[0] for line in points[1 : len(self._classes)])
            combination = OrderedPoints(tuple(card.ranked.tolist()), cutoffs)
        return RuleSet(tuple(rules), Rule((), Points(tuple(points[0]))), self._classes, combination)

    def itemised(self, state: State, row: Doubles) -> tuple[list[str], list[Item], Any]:
        """Give a row's lines and score without building the rules, which is far faster."""
        card = state.card
        points, values = self._points(state), array("d", [0.0]) * len(card.terms.info)
        direct[write_values](
            card.terms, len(self._terms) + int(card.counters["cutoffs"][0]), row, values
        )
        found = [(None, "base", points[0])]
        for (slot, tests, slope, _), (feature, text) in zip(self._terms, self._lines, strict=False):
            if (value := values[slot]) or (slope and not tests):
                found.append((feature, text, [value * p for p in points[slot]]))
        totals = [sum(own) for own in zip(*(points for *_, points in found), strict=True)]
        return (
            [award(text, self._scores, own) for _, text, own in found],
            [{"feature": f, "text": t, "points": by_score(self._names, p)} for f, t, p in found],
            by_score(self._names, totals),
        )

    def _points(self, state: State) -> list[list[float]]:
        members = state.card.filters.weights
        weights = np.einsum("m,msk->sk", state.blend.shares[: len(members)], members)
        if self._link == IDENTITY:
            weights *= state.card.counters["spread"][0]
            weights[0, 0] += state.card.counters["centre"][0]
        flipped = self._link == LOGISTIC and self._favoured == 0
        points: list[list[float]] = (0.0 - weights if flipped else weights).T.tolist()
        return points
