"""A rule set's answers for a whole table."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.rules.columns import Columns
from streamrules.rules.combinations import Card, FirstHit, ScaledPoints, Total, Verdicts
from streamrules.rules.outcomes import Distribution, Points
from streamrules.rules.predictor import Predictor, check_card


def totals(rules: Predictor, columns: Columns) -> NDArray[Any]:
    """Return a card's sums, as [row, score]. They are added in the order of the rules."""
    sums, earned = np.zeros((len(rules.score_names), len(columns))), np.empty(len(columns))
    for rule in (rules.fallback, *rules):
        assert isinstance(rule.outcome, Points)
        values = columns.values(rule)
        for line, points in zip(sums, rule.outcome.points, strict=True):
            line += np.multiply(values, points, out=earned)
    return sums.T


def verdicts(rules: Predictor, frame: pd.DataFrame) -> Verdicts:
    if not rules.has_learned:
        return np.full(len(frame), -1), np.zeros((len(frame), 0))
    columns, every = Columns.of_table(frame, rules), (*rules, rules.fallback)
    if isinstance(rules.combination, Card):
        return rules.combination.decide(totals(rules, columns), len(rules.classes))
    if rules.combination == FirstHit() and all(type(r.outcome) is Distribution for r in every):
        first = np.full(len(frame), len(rules))
        for number in reversed(range(len(rules))):
            first[columns.covered(rules[number])] = number
        shares = np.array([rule.outcome.given({}) for rule in every])[first]
    else:
        rows = frame.astype(object).to_dict("records")
        lines = [list(rules.predict_proba_one(x).values()) for x in rows]
        shares = np.array(lines).reshape(len(frame), len(rules.classes))
    return shares.argmax(axis=1), shares


def predictions(rules: Predictor, frame: pd.DataFrame) -> pd.Series:
    if isinstance(rules.combination, Total):
        return pd.Series(
            rules.combination.estimates(totals(rules, Columns.of_table(frame, rules))), frame.index
        )
    (choices, shares), labels = verdicts(rules, frame), rules.classes or (None,)
    if rules.costs and rules.classes:
        choices, labels = rules.costs.decide_many(rules.classes, shares), rules.costs.decisions
    return pd.Series(list(labels)).take(choices).set_axis(frame.index)


def probabilities(rules: Predictor, frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(verdicts(rules, frame)[1], frame.index, pd.Index(list(rules.classes)))


def scores(rules: Predictor, frame: pd.DataFrame) -> pd.Series | pd.DataFrame:
    scaled = isinstance(check_card(rules, "score_many"), ScaledPoints)
    sums = totals(rules, Columns.of_table(frame, rules))
    sums = sums.astype(np.int64) if scaled and (sums % 1 == 0).all() else sums
    if sums.shape[1] == 1:
        return pd.Series(sums[:, 0], frame.index, name="score")
    return pd.DataFrame(sums, frame.index, pd.Index(list(rules.score_names)))
