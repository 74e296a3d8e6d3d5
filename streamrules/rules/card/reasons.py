"""Reason codes: the features and policy rules that cost a row the most points."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.values import FeatureName, Label, Row
from streamrules.jit.arrays import Floats
from streamrules.rules.card import layout, phrases
from streamrules.rules.combinations import ScaledPoints, check_card
from streamrules.rules.rule import Rule
from streamrules.rules.scoring import Columns

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

Reasons = list[tuple[FeatureName, float]]


class Factor(NamedTuple):
    """A feature or a policy rule, which may be given as a reason under its `label`.

    It costs a row what its `rules` earn less than `par`. Without a par, that is the most that they
    could earn with another value of the `feature`. If it `overrules`, it comes first and costs 0.
    """

    label: FeatureName
    rules: list[Rule]
    par: float | None = None
    feature: FeatureName = None
    overrules: bool = False


def factors_of(card: RuleSet) -> list[Factor]:
    """Return a card's possible reasons, in the order in which they win ties."""
    check_card(card, "ranking reasons")
    fitted, averages = card.fitted_rules(), {}
    if card.page and card.population and all(len(r.features) == 1 and not r.slope for r in fitted):
        averages = dict.fromkeys(card.features(), 0.0)
        for table in layout.lay_out(card).tables:
            shares = np.array([part.share for part in table.ranges]) + layout.EXACT
            average = np.average([part.points[0] for part in table.ranges], weights=shares)
            averages[table.feature] = round(float(average), decimals_of(card))
    factors = [
        Factor(phrases.policy_words(card, rule), [card[place]], 0.0, None, rule.points is None)
        for place, rule in card.policy.items()
    ]
    for name in dict.fromkeys(name for rule in fitted for name in rule.features):
        label, rules = card.blueprint.feature(name).name, [r for r in fitted if name in r.features]
        factors.append(Factor(label or name, rules, averages.get(name), name))
    return factors


def decimals_of(card: RuleSet) -> int:
    """Return the decimals of a cost against the average row."""
    return layout.printed_decimals(card) + 2


def negligible(card: RuleSet) -> float:
    """Return the cost that only rounding errors can cause."""
    return 1e3 * layout.EXACT * layout.size_of_points(card)


def favourable_sign(card: RuleSet, positive: Label) -> Floats:
    """Return whether more of each score speaks for a row, or against it. Two classes at most."""
    if len(card.classes) == 2:
        return np.sign(layout.log_odds(card, 1 - layout.positive_of(card, positive))[1])
    return np.ones(1)


def multiples(card: RuleSet, factor: Factor) -> Floats:
    """Return by what each value of a factor's feature multiplies its rules, as [rule, value]."""

    def multiple(rule: Rule, value: object) -> float:
        x, slope = {factor.feature: value}, rule.slope
        holds = all(test.holds(x) for test in rule.conditions if test.feature == factor.feature)
        return holds * (slope.units(x) if slope and slope.feature == factor.feature else 1.0)

    values = layout.possible_values(card, factor.feature, factor.rules)
    return np.array([[multiple(rule, value) for value in values] for rule in factor.rules])


def row_reasons(card: RuleSet, x: Row, n: int, positive: Label) -> Reasons:
    """Return a row's `n` costliest features, each with its cost in points."""
    x = card.prepared(x)
    cells = {name: np.array([x.get(name)], object) for name in card.features()}
    return _ranked(card, Columns(cells, 1, card), n, positive)[0]


def table_reasons(card: RuleSet, frame: pd.DataFrame, n: int, positive: Label) -> pd.DataFrame:
    """Return `row_reasons` for each row of a table, in two columns for each reason."""
    by_row = _ranked(card, Columns.from_table(frame, card), n, positive)
    records = [[*itertools.chain(*reasons), *[None] * 2 * (n - len(reasons))] for reasons in by_row]
    return pd.DataFrame(records, frame.index, column_names(n), object)


def column_names(n: int) -> list[str]:
    """Name the columns of so many reasons."""
    return [f"reason_{rank}{suffix}" for rank in range(1, n + 1) for suffix in ("", "_points")]


def _ranked(card: RuleSet, columns: Columns, n: int, positive: Label) -> list[Reasons]:
    if not (factors := factors_of(card)):
        return [[] for _ in range(len(columns))]
    weights, is_open = _score_weights(card, columns, positive), np.ones(len(columns), np.bool_)
    costs: NDArray[Any] = np.zeros((len(columns), len(factors)))
    for place, factor in enumerate(factors):
        if factor.overrules:
            costs[is_open & columns.covered(factor.rules[0]), place] = np.inf
            is_open &= costs[:, place] == 0
        elif factor.par is None:
            costs[:, place] = _below_best(card, factor, columns, weights)
        else:
            earned = sum(columns.values(rule) * rule.points[0] for rule in factor.rules)
            costs[:, place] = np.round((factor.par - earned) * weights[0, 0], decimals_of(card))
    order = np.argsort(-costs, kind="stable")[:, :n]
    counts = (costs > negligible(card)).sum(axis=1).tolist()
    costs[np.isinf(costs)] = 0
    if isinstance(card.combination, ScaledPoints) and (costs % 1 == 0).all():
        costs = costs.astype(np.int64)
    ranked = map(zip, order.tolist(), np.take_along_axis(costs, order, 1).tolist())
    return [
        [(factors[place].label, cost) for place, cost in itertools.islice(pairs, count)]
        for pairs, count in zip(ranked, counts, strict=True)
    ]


def _score_weights(card: RuleSet, columns: Columns, positive: Label) -> Floats:
    """Return how much each score counts in a row's favour, as [row, score]."""
    if len(card.classes) == 2 or (n_scores := len(card.score_names)) == 1:
        return favourable_sign(card, positive)[None]
    against = columns.totals().argmax(axis=1)
    if positive is not None or card.recipe.positive is not None:
        against[:] = card.score_names.index(card.classes[layout.positive_of(card, positive)])
    return np.asarray((1 - n_scores * np.eye(n_scores)[against]) / (n_scores - 1))


def _below_best(card: RuleSet, factor: Factor, columns: Columns, weights: Floats) -> Floats:
    """Return the points that each row would gain if one feature alone had its best value."""
    rules = factor.rules
    worth = weights @ np.array([rule.points for rule in rules], float).T
    earned = np.column_stack([columns.values(rule) for rule in rules]) * worth
    within_reach = np.column_stack([columns.values(r, factor.feature) for r in rules]) * worth
    return np.asarray((within_reach @ multiples(card, factor)).max(axis=1) - earned.sum(axis=1))
