"""The schedule that decides when each label is due. Every loop over a stream consumes it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.core.backlog import Backlog
from streamrules.jit.arrays import Ints


class Batch(NamedTuple):
    """Rows to predict and rows to learn, and how they interleave.

    `train[j]` is learned once `due[j]` rows of `test` have been predicted, and `due` never falls.
    Both hold a `Block`, or anything else that can be sliced by rows.
    """

    test: Any
    train: Any
    due: Ints

    @classmethod
    def to_predict(cls, rows: Any) -> "Batch":
        return cls(rows, rows[:0], np.zeros(0, np.int64))

    @classmethod
    def to_learn(cls, rows: Any) -> "Batch":
        return cls(rows[:0], rows, np.zeros(len(rows), np.int64))

    @classmethod
    def test_then_train(cls, rows: Any) -> "Batch":
        return cls(rows, rows, np.arange(1, len(rows) + 1))

    def n_due(self, n_predicted: Sequence[int]) -> list[int]:
        """Return, for each number of predictions, how many rows are learned before the next."""
        return self.due.searchsorted(n_predicted, "right").tolist()  # type: ignore[no-any-return]


class Schedule:
    """Holds each row until `delay` further rows have been predicted."""

    def __init__(self, delay: int, join: Callable[[Sequence[Any]], Any]) -> None:
        self._delay = delay
        self._waiting: Backlog[Any] = Backlog(delay, join)

    def advance(self, rows: Any) -> Batch:
        """Take the next rows of the stream, and pair them with those that fall due meanwhile."""
        if not self._delay:
            return Batch.test_then_train(rows)
        train = self._waiting.push(rows)
        return Batch(rows, train, np.arange(len(rows) - len(train), len(rows)) + 1)

    def finish(self) -> Iterator[Batch]:
        """Release the rows that are still waiting when the stream ends."""
        return map(Batch.to_learn, self._waiting.held())
