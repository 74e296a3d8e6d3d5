"""The base of the built-in regressors."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from streamrules.base.blockwise import BlockRegressor
from streamrules.base.encoding import ESTIMATE_SIZE
from streamrules.base.guarded import nothing
from streamrules.base.learner import KernelLearner, State
from streamrules.data.block import HEAVIEST, Estimates, checked_weights
from streamrules.data.values import Row
from streamrules.jit.arrays import Doubles
from streamrules.kernels.steps import REFUSED
from streamrules.logs.batch import Batch
from streamrules.streams import targets


class RuleRegressor(KernelLearner[State], BlockRegressor):
    """A River regressor whose model is a `RuleSet`. Like River's, it answers 0 until it learns."""

    def predict_one(self, x: Row, **kwargs: Any) -> float:
        """Return the predicted number for a row."""
        return self._estimate(x)[0]

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn a row with weight `w`. A refused row, like one of weight 0, changes nothing."""
        if type(w) is not float or not 0 < w <= HEAVIEST:
            (w,) = checked_weights([w]).tolist()
        if type(y) is not float or not math.isfinite(y):
            y = targets.to_learn(y)
        if w == 0:
            return
        if self._recipe is not None:
            x = self._prepared(x, to_learn=True)
        with self._lock:
            schema = self._schema
            ready = self._undo is None and self._has_learned()
            row = ready and (schema.pack_familiar(x) or schema.pack_known(x))
            if not row:
                self._update(self._learn_new_row, x, targets.THE_TARGET, w, y)
                return
            self._state.target[0], self._undo = y, nothing
            if status := self._kernels.learn(self._state, row, 0, w):
                if status == REFUSED:
                    raise schema.infinity_in(x)
                self._update(nothing)
            self._undo = None

    def run_batch(
        self, batch: Batch, pauses: Sequence[int] = (), on_pause: Callable[[], None] | None = None
    ) -> Estimates:
        batch, numbers = targets.split_off(batch)
        answers = self._update(self._run_batch, batch, pauses, on_pause, numbers).probabilities
        return Estimates(answers[:, 0], answers[:, 1:3])

    def _class_of(self, label: Any) -> str:
        targets.to_learn(label)
        return targets.THE_TARGET

    def _estimate(self, x: Row) -> Doubles:
        if self._recipe is not None:
            x = self._prepared(x)
        with self._lock:
            self._settle()
            schema, out = self._schema, array("d", [0.0]) * ESTIMATE_SIZE
            row = schema.pack_familiar(x) or schema.encode(x).tobytes()
            if self._kernels.predict(self._state, row, out) == REFUSED:
                raise schema.infinity_in(x)
            return out
