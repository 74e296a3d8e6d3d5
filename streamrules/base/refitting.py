"""The bases of learners that hold their latest rows, and now and then fit an estimator to them."""

import abc
import bisect
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from streamrules import arguments
from streamrules.base import alarms, encoding
from streamrules.base.blockwise import BlockClassifier, BlockRegressor, split_targets
from streamrules.base.relearning import Relearning
from streamrules.data.block import HEAVIEST, Answers, Backlog, Estimates, checked_weights
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, Row
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.kernels.steps import EncodedBatch, usual_row
from streamrules.logs.schedule import Batch
from streamrules.streams import targets

_MOST_PARTS = 256
"""Held rows are joined once they are in more parts than this, as each update copies their list."""


class Refitting(Relearning):
    """A learner that holds its latest rows, and fits an estimator to them when a fit is due.

    A subclass says how to fit, and how to answer. Each row is held as one record: its class's code
    or its target, then its weight, then its encoded features.
    """

    _saved_attributes: ClassVar[tuple[str, ...]] = (
        *("estimator", "estimator_", "_schema"),
        *("_first_names", "_counts", "_recent", "_until_fit"),
    )
    _last_attribute = "_until_fit"
    _slow_by_rows = True
    _numeric = False
    """Whether the target is a number."""
    _holds_weights = True
    """Whether a record has a weight, or goes straight from its label to its features."""
    _slows_down = True
    """Whether, without `refit_every`, the wait between fits grows with the rows that are held."""

    def _set_up(
        self,
        estimator: Any,
        warmup: int,
        refit_every: int | None,
        history: int | None,
        class_order: list[Label] | None = None,
    ) -> None:
        """Check and keep the arguments, and start with no rows. A constructor ends with this."""
        self.estimator = estimator
        self.warmup = arguments.whole("warmup", warmup, 1)
        self.refit_every = arguments.optional_whole("refit_every", refit_every, 1)
        self.history = arguments.optional_whole("history", history, 1)
        self.estimator_: Any = None
        self._schema = Schema(class_order=class_order)
        self._first_names: list[FeatureName] = []
        self._counts = np.zeros(0)  # The total weight of each class.
        self._recent: Backlog[Floats] = Backlog(self.history or self.warmup, np.concatenate)
        self._until_fit: float = self.warmup

    @abc.abstractmethod
    def _fit(self) -> None:
        """Fit `estimator_` to the rows that are held."""

    @abc.abstractmethod
    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        """Return each row's class and probabilities. A regressor's one column is its prediction."""

    def _check_labels(self, labels: list[Label]) -> None:
        """Refuse new classes that this learner cannot take."""

    def _prepared(self, x: Row, to_learn: bool = False) -> Row:
        """Return a row as it is to be encoded. A learner that keeps a recipe applies it here."""
        return self._schema.renamed(x)

    @property
    def schema(self) -> Schema:
        """The features and classes met so far, for the package's own readers and servers."""
        return self._schema

    def _has_learned(self) -> bool:
        return len(self._counts) > 0

    @property
    def _warming_up(self) -> bool:
        return self.estimator_ is None

    def _answer_one(self, x: Row) -> tuple[int, Floats]:
        with self._lock:
            self._recover()
            x = self._prepared(x)
            row = usual_row(self._schema, x) or self._schema.encode(x)
            choices, answers = self._answer(np.array(row, ndmin=2))
            return int(choices[0]), answers[0]

    def _learn_one(self, x: Row, y: Label, w: float, target: float | None = None) -> None:
        """Learn a row. A regressor gives its number as `target`."""
        if type(w) is not float or not 0 < w <= HEAVIEST:
            (w,) = checked_weights([w]).tolist()
        if w == 0:
            return
        x = self._prepared(x, to_learn=True)
        with self._lock:
            if not self._hold_usual_row(x, y, w, target):
                learn = functools.partial(self._train, self._learn_row, x, y, w, target or 0.0)
                self._learn_provisionally(learn, x, y if target is None else target, w)

    def _hold_usual_row(self, x: Row, y: Label, w: float, target: float | None) -> bool:
        """Learn a row in one step, if it brings nothing new and no fit. Say whether it did."""
        schema = self._schema
        is_quiet = self._undo is None and self._provisional is None and self._until_fit > 1
        label = schema.classes.get(y) if is_quiet and type(y) in (str, int, bool) else None
        if label is None or label >= len(self._counts):
            return False
        if not (row := usual_row(schema, x) or schema.encode_known(x)):
            return False
        if self._until_fit == np.inf:  # No fit is to come, so no row is held.
            self._counts[label] += w
            return True
        counts, recent = self._counts.copy(), self._recent.copy()
        counts[label] += w
        recent.add(np.array([[*self._lead(label, target, w), *row]]))
        if has_room := len(recent.held()) < _MOST_PARTS:
            vars(self).update(_counts=counts, _recent=recent, _until_fit=self._until_fit - 1)
        return has_room

    def _train(self, change: Callable[..., Any], *arguments: Any) -> Any:
        """Make a change whole or not at all.

        The change is given a list, to which it adds any refusal of the estimator to fit. That is
        raised only afterwards, so that the rows stay learned.
        """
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

    def _learn_row(
        self, refusals: list[ValueError], x: Row, y: Label, w: float, target: float
    ) -> None:
        self._check_labels([y])
        row, label = self._schema.admit(x, y, self._schema.new_features(x))
        self._first_names = self._first_names or list(x)
        refusals += self._learn(*(np.array([field]) for field in (row, label, w, target)))

    def _run_batch(
        self,
        refusals: list[ValueError],
        batch: Batch,
        pauses: Sequence[int],
        on_pause: Callable[[], None] | None,
    ) -> EncodedBatch:
        """Predict and learn a batch in stretches, within each of which the estimator is fixed."""
        batch, numbers = split_targets(self, batch)
        novelty = encoding.find_novelty(self._schema, batch.train)
        self._check_labels([label for _, label in novelty.classes])
        encoded = encoding.encode_batch(self._schema, novelty, batch, numbers)
        if novelty.features:
            self._first_names = self._first_names or list(batch.train.columns)
        labelled = np.flatnonzero(encoded.labels >= 0)
        due = batch.due[labelled].tolist()
        n_predicted = n_learned = 0
        for number, end in enumerate([*pauses, len(batch.test)]):
            n_due = bisect.bisect(due, end)
            while n_predicted < end or n_learned < n_due:
                # Predict up to the label that will change the answers.
                decisive = n_learned + (1 if self.estimator_ is None else self._until_fit)
                last = int(min(decisive, n_due))
                stop = due[last - 1] if decisive <= n_due else end
                if stop > n_predicted:
                    choices, shares = self._answer(encoded.test[n_predicted:stop])
                    encoded.choices[n_predicted:stop] = choices
                    encoded.probabilities[n_predicted:stop, : shares.shape[1]] = shares
                    if listener := alarms.listener():
                        listener.reach(stop)
                if len(learned := labelled[n_learned:last]):
                    fields: Any = encoded.train, encoded.labels, encoded.weights, encoded.targets
                    refusals += self._learn(*(field[learned] for field in fields))
                n_predicted, n_learned = stop, last
            if on_pause and number < len(pauses):
                on_pause()
        return encoded

    def _learn(
        self, rows: Floats, labels: Ints, weights: Floats, numbers: Floats
    ) -> list[ValueError]:
        """Hold rows, and fit if that is due. Return the estimator's refusal, if any."""
        self._counts = enlarged(self._counts, (max(len(self._counts), labels.max() + 1),))
        np.add.at(self._counts, labels, weights)
        if self._until_fit < np.inf:
            self._recent.add(np.column_stack([*self._lead(labels, numbers, weights), rows]))
            self._until_fit -= len(rows)
            if len(self._recent.held()) >= _MOST_PARTS:
                held = self._held()
                self._recent = Backlog(self.history or self.warmup, np.concatenate)
                self._recent.add(held)
        if self._until_fit <= 0:
            self._until_fit = self._interval()  # Also the wait if this fit fails.
            try:
                self._fit()
            except ValueError as refusal:
                return [refusal]
            alarms.note_rules(self)
        return []

    def _lead(self, label: Any, target: Any, weight: Any) -> list[Any]:
        """Return the fields of a record before its features, for one row or for many."""
        return [target if self._numeric else label, weight][: 1 + self._holds_weights]

    def _interval(self) -> int:
        """Return the number of rows until the next fit."""
        quarter = sum(map(len, self._recent.held())) // 4 if self._slows_down else 0
        return self.refit_every or max(quarter, self.warmup)

    def _held(self) -> Floats:
        """Return the records of the latest rows, with gaps for features that came after them."""
        parts = self._recent.held()
        width = max(part.shape[1] for part in parts)
        return np.vstack([enlarged(part, (len(part), width), np.nan) for part in parts])

    def _filled_columns(self, rows: Floats) -> list[int]:
        """Return the columns in which some row has a value, in order of their names."""
        by_name = self._schema.columns_by_name(rows.shape[1]).tolist()
        return [column for column in by_name if not np.isnan(rows[:, column]).all()]


