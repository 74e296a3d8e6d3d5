"""Rule sets as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamrules.rules.outcomes import Points
from streamrules.rules.rule import Rule
from streamrules.rules.values import display_order, first_largest

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet


def frame(rules: RuleSet, shown: Sequence[Rule]) -> pd.DataFrame:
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
        return [rule.outcome.points[i] for i in order]
    probabilities = rule.outcome.probabilities
    return [rules.classes[first_largest(probabilities)], *(probabilities[i] for i in order)]
