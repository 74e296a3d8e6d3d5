"""Reason codes: the features that cost a row the most points."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.tables import as_frame
from streamrules.data.values import FeatureName, Label, Row
from streamrules.jit.arrays import Floats
from streamrules.rules.card.layout import EXACT, just_above, lay_out, size_of_points
from streamrules.rules.card.printing import printed_decimals
from streamrules.rules.card.scaling import log_odds, positive_of
from streamrules.rules.combinations import ScaledPoints, check_card
from streamrules.rules.population import ANY_OTHER
from streamrules.rules.rule import Rule, categories_in, thresholds_in
from streamrules.rules.scoring import Columns

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

Reasons = list[tuple[FeatureName, float]]


def for_row(card: RuleSet, x: Row, n: int, positive: Label) -> Reasons:
    """Return a row's `n` costliest features, each with its cost in points."""
    return _ranked(card, Columns.from_row(x, card), n, positive)[0]


def for_table(card: RuleSet, table: Any, n: int, positive: Label) -> pd.DataFrame:
    """Return the same for each row of a table, in two columns for each reason."""
    frame = as_frame(table)
    by_row = _ranked(card, Columns.from_table(frame, card), n, positive)
    records = [[*itertools.chain(*reasons), *[None] * 2 * (n - len(reasons))] for reasons in by_row]
    names = [f"reason_{rank}{suffix}" for rank in range(1, n + 1) for suffix in ("", "_points")]
    return pd.DataFrame(records, frame.index, names, object)


def _ranked(card: RuleSet, columns: Columns, n: int, positive: Label) -> list[Reasons]:
    check_card(card, "ranking reasons")
    if not (features := card.features()):
        return [[] for _ in range(len(columns))]
    weights = _score_weights(card, columns, positive)
    costs: NDArray[Any]
    if card.page and card.population and all(len(r.features) == 1 and not r.slope for r in card):
        costs = (_below_average(card, columns) * weights[0, 0]).round(printed_decimals(card) + 2)
    else:
        costs = np.column_stack([_below_best(card, name, columns, weights) for name in features])
    order = np.argsort(-costs, kind="stable")[:, :n]
    if isinstance(card.combination, ScaledPoints) and (costs % 1 == 0).all():
        costs = costs.astype(np.int64)
    negligible = 1e3 * EXACT * size_of_points(card)
    rows = zip(order.tolist(), np.take_along_axis(costs, order, 1).tolist(), strict=True)
    return [
        [
            (features[position], cost)
            for position, cost in zip(*row, strict=True)
            if cost > negligible
        ]
        for row in rows
    ]


def _score_weights(card: RuleSet, columns: Columns, positive: Label) -> Floats:
    """Return how much each score counts in a row's favour, as [row, score]."""
    if len(card.classes) == 2:
        return np.sign([log_odds(card, 1 - positive_of(card, positive))[1]])
    if (n_scores := len(card.score_names)) == 1:
        return np.ones((1, 1))
    against = columns.totals().argmax(axis=1)
    if positive is not None or card.recipe.positive is not None:
        against[:] = card.score_names.index(card.classes[positive_of(card, positive)])
    return np.asarray((1 - n_scores * np.eye(n_scores)[against]) / (n_scores - 1))


def _below_average(card: RuleSet, columns: Columns) -> Floats:
    """Return the points that each row lacks against the average row, as [row, feature]."""
    features = card.features()
    lacking = np.zeros((len(columns), len(features)))
    for table in lay_out(card).tables:
        shares = np.array([part.share for part in table.ranges]) + EXACT
        average = np.average([part.points[0] for part in table.ranges], weights=shares)
        rules = [rule for rule in card if rule.features == (table.feature,)]
        earned = sum(columns.values(rule) * rule.points[0] for rule in rules)
        lacking[:, features.index(table.feature)] = average - earned
    return lacking


def _below_best(card: RuleSet, feature: FeatureName, columns: Columns, weights: Floats) -> Floats:
    """Return the points that each row would gain if this feature alone had its best value."""
    rules = [rule for rule in card if feature in rule.features]
    worth = weights @ np.array([rule.points for rule in rules], float).T
    earned = np.column_stack([columns.values(rule) for rule in rules]) * worth
    within_reach = np.column_stack([columns.values(rule, feature) for rule in rules]) * worth
    values = _possible_values(card, feature, rules)
    factors = np.array([[_factor(rule, feature, value) for value in values] for rule in rules])
    return np.asarray((within_reach @ factors).max(axis=1) - earned.sum(axis=1))


def _factor(rule: Rule, feature: FeatureName, value: object) -> float:
    """Return by what one feature's value multiplies a rule's points."""
    x, slope = {feature: value}, rule.slope
    holds = all(test.holds(x) for test in rule.conditions if test.feature == feature)
    return holds * (slope.units(x) if slope and slope.feature == feature else 1.0)


def _possible_values(card: RuleSet, feature: FeatureName, rules: list[Rule]) -> list[Any]:
    """Return each category, or a number on each side of every threshold, but no missing value."""
    if feature in card.numeric_features():
        thresholds = thresholds_in(rules, feature) or [0.0]
        return [np.nextafter(thresholds[0], -np.inf), *thresholds, *map(just_above, thresholds)]
    named, spread = categories_in(rules, feature), card.spread(feature)
    all_named = named and spread and {*spread.values} <= {*named}
    return named if all_named else [*named, ANY_OTHER]
