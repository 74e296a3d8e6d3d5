"""The history of one key column: a queue of times and a queue of outcomes for each key.

The queues of one kind share a `pool`, in which a line of `spans` says where each lies. A queue that
is full moves to the free end of the pool, which starts at `top[0]`. Ten million rows with a million
keys need about 300 MB.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrules.data.meaning import as_key, is_code
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints, enlarged
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.logs.history.names import DAY, HISTORY_PARTS, RATE_WINDOWS, history_names

START, STOP, END, FORGOTTEN = range(4)
MONTH = 30 * DAY
SHORT, MIDDLE, LONG = RATE_WINDOWS
_Queues: TypeAlias = tuple[Ints, NDArray[Any], Ints]
MAX_KEYS = 5_000_000
_KEYS_AT_ONCE = 16_384
"""Moving all the queues at once would take two indices as large as the pool."""


class Queues(NamedTuple):
    """A queue of numbers for each of very many keys, in three arrays that kernels can use."""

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

    def given(self, codes: Ints, queues: "Queues") -> Self:
        """Return these queues, with copies of others in the place of some."""
        added, start = Queues.of(queues.values(), queues.lengths), self.top[0]
        self.top[0] += len(added.pool)
        pool = self.pool
        if self.top[0] > len(pool):
            pool = enlarged(pool, (2 * self.top[0],))
        pool[start : self.top[0]] = added.pool
        self.spans[codes] = added.spans + start
        self.spans[codes, FORGOTTEN] = queues.spans[:, FORGOTTEN]
        return self._replace(pool=pool)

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


def _padded_widths(keys: Iterable[str]) -> set[int]:
    return {len(key) for key in keys if key[:1] == "0" and is_code(key)}


def _unpadded(key: str) -> str:
    return key.lstrip("0") or "0"


class Ledger:
    """Gives each key of a column a code, and keeps the latest times and outcomes of each.

    A code is never used twice, so outcomes that are pending for a forgotten key reach no other.
    """

    def __init__(self, name: FeatureName, keys: Iterable[str] = ()) -> None:
        self.name, self.feature_names = name, history_names(name)
        self._codes = {key: code for code, key in enumerate(keys)}
        self.n_codes = len(self._codes)
        self._padded_widths = _padded_widths(self._codes)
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

    def twins(self, cells: Iterable[object]) -> Iterator[tuple[str, str]]:
        """Yield each new key that is an earlier one but for leading zeros, with that one.

        Zeros tell keys apart, and none is yielded, if they fill several widths or have done so.
        """
        known = self._codes
        keys = (as_key(cell) for cell in cells if cell not in known)
        new = [key for key in keys if key and key.isdigit() and key not in known]
        if len(widths := self._padded_widths | _padded_widths(new)) != 1:
            return
        (width,), earlier = widths, set[str]()
        for key in new:
            twin = _unpadded(key) if len(key) == width else key.zfill(width)
            if twin != key and (twin in known or twin in earlier):
                if any(is_code(other) and _unpadded(other) in known for other in known):
                    return
                yield key, twin
            earlier.add(key)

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
            n_rows, n_due = direct[_advance](*queues, *arrays, n_rows, n_due)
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

    def start_from(
        self, other: "Ledger", keys: Iterable[Any], with_rows: bool
    ) -> tuple[Ints, Ints]:
        """Copy keys' outcomes, and perhaps rows. Return their rising codes there, and here."""
        known = sorted((key for key in keys if key in other._codes), key=other._codes.__getitem__)
        old_codes, new_codes = other.codes(known), self.codes(known)
        self._outcomes = self._outcomes.given(new_codes, other._outcomes.select(old_codes))
        if with_rows:
            self._times = self._times.given(new_codes, other._times.select(old_codes))
        return old_codes, new_codes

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
            if key[0] == "0":
                self._padded_widths |= _padded_widths([key])
        return self._codes[key]


