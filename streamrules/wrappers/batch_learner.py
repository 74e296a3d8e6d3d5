"""A scikit-learn classifier as a stream learner."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import sklearn.base
from sklearn import tree

from streamrules.base.guarded import locked_arguments
from streamrules.base.refitting import RefittingClassifier
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.kernels.binning import bin_edges, checked_bins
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
        self._edges: dict[FeatureName, Floats] = {}
        self._fillers: dict[FeatureName, float] = {}  # A numeric feature's median, for its gaps.
        self._codes: dict[FeatureName, Floats] = {}  # The categories that occur, with -1 for a gap.
        for name, column in self._columns.items():
            values = rows[:, column]
            if column in schema.categories:
                self._codes[name] = np.unique(np.nan_to_num(values, nan=-1))
            else:
                self._edges[name] = bin_edges(values, bins, "quantile")
                self._fillers[name] = np.nanquantile(values, 0.5, method="lower")

    def table(self, rows: Floats, one_hot: bool) -> Floats | pd.DataFrame:
        """Return the rows as an array with `one_hot`, and otherwise as a DataFrame."""
        columns: dict[FeatureName, Any] = {}
        for name, column in self._columns.items():
            values = np.nan_to_num(rows[:, column], nan=self._fillers.get(name, -1))
            if name in self._edges:
                columns[name] = self._edges[name].searchsorted(values)
            elif one_hot:
                columns[name] = values[:, None] == self._codes[name]
            else:
                columns[name] = values.astype(str)
        return np.column_stack(list(columns.values())) if one_hot else pd.DataFrame(columns)


@locked_arguments
class BatchLearner(RefittingClassifier):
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

    _holds_weights = False
    _slows_down = False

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
            self._recover()
            return getattr(self.estimator_, "n_rules_", None)

    def expect_order(self, class_order: Sequence[Label]) -> None:
        """Take a stream's order of the classes, if the estimator needs one and has learned none."""
        if self._ordinal and self.estimator.class_order is None and not len(self._schema.classes):
            self.class_order = list(class_order)
            ordered = sklearn.base.clone(self.estimator).set_params(class_order=self.class_order)
            vars(self)["estimator"] = ordered
            self._schema = Schema(class_order=self.class_order)

    def _check_labels(self, labels: list[Label]) -> None:
        if self._ordinal and self.estimator.class_order is None:
            ordering.refuse_text_labels(labels)

    def _fit(self) -> None:
        held = self._held()
        labels, rows = held[:, 0].astype(np.int64), held[:, 1:]
        names = [self._schema.names.by_code[column] for column in self._filled_columns(rows)]
        if len(set(labels.tolist())) < 2 or not names:
            return
        estimator = sklearn.base.clone(self.estimator)
        design = BinnedDesign(self._schema, rows, names, self.bins)
        if self._ordinal:
            self._translate_order(estimator, names)
        self.estimator_ = estimator.fit(design.table(rows, one_hot=not self._ordinal), labels)
        self._design = design
        if self.refit_every is None:
            self._until_fit = np.inf

    def _translate_order(self, estimator: Any, names: list[FeatureName]) -> None:
        """Restate an ordinal estimator's arguments for the class codes and columns that it sees."""
        classes, directions = self._schema.classes, estimator.monotonic_cst
        if not isinstance(estimator.class_order, str):
            known = self.class_order or sorted(classes.by_code[: len(self._counts)])
            estimator.class_order = [classes[label] for label in known]
        if not isinstance(directions, str | int | None):
            stated = ordering.by_name(ordering.checked_directions(directions), self._first_names)
            met = {*self._first_names, *self._schema.names}
            estimator.monotonic_cst = {
                name: stated[name] for name in stated if name in names or name not in met
            }

    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        if self.estimator_ is not None:
            return self._ask_estimator(rows)
        counts = self._counts
        choice = counts.argmax() if len(counts) else -1
        return np.full(len(rows), choice), np.tile(counts / counts.sum(), (len(rows), 1))

    def _ask_estimator(self, rows: Floats) -> tuple[Ints, Floats]:
        table = self._design.table(rows, one_hot=not self._ordinal)
        choices = np.asarray(self.estimator_.predict(table), np.int64)
        probabilities = np.zeros((len(rows), len(self._schema.classes)))
        if hasattr(self.estimator_, "predict_proba"):
            probabilities[:, self.estimator_.classes_] = self.estimator_.predict_proba(table)
        else:
            probabilities[np.arange(len(rows)), choices] = 1
        return choices, probabilities
