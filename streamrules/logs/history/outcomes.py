"""What a row's label adds to the history, and when."""

import math
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import as_label, id_order, is_blank, meaning, same
from streamrules.data.times import TimeScale
from streamrules.data.values import Label
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.logs.recipe import RecipeOptions


class Coded(Protocol):
    """A column as positions among its distinct values, with -1 for a missing one."""

    @property
    def codes(self) -> Ints: ...

    @property
    def values(self) -> Sequence[Any]: ...


class Cells(NamedTuple):
    codes: Ints
    values: Sequence[Any]

    @classmethod
    def of(cls, cells: Sequence[Any]) -> "Cells":
        return cls(np.arange(len(cells)), cells)

    @classmethod
    def distinct(cls, cells: Sequence[Any]) -> "Cells":
        codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        return cls(np.array([codes[cell] for cell in cells], np.int64), list(codes))


class LogRows(NamedTuple):
    """What the history needs of some rows. Times are on the log's own `scale`."""

    scale: TimeScale
    times: NDArray[Any]
    keys: Sequence[Coded]  # One for each key of the recipe.
    ids: NDArray[Any] | None = None
    labels: Coded | None = None
    label_times: NDArray[Any] | None = None


def values_and_due_times(recipe: RecipeOptions, rows: LogRows) -> tuple[Floats, NDArray[Any]]:
    """Return each row's outcome as a number, or NaN if it has none, and when that is due."""
    labels, delay = rows.labels or Cells(np.full(len(rows.times), -1), ()), recipe.wait
    values = np.array([*as_numbers(labels.values, recipe.positive), math.nan])[labels.codes]
    due = rows.scale.later(rows.times, delay) if isinstance(delay, timedelta) else rows.times
    if recipe.otherwise is not None:
        came: Flags = values == values
        if rows.label_times is not None:
            came &= rows.label_times <= due
        return np.where(came, values, as_numbers([recipe.otherwise], recipe.positive)), due
    if rows.label_times is not None:
        due = np.maximum(due, rows.label_times)
    return np.where(due == rows.scale.never, math.nan, values), due


def as_numbers(labels: Sequence[Label], positive: Label) -> list[float]:
    """Return 1 for the positive class and 0 for any other, or without one, each label's number."""
    if positive is not None:
        return [
            math.nan if is_blank(own) else float(same(own, as_label(positive, [own])))
            for own in labels
        ]
    try:
        return [math.nan if is_blank(own) else float(meaning(own)) for own in labels]
    except ValueError:
        words = [own for own in labels if isinstance(meaning(own), str)]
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
