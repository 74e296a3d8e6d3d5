"""River's active learners, whose answers come with a request for the label."""

from collections import Counter
from typing import Any

from river import base

from streamrules.data.values import Label, Row

_UNASKED = 30


class OnlyAskedFor(base.Wrapper[Any], base.Classifier):
    """Gives an active learner the labels that it asked for, as River's own evaluator does.

    A learner that knows next to nothing may be sure of everything, and would never ask. It
    therefore gets the first labels unasked.
    """

    def __init__(self, learner: Any) -> None:
        self.learner = learner
        self._wanted: Counter[str] = Counter()
        self._rows = 0

    @property
    def _wrapped_model(self) -> Any:
        return self.learner

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Label, float]:
        probabilities, wanted = self.learner.predict_proba_one(x)
        self._rows += 1
        if wanted or len(probabilities) < 2 or self._rows <= _UNASKED:
            self._wanted[repr(x)] += 1
        return dict(probabilities)

    def learn_one(self, x: Row, y: Label, **kwargs: Any) -> None:
        if count := self._wanted.pop(key := repr(x), 0):
            if count > 1:
                self._wanted[key] = count - 1
            self.learner.learn_one(x, y)
