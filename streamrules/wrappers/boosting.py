"""Gradient boosting that is refitted as labels arrive, for other learners to be compared with."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import sklearn.base
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from streamrules.base.guarded import locked_arguments
from streamrules.base.refitting import Refitting, RefittingRegressor
from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Floats, Ints
from streamrules.wrappers.batch_learner import BatchLearner

_MOST_CATEGORIES = 255
"""scikit-learn's limit. The rarer categories beyond it count as missing."""
_AMPLE = 4000
"""On less evidence, larger trees and steps learn noise."""
_TREES = {"l2_regularization": 2.0, "early_stopping": False, "random_state": 0}
_KeptCategories = dict[int, Ints | None]
"""For each column that the trees see, the codes of its kept categories, or None for numbers."""


class _Boosted(Refitting):
    """Fits boosted trees to raw numbers, categories, gaps and row weights."""

    _holds_weights = True
    _slows_down = True

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"warmup": 100, "refit_every": 1000}

    @property
    def n_nodes(self) -> int:
        """The number of nodes in all its trees."""
        rounds = getattr(self.estimator_, "_predictors", ())  # scikit-learn has no public count.
        return sum(len(tree.nodes) for trees in rounds for tree in trees)

    def _capacity(self, labels: NDArray[Any]) -> dict[str, float]:
        """Grow the trees and their steps with the rows outside the commonest class."""
        evidence = len(labels) / 4 if self._numeric else len(labels) - np.bincount(labels).max()
        growth = float(np.clip(np.sqrt(evidence / _AMPLE), 1, 3))
        return {"learning_rate": 0.05 * growth, "max_leaf_nodes": round(16 * growth)}

    def _fit(self) -> None:
        held = self._held()
        labels = held[:, 0].astype(float if self._numeric else np.int64)
        weights, rows = held[:, 1], held[:, 2:]
        columns: _KeptCategories = {}
        for column in self._filled_columns(rows):
            if column not in self._schema.categories:
                columns[column] = None
            elif len(kept := _commonest(rows[:, column])):
                columns[column] = kept
        if labels.min() < labels.max() and columns:
            trees = sklearn.base.clone(self.estimator).set_params(**self._capacity(labels))
            trees.categorical_features = [kept is not None for kept in columns.values()]
            # Even equal weights would make its binning several times slower.
            relative = weights / weights.mean() if np.ptp(weights) else None
            with _threads().limit(limits=1):
                trees.fit(_table(rows, columns), labels, relative)
            self.estimator_, self._columns = trees, columns


@locked_arguments
class Boosting(_Boosted, BatchLearner):
    """scikit-learn's histogram gradient boosting, refitted on the labels that have arrived.

    It has 100 trees and an L2 penalty of 2. With little data the trees have 16 leaves and a
    learning rate of 0.05, and both grow with the data to three times that. It takes raw numbers,
    categories, gaps and row weights. Until its first fit it predicts the class frequencies. It has
    no rules to show, and is here to be compared with.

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
        trees = HistGradientBoostingClassifier(**_TREES)
        super().__init__(trees, warmup=warmup, refit_every=refit_every, history=history)

    def _ask_estimator(self, rows: Floats) -> tuple[Ints, Floats]:
        probabilities = np.zeros((len(rows), len(self._schema.classes)))
        with _threads().limit(limits=1):
            by_fitted_class = self.estimator_.predict_proba(_table(rows, self._columns))
        probabilities[:, self.estimator_.classes_] = by_fitted_class
        return probabilities.argmax(axis=1), probabilities


@locked_arguments
class BoostingRegressor(_Boosted, RefittingRegressor):
    """`Boosting` for a numeric target. Until its first fit it predicts the mean.

    References
    ----------
    Friedman, "Greedy Function Approximation: A Gradient Boosting Machine", 2001.

    Examples
    --------
    >>> model = BoostingRegressor(warmup=100)
    >>> for age in [25, 35, 65, 75] * 25:
    ...     model.learn_one({"age": age}, 10.0 if age > 60 else 20.0)
    >>> round(model.predict_one({"age": 70}))
    10
    """

    def __init__(
        self, *, warmup: int = 200, refit_every: int | None = None, history: int = 200_000
    ) -> None:
        self._set_up(HistGradientBoostingRegressor(**_TREES), warmup, refit_every, history)

    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        values = np.zeros(len(rows))
        if self.estimator_ is not None:
            with _threads().limit(limits=1):
                values[:] = self.estimator_.predict(_table(rows, self._columns))
        elif self._has_learned():
            held = self._held()
            values[:] = (held[:, 0] * (held[:, 1] / held[:, 1].sum())).sum()
        return np.zeros(len(rows), np.int64), values[:, None]


@functools.cache
def _threads() -> ThreadpoolController:
    """Return the control that keeps the trees to one core, like the learners timed beside them."""
    return ThreadpoolController().select(user_api="openmp")


def _commonest(codes: Floats) -> Ints:
    """Return the codes of a column's commonest categories, as many as scikit-learn takes."""
    counts = np.bincount(codes[codes < POOLED].astype(np.int64))
    return np.argsort(-counts, kind="stable")[: min(_MOST_CATEGORIES, np.count_nonzero(counts))]


def _table(rows: Floats, columns: _KeptCategories) -> Floats:
    """Return the columns that the trees see, with gaps for the categories that are not kept."""
    table = rows[:, list(columns)]
    for cells, kept in zip(table.T, columns.values(), strict=True):
        if kept is not None:
            cells[~np.isin(cells, kept)] = np.nan
    return table
