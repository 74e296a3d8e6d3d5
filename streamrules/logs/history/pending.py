"""Outcomes that are known to the log, but not yet to its history."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import id_order
from streamrules.jit.arrays import Flags, Floats, Ints


class Outcomes(NamedTuple):
    """Times are on the history's scale. `keys` has a column for each ledger."""

    due: Ints
    asked: Ints
    numbers: Ints  # Of their rows, in the whole log.
    ids: NDArray[Any]
    values: Floats
    keys: Ints
    replaces: Flags  # It takes the place of the outcome that `otherwise` gave its row.

    @classmethod
    def none(cls, n_ledgers: int) -> Self:
        whole, keys = np.zeros(0, np.int64), np.zeros((0, n_ledgers), np.int64)
        return cls(whole, whole, whole, whole.astype(object), np.zeros(0), keys, whole > 0)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]

    @property
    def size(self) -> int:
        return len(self.due)

    @property
    def counts_from(self) -> Ints:
        """An outcome never counts for the rows of its own row's moment."""
        return np.maximum(self.due, self.asked + 1)

    def select(self, chosen: Any) -> Self:
        return type(self)(*(own[chosen] for own in self))

    def in_order(self) -> Self:
        """Sort by due time, by their rows' times, and by id. Leave out those that are replaced."""
        if self.size < 2:
            return self
        own = self.select(np.lexsort((self.numbers, self.replaces, self.asked, self.due)))
        ties = (own.due[1:] == own.due[:-1]) & (own.asked[1:] == own.asked[:-1])
        tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        if not len(tied):
            return own
        groups, order = np.append(0, (~ties).cumsum())[tied].tolist(), np.arange(own.size)
        ranks = [  # Rows without an id keep their own order.
            (group, id_order(name), [] if name is None else keys)
            for group, name, keys in zip(
                groups, own.ids[tied], own.keys[tied].tolist(), strict=True
            )
        ]
        places = sorted(range(len(ranks)), key=ranks.__getitem__)
        order[tied] = tied[places]
        late = np.flatnonzero(own.replaces[order[tied[1:]]]).tolist()
        replaced = [tied[i] for i in late if ranks[places[i]] == ranks[places[i + 1]]]
        return own.select(np.delete(order, replaced))


class Pending:
    """Sorted runs of outcomes, each at least twice as long as the next, so that they are few."""

    def __init__(self, n_ledgers: int) -> None:
        self._none = Outcomes.none(n_ledgers)
        self._runs: list[tuple[Ints, Outcomes]] = []

    def add(self, outcomes: Outcomes) -> None:
        parts = [outcomes]
        while self._runs and len(self._runs[-1][0]) < 2 * sum(part.size for part in parts):
            parts.insert(0, self._runs.pop()[1])
        if (run := Outcomes.join(parts)).size:
            order = (moments := run.counts_from).argsort(kind="stable")
            self._runs.append((moments[order], run.select(order)))

    def take(self, now: int) -> Outcomes:
        """Take out those that count for a row asked now."""
        ready, left = [], []
        for moments, run in self._runs:
            if count := int(moments.searchsorted(now, "right")):
                ready.append(run.select(slice(count)))
                moments, run = moments[count:], run.select(slice(count, None))
            left += [(moments, run)] * bool(run.size)
        self._runs = left
        return Outcomes.join(ready or [self._none])

    def all(self) -> Outcomes:
        return Outcomes.join([run for _, run in self._runs] or [self._none])
