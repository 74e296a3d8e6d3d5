"""The features that cost a row the most points."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.values import FeatureName, Label, Row
from streamrules.rules import scoring
from streamrules.rules.card import layout
from streamrules.rules.card.layout import EXACT, FeatureRanges, Layout, size_of_points
from streamrules.rules.card.printing import Wording
from streamrules.rules.card.scaling import log_odds, positive_of
from streamrules.rules.combinations import ScaledPoints
from streamrules.rules.predictor import Predictor, check_card
from streamrules.rules.rule import Points, Rule
from streamrules.rules.scoring import Columns

Reasons = list[tuple[FeatureName, float]]


def of_row(card: Predictor, x: Row, n: int, positive: Label) -> Reasons:
    return _ranked(card, Columns.of_row(x, card), n, positive)[0]


def of_table(card: Predictor, frame: pd.DataFrame, n: int, positive: Label) -> pd.DataFrame:
    found = _ranked(card, Columns.of_table(frame, card), n, positive)
    lines = [[*itertools.chain(*own), *[None] * 2 * (n - len(own))] for own in found]
    names = [f"reason_{rank}{end}" for rank in range(1, n + 1) for end in ("", "_points")]
    return pd.DataFrame(lines, frame.index, names, object)


def _ranked(card: Predictor, columns: Columns, n: int, positive: Label) -> list[Reasons]:
    """Return for each row the points that it would gain if one feature alone were at its best.

    On a page, a feature is measured against the average row instead.
    """
    check_card(card, "ranking reasons")
    if not (features := card.features()):
        return [[] for _ in range(len(columns))]
    wanted = _direction(card, columns, positive)
    if card.page and card.population and all(len(r.features) == 1 and not r.slope for r in card):
        tables = {table.feature: table for table in Layout.of(card).tables}
        costs = np.column_stack([_lost(card, tables.get(name), columns) for name in features])
        costs = (costs * wanted[0, 0]).round(Wording(card).decimals + 2)
    else:
        costs = np.column_stack([_cost(card, name, columns, wanted) for name in features])
    least, order = 1e3 * EXACT * size_of_points(card), np.argsort(-costs, kind="stable")[:, :n]
    if isinstance(card.combination, ScaledPoints) and (costs % 1 == 0).all():
        costs = costs.astype(np.int64)
    lines = zip(order.tolist(), np.take_along_axis(costs, order, 1).tolist(), strict=True)
    return [[(features[i], c) for i, c in zip(*line, strict=True) if c > least] for line in lines]


def _direction(card: Predictor, columns: Columns, positive: Label) -> NDArray[Any]:
    """Return how much each score counts in a row's favour, as [row, score]."""
    if len(card.classes) == 2:
        return np.sign([log_odds(card, 1 - positive_of(card, positive))[1]])
    if (n_scores := len(card.score_names)) == 1:
        return np.ones((1, 1))
    against = scoring.totals(card, columns).argmax(axis=1)
    if positive is not None or card.recipe.positive is not None:
        against[:] = card.score_names.index(card.classes[positive_of(card, positive)])
    direction: NDArray[Any] = (1 - n_scores * np.eye(n_scores)[against]) / (n_scores - 1)
    return direction


def _lost(card: Predictor, table: FeatureRanges | None, columns: Columns) -> NDArray[Any]:
    if table is None:
        return np.zeros(len(columns))
    shares = np.array([own.share for own in table.ranges]) + EXACT
    average = np.average([own.points[0] for own in table.ranges], weights=shares)
    rules = [rule for rule in card if rule.features == (table.feature,)]
    return np.asarray(average - sum(columns.values(r) * r.outcome.given({})[0] for r in rules))


def _cost(card: Predictor, feature: FeatureName, columns: Columns, wanted: NDArray[Any]) -> Any:
    rules = [rule for rule in card if feature in rule.features]
    points = np.array([r.outcome.points for r in rules if isinstance(r.outcome, Points)], float)
    worth = wanted @ points.T
    earned = np.column_stack([columns.values(rule) for rule in rules]) * worth
    within_reach = np.column_stack([columns.values(rule, feature) for rule in rules]) * worth
    values = _possible_values(card, feature, rules)
    given = np.array([[_own_part(rule, feature, value) for value in values] for rule in rules])
    return (within_reach @ given).max(axis=1) - earned.sum(axis=1)


def _own_part(rule: Rule, feature: FeatureName, value: Any) -> float:
    """Return the factor that one feature contributes to a rule's value."""
    x, slope = {feature: value}, rule.slope
    holds = all(test.holds(x) for test in rule.conditions if test.feature == feature)
    return holds * (slope.units(x) if slope and slope.feature == feature else 1.0)


def _possible_values(card: Predictor, feature: FeatureName, rules: list[Rule]) -> list[Any]:
    """Return a value on each side of every cut. A gap is nothing that a row could aim for."""
    if feature in card.numeric_features():
        ends = layout.ends_in(rules, feature) or [0.0]
        return [np.nextafter(ends[0], -np.inf), *ends, *map(layout.above, ends)]
    named = layout.categories_in(rules, feature)
    spread = card.population.spread(feature) if card.population else None
    all_named = named and spread and {*spread.values} <= {*named}
    return named if all_named else [*named, layout.ANY_OTHER]
