"""The base of learners that hold their latest rows, and now and then fit an estimator to them."""

import abc
import bisect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamrules import arguments
from streamrules.base import encoding
from streamrules.base.guarded import Guarded
from streamrules.data.backlog import Backlog
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, Label, Row
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.kernels.steps import EncodedBatch
from streamrules.logs.batch import Batch

_MOST_PARTS = 256


class Refitting(Guarded):
    """A learner that holds its latest rows, and fits an estimator to them when a fit is due.

    A subclass says what is held of a row, how to fit, and how to answer.
    """

    _last_attribute = "_until_fit"

    def _set_up(
        self,
        estimator: Any,
        warmup: int,
        refit_every: int | None,
        history: int | None,
        class_order: list[Label] | None = None,
    ) -> None:
        self.estimator = estimator
        self.warmup = arguments.whole("warmup", warmup, 1)
        self.refit_every = arguments.optional_whole("refit_every", refit_every, 1)
        self.history = arguments.optional_whole("history", history, 1)
        self.estimator_: Any = None
        self._schema = Schema(class_order=class_order)
        self._first_names: list[FeatureName] = []
        self._counts = np.zeros(0)
        self._recent: Backlog[Floats] = Backlog(self.history or self.warmup, np.concatenate)
        self._until_fit: float = self.warmup

    @abc.abstractmethod
    def _records(self, rows: Floats, labels: Ints, weights: Floats, numbers: Floats) -> Floats:
        """Return what is to be held of some rows, with their features last."""

    @abc.abstractmethod
    def _fit(self) -> None:
        """Fit `estimator_` to the rows that are held."""

    @abc.abstractmethod
    def _answer(self, rows: Floats) -> tuple[Ints, Floats]:
        """Return each row's class and probabilities. A regressor's one column is its prediction."""

    def _check_labels(self, labels: list[Label]) -> None:
        """Refuse new classes that this learner cannot take."""

    @property
    def schema(self) -> Schema:
        """The features and classes met so far, for the package's own readers and servers."""
        return self._schema

    def _has_learned(self) -> bool:
        return len(self._counts) > 0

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

    def _learn_row(
        self, refusals: list[ValueError], x: Row, y: Label, w: float, target: float = 0.0
    ) -> None:
        self._check_labels([y])
        row, label = self._schema.admit(x, y, self._schema.new_features(x))
        self._first_names = self._first_names or list(x)
        refusals += self._learn(
            np.array([row]), np.array([label]), np.array([w]), np.array([target])
        )

    def _run_batch(
        self,
        refusals: list[ValueError],
        batch: Batch,
        pauses: Sequence[int],
        on_pause: Callable[[], None] | None,
        targets: Floats | None = None,
    ) -> EncodedBatch:
        """Predict and learn a batch in stretches, within each of which the estimator is fixed."""
        novelty = encoding.find_novelty(self._schema, batch.train)
        self._check_labels([label for _, label in novelty.classes])
        encoded = encoding.with_targets(
            encoding.encode_batch(self._schema, novelty, batch), targets
        )
        if novelty.features:
            self._first_names = self._first_names or list(batch.train.columns)
        rows = np.flatnonzero(encoded.labels >= 0)
        due, n_predicted, n_learned = batch.due[rows].tolist(), 0, 0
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
                if len(learned := rows[n_learned:last]):
                    refusals += self._learn(
                        encoded.train[learned],
                        encoded.labels[learned],
                        encoded.weights[learned],
                        encoded.targets[learned],
                    )
                n_predicted, n_learned = stop, last
            if on_pause and number < len(pauses):
                on_pause()
        return encoded

    def _learn(
        self, rows: Floats, labels: Ints, weights: Floats, targets: Floats
    ) -> list[ValueError]:
        """Hold rows, and fit if that is due. Return the estimator's refusal, if any."""
        self._counts = enlarged(self._counts, (max(len(self._counts), labels.max() + 1),))
        np.add.at(self._counts, labels, weights)
        if self._until_fit < np.inf:
            self._recent.add(self._records(rows, labels, weights, targets))
            self._until_fit -= len(rows)
            if len(self._recent.held()) > _MOST_PARTS:  # Each update copies the list of them.
                held = self._held()
                self._recent = Backlog(self.history or self.warmup, np.concatenate)
                self._recent.add(held)
        if self._until_fit <= 0:
            self._until_fit = self._interval()  # Also the wait if this fit fails.
            try:
                self._fit()
            except ValueError as refusal:
                return [refusal]
        return []

    def _interval(self) -> int:
        """Return the rows until the next fit. By default that is a quarter of those held."""
        return self.refit_every or max(sum(map(len, self._recent.held())) // 4, self.warmup)

    def _held(self) -> Floats:
        """Return the records of the latest rows, with gaps for features that came after them."""
        width = max(part.shape[1] for part in self._recent.held())
        return np.vstack(
            [enlarged(part, (len(part), width), np.nan) for part in self._recent.held()]
        )
