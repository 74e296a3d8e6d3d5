"""A learner's rules at points along a stream."""

import itertools
from typing import Any

import pandas as pd

from streamrules.base.inspection import rules_of
from streamrules.rules import RuleSet, changes
from streamrules.rules.ensemble import Rules

MOST_SNAPSHOTS = 24


class History:
    """Takes evenly spaced snapshots. When there are too many, every second one goes."""

    def __init__(self, learner: Any) -> None:
        self._learner = learner
        self._snapshots: list[tuple[int, Rules | None]] = []
        self._windows = 0
        self._stride = 1

    def at_window_end(self, row: int) -> None:
        self._windows += 1
        if self._windows % self._stride == 0:
            self._snapshots.append((row, rules_of(self._learner)))
        if len(self._snapshots) == MOST_SNAPSHOTS:
            self._snapshots, self._stride = self._snapshots[1::2], 2 * self._stride

    def finish(self, row: int) -> dict[int, Rules]:
        snapshots = [*self._snapshots, (row, rules_of(self._learner))]
        return {row: rules for row, rules in snapshots if rules is not None}


def changes_along(history: dict[int, Rules]) -> pd.DataFrame:
    """List each change with the rows between which it happened."""
    steps: Any = itertools.pairwise([(0, RuleSet()), *history.items()])
    columns = ["after_row", "by_row", *changes.COLUMNS]
    frames = [new.changes_since(old).assign(after_row=a, by_row=b) for (a, old), (b, new) in steps]
    if not frames:
        return pd.DataFrame(columns=columns)
    table: pd.DataFrame = pd.concat(frames, ignore_index=True)
    return table[[*columns, *table.columns.difference(columns)]]
