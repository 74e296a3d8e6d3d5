"""Rule sets as DataFrames."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamrules.data.values import display_order
from streamrules.rules.card import phrases
from streamrules.rules.card.layout import lay_out
from streamrules.rules.combinations import Nearest, OrderedPoints
from streamrules.rules.rule import Points, Rule

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet


def frame(rules: RuleSet, shown: Sequence[Rule]) -> pd.DataFrame:
    """Return a row for each rule shown, with its points, or its prediction and probabilities."""
    if names := rules.score_names:
        order = display_order(names)
        figures = [f"points({names[i]})" for i in order]
    else:
        order = display_order(rules.classes)
        figures = ["prediction", *(f"P({rules.classes[i]})" for i in order)]
    records = [[str(rule), rule.support, *_figures(rules, rule, order)] for rule in shown]
    return pd.DataFrame(records, columns=["rule", "support", *figures]).astype({"support": float})


def _figures(rules: RuleSet, rule: Rule, order: list[int]) -> list[Any]:
    if isinstance(rule.outcome, Points):
        return [rule.points[i] for i in order]
    return [rules.verdict(rule), *(rule.outcome.probabilities[i] for i in order)]


def whole_frame(rules: RuleSet, shown: Sequence[Rule]) -> pd.DataFrame:
    """Return `frame` with the lines that a user of it needs too: the fallback, and any cut-offs."""
    combination = rules.combination
    if not rules.has_learned or isinstance(combination, Nearest):
        return frame(rules, shown)
    if not rules.score_names:
        return frame(rules, [*shown, rules.fallback])
    table = frame(rules, [rules.fallback, *shown])
    if isinstance(combination, OrderedPoints):
        for position, cutoff in zip(combination.order[1:], combination.cutoffs, strict=True):
            record: list[Any] = [f"cut-off: {rules.classes[position]} above", math.nan, cutoff]
            table.loc[len(table)] = record
    return table


def by_feature(card: RuleSet) -> pd.DataFrame:
    """Return a row for each range of each feature, and for each score."""
    layout, names = lay_out(card), card.score_names
    records = []
    for table in layout.tables:
        for part, score in itertools.product(table.ranges, display_order(names)):
            words = phrases.range_words(card, table, part)
            figures = part.points[score], part.rate[score], part.low, part.high
            share = part.share if table.spread else math.nan
            records.append([table.feature, words, *figures, share, names[score]])
    columns = ["feature", "range", "points", "slope", "low", "high", "share", "class"]
    ranges = pd.DataFrame(records, columns=columns)
    ranges.attrs["base"] = layout.base.tolist() if len(names) > 1 else float(layout.base[0])
    return ranges if len(names) > 1 else ranges.drop(columns="class")
