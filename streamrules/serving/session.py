"""A session: a model in service, with the rows that wait for their labels."""

import math
from collections import OrderedDict
from typing import Any

from streamrules.core.inspection import innermost
from streamrules.core.training import horizon
from streamrules.errors import InputError, warn
from streamrules.rules.meaning import is_gap, spells_number
from streamrules.rules.values import Label, Row

_LAG_MEMORY = 1000


class Session:
    """Answers rows, and keeps each by its id until its label comes."""

    def __init__(self, model: Any, max_waiting: int, saved: dict[str, Any]) -> None:
        self.model = model
        self.waiting: OrderedDict[Any, Row] = OrderedDict(saved.get("waiting", ()))
        self._learner, self._max_waiting = innermost(model), max_waiting
        # How many labels had been learned when each waiting row came, and so how late labels are.
        self._learned_before: dict[Any, int] = dict(saved.get("learned_before", ()))
        self._n_learned, self._n_lags, self._lag = saved.get("lag", (0, 0, 0.0))
        self._told: int | None = None
        self._doubted: set[Any] = set()

    def to_saved(self) -> dict[str, Any]:
        return {
            "waiting": list(self.waiting.items()),
            "learned_before": list(self._learned_before.items()),
            "lag": [self._n_learned, self._n_lags, self._lag],
        }

    def understood(self, x: Row) -> Row:
        """Read a row as a file's would be: no feature starts with a word for a missing value."""
        if not isinstance(x, dict):
            return x
        known = self._learner.schema.names
        for name in x.keys() - known.keys() - self._doubted:
            if spells_number(x[name]) and name not in self._learner.schema.nominal:
                self._doubted.add(name)
                warn(f"{name!r} came as the text {x[name]!r}, and so is a category, not a number")
        return {name: value for name, value in x.items() if name in known or not is_gap(value)}

    def answer(self, x: Row) -> dict[str, Any]:
        """Return a prediction with its reasons. Refuse now what could not be learned later."""
        self._learner.schema.check_row(x)
        if hasattr(self._learner, "predict_interval_one"):
            ends = self._learner.predict_interval_one(x)
            doubt = {"interval": ends if all(map(math.isfinite, ends)) else None}
        else:
            doubt = {"probabilities": self._learner.predict_proba_one(x)}
        return {
            "prediction": self.model.predict_one(x),
            **doubt,
            "rules": self._learner.reasons_one(x),
        }

    def hold(self, key: Any, x: Row) -> list[Any]:
        """Let a row wait. Return the ids of the oldest rows, if they had to make room for it."""
        self.waiting[key], self._learned_before[key] = x, self._n_learned
        excess = len(self.waiting) - self._max_waiting
        expired = [self.waiting.popitem(last=False)[0] for _ in range(excess)]
        for old in expired:
            self._learned_before.pop(old, None)
        return expired

    def label(self, key: Any, label: Label, weight: float) -> None:
        """Learn the row that waits under this id."""
        if key not in self.waiting:
            raise InputError("no row with this id is waiting: unknown, labelled or expired")
        self.learn(self.waiting[key], label, weight, self._learned_before.get(key, 0))
        del self.waiting[key]
        self._learned_before.pop(key, None)

    def learn(self, x: Row, label: Label, weight: float, learned_before: int | None = None) -> None:
        """Learn a row, and tell the model how many labels have been coming in between."""
        self.model.learn_one(x, label, weight)
        before = self._n_learned if learned_before is None else learned_before
        if before:  # A row from before the first label has seen only part of a usual wait.
            self._n_lags += 1
            self._lag += (self._n_learned - before - self._lag) / min(self._n_lags, _LAG_MEMORY)
            if round(self._lag) != self._told:
                self._told = round(self._lag)
                horizon.tell(self.model, self._told)
        self._n_learned += 1
