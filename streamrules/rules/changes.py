"""How one rule set differs from an earlier one."""

from collections.abc import Hashable

import pandas as pd

from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule

COLUMNS = ["change", "rule", "before", "after", "support"]


def _by_identity(rules: Predictor) -> dict[Hashable, Rule]:
    """Key each rule by its conditions, in any order, and each slope by its feature.

    A slope may move and stay the same line. Further slopes of one feature are known by their ends.
    """
    keyed: dict[Hashable, Rule] = {}
    for rule in rules:
        key: Hashable = (rule.slope and rule.slope.feature, frozenset(rule.conditions))
        if rule.slope and key in keyed:
            key = (key, rule.slope.low, rule.slope.high)
        keyed[key] = rule
    return keyed


def between(before: Predictor, after: Predictor) -> pd.DataFrame:
    old, new = _by_identity(before), _by_identity(after)
    lines = []
    for key, rule in {**old, **new}.items():
        was = before.verdict(old[key]) if key in old else None
        now = after.verdict(rule) if key in new else None
        if was != now:
            change = "came" if key not in old else "went" if key not in new else "changed"
            lines.append([change, str(rule), was, now, rule.support])
    frame = pd.DataFrame(lines, columns=COLUMNS, dtype=object).astype({"support": float})
    return frame.sort_values("support", ascending=False, kind="stable", ignore_index=True)