@kernel
def _advance(
    times: _Queues,
    outcomes: _Queues,
    keys: Ints,
    asked: Ints,
    due_keys: Ints,
    due_values: Floats,
    due_before: Ints,
    features: Floats,
    row: int,
    due: int,
) -> tuple[int, int]:
    """Fill in each row's features and count it. An outcome counts before its row in `due_before`.

    Start at `row` and `due`, and return where that ended, which is early if a pool is full.
    """
    while row < len(keys) or due < len(due_keys):
        if due < len(due_keys) and due_before[due] <= row:
            if due_keys[due] >= 0 and not _add_outcome(outcomes, due_keys[due], due_values[due]):
                break
            due += 1
            continue
        key = keys[row]
        if key >= 0:
            _count_rows(times, key, asked[row], features, row)
            _average_outcomes(outcomes, key, features, row)
            if not _add_time(times, key, asked[row]):
                break
        row += 1
    return row, due


@inlined
def _count_rows(times: _Queues, key: int, now: int, features: Floats, row: int) -> None:
    spans, pool, _ = times
    start = spans[key, START]
    stop = _first_from(pool, start, spans[key, STOP], now)
    features[0, row] = spans[key, FORGOTTEN] + stop - start
    features[1, row] = stop - _first_from(pool, start, stop, now - DAY)
    features[2, row] = stop - _first_from(pool, start, stop, now - MONTH)
    features[3, row] = (now - pool[stop - 1]) / DAY if stop > start else math.nan


@inlined
def _first_from(pool: Ints, low: int, high: int, time: int) -> int:
    """Return the first place from `low` to `high` whose time is not before this one."""
    while low < high:
        middle = (low + high) // 2
        if pool[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _average_outcomes(outcomes: _Queues, key: int, features: Floats, row: int) -> None:
    """Add up anew each time. A running sum would keep the rounding error of one absurd amount."""
    spans, pool, _ = outcomes
    start, stop = spans[key, START], spans[key, STOP]
    if stop > start:
        short, middle = max(stop - SHORT, start), max(stop - MIDDLE, start)
        total = _sum(pool, short, stop)
        features[4, row] = total / (stop - short)
        total += _sum(pool, middle, short)
        features[5, row] = total / (stop - middle)
        features[6, row] = (total + _sum(pool, start, middle)) / (stop - start)


@inlined
def _sum(pool: Floats, start: int, stop: int) -> float:
    first = second = third = 0.0  # Three sums at once take a third of the time.
    while start + 3 <= stop:
        first += pool[start]
        second += pool[start + 1]
        third += pool[start + 2]
        start += 3
    for place in range(start, stop):
        first += pool[place]
    return first + second + third


@inlined
def _add_outcome(outcomes: _Queues, key: int, value: float) -> bool:
    if not _make_room(outcomes, key):
        return False
    spans, pool, _ = outcomes
    pool[spans[key, STOP]] = value
    spans[key, STOP] += 1
    spans[key, START] = max(spans[key, START], spans[key, STOP] - LONG)
    return True


@inlined
def _add_time(times: _Queues, key: int, time: int) -> bool:
    """Keep the times in order. Of those over a month old, only the latest is still needed."""
    if not _make_room(times, key):
        return False
    spans, pool, _ = times
    place = spans[key, STOP]
    while place > spans[key, START] and pool[place - 1] > time:
        pool[place] = pool[place - 1]
        place -= 1
    pool[place] = time
    spans[key, STOP] += 1
    while spans[key, START] < place and pool[spans[key, START] + 1] < time - MONTH:
        spans[key, START] += 1
        spans[key, FORGOTTEN] += 1
    return True


@inlined
def _make_room(queues: _Queues, key: int) -> bool:
    """Let a key's queue take one more value. Return False if the pool is full."""
    spans, pool, top = queues
    if spans[key, STOP] < spans[key, END]:
        return True
    length = spans[key, STOP] - spans[key, START]
    end = top[0] + length + length // 4 + 2
    if end > len(pool):
        return False
    for place in range(length):
        pool[top[0] + place] = pool[spans[key, START] + place]
    spans[key, START], spans[key, STOP], spans[key, END] = top[0], top[0] + length, end
    top[0] = end
    return True
