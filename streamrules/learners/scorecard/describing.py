"""Turning the arrays of a card that is learning into rules, and into the lines of one row."""

import math
from array import array
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.float32 import reach
from streamrules.data.schema import Schema
from streamrules.data.values import Label, display_order
from streamrules.jit.arrays import Doubles, Floats, Records
from streamrules.jit.compiling import direct
from streamrules.kernels.conditions import conditions_from
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import CardArrays, CardState
from streamrules.learners.scorecard.filters import served_noise, write_terms, write_values
from streamrules.learners.scorecard.pinning import Pinned, unseated
from streamrules.rules import Condition, Operator, Points, Population, Rule, RuleSet, Slope
from streamrules.rules.card.layout import natural_unit
from streamrules.rules.card.lines import CardScorer, Item
from streamrules.rules.combinations import Combination, OrderedPoints, SumOfPoints, Total, add_up
from streamrules.rules.population import DECIMALS, spread_of

_MOST_ROWS = 20_000  # of the sample, for a card's supports and population


def population_in(
    state: CardState, schema: Schema, rows: Floats, shares: Floats, cuts: dict[int, list[float]]
) -> Population:
    """Describe the columns in `cuts`, each with the numbers or codes that the card's lines test."""
    spreads = []
    for column, tested in cuts.items():
        cells, marks, categories = rows[:, column], list(map(reach, tested)), None
        if column in schema.categories:
            cells, categories = schema.renumbered(column, cells)
            marks = np.unique(cells[np.isin(rows[:, column], tested)]).tolist()
        spreads.append(spread_of(schema.names.by_code[column], cells, shares, marks, categories))
    seen = state.sample.seen[: 0 if state.card.is_numeric else None]
    class_shares = (seen / seen.sum()).round(DECIMALS).tolist()
    return Population(state.card.n_rows, tuple(class_shares), tuple(spreads))


class Term(NamedTuple):
    """The part of a term that does not change from row to row."""

    slot: int
    conditions: tuple[Condition, ...]
    slope: Slope | None
    per_unit: float


def describe_terms(card: CardArrays, schema: Schema, pinned: Pinned) -> list[Term]:
    """Return the terms in reading order: slopes, then rules from the shortest."""
    slots = range(card.first_term, card.n_used)
    terms = [_describe_term(card, schema, slot, pinned) for slot in slots]
    return sorted(terms, key=_reading_order)


def _reading_order(term: Term) -> tuple[Any, ...]:
    if term.slope and not term.conditions:
        return 0, str(term.slope.feature), term.slope.low
    tests = [
        (str(test.feature), test.operator, [(isinstance(v, str), v) for v in test.categories])
        for test in term.conditions
    ]
    return len(tests), tests


def _describe_term(card: CardArrays, schema: Schema, slot: int, pinned: Pinned) -> Term:
    term = card.terms.info[slot]
    tests = card.terms.tests[slot, : term["size"]]
    if term["pinned"]:
        return Term(slot, tuple(pinned[term["pinned"] - 1]), None, 1.0)
    if term["kind"] != c.SLOPE:
        return Term(slot, _conditions(schema, term, tests), None, 1.0)
    column, low, high = tests[0].tolist()
    centre = float(term["centre"])
    unit = natural_unit(high - low, all(end.is_integer() for end in (low, centre, high)))
    slope = Slope(schema.names.by_code[column], low, high, centre, unit)
    return Term(slot, _conditions(schema, term, tests[1:]), slope, float(term["scale"]) * unit)


def _conditions(schema: Schema, term: np.void, tests: Records) -> tuple[Condition, ...]:
    """Return a term's conditions, with any group of categories as one."""
    conditions = conditions_from(schema, tests)
    if term["grouped"] < 2:
        return conditions
    column = int(term["group_column"])
    names = [schema.category(column, code) for code in term["group"][: term["grouped"]].tolist()]
    ordered = tuple(names[place] for place in display_order(names))
    group = Condition(schema.names.by_code[column], Operator.ONE_OF, ordered)
    return tuple(group if test.feature == group.feature else test for test in conditions)


