"""What differs between two rule sets, rule by rule."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from streamrules.rules.combinations import ScaledPoints
from streamrules.rules.rule import Rule

if TYPE_CHECKING:
    import pandas as pd

    from streamrules.rules.ruleset import RuleSet

CHANGE_COLUMNS = ["change", "rule", "before", "after", "support"]


def between(earlier: RuleSet, later: RuleSet) -> pd.DataFrame:
    """Return the rules that came, went or changed, widest first."""
    import pandas as pd

    # The points of a card that is still learning move with every label.
    by_points = all(r.page or isinstance(r.combination, ScaledPoints) for r in (earlier, later))

    def says(rules: RuleSet, rule: Rule | None) -> object:
        return rule and (rule.points[0] if by_points else rules.verdict(rule))

    old, new = by_identity(earlier), by_identity(later)
    if by_points:
        old[None], new[None] = earlier.fallback, later.fallback
    records = []
    for key, rule in (old | new).items():
        before, after = says(earlier, old.get(key)), says(later, new.get(key))
        if before != after:
            change = "came" if key not in old else "went" if key not in new else "changed"
            records.append([change, str(rule), before, after, rule.support])
    changes = pd.DataFrame(records, columns=CHANGE_COLUMNS, dtype=object)
    changes = changes.astype({"support": float})
    return changes.sort_values("support", ascending=False, kind="stable", ignore_index=True)


def by_identity(rules: RuleSet) -> dict[Hashable, Rule]:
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
