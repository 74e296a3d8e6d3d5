"""The bases of learners that can predict and learn a whole block in one call."""

from __future__ import annotations

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from river import base

from streamrules import arguments
from streamrules.base.inspection import history_of, recipe_of, rules_of, schema_of, tell_horizon
from streamrules.base.named import check_named
from streamrules.base.routes import BatchRunner
from streamrules.data.block import Answers, Block, Categorical, Estimates
from streamrules.data.meaning import is_code, is_gap, spells_amount
from streamrules.data.names import renamed
from streamrules.data.values import FeatureName
from streamrules.data.vocabulary import MANY_VALUES
from streamrules.errors import InputError, no_column, no_label, warn
from streamrules.jit.arrays import Floats
from streamrules.logs.schedule import Batch, Schedule
from streamrules.logs.timing import Timing
from streamrules.rules import RuleSet
from streamrules.streams.targets import look_measured, split_off

if TYPE_CHECKING:
    import pandas as pd

Replies = TypeVar("Replies", Answers, Estimates)
_SEVERAL = 5
"""Whole weights of this many sizes are taken for counts."""


def warning_of_counts(weights: Floats) -> str | None:
    """Return a warning if weights look like the sizes of groups, which no learner can unfold."""
    if (weights % 1 != 0).any() or len(np.unique(weights)) < _SEVERAL:
        return None
    return (
        "the weights look like counts of grouped rows. A weight says how much a row matters, not "
        "how often it came, so a stream learner learns less than from the rows written out; if "
        "they are counts, repeat each row that often and shuffle"
    )


def _check_numeric_text(name: FeatureName, values: Sequence[Any]) -> None:
    """Refuse many numbers in the form of text, unless leading zeros show them to be codes."""
    are_numbers = len(values) > MANY_VALUES and all(spells_amount(v) or is_gap(v) for v in values)
    if are_numbers and not any(map(is_code, values)):
        raise InputError(
            f"column {name!r} holds numbers stored as text; convert it with pandas.to_numeric, "
            'or if they are codes, with astype("category")'
        )


class BlockLearner(base.Estimator, Generic[Replies]):
    """A River learner whose methods for many rows all go through `run_batch`.

    If a subclass overrides a method for one row, they go row by row through that instead.
    """

    _slow_by_rows = False
    """Whether an evaluator should make blocks for it, of a stream that has only rows."""

    @abc.abstractmethod
    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Replies:
        """Predict and learn a batch's rows in its order. One that is refused changes nothing.

        `on_pause` is called after each number of predictions in `pauses`, once the labels that
        are then due have been learned.
        """

    def predict_then_learn(self, X: Any, y: Any, w: Any = None, *, delay: int = 0) -> Replies:
        """Test and train row by row, in one call.

        A label is learned after `delay` further rows have been predicted, or at the end of the
        call. A row without a label is only predicted.
        """
        schedule = Schedule(Timing(arguments.whole("delay", delay)))
        batch = next(schedule.batches([self._block_to_learn(X, y, w)]))
        tell_horizon(self, delay)
        answers = self._run_by_any_route(batch)
        for batch in schedule.finish():
            self._run_by_any_route(batch)
        return answers

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn a table's rows in order. It may be of pandas, polars or Arrow, or an array."""
        block = self._block_to_learn(X, y, w)
        if (block.labels.codes < 0).any():
            raise no_label()
        self._run_by_any_route(Batch.to_learn(block))

    def _run_by_any_route(self, batch: Batch) -> Replies:
        answers: Replies = BatchRunner(self).run_batch(batch)
        return answers

    def _renamed(self, X: Any) -> pd.DataFrame:
        """Return a table with its columns spelled as the features and the recipe have them."""
        from streamrules.data import tables

        wanted = [*recipe_of(self).set_aside, *recipe_of(self).history]
        if (schema := schema_of(self)) is not None:
            wanted += schema.names
        return renamed(tables.as_frame(X), wanted)

    def _answer_table(self, X: Any) -> tuple[Replies, pd.Index]:
        from streamrules.data import tables

        X = recipe_of(self).apply(self._renamed(X), None, history_of(self))
        if (schema := schema_of(self)) is not None and len(X):
            schema.check_names(X.columns)
            self._check_absent([name for name in schema.names if name not in X], X)
        return self._run_by_any_route(Batch.to_predict(tables.block_from(X))), X.index

    def _check_absent(self, features: list[FeatureName], X: pd.DataFrame) -> None:
        """Refuse a table that lacks a feature in use. A sparse one has only its own rows' words."""
        if not features or any(str(kind).startswith("Sparse") for kind in X.dtypes):
            return
        recipe, rules = recipe_of(self), rules_of(self)
        used = set(rules.features() if isinstance(rules, RuleSet) else features) - recipe.set_aside
        if absent := [recipe.derived.get(name, name) for name in features if name in used]:
            raise no_column(dict.fromkeys(absent))

    def _block_to_learn(self, X: Any, y: Any, w: Any) -> Block:
        from streamrules.data import tables

        X = recipe_of(self).apply(self._renamed(X))
        check_named(self, X.columns)
        block, schema = tables.block_from(X, y, w), schema_of(self)
        if block.weights is not None and (warning := warning_of_counts(block.weights)):
            warn(warning)
        coded = {*recipe_of(self).nominal, *recipe_of(self).history, *X.select_dtypes("category")}
        for name, column in block.columns.items():
            new = schema is not None and name not in schema.names and name not in schema.nominal
            if new and isinstance(column, Categorical) and name not in coded:
                _check_numeric_text(name, column.values)
        return block

    def _repr_html_(self) -> str:
        """Show River's box of arguments, and below it any rules."""
        rules = rules_of(self)
        return super()._repr_html_() + ("" if rules is None else rules._repr_html_())


class BlockClassifier(BlockLearner[Answers], base.MiniBatchClassifier):
    """A `BlockLearner` of classes."""

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_proba_many(self, X: Any) -> pd.DataFrame:
        """Return the probabilities for a table's rows, with a column for each class."""
        from streamrules.data import tables

        return tables.probability_frame(*self._answer_table(X))

    def predict_many(self, X: Any) -> pd.Series:
        """Return the class of each row of a table."""
        from streamrules.data import tables

        return tables.prediction_series(*self._answer_table(X))

    def _block_to_learn(self, X: Any, y: Any, w: Any) -> Block:
        block = super()._block_to_learn(X, y, w)
        schema = schema_of(self)
        new = [y for y in block.labels.values if schema is None or y not in schema.classes]
        if look_measured(new):
            raise InputError(
                "y looks continuous; use a regressor, or if each number is a class, give it as text"
            )
        return block


class BlockRegressor(BlockLearner[Estimates], base.MiniBatchRegressor):
    """A `BlockLearner` of numbers."""

    def predict_many(self, X: Any) -> pd.Series:
        """Return the predicted number for each row of a table."""
        import pandas as pd

        estimates, index = self._answer_table(X)
        return pd.Series(estimates.values, index)


def split_targets(learner: object, batch: Batch) -> tuple[Batch, Floats | None]:
    """Return a regressor's batch with one class for all labels, and its numbers apart."""
    return split_off(batch) if isinstance(learner, BlockRegressor) else (batch, None)
