"""A scikit-learn classifier as a stream learner."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn.base
from sklearn import tree

from streamrules.base.blockwise import BlockClassifier
from streamrules.base.guarded import locked_arguments
from streamrules.base.refitting import Refitting
from streamrules.data.block import Answers, checked_weights
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, Row
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.kernels.binning import bin_edges, checked_bins
from streamrules.logs.batch import Batch
from streamrules.ordinal import ordering
from streamrules.pickling import picklable


@picklable
class BinnedDesign:
    """Turns encoded rows into the table that one fitted estimator expects.

    A number becomes its bin's position, and a gap the middle bin. Categories are one-hot, unless
    the estimator takes them as they are.
    """

    def __init__(self, schema: Schema, rows: Floats, names: list[FeatureName], bins: int) -> None:
        self._columns = {name: schema.names[name] for name in names}
        self._edges, self._fillers, self._codes = {}, {}, {}
        for name, column in self._columns.items():
            values = rows[:, column]
            if column in schema.categories:
                self._codes[name] = np.unique(np.nan_to_num(values, nan=-1))
            else:
                self._edges[name] = bin_edges(values, bins, "quantile")
                self._fillers[name] = np.nanquantile(values, 0.5, method="lower")

    def table(self, rows: Floats, one_hot: bool) -> Any:
        columns: dict[Any, Any] = {}
        for name, column in self._columns.items():
            values = np.nan_to_num(rows[:, column], nan=self._fillers.get(name, -1))
            if name in self._edges:
                columns[name] = self._edges[name].searchsorted(values)
            else:
                columns[name] = (
                    values[:, None] == self._codes[name] if one_hot else values.astype(str)
                )
        return np.column_stack(list(columns.values())) if one_hot else pd.DataFrame(columns)


@locked_arguments
class BatchLearner(Refitting, BlockClassifier):
    """Fits a scikit-learn classifier to the warm-up rows of a discretised stream.

    Until then, and for as long as those rows hold one class only, it predicts the class
    frequencies. Row weights count in those frequencies, but are not passed to the estimator.

    Parameters
    ----------
    estimator
        Any scikit-learn classifier. A clone of it is fitted, and kept as `estimator_`.
    warmup
        The number of rows before the first fit.
    refit_every
        The number of rows between later fits. By default there are none.
    history
        How many of the latest rows a fit uses. By default, `warmup`.
    bins
        Numbers are cut into this many ranges of equal frequency, afresh at each fit.

    References
    ----------
    Read, Bifet, Pfahringer and Holmes, "Batch-Incremental versus Instance-Incremental Learning in
    Dynamic and Evolving Data", 2012.

    Examples
    --------
    >>> model = BatchLearner(tree.DecisionTreeClassifier(), warmup=4)
    >>> for age in [20, 30, 60, 70]:
    ...     model.learn_one({"age": age}, age > 50)
    >>> model.predict_one({"age": 65})
    True
    """

    def __init__(
        self,
        estimator: Any,
        *,
        warmup: int = 600,
        refit_every: int | None = None,
        history: int | None = None,
        bins: int = 10,
    ) -> None:
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            raise InputError(f"estimator must be a scikit-learn classifier, not {estimator!r}")
        self.bins = checked_bins(bins)
        self._ordinal = hasattr(estimator, "class_order")
        stated = getattr(estimator, "class_order", None)
        self.class_order = None if isinstance(stated, str) else ordering.checked_class_order(stated)
        self._set_up(estimator, warmup, refit_every, history, self.class_order)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        estimator = tree.DecisionTreeClassifier(random_state=0)
        yield {"estimator": estimator, "warmup": 20, "refit_every": 60}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"refit_every", "bins"} if self._until_fit < np.inf else set()

    @property
    def n_rules(self) -> int | None:
        """The number of rules of the fitted estimator, if it counts them."""
        with self._lock:
            self._settle()
            return getattr(self.estimator_, "n_rules_", None)

    def expect_order(self, class_order: Sequence[Label]) -> None:
        """Take a stream's order of the classes, if the estimator needs one and has learned none."""
        if self._ordinal and self.estimator.class_order is None and not len(self._schema.classes):
            self.class_order = list(class_order)
            ordered = sklearn.base.clone(self.estimator).set_params(class_order=self.class_order)
            vars(self)["estimator"] = ordered
            self._schema = Schema(class_order=self.class_order)

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        if checked_weights([w])[0] > 0:
            self._train(self._learn_row, x, y, w)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        with self._lock:
            self._settle()
            _, probabilities = self._answer(np.array([self._schema.encode(x)]))
            return dict(zip(self._schema.classes, probabilities[0].tolist(), strict=False))

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        with self._lock:
            self._settle()
            (choice,), _ = self._answer(np.array([self._schema.encode(x)]))
            return self._schema.classes.by_code[choice] if choice >= 0 else None

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Answers:
        with self._lock:
            done = self._train(self._run_batch, batch, pauses, on_pause)
            return Answers(tuple(self._schema.classes), done.choices, done.probabilities)

    def _check_labels(self, labels: list[Label]) -> None:
        if self._ordinal and self.estimator.class_order is None:
            ordering.refuse_text_labels(labels)

    def _records(self, rows: Floats, labels: Ints, weights: Floats, numbers: Floats) -> Floats:
        return np.column_stack([labels, rows])

    def _interval(self) -> int:
        return self.refit_every or self.warmup

    def _fit(self) -> None:
        held = self._held()
        labels, rows = held[:, 0].astype(np.int64), held[:, 1:]
        by_name = self._schema.columns_by_name(rows.shape[1]).tolist()
        names = [self._schema.names.by_code[c] for c in by_name if not np.isnan(rows[:, c]).all()]
        if len(set(labels.tolist())) < 2 or not names:
            return
        estimator, design = (
            sklearn.base.clone(self.estimator),
            BinnedDesign(self._schema, rows, names, self.bins),
        )
        if self._ordinal:
            self._number_the_order(estimator, names)
        self.estimator_, self._design = (
            estimator.fit(design.table(rows, not self._ordinal), labels),
            design,
        )
        if self.refit_every is None:
            self._until_fit = np.inf

    def _number_the_order(self, estimator: Any, names: list[FeatureName]) -> None:
        """The estimator sees class codes, and only the columns that have values, by name."""
        classes, directions = self._schema.classes, estimator.monotonic_cst
        if not isinstance(estimator.class_order, str):
            known = self.class_order or sorted(classes.by_code[: len(self._counts)])
            estimator.class_order = [classes[label] for label in known]
        if not isinstance(directions, str | int | None):
            stated = ordering.by_name(ordering.checked_directions(directions), self._first_names)
            met = {*self._first_names, *self._schema.names}
            estimator.monotonic_cst = {
                name: way for name, way in stated.items() if name in names or name not in met
            }

    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        counts = self._counts
        if self.estimator_ is None:
            choice = counts.argmax() if len(counts) else -1
            return np.full(len(rows), choice), np.tile(counts / counts.sum(), (len(rows), 1))
        table = self._design.table(rows, not self._ordinal)
        choices = np.asarray(self.estimator_.predict(table), np.int64)
        probabilities = np.zeros((len(rows), len(self._schema.classes)))
        if hasattr(self.estimator_, "predict_proba"):
            probabilities[:, self.estimator_.classes_] = self.estimator_.predict_proba(table)
        else:
            probabilities[np.arange(len(rows)), choices] = 1
        return choices, probabilities
