"""A session: a model in service, with the rows that wait for their labels."""

from collections import OrderedDict
from typing import Any

from streamrules.core.errors import InputError
from streamrules.core.inspection import innermost
from streamrules.rules.values import Label, Row


class Session:
    """Answers rows, and keeps each by its id until its label comes."""

    def __init__(self, model: Any, max_waiting: int, waiting: Any = ()) -> None:
        self.model = model
        self.waiting: OrderedDict[Any, Row] = OrderedDict(waiting)
        self._learner, self._max_waiting = innermost(model), max_waiting

    def answer(self, x: Row) -> dict[str, Any]:
        """Return a prediction with its reasons. Refuse now what could not be learned later."""
        self._learner.schema.check_row(x)
        return {
            "prediction": self.model.predict_one(x),
            "probabilities": self._learner.predict_proba_one(x),
            "rules": self._learner.reasons_one(x),
        }

    def hold(self, key: Any, x: Row) -> list[Any]:
        """Let a row wait. Return the ids of the oldest rows, if they had to make room for it."""
        self.waiting[key] = x
        excess = len(self.waiting) - self._max_waiting
        return [self.waiting.popitem(last=False)[0] for _ in range(excess)]

    def label(self, key: Any, label: Label, weight: float) -> None:
        """Learn the row that waits under this id."""
        if key not in self.waiting:
            raise InputError("no row with this id is waiting: unknown, labelled or expired")
        self.model.learn_one(self.waiting[key], label, weight)
        del self.waiting[key]
