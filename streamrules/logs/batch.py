"""A batch: what a learner is to do with one chunk of a stream."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Chunk
from streamrules.jit.arrays import Ints


class Batch(NamedTuple):
    """Rows to predict and rows to learn, and how they interleave.

    `train[j]` is learned once `due[j]` rows of `test` have been predicted, and `due` never falls.
    Both are a `Chunk`, and for a `BlockLearner` a `Block`.
    """

    test: Any
    train: Any
    due: Ints
    horizon: int = 0  # About how many labels wait meanwhile.

    @classmethod
    def to_predict(cls, rows: Chunk) -> "Batch":
        """Make a batch in which nothing is learned."""
        return cls(rows, rows[:0], np.zeros(0, np.int64))

    @classmethod
    def to_learn(cls, rows: Chunk) -> "Batch":
        """Make a batch in which nothing is predicted."""
        return cls(rows[:0], rows, np.zeros(len(rows), np.int64))

    @classmethod
    def test_then_train(cls, rows: Chunk) -> "Batch":
        """Make a batch in which each row is learned as soon as it has been predicted."""
        return cls(rows, rows, np.arange(1, len(rows) + 1))

    def n_due(self, n_predicted: Sequence[int]) -> list[int]:
        """Return, for each number of predictions, how many rows are learned before the next."""
        return self.due.searchsorted(n_predicted, "right").tolist()  # type: ignore[no-any-return]
