"""Rule sets as tables."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from streamrules.data.values import display_order
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import Layout
from streamrules.rules.combinations import Nearest, OrderedPoints
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Points, Rule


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
    if not rules.has_learned or isinstance(rules.combination, Nearest):
        return frame(rules, shown)
    if not rules.score_names:
        return frame(rules, [*shown, rules.fallback])
    table = frame(rules, [rules.fallback, *shown])
    if isinstance(card := rules.combination, OrderedPoints):
        for position, cutoff in zip(card.order[1:], card.cutoffs, strict=True):
            line: list[Any] = [f"cut-off: {rules.classes[position]} above", math.nan, cutoff]
            table.loc[len(table)] = line
    return table


def by_feature(card: Predictor) -> pd.DataFrame:
    layout, names, lines = Layout.of(card), card.score_names, []
    for table in layout.tables:
        for own, score in itertools.product(table.ranges, display_order(names)):
            figures = own.points[score], own.rate[score], own.low, own.high
            share = own.share if table.spread else math.nan
            lines.append(
                [table.feature, phrases.of_range(card, table, own), *figures, share, names[score]]
            )
    columns = ["feature", "range", "points", "slope", "low", "high", "share", "class"]
    found = pd.DataFrame(lines, columns=columns)
    found.attrs["base"] = layout.base.tolist() if len(names) > 1 else float(layout.base[0])
    return found if len(names) > 1 else found.drop(columns="class")


def _figures(rules: Predictor, rule: Rule, order: list[int]) -> list[Any]:
    if isinstance(rule.outcome, Points):
        return [rule.outcome.points[i] for i in order]
    probabilities = rule.outcome.probabilities
    return [rules.verdict(rule), *(probabilities[i] for i in order)]
