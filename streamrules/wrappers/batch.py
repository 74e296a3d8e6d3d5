"""A scikit-learn classifier as a stream learner."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import sklearn.base
from sklearn import tree

from streamrules import arguments
from streamrules.core import encoding
from streamrules.core.backlog import Backlog
from streamrules.core.block import Answers, checked_weights
from streamrules.core.kernels.binning import checked_bins
from streamrules.core.ordinal import ordering
from streamrules.core.schema import Schema
from streamrules.core.training.classifier import BlockClassifier
from streamrules.core.training.guarded import Guarded
from streamrules.core.training.locked_arguments import locked_arguments
from streamrules.core.training.schedule import Batch
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.rules.values import FeatureName, Label, Row
from streamrules.wrappers.binned import BinnedDesign

_Design = BinnedDesign  # Its name in pickles of release 1.
_MOST_PARTS = 256


@locked_arguments
class BatchLearner(Guarded, BlockClassifier):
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

    _last_attribute = "_until_fit"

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
        self.estimator = estimator
        self.warmup = arguments.whole("warmup", warmup, 1)
        self.refit_every = arguments.optional_whole("refit_every", refit_every, 1)
        self.history = arguments.optional_whole("history", history, 1)
        self.bins = checked_bins(bins)
        self.estimator_: Any = None
        self._ordinal = hasattr(estimator, "class_order")
        stated = getattr(estimator, "class_order", None)
        self.class_order = None if isinstance(stated, str) else ordering.checked_class_order(stated)
        self._schema = Schema(class_order=self.class_order)
        self._first_names: list[FeatureName] = []
        self._counts = np.zeros(0)
        self._recent: Backlog[Floats] = Backlog(self.history or self.warmup, np.concatenate)
        self._until_fit: float = self.warmup

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        estimator = tree.DecisionTreeClassifier(random_state=0)
        yield {"estimator": estimator, "warmup": 20, "refit_every": 60}

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"refit_every", "bins"} if self._until_fit < np.inf else set()

    def _has_learned(self) -> bool:
        return len(self._counts) > 0

    @property
    def n_rules(self) -> int | None:
        """The number of rules of the fitted estimator, if it counts them."""
        with self._lock:
            self._settle()
            return getattr(self.estimator_, "n_rules_", None)

    @property
    def schema(self) -> Schema:
        """The features and classes met so far, for the package's own readers and servers."""
        return self._schema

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
        answers: Answers = self._train(self._run_batch, batch, pauses, on_pause)
        return answers

    def _train(self, change: Callable[..., Any], *arguments: Any) -> Any:
        """Make a change whole or not at all. If the estimator refuses to fit, the rows stay."""
        refusals: list[ValueError] = []

        def guarded() -> Any:
            sizes, before = self._schema.sizes(), dict(vars(self))

            def undo() -> None:
                vars(self).update(before)
                self._schema.truncate(sizes)

            self._undo = undo
            self._counts, self._recent = self._counts.copy(), self._recent.copy()
            result = change(refusals, *arguments)
            self._warnings += self._schema.warnings_since(sizes)
            return result

        result = self._update(guarded)
        if refusals:
            raise refusals[0]
        return result

    def _learn_row(self, refusals: list[ValueError], x: Row, y: Label, w: float) -> None:
        self._check_labels([y])
        row, label = self._schema.admit(x, y, self._schema.new_features(x))
        self._first_names = self._first_names or list(x)
        refusals += self._learn(np.array([row]), np.array([label]), np.array([w]))

    def _run_batch(
        self,
        refusals: list[ValueError],
        batch: Batch,
        pauses: Sequence[int],
        on_pause: Callable[[], None] | None,
    ) -> Answers:
        novelty = encoding.find_novelty(self._schema, batch.train)
        self._check_labels([label for _, label in novelty.classes])
        encoded = encoding.encode_batch(self._schema, novelty, batch)
        if novelty.features:
            self._first_names = self._first_names or list(batch.train.columns)
        rows = np.flatnonzero(encoded.labels >= 0)
        due, n_predicted, n_learned = batch.due[rows].tolist(), 0, 0
        for number, end in enumerate([*pauses, len(batch.test)]):
            n_due = bisect.bisect(due, end)
            while n_predicted < end or n_learned < n_due:
                # Predict up to the label that will change the answers.
                decisive = n_learned + (1 if self.estimator_ is None else self._until_fit)
                stop, last = (
                    (due[int(decisive) - 1], int(decisive)) if decisive <= n_due else (end, n_due)
                )
                if stop > n_predicted:
                    choices, shares = self._answer(encoded.test[n_predicted:stop])
                    encoded.choices[n_predicted:stop] = choices
                    encoded.probabilities[n_predicted:stop, : shares.shape[1]] = shares
                if len(now := rows[n_learned:last]):
                    refusals += self._learn(
                        encoded.train[now], encoded.labels[now], encoded.weights[now]
                    )
                n_predicted, n_learned = stop, last
            if on_pause and number < len(pauses):
                on_pause()
        return Answers(tuple(self._schema.classes), encoded.choices, encoded.probabilities)

    def _check_labels(self, labels: list[Label]) -> None:
        if self._ordinal and self.estimator.class_order is None:
            ordering.refuse_text_labels(labels)

    def _learn(self, rows: Floats, labels: Ints, weights: Floats) -> list[ValueError]:
        """Hold rows, and fit if that is due. Return the estimator's refusal, if any."""
        self._counts = enlarged(self._counts, (max(len(self._counts), labels.max() + 1),))
        np.add.at(self._counts, labels, weights)
        if self._until_fit < np.inf:
            self._recent.add(self._records(rows, labels, weights))
            self._until_fit -= len(rows)
            if len(self._recent.held()) > _MOST_PARTS:  # Each update copies the list of them.
                held, self._recent = (
                    self._held(),
                    Backlog(self.history or self.warmup, np.concatenate),
                )
                self._recent.add(held)
        if self._until_fit <= 0:
            self._until_fit = self._interval()  # Also the wait if this fit fails.
            try:
                self._fit()
            except ValueError as refusal:
                return [refusal]
        return []

    def _records(self, rows: Floats, labels: Ints, weights: Floats) -> Floats:
        return np.column_stack([labels, rows])

    def _interval(self) -> int:
        return self.refit_every or self.warmup

    def _held(self) -> Floats:
        """Return the records of the latest rows, with gaps for features that came after them."""
        width = max(part.shape[1] for part in self._recent.held())
        return np.vstack(
            [enlarged(part, (len(part), width), np.nan) for part in self._recent.held()]
        )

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
