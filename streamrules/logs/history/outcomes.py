"""What a row's label adds to the history, and the queue in which that waits until it is due."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import as_label, id_order, is_blank, meaning, same
from streamrules.data.values import Label
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Flags, Floats, Ints


def as_numbers(labels: Sequence[Label], positive: Label) -> list[float]:
    """Return 1 for the positive class and 0 for any other, or without one, each label's number."""
    if positive is not None:
        return [
            math.nan if is_blank(label) else float(same(label, as_label(positive, [label])))
            for label in labels
        ]
    try:
        return [math.nan if is_blank(label) else float(meaning(label)) for label in labels]
    except ValueError:
        words = [label for label in labels if isinstance(meaning(label), str)]
        raise InputError(
            f"the history counts one class, or adds up numbers, but the outcomes include "
            f"{listing(words)}; mend any that is wrong, or name the class with {option('positive')}"
        ) from None


def usual_positive(otherwise: Label, counts: dict[Label, int]) -> Label:
    """Choose the rarer of two classes, from how often each came. `otherwise` is never the rarer.

    Return None if there are not two, or if they are 0 and 1, whose mean is the share of 1.
    """
    if otherwise is not None:
        counts = counts | {as_label(otherwise, counts): 1 + sum(counts.values())}
    if len(counts) != 2 or counts.keys() == {0, 1}:
        return None
    return min(counts, key=counts.__getitem__)


class Outcomes(NamedTuple):
    """Some outcomes, by column. Times are in microseconds."""

    due: Ints
    asked: Ints
    numbers: Ints  # Of their rows, in the whole log.
    ids: NDArray[Any]
    values: Floats
    keys: Ints  # [outcome, ledger]
    replaces: Flags  # It takes the place of any earlier outcome of its row that is due with it.

    @classmethod
    def none(cls, n_ledgers: int) -> Self:
        """Return no outcomes, in columns of the right types."""
        empty, keys = np.zeros(0, np.int64), np.zeros((0, n_ledgers), np.int64)
        return cls(empty, empty, empty, np.zeros(0, object), np.zeros(0), keys, np.zeros(0, bool))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Lay one or more parts end to end."""
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]

    @property
    def size(self) -> int:
        """The number of outcomes."""
        return len(self.due)

    @property
    def counts_from(self) -> Ints:
        """When each first counts: once it is due, but never for rows of its row's own moment."""
        return np.maximum(self.due, self.asked + 1)

    def select(self, chosen: Ints | Flags | slice) -> Self:
        """Return some of the outcomes."""
        columns: list[Any] = [column[chosen] for column in self]
        return type(self)(*columns)

    def in_order(self) -> Self:
        """Sort by due time, by their rows' times, and by id. Leave out those that are replaced."""
        if self.size < 2:
            return self
        by_time = self.select(np.lexsort((self.numbers, self.replaces, self.asked, self.due)))
        ties = (by_time.due[1:] == by_time.due[:-1]) & (by_time.asked[1:] == by_time.asked[:-1])
        tied = np.flatnonzero(np.append(ties, False) | np.append(False, ties))
        if not len(tied):
            return by_time
        groups = np.append(0, (~ties).cumsum())[tied].tolist()
        members = zip(groups, by_time.ids[tied], by_time.keys[tied].tolist(), strict=True)
        ranks = [  # Rows without an id keep their order.
            (group, id_order(row_id), [] if row_id is None else keys)
            for group, row_id, keys in members
        ]
        places = sorted(range(len(ranks)), key=ranks.__getitem__)
        order = np.arange(self.size)
        order[tied] = tied[places]
        before_late = np.flatnonzero(by_time.replaces[order[tied[1:]]]).tolist()
        replaced = [tied[i] for i in before_late if ranks[places[i]] == ranks[places[i + 1]]]
        return by_time.select(np.delete(order, replaced))


class PendingOutcomes:
    """Outcomes that do not count yet, in sorted runs that are each twice as long as the next."""

    def __init__(self, n_ledgers: int) -> None:
        self._none = Outcomes.none(n_ledgers)
        self._runs: list[tuple[Ints, Outcomes]] = []  # Each with its `counts_from`.

    def add(self, outcomes: Outcomes) -> None:
        """Let outcomes wait."""
        parts = [outcomes]
        while self._runs and len(self._runs[-1][0]) < 2 * sum(part.size for part in parts):
            parts.insert(0, self._runs.pop()[1])
        run = Outcomes.join(parts)
        if run.size:
            moments = run.counts_from
            order = moments.argsort(kind="stable")
            self._runs.append((moments[order], run.select(order)))

    def take(self, now: int) -> Outcomes:
        """Take out those that count for a row asked now."""
        ready, left = [], []
        for moments, run in self._runs:
            if count := int(moments.searchsorted(now, "right")):
                ready.append(run.select(slice(count)))
                moments, run = moments[count:], run.select(slice(count, None))
            if run.size:
                left.append((moments, run))
        self._runs = left
        return Outcomes.join(ready or [self._none])

    def all(self) -> Outcomes:
        """Return all of them, and leave them waiting."""
        return Outcomes.join([run for _, run in self._runs] or [self._none])
