"""A learner's rules at points along a stream."""

import itertools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from streamrules.base.inspection import rules_of, schema_of
from streamrules.data.block import Answers, Block, Chunk
from streamrules.measures.stability import NUMBERS, Figures, Stability, kinds_of, scores_of
from streamrules.rules import RuleSet, changes
from streamrules.rules.ensemble import Rules

MOST_SNAPSHOTS = 24


class RuleSnapshots:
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


class StabilityWatch:
    """Follows the features, and each learner's score from its first answer on."""

    def __init__(self, learners: Mapping[str, Any]) -> None:
        self._learners, self._features = learners, Stability()
        self._scores = {name: Stability() for name in learners}
        self._labels: dict[str, Any] = {}

    def __call__(self, rows: Chunk, answers: Mapping[str, Any]) -> None:
        block = rows if isinstance(rows, Block) else Block.of(list(rows))
        schema = next(filter(None, map(schema_of, self._learners.values())), None)
        self._features.observe(block.columns, len(block), kinds_of(schema) if schema else {})
        for name, own in answers.items():
            if isinstance(own, Answers) and own.classes:
                self._labels.setdefault(name, own.classes[0])
            scores = scores_of(own, self._labels.get(name))
            scores = scores[scores == scores]
            self._scores[name].observe({"(score)": scores}, len(scores), {})

    def table(self, learner: str) -> pd.DataFrame:
        """Return a line per feature, least stable first. It is empty under 2,000 rows."""
        figures = {**self._features.figures(), **self._scores[learner].figures()}
        names = pd.Index(list(figures), name="feature", dtype=object)
        table = pd.DataFrame(list(figures.values()), names, Figures._fields)[[*NUMBERS]]
        return table.sort_values("psi", ascending=False)


History = RuleSnapshots
