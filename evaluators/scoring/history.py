"""What `history=True` keeps for a report: snapshots of the rules, and figures of stability."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from streamrules.base.inspection import rules_of, schema_of
from streamrules.data.block import Answers, Block, Chunk, Estimates
from streamrules.data.meaning import position_of
from streamrules.data.values import Label
from streamrules.jit.arrays import Floats
from streamrules.measures.stability import SCORE, Figures, Stability, known_categories
from streamrules.rules import RuleSet
from streamrules.rules.ensemble import Rules
from streamrules.rules.ruleset import CHANGE_COLUMNS

MOST_SNAPSHOTS = 24


class RuleSnapshots:
    """Takes evenly spaced snapshots of rules. When there are too many, every second one goes."""

    def __init__(self, learner: object) -> None:
        self._learner = learner
        self._snapshots: list[tuple[int, Rules | None]] = []
        self._windows = 0
        self._stride = 1

    def at_window_end(self, row: int) -> None:
        """Take a snapshot, if it is this window's turn."""
        self._windows += 1
        if self._windows % self._stride == 0:
            self._snapshots.append((row, rules_of(self._learner)))
        if len(self._snapshots) == MOST_SNAPSHOTS:
            self._snapshots = self._snapshots[1::2]
            self._stride *= 2

    def finish(self, row: int) -> dict[int, Rules]:
        """Take a last snapshot, and return them all by row."""
        snapshots = [*self._snapshots, (row, rules_of(self._learner))]
        return {row: rules for row, rules in snapshots if rules is not None}


def changes_along(history: dict[int, Rules]) -> pd.DataFrame:
    """List each change of the rules, with the rows between which it happened."""
    columns = ["after_row", "by_row", *CHANGE_COLUMNS]
    if not history:
        return pd.DataFrame(columns=columns)
    steps: Iterable[Any] = itertools.pairwise([(0, RuleSet()), *history.items()])
    frames: list[pd.DataFrame] = [
        new.changes_since(old).assign(after_row=start, by_row=end)
        for (start, old), (end, new) in steps
    ]
    table = pd.concat(frames, ignore_index=True)
    return table[[*columns, *table.columns.difference(columns)]]


class StabilityWatch:
    """Compares the last rows with the first: their features, and each learner's scores."""

    def __init__(self, learners: Mapping[str, object]) -> None:
        self._learners = learners
        self._features = Stability()
        self._scores = {name: Stability() for name in learners}
        self._scored_classes: dict[str, Label] = {}

    def __call__(self, rows: Chunk, answers: Mapping[str, Answers | Estimates]) -> None:
        """Take in a batch, and each learner's answers to it."""
        block = rows if isinstance(rows, Block) else Block.of(list(rows))
        schema = next(filter(None, map(schema_of, self._learners.values())), None)
        self._features.observe(block.columns, len(block), known_categories(schema))
        for learner in answers:
            scores = self._scores_of(learner, answers[learner])
            scores = scores[~np.isnan(scores)]
            self._scores[learner].observe({SCORE: scores}, len(scores), {})

    def table(self, learner: str) -> pd.DataFrame:
        """Return a line per feature, least stable first. It is empty under 2,000 rows."""
        figures = self._features.figures() | self._scores[learner].figures()
        names = pd.Index(list(figures), name="feature", dtype=object)
        table = pd.DataFrame(list(figures.values()), names, Figures._fields)
        return table.drop(columns="change").sort_values("psi", ascending=False)

    def _scores_of(self, learner: str, answers: Answers | Estimates) -> Floats:
        """Return each prediction, or each probability of the first class that the learner knew."""
        if isinstance(answers, Estimates):
            return answers.values
        if answers.classes:
            self._scored_classes.setdefault(learner, answers.classes[0])
        if (column := position_of(self._scored_classes.get(learner), answers.classes)) is None:
            return np.zeros(0)
        return answers.probabilities[answers.choices >= 0, column]
