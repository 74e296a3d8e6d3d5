"""The history of one key column: a queue of times and a queue of outcomes for each key."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import as_key
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.jit.compiling import direct
from streamrules.logs.history import HISTORY_PARTS
from streamrules.logs.history.kernels import END, FORGOTTEN, START, STOP, advance

MAX_KEYS = 5_000_000
_KEYS_AT_ONCE = 16_384
"""Moving all the queues at once would take two indices as large as the pool."""


class Queues(NamedTuple):
    """A queue of numbers for each of very many keys, laid out as `kernels` describes."""

    spans: Ints
    pool: NDArray[Any]
    top: Ints

    @classmethod
    def of(cls, values: NDArray[Any], lengths: Ints, forgotten: Ints | int = 0) -> Self:
        """Make queues of so many values each."""
        if (lengths < 0).any() or lengths.sum() != len(values):
            raise ValueError("the lengths of its history do not add up")
        spans, stops = np.zeros((len(lengths), 4), np.int64), lengths.cumsum()
        spans[:, START], spans[:, STOP], spans[:, END] = stops - lengths, stops, stops
        spans[:, FORGOTTEN] = forgotten
        return cls(spans, values, np.array([len(values)]))

    @property
    def lengths(self) -> Ints:
        """The number of values in each queue."""
        return self.spans[:, STOP] - self.spans[:, START]

    def values(self) -> NDArray[Any]:
        """Return the queues one after another."""
        return self.pool[_places(self.spans[:, START], self.lengths)]

    def select(self, codes: Ints | slice) -> Self:
        """Return a view of some keys' queues, which must be `packed` before they are changed."""
        return self._replace(spans=self.spans[codes])

    def for_keys(self, n_keys: int) -> Self:
        """Return these queues, with empty ones added if there are fewer than `n_keys`."""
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
            old_places = _places(self.spans[keys, START], lengths[keys])
            pool[_places(spans[keys, START], lengths[keys])] = self.pool[old_places]
        return type(self)(spans, pool, np.array([top]))


def _places(starts: Ints, lengths: Ints) -> Ints:
    shifts: Ints = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return shifts + np.arange(len(shifts))


class Ledger:
    """Gives each key of a column a code, and keeps the latest times and outcomes of each.

    A code is never used twice, so outcomes that are pending for a forgotten key reach no other.
    """

    def __init__(self, name: FeatureName, keys: Iterable[str] = ()) -> None:
        self.name = name
        self._codes = {key: code for code, key in enumerate(keys)}
        self.n_codes = len(self._codes)
        empty = np.zeros(0, np.int64)
        self._times, self._outcomes = Queues.of(empty, empty), Queues.of(np.zeros(0), empty)

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, cells: Sequence[object]) -> Ints:
        """Return the code of each cell's key, which may be new, or -1 for a missing one."""
        known: dict[Any, int] = self._codes
        codes = [known[cell] if cell in known else self._code(as_key(cell)) for cell in cells]
        self._times = self._times.for_keys(self.n_codes)
        self._outcomes = self._outcomes.for_keys(self.n_codes)
        return np.array(codes, np.int64)

    def advance(
        self, codes: Ints, asked: Ints, due_codes: Ints, due_values: Floats, due_before: Ints
    ) -> Floats:
        """Return the features of some rows, as [feature, row], and count them.

        The outcomes that fall due meanwhile each count before the row that `due_before` names.
        """
        features = np.full((len(HISTORY_PARTS), len(codes)), np.nan)
        arrays = codes, asked, due_codes, due_values, due_before, features
        n_rows = n_due = 0
        while True:
            queues = tuple(self._times), tuple(self._outcomes)
            n_rows, n_due = direct[advance](*queues, *arrays, n_rows, n_due)
            if n_due < len(due_codes) and due_before[n_due] <= n_rows:
                self._outcomes = self._outcomes.packed()
            elif n_rows < len(codes):
                self._times = self._times.packed()
            else:
                return features

    def forget(self, cell: object) -> None:
        """Make a key a new one again."""
        self._codes.pop(as_key(cell) or "", None)

    def forget_outcomes(self, cells: Iterable[object]) -> None:
        """Give keys new codes, which have their rows but none of their outcomes."""
        keys = [key for key in map(as_key, cells) if key in self._codes]
        old_codes = self.codes(keys)
        for key in keys:
            self.forget(key)
        new_codes = self.codes(keys)
        spans = self._times.spans
        spans[new_codes], spans[old_codes] = spans[old_codes], 0

    def copy(self, cells: Sequence[object] | None = None) -> tuple["Ledger", Ints]:
        """Copy the history of some keys, or of all. Return also each code's new one, or -1."""
        wanted = self._codes if cells is None else dict.fromkeys(map(as_key, cells))
        keys = [key for key in wanted if key is not None and key in self._codes]
        old_codes = np.array([self._codes[key] for key in keys], np.int64)
        copy = Ledger(self.name, keys)
        copy._times = self._times.select(old_codes).packed()
        copy._outcomes = self._outcomes.select(old_codes).packed()
        new_codes = np.full(self.n_codes + 1, -1)
        new_codes[old_codes] = np.arange(len(keys))
        return copy, new_codes

    def to_saved(self) -> dict[str, Any]:
        """Return what a model file holds of it. No key may have been forgotten."""
        used = slice(self.n_codes)
        times, outcomes = self._times.select(used), self._outcomes.select(used)
        return {
            "name": self.name,
            "keys": list(self._codes),
            "times": times.values(),
            "n_times": times.lengths,
            "n_forgotten": times.spans[:, FORGOTTEN].copy(),
            "outcomes": outcomes.values(),
            "n_outcomes": outcomes.lengths,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Ledger":
        """Undo `to_saved`."""
        ledger = Ledger(saved["name"], saved["keys"])
        times, outcomes = np.array(saved["times"], np.int64), np.array(saved["outcomes"], float)
        ledger._times = Queues.of(times.ravel(), saved["n_times"], saved["n_forgotten"])
        ledger._outcomes = Queues.of(outcomes.ravel(), saved["n_outcomes"])
        if not len(ledger) == len(ledger._times.spans) == len(ledger._outcomes.spans):
            raise ValueError("its history does not fit its keys")
        return ledger

    def _code(self, key: str | None) -> int:
        if key is None:
            return -1
        if key not in self._codes:
            if len(self._codes) == MAX_KEYS:
                raise InputError(
                    f"{self.name!r} has more than {MAX_KEYS:,} keys, which is the most that a "
                    "history holds; fit a card to a sample of the keys, and score the whole log "
                    "with its SQL"
                )
            self._codes[key] = self.n_codes
            self.n_codes += 1
        return self._codes[key]
