"""The stability figures of an evaluation, for its report: the last rows against the first."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from streamrules.base.inspection import schema_of
from streamrules.data.block import Answers, Block, Chunk
from streamrules.measures.stability import NUMBERS, Figures, Stability, kinds_of, scores_of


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
