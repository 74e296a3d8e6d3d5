"""Rule sets as tables."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from streamrules.rules.combinations import Nearest, OrderedPoints
from streamrules.rules.outcomes import Points
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule
from streamrules.rules.values import display_order


def frame(rules: Predictor, shown: Sequence[Rule]) -> pd.DataFrame:
    if names := rules.score_names:
        order = display_order(names)
        figures = [f"points({names[i]})" for i in order]
    else:
        order = display_order(rules.classes)
        figures = ["prediction", *(f"P({rules.classes[i]})" for i in order)]
    records = [[str(rule), rule.support, *_figures(rules, rule, order)] for rule in shown]
    return pd.DataFrame(records, columns=["rule", "support", *figures]).astype({"support": float})


def whole_frame(rules: Predictor, shown: Sequence[Rule]) -> pd.DataFrame:
    """Add the lines without which the table could not be used: the fallback, and any cut-offs."""
    if not rules.classes or isinstance(rules.combination, Nearest):
        return frame(rules, shown)
    if not rules.score_names:
        return frame(rules, [*shown, rules.fallback])
    table = frame(rules, [rules.fallback, *shown])
    if isinstance(card := rules.combination, OrderedPoints):
        for position, cutoff in zip(card.order[1:], card.cutoffs, strict=True):
            line: list[Any] = [f"cut-off: {rules.classes[position]} above", math.nan, cutoff]
            table.loc[len(table)] = line
    return table


def _figures(rules: Predictor, rule: Rule, order: list[int]) -> list[Any]:
    if isinstance(rule.outcome, Points):
        return [rule.outcome.points[i] for i in order]
    probabilities = rule.outcome.probabilities
    return [rules.verdict(rule), *(probabilities[i] for i in order)]
