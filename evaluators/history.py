"""A learner's rules at points along a stream."""

import itertools
from typing import Any

import pandas as pd

from streamrules.rules import RuleSet, changes

MOST_SNAPSHOTS = 24


class History:
    """Takes evenly spaced snapshots. When there are too many, every second one goes."""

    def __init__(self, learner: Any) -> None:
        self._learner = learner
        self._snapshots: list[tuple[int, RuleSet]] = []
        self._windows = 0
        self._stride = 1

    def at_window_end(self, row: int) -> None:
        self._windows += 1
        if self._windows % self._stride == 0:
            self._snapshots.append((row, self._learner.rules()))
        if len(self._snapshots) == MOST_SNAPSHOTS:
            self._snapshots, self._stride = self._snapshots[1::2], 2 * self._stride

    def finish(self, row: int) -> dict[int, RuleSet]:
        return {**dict(self._snapshots), row: self._learner.rules()}


def changes_along(history: dict[int, RuleSet]) -> pd.DataFrame:
    """List each change with the rows between which it happened."""
    steps = itertools.pairwise([(0, RuleSet()), *history.items()])
    frames = [new.changes_since(old).assign(after_row=a, by_row=b) for (a, old), (b, new) in steps]
    columns = ["after_row", "by_row", *changes.COLUMNS]
    return (
        pd.concat(frames, ignore_index=True)[columns] if frames else pd.DataFrame(columns=columns)
    )
