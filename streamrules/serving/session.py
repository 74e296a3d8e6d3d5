"""A session: a model in service, with the rows that wait for their labels.

Nothing here reads a clock, so the same calls always make the same model.
"""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamrules.core.inspection import classes_of
from streamrules.core.timing import horizon
from streamrules.errors import InputError
from streamrules.values import Label, Row
from streamrules.values.labels import as_label

_LAG_MEMORY = 1000
_LEAST_REMEMBERED = 100_000


class Policy(NamedTuple):
    """How rows wait. `delay` is in seconds, and `otherwise` is the label once it has passed."""

    max_waiting: int
    delay: float = 0.0
    otherwise: Label = None


@dataclass(slots=True)
class Waiting:
    x: Row
    learned_before: int = 0  # How many labels had been learned when it came.
    time: float = 0.0
    forecast: Any = None  # What was said of it, for monitoring.
    label: Label = None  # One that came before it was due.
    weight: float = 1.0


class Session:
    """Keeps each row by its id until its label is due, and then has the model learn it."""

    def __init__(self, model: Any, policy: Policy, saved: dict[str, Any]) -> None:
        self.model, self.policy = model, policy
        self.on_outcome: Callable[[Any, Label], None] = lambda forecast, label: None
        rows = saved.get("waiting", [])
        details = saved.get("details", [()] * len(rows))  # Release 1 kept none.
        pairs = zip(rows, details, strict=True)
        self.waiting = OrderedDict((key, Waiting(x, *own)) for (key, x), own in pairs)
        self.labelled: OrderedDict[Any, Label] = OrderedDict(saved.get("labelled", ()))
        self.learned, self._n_lags, self._lag = saved.get("lag", (0, 0, 0.0))
        self.expired, self.timed_out = saved.get("expired", 0), saved.get("timed_out", 0)
        self._early: OrderedDict[Any, None] = OrderedDict.fromkeys(saved.get("early", ()))
        self._told: int | None = None
        self.turned_away_at = -math.inf  # When a row last found no room.

    def to_saved(self) -> dict[str, Any]:
        details = [
            [w.learned_before, w.time, w.forecast, w.label, w.weight] for w in self.waiting.values()
        ]
        return {
            "waiting": [[key, row.x] for key, row in self.waiting.items()],
            "details": details,
            "early": list(self._early),
            "labelled": list(self.labelled.items()),
            "lag": [self.learned, self._n_lags, self._lag],
            "expired": self.expired,
            "timed_out": self.timed_out,
            "policy": list(self.policy),
        }

    def hold(self, key: Any, x: Row, now: float = 0.0, forecast: Any = None) -> list[Any]:
        """Let a row wait. Return the ids of the rows that expired for want of room.

        These are the oldest, unless their delay is still running: then it is the new row. To end a
        delay early would teach the model only the outcomes that are quick to come.
        """
        self.waiting[key] = Waiting(x, self.learned, now, forecast)
        self.labelled.pop(key, None)
        if self.policy.delay:
            self._early[key] = None
        expired, most = [], self.policy.max_waiting
        while len(self.waiting) > most and next(iter(self.waiting)) not in self._early:
            expired.append(self.waiting.popitem(last=False)[0])
        if len(self.waiting) > most:
            del self.waiting[key]
            self._early.pop(key, None)
            self.turned_away_at = now
            expired.append(key)
        self.expired += len(expired)
        return expired

    @property
    def n_early(self) -> int:
        """How many rows have yet to wait out the delay."""
        return len(self._early)

    def label(self, key: Any, label: Label, weight: float) -> None:
        """Learn the row that waits under this id, or keep its label until the delay has passed."""
        if (row := self.waiting.get(key)) is None:
            raise InputError("no row with this id is waiting: unknown, labelled or expired")
        if key in self._early:
            row.label, row.weight = label, weight
        else:
            self.learn(row.x, label, weight, row.forecast, row.learned_before)
            del self.waiting[key]

    def learn(
        self,
        x: Row,
        label: Label,
        weight: float,
        forecast: Any = None,
        learned_before: int | None = None,
    ) -> None:
        """Learn a row, and tell the model how many labels have been coming in between."""
        self.model.learn_one(x, label, weight)
        before = self.learned if learned_before is None else learned_before
        if before:  # A row from before the first label has seen only part of a usual wait.
            self._n_lags += 1
            self._lag += (self.learned - before - self._lag) / min(self._n_lags, _LAG_MEMORY)
            if round(self._lag) != self._told:
                self._told = round(self._lag)
                horizon.tell(self.model, self._told)
        self.learned += 1
        if weight:
            self.on_outcome(forecast, label)

    def remember(self, key: Any, label: Label) -> None:
        """Note the label that an id has had, so that a second sending can be told."""
        self.labelled[key] = label
        if len(self.labelled) > max(self.policy.max_waiting, _LEAST_REMEMBERED):
            self.labelled.popitem(last=False)

    def is_due(self, now: float) -> bool:
        return (
            bool(self._early)
            and self.waiting[next(iter(self._early))].time + self.policy.delay <= now
        )

    def advance(self, now: float) -> None:
        """Deal with the rows whose delay has passed, in the order in which they were asked."""
        while self.is_due(now):
            row = self.waiting[key := self._early.popitem(last=False)[0]]
            if row.label is None and self.policy.otherwise is not None:
                classes = classes_of(self.model)
                row.label, self.timed_out = (
                    as_label(self.policy.otherwise, classes),
                    self.timed_out + 1,
                )
                self.remember(key, row.label)
            if row.label is not None:
                self._settle(key)

    def _settle(self, key: Any) -> None:
        """End the wait of a row that has its label."""
        row = self.waiting.pop(key)
        try:
            self.learn(row.x, row.label, row.weight, row.forecast, row.learned_before)
        except InputError:  # One of its features has become a number meanwhile.
            self.expired += 1
