"""The base of classifiers that can predict and learn a whole block in one call."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from river import base

from streamrules.core import arguments
from streamrules.core.block import Answers, Block
from streamrules.core.errors import InputError
from streamrules.core.training import horizon
from streamrules.core.training.schedule import Batch, Schedule

if TYPE_CHECKING:
    import pandas as pd


class BlockClassifier(base.MiniBatchClassifier):
    """A River classifier whose methods for many rows all go through `run_batch`."""

    @property
    def _multiclass(self) -> bool:
        return True

    @abc.abstractmethod
    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Answers:
        """Predict and learn a batch's rows in its order. One that is refused changes nothing.

        `on_pause` is called after each number of predictions in `pauses`, once the labels that
        are then due have been learned.
        """

    def predict_then_learn(
        self, X: pd.DataFrame, y: Any, w: Any = None, *, delay: int = 0
    ) -> Answers:
        """Test and train row by row, in one call.

        A label is learned after `delay` further rows have been predicted, or at the end of the
        call. A row without a label is only predicted.
        """
        from streamrules.core import frames

        schedule = Schedule(arguments.whole("delay", delay), Block.join)
        batch = next(schedule.batches([frames.block_from(X, y, w)]))
        horizon.tell(self, delay)
        answers = self.run_batch(batch)
        for batch in schedule.finish():
            self.run_batch(batch)
        return answers

    def learn_many(self, X: pd.DataFrame, y: pd.Series, w: Any = None) -> None:
        from streamrules.core import frames

        block = frames.block_from(X, y, w)
        if (block.labels.codes < 0).any():
            raise InputError("a row cannot be learned without a label")
        self.run_batch(Batch.to_learn(block))

    def predict_proba_many(self, X: pd.DataFrame) -> pd.DataFrame:
        from streamrules.core import frames

        answers = self.run_batch(Batch.to_predict(frames.block_from(X)))
        return frames.probability_frame(answers, X.index)

    def predict_many(self, X: pd.DataFrame) -> pd.Series:
        from streamrules.core import frames

        answers = self.run_batch(Batch.to_predict(frames.block_from(X)))
        return frames.prediction_series(answers, X.index)