class RefittingClassifier(Refitting, BlockClassifier):
    """A `Refitting` learner of classes."""

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        self._learn_one(x, y, w)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        """Return each class's probability for a row, or `{}` if nothing has been learned."""
        with self._lock:
            _, probabilities = self._answer_one(x)
            return dict(zip(self._schema.classes, probabilities.tolist(), strict=False))

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        """Return a row's class, or None if nothing has been learned."""
        with self._lock:
            choice, _ = self._answer_one(x)
            return self._schema.classes.by_code[choice] if choice >= 0 else None

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Answers:
        with self._lock:
            encoded = self._train(self._run_batch, batch, pauses, on_pause)
            return Answers(tuple(self._schema.classes), encoded.choices, encoded.probabilities)


class RefittingRegressor(Refitting, BlockRegressor):
    """A `Refitting` learner of numbers. It gives no intervals."""

    _numeric = True

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        self._learn_one(x, targets.THE_TARGET, w, targets.to_learn(y))

    def predict_one(self, x: Row, **kwargs: Any) -> float:
        """Return the predicted number for a row."""
        _, estimates = self._answer_one(x)
        return float(estimates[0])

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Estimates:
        values = self._train(self._run_batch, batch, pauses, on_pause).probabilities[:, 0]
        return Estimates(values, np.full((len(values), 2), np.nan))
