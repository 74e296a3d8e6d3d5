"""The history of one key column."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import as_key
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.jit.compiling import direct
from streamrules.logs.history import kernels
from streamrules.logs.history.kernels import END, FORGOTTEN, START, STOP
from streamrules.logs.recipe import HISTORY_PARTS

_KEYS_AT_ONCE = 16_384
"""Moving all the queues at once would take two indices as large as the pool."""


class Queues(NamedTuple):
    spans: Ints
    pool: NDArray[Any]
    top: Ints

    @classmethod
    def of(cls, values: NDArray[Any], lengths: Ints, forgotten: Any = 0) -> Self:
        """Make queues of so many values each."""
        if (lengths < 0).any() or lengths.sum() != len(values):
            raise ValueError("the lengths of its history do not add up")
        spans, stops = np.zeros((len(lengths), 4), np.int64), lengths.cumsum()
        spans[:, START], spans[:, STOP], spans[:, END] = stops - lengths, stops, stops
        spans[:, FORGOTTEN] = forgotten
        return cls(spans, values, np.array([len(values)]))

    @property
    def lengths(self) -> Ints:
        return self.spans[:, STOP] - self.spans[:, START]

    def values(self) -> NDArray[Any]:
        """Return the queues one after another."""
        return self.pool[_places(self.spans[:, START], self.lengths)]

    def select(self, keys: Any) -> Self:
        """Return a view of some keys' queues, which must be `packed` before they are changed."""
        return self._replace(spans=self.spans[keys])

    def for_keys(self, n_keys: int) -> Self:
        if n_keys <= len(self.spans):
            return self
        return self._replace(spans=enlarged(self.spans, (n_keys + n_keys // 4, 4)))

    def packed(self) -> Self:
        """Return a copy without the places that queues have left, and with room to grow."""
        lengths, spans = self.lengths, self.spans.copy()
        sizes = np.where(lengths > 0, lengths + lengths // 4 + 1, 0)
        spans[:, END] = sizes.cumsum()
        spans[:, START] = spans[:, END] - sizes
        spans[:, STOP] = spans[:, START] + lengths
        top = int(sizes.sum())
        pool = np.zeros(top + top // 3 + 2 * sizes.max(initial=0) + 4096, self.pool.dtype)
        for first in range(0, len(spans), _KEYS_AT_ONCE):
            keys = slice(first, first + _KEYS_AT_ONCE)
            new, old = (_places(own[keys, START], lengths[keys]) for own in (spans, self.spans))
            pool[new] = self.pool[old]
        return type(self)(spans, pool, np.array([top]))


def _places(starts: Ints, lengths: Ints) -> Ints:
    shifts: Ints = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return shifts + np.arange(len(shifts))


MAX_KEYS = 5_000_000


class Ledger:
    """Numbers a column's keys, and keeps the latest times and outcomes of each."""

    def __init__(self, name: FeatureName) -> None:
        self.name, self._codes, none = name, dict[str, int](), np.zeros(0, np.int64)
        self._times, self._outcomes = Queues.of(none, none), Queues.of(np.zeros(0), none)

    def codes(self, cells: Sequence[Any]) -> Ints:
        """Return the number of each cell's key, which may be new, or -1 for a missing one."""
        known = self._codes
        found = [known[own] if own in known else self._code(as_key(own)) for own in cells]
        self._times = self._times.for_keys(len(known))
        self._outcomes = self._outcomes.for_keys(len(known))
        return np.array(found, np.int64)

    def advance(self, keys: Ints, asked: Ints, *due: Any) -> Floats:
        """Return the features of some rows, as [feature, row], and count them.

        `due` holds some outcomes' keys, their values, and the row before which each counts.
        """
        features, reached = np.full((len(HISTORY_PARTS), len(keys)), np.nan), (0, 0)
        while True:
            queues = tuple(self._times), tuple(self._outcomes)
            row, n_due = reached = direct[kernels.advance](
                *queues, keys, asked, *due, features, *reached
            )
            if reached == (len(keys), len(due[0])):
                return features
            if n_due < len(due[0]) and due[2][n_due] <= row:
                self._outcomes = self._outcomes.packed()
            else:
                self._times = self._times.packed()

    def move_rows(self, old: Sequence[Any], new: Sequence[Any]) -> None:
        """Give the rows of some keys to new ones. Their outcomes stay behind."""
        sources, targets = self.codes(old), self.codes(new)
        spans = self._times.spans
        spans[targets], spans[sources] = spans[sources], 0

    def copy(self, cells: Sequence[Any] | None = None) -> tuple[Self, Ints]:
        """Copy the history of some keys, or of all. Return also each key's new number, or -1."""
        keys: Any = self._codes if cells is None else dict.fromkeys(map(as_key, cells))
        keys, twin = [key for key in keys if key in self._codes], type(self)(self.name)
        old = np.array([self._codes[key] for key in keys], np.int64)
        twin._codes = {key: code for code, key in enumerate(keys)}
        twin._times = self._times.select(old).packed()
        twin._outcomes = self._outcomes.select(old).packed()
        renumbered = np.full(len(self._codes) + 1, -1)
        renumbered[old] = np.arange(len(old))
        return twin, renumbered

    def to_saved(self) -> dict[str, Any]:
        used = slice(len(self._codes))
        times, outcomes = self._times.select(used), self._outcomes.select(used)
        return {
            "name": self.name,
            "keys": list(self._codes),
            "times": times.values(),
            "n_times": times.lengths,
            "n_forgotten": times.spans[:, kernels.FORGOTTEN].copy(),
            "outcomes": outcomes.values(),
            "n_outcomes": outcomes.lengths,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        own = cls(saved["name"])
        own._codes = {key: code for code, key in enumerate(saved["keys"])}
        times, outcomes = np.array(saved["times"], np.int64), np.array(saved["outcomes"], float)
        own._times = Queues.of(times.ravel(), saved["n_times"], saved["n_forgotten"])
        own._outcomes = Queues.of(outcomes.ravel(), saved["n_outcomes"])
        if not len(own._codes) == len(own._times.spans) == len(own._outcomes.spans):
            raise ValueError("its history does not fit its keys")
        return own

    def __len__(self) -> int:
        return len(self._codes)

    def _code(self, key: str | None) -> int:
        if key is None:
            return -1
        if len(self._codes) == MAX_KEYS and key not in self._codes:
            raise InputError(
                f"{self.name!r} has more than {MAX_KEYS:,} keys, which is the most that a history "
                "holds; fit a card to a sample of the keys, and score the whole log with its SQL"
            )
        return self._codes.setdefault(key, len(self._codes))
