"""The base of the built-in classifiers."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamrules.base.blockwise import BlockClassifier
from streamrules.base.guarded import nothing
from streamrules.base.learner import KernelLearner, State
from streamrules.data.block import HEAVIEST, Answers, checked_weights
from streamrules.data.schema import MAX_CLASSES
from streamrules.data.values import Label, Row
from streamrules.kernels.steps import REFUSED
from streamrules.logs.batch import Batch

_PLAIN_LABELS = frozenset((str, bool, int, float, np.bool_, np.int64))
_exact_lookup = dict.get  # Several times as fast as a look-up by meaning, which a miss then gets.
_UNREAD = array("d", [0.0]) * MAX_CLASSES
"""Room for probabilities that nobody asked for."""


class RuleLearner(KernelLearner[State], BlockClassifier):
    """A River classifier whose model is a `RuleSet`. IDRA, CREA, VFDR and Scorecard are these."""

    @property
    def classes(self) -> tuple[Label, ...]:
        """The classes met so far, in the order in which they win ties."""
        with self._lock:
            self._settle()
            return self._known_classes()

    def predict_one(self, x: Row, **kwargs: Any) -> Label:
        """Return a row's class, or None if nothing has been learned."""
        if self._recipe is not None:
            x = self._prepared(x)
        with self._lock:
            if self._undo is not None:
                self._settle()
            schema = self._schema
            row = schema.pack_familiar(x) or schema.encode(x).tobytes()
            choice = self._kernels.predict(self._state, row, _UNREAD)
            if choice == REFUSED:
                raise schema.infinity_in(x)
            return schema.classes.by_code[choice] if choice >= 0 else None

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        """Return each class's probability for a row, or `{}` if nothing has been learned."""
        if self._recipe is not None:
            x = self._prepared(x)
        with self._lock:
            if self._undo is not None:
                self._settle()
            schema, probabilities = self._schema, _UNREAD[: self._n_classes]
            row = schema.pack_familiar(x) or schema.encode(x).tobytes()
            if self._kernels.predict(self._state, row, probabilities) == REFUSED:
                raise schema.infinity_in(x)
            return dict(zip(schema.classes, probabilities))  # noqa: B905, a keyword is slow.

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        if type(w) is not float or not 0 < w <= HEAVIEST:
            (w,) = checked_weights([w]).tolist()
            if w == 0:
                return
        if self._recipe is not None:
            x = self._prepared(x, to_learn=True)
        with self._lock:
            schema = self._schema
            if self._undo is None and type(y) in _PLAIN_LABELS and self._n_classes:
                label = _exact_lookup(schema.classes, y)
                if label is not None and (row := schema.pack_familiar(x) or schema.pack_known(x)):
                    self._undo = nothing
                    if status := self._kernels.learn(self._state, row, label, w):
                        if status == REFUSED:
                            raise schema.infinity_in(x)
                        self._update(nothing)
                    self._undo = None
                    return
            self._update(self._learn_new_row, x, y, w)

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Answers:
        with self._lock:
            encoded = self._update(self._run_batch, batch, pauses, on_pause)
            return Answers(
                self.classes, encoded.choices, encoded.probabilities[:, : self._n_classes]
            )
