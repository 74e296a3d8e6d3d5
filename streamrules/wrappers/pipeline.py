"""The pipeline that `Discretizer() | ...` makes."""

import copy
from typing import Any, Self

from river import base, compose

from streamrules.base.blockwise import BlockLearner
from streamrules.base.guarded import Guarded
from streamrules.pickling import picklable


@picklable
class DirectPipeline(compose.Pipeline):
    """River's pipeline, whose later steps lose no rows to the warm-up of a discretiser.

    This package's learners see to that themselves. Any other steps are taught only once the edges
    are placed, and until then a copy of them answers. After that, a row goes directly to a lone
    learner, since River's own routing would take longer than both steps do.
    """

    _pair: tuple[Any, Any] | None = None  # The discretiser and the learner.
    _stand_in: compose.Pipeline | None = None
    _held: tuple[tuple[Any, Any, dict[str, Any]], ...] = ()

    def __or__(self, other: Any) -> compose.Pipeline:
        self._pair = None
        return super().__or__(other)

    def __ror__(self, other: Any) -> compose.Pipeline:
        self._pair = None
        return super().__ror__(other)

    def predict_one(self, x: Any, **params: Any) -> Any:
        if self._pair and not params:
            discretizer, learner = self._pair
            return learner.predict_one(discretizer.transform_one(x))
        return compose.Pipeline.predict_one(self._stand_in or self, x, **params)

    def predict_proba_one(self, x: Any, **params: Any) -> Any:
        return compose.Pipeline.predict_proba_one(self._stand_in or self, x, **params)

    def learn_one(self, x: Any, y: Any = None, **params: Any) -> None:
        if self._pair and not params:
            discretizer, learner = self._pair
            learner.learn_one(discretizer.transform_one(x), y)
            return
        first, *later = self.steps.values()
        is_learner = issubclass(type(later[-1]), base.Classifier | base.Regressor)
        is_waiting = getattr(first, "awaits_edges", False)
        are_ours = all(isinstance(step, Guarded | BlockLearner) for step in later)
        if is_waiting and is_learner and not are_ours:
            self._stand_in = self._stand_in or compose.Pipeline(first, *copy.deepcopy(later))
            self._stand_in.learn_one(x, y, **params)
            self._held += ((dict(x), y, params),)
        else:
            super().learn_one(x, y, **params)
        if not getattr(first, "awaits_edges", True):
            held, self._held, self._stand_in = self._held, (), None
            for row, label, options in held:
                super().learn_one(row, label, **options)
            self._pair = (first, later[0]) if is_learner and len(later) == 1 else None

    def __reduce__(self) -> tuple[Any, ...]:
        waiting = {"_held": self._held, "_stand_in": self._stand_in} if self._held else None
        return type(self), tuple(self.steps.items()), waiting

    @classmethod
    def _unpickle(cls, *steps: Any) -> Self:
        return cls(*steps)
