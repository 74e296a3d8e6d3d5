"""Gradient boosting that is refitted as labels arrive."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn.base
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import ThreadpoolController

from streamrules.core.schema import POOLED
from streamrules.core.training.locked_arguments import locked_arguments
from streamrules.jit.arrays import Floats, Ints
from streamrules.wrappers.batch import BatchLearner

_GROWTH = 4
"""By default, a fit is due once the rows have grown by one part in this many."""
_MOST_CATEGORIES = 255
"""scikit-learn's limit. The rarer categories beyond it count as missing."""


@locked_arguments
class Boosting(BatchLearner):
    """scikit-learn's histogram gradient boosting, refitted on the labels that have arrived.

    It has 100 trees of 16 leaves, with a learning rate of 0.05 and an L2 penalty of 2. It takes
    raw numbers, categories, gaps and row weights. Until its first fit it predicts the class
    frequencies. It has no rules to show, and is here to be compared with.

    Parameters
    ----------
    warmup
        The number of labels before the first fit.
    refit_every
        The number of labels between later fits. By default it is a quarter of those held, and at
        least `warmup`.
    history
        How many of the latest rows a fit uses.

    References
    ----------
    Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", 2001.

    Examples
    --------
    >>> model = Boosting(warmup=100)
    >>> for age in [25, 35, 65, 75] * 25:
    ...     model.learn_one({"age": age}, age > 60)
    >>> model.predict_one({"age": 70})
    True
    """

    def __init__(
        self, *, warmup: int = 200, refit_every: int | None = None, history: int = 200_000
    ) -> None:
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05,
            max_leaf_nodes=16,
            l2_regularization=2.0,
            early_stopping=False,
            random_state=0,
        )
        super().__init__(trees, warmup=warmup, refit_every=refit_every, history=history)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"warmup": 100, "refit_every": 1000}

    def _records(self, rows: Floats, labels: Ints, weights: Floats) -> Floats:
        return np.column_stack([labels, weights, rows])

    def _interval(self) -> int:
        return self.refit_every or max(sum(map(len, self._recent.held())) // _GROWTH, self.warmup)

    def _fit(self) -> None:
        held = self._held()
        labels, weights, rows = held[:, 0].astype(np.int64), held[:, 1], held[:, 2:]
        by_name = self._schema.columns_by_name(rows.shape[1]).tolist()
        columns = {
            column: _commonest(rows[:, column]) if column in self._schema.categories else None
            for column in by_name
            if not np.isnan(rows[:, column]).all()
        }
        columns = {c: kept for c, kept in columns.items() if kept is None or len(kept)}
        if labels.min() < labels.max() and columns:
            trees = sklearn.base.clone(self.estimator)
            trees.categorical_features = [kept is not None for kept in columns.values()]
            # Even equal weights would make its binning several times slower.
            relative = weights / weights.mean() if np.ptp(weights) else None
            with _threads().limit(limits=1):
                trees.fit(_table(rows, columns), labels, relative)
            self.estimator_, self._columns = trees, columns

    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        if self.estimator_ is None:
            return super()._answer(rows)
        probabilities = np.zeros((len(rows), len(self._schema.classes)))
        with _threads().limit(limits=1):
            found = self.estimator_.predict_proba(_table(rows, self._columns))
        probabilities[:, self.estimator_.classes_] = found
        return probabilities.argmax(axis=1), probabilities


@functools.cache
def _threads() -> Any:
    """Return the control with which it keeps to one core, like the learners it is timed against."""
    return ThreadpoolController().select(user_api="openmp")


def _commonest(codes: Floats) -> Ints:
    counts = np.bincount(codes[codes < POOLED].astype(np.int64))
    return np.argsort(-counts, kind="stable")[: min(_MOST_CATEGORIES, np.count_nonzero(counts))]


def _table(rows: Floats, columns: dict[int, Ints | None]) -> Floats:
    table = rows[:, list(columns)]
    for cells, kept in zip(table.T, columns.values(), strict=True):
        if kept is not None:
            cells[~np.isin(cells, kept)] = np.nan
    return table