class CardText:
    """A learning card's terms, described once, to which its current points are joined on demand."""

    def __init__(
        self, state: CardState, schema: Schema, classes: tuple[Label, ...], pinned: Pinned
    ) -> None:
        self._terms, self._classes = describe_terms(state.card, schema, pinned), classes
        self._waiting = [tuple(pinned[number]) for number in unseated(state.card, pinned)]
        self._link = state.card.counters["link"][0]
        # Readers expect points for "yes", True or 1, whichever class came first.
        self._favoured = display_order(classes)[-1] if classes else 0
        self._scorer = CardScorer(self.rule_set(state), printed=False)

    def with_supports(self, state: CardState, schema: Schema) -> RuleSet:
        """Return the card with its supports and population in the sample, which is slow."""
        terms, used = state.card.terms, state.card.n_used
        held, n_rows = sample.rows_of_past(state, _MOST_ROWS)
        weights = held.weights / held.rates[held.labels]
        shares, design = weights / weights.sum(), np.zeros((used, len(weights)))
        direct[write_terms](terms, 0, used, held.rows.T.copy(), design)
        cuts: dict[int, list[float]] = {}
        for term in self._terms:
            for column, *ends in terms.tests[term.slot, : terms.info["size"][term.slot]].tolist():
                cuts.setdefault(column, []).extend(filter(math.isfinite, ends))
            if (info := terms.info[term.slot])["grouped"]:
                cuts[info["group_column"]] += info["group"][: info["grouped"]].tolist()
        support = ((design != 0) * shares).sum(axis=1).round(9).clip(max=1).tolist()
        population = replace(population_in(state, schema, held.rows, shares, cuts), rows=n_rows)
        return replace(self.rule_set(state, support), population=population)

    def rule_set(self, state: CardState, support: list[float] | None = None) -> RuleSet:
        """Return the card as it stands, with any `support` of each slot."""
        card, points = state.card, self._points(state)
        rules = []
        for slot, conditions, slope, per_unit in self._terms:
            outcome = Points(tuple([p * per_unit for p in points[slot]]), slope)
            rules.append(Rule(conditions, outcome, support[slot] if support else None))
        rules += [Rule(tests, Points((0.0,) * len(points[0]))) for tests in self._waiting]
        noise = direct[served_noise](card)
        floor = 0.0 if card.counters["signs"][0] == c.NONE_NEGATIVE else None
        combination: Combination = SumOfPoints((self._favoured,), noise)
        if self._link == c.SOFTMAX:
            combination = SumOfPoints(tuple(range(len(self._classes))), noise)
        elif self._link == c.IDENTITY:
            combination = Total(float(card.counters["spread"][0]), floor)
        elif self._link == c.ORDINAL:
            cutoffs = tuple(line[0] for line in points[1 : len(self._classes)])
            combination = OrderedPoints(tuple(card.ranked.tolist()), cutoffs)
        return RuleSet(tuple(rules), Rule((), Points(tuple(points[0]))), self._classes, combination)

    def itemised(self, state: CardState, row: Doubles) -> tuple[list[str], list[Item], Any]:
        """Return a row's sentences, items and score. Building the rules would be far slower."""
        card, points = state.card, self._points(state)
        values = array("d", [0.0]) * len(card.terms.info)
        n_slots = len(self._terms) + int(card.counters["cutoffs"][0])
        direct[write_values](card.terms, n_slots, row, values)
        lines, amounts = [self._scorer.base], [points[0]]
        for term, line in zip(self._terms, self._scorer.lines, strict=False):
            if (value := values[term.slot]) or (term.slope and not term.conditions):
                lines.append(line)
                amounts.append([value * weight for weight in points[term.slot]])
        return self._scorer.itemise(lines, amounts, add_up(amounts))[:3]

    def _points(self, state: CardState) -> list[list[float]]:
        """Return the blend of the members' weights in the card's units, as [slot][score]."""
        members = state.card.filters.weights
        weights = np.einsum("m,msk->sk", state.blend.shares[: len(members)], members)
        if self._link == c.IDENTITY:
            weights *= state.card.counters["spread"][0]
            weights[0, 0] += state.card.counters["centre"][0]
        flipped = self._link == c.LOGISTIC and self._favoured == 0
        points: list[list[float]] = (0.0 - weights if flipped else weights).T.tolist()
        return points
