"""The contract between evaluators and learners that can take many rows at once."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from river import base

from streamrules.core import arguments
from streamrules.core.block import Answers, Block
from streamrules.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


class BlockClassifier(base.MiniBatchClassifier):
    """A River classifier whose methods for many rows all go through `run_block`."""

    @property
    def _multiclass(self) -> bool:
        return True

    @abc.abstractmethod
    def run_block(
        self,
        asked: Block,
        taught: Block,
        pauses: Sequence[int] = (),
        on_pause: Callable[[], None] | None = None,
    ) -> Answers:
        """Predict the rows of `asked` in turn, learning one row of `taught` after each.

        The two blocks end together: when `taught` is shorter, the first predictions are followed
        by no lesson. `asked` may also be empty. `on_pause` is called after each number of asked
        rows in `pauses`. A block that is refused changes nothing.
        """

    def predict_then_learn(
        self, X: pd.DataFrame, y: Any, w: Any = None, *, delay: int = 0
    ) -> Answers:
        """Test and train row by row, in one call.

        A label is learned after `delay` further rows have been predicted, or at the end of the
        call. A row without a label is only predicted.
        """
        from streamrules.core import frames

        block = frames.block_from(X, y, w)
        on_time = max(len(block) - arguments.whole("delay", delay), 0)
        answers = self.run_block(block, block[:on_time] if delay else block)
        if delay:
            self.run_block(block[:0], block[on_time:])
        return answers

    def learn_many(self, X: pd.DataFrame, y: pd.Series, w: Any = None) -> None:
        from streamrules.core import frames

        block = frames.block_from(X, y, w)
        if (block.labels.codes < 0).any():
            raise InputError("a row cannot be learned without a label")
        self.run_block(block[:0], block)

    def predict_proba_many(self, X: pd.DataFrame) -> pd.DataFrame:
        from streamrules.core import frames

        block = frames.block_from(X)
        return frames.probability_frame(self.run_block(block, block[:0]), X.index)

    def predict_many(self, X: pd.DataFrame) -> pd.Series:
        from streamrules.core import frames

        block = frames.block_from(X)
        return frames.prediction_series(self.run_block(block, block[:0]), X.index)
