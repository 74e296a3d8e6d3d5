"""A table of events in memory, in a few numbers for each event."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Categorical
from streamrules.data.meaning import as_key, folded
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.events.coverage import EventCoverage
from streamrules.logs.history.names import DAY

MOST_EVENTS, _KEYS_AT_ONCE = 100_000_000, 200_000
_LEAST_DAYS = 10
MOST_VALUES, LEAST_SHARE = 12, 0.005
"""A common value is among so many of the commonest, and has this share of the events."""


class EventBatch(NamedTuple):
    """Some events, with their times in microseconds."""

    times: Ints
    keys: Mapping[FeatureName, Categorical]
    numbers: Mapping[FeatureName, Floats]
    categories: Mapping[FeatureName, Categorical]


class EventColumns:
    """All of a table's events, in the order in which they came.

    Each key is a number, which `codes` gives for its text, or -1. Each value of a category is its
    `hash_of`, so that a column of ids takes no more room than any other.
    """

    def __init__(self, batches: Iterable[EventBatch]) -> None:
        self._spellings: dict[FeatureName, Counter[str]] = defaultdict(Counter)
        # Buffers grow in place. Joining many small arrays would take twice the memory.
        times, buffers = bytearray(), dict[FeatureName, bytearray]()
        keys = defaultdict[FeatureName, _KeyCoder](_KeyCoder)
        numbers, n_events = set[FeatureName](), 0
        for batch in batches:
            numbers.update(batch.numbers)
            hashed = {name: self._hashed(name, column) for name, column in batch.categories.items()}
            for name, cells in {**batch.numbers, **hashed}.items():
                if name not in buffers:  # It has been empty so far.
                    gap = np.nan if name in numbers else 0
                    buffers[name] = bytearray(np.full(n_events, gap).tobytes())
                buffers[name] += cells.tobytes()
            for name, column in batch.keys.items():
                keys[name].add(column)
            times += batch.times.tobytes()
            if (n_events := n_events + len(batch.times)) > MOST_EVENTS:
                raise InputError(f"a table may have up to {MOST_EVENTS:,} events")
        self.times = np.frombuffer(times, np.int64)
        self.columns: dict[FeatureName, NDArray[Any]] = {
            name: np.frombuffer(cells, float if name in numbers else np.int64)
            for name, cells in buffers.items()
        }
        self.codes: dict[FeatureName, dict[str, int]] = defaultdict(dict)
        for name, coder in keys.items():
            self.columns[name] = coder.numbered(self.codes[name])

    def __len__(self) -> int:
        return len(self.times)

    def coverage(self) -> EventCoverage | None:
        """Return the time that the events with a key cover, if there are any."""
        has_key = np.any([self.columns[key] >= 0 for key in self.codes if key in self.columns], 0)
        if not has_key.any():
            return None
        return EventCoverage.of(self.times if has_key.all() else self.times[has_key])

    def size(self, key: FeatureName, first: int, last: int) -> tuple[int, int]:
        """Count the events from one time to another, and the values of a key among them."""
        keys = self.columns[key][(first <= self.times) & (self.times <= last)]
        return len(keys), int(np.count_nonzero(np.bincount(keys + 1)))

    def is_empty(self, name: FeatureName) -> bool:
        """Tell whether a column of numbers or of categories has only gaps."""
        cells = self.columns[name]
        return bool(np.isnan(cells).all() if cells.dtype.kind == "f" else not cells.any())

    def take_midnights_for_dates(self) -> None:
        """If many days each have all their events at midnight, move those to the day's end."""
        if not (self.times % DAY).any() and len(np.unique(self.times)) >= _LEAST_DAYS:
            self.times += DAY - 1

    def common_values(self, name: FeatureName) -> list[str]:
        """Return a category's common values, or none if the commonest cover under half of it."""
        hashes, counts = np.unique(self.columns[name], return_counts=True)
        hashes, counts = hashes[hashes != 0], counts[hashes != 0]
        if np.sort(counts)[-MOST_VALUES:].sum() < len(self) / 2:
            return []
        rarest_first = sorted(self._spellings[name].items(), key=lambda pair: pair[::-1])
        spelling_of = {hash_of(value): value for value, _ in rarest_first}
        are_common = counts >= LEAST_SHARE * len(self)
        pairs = zip(hashes[are_common].tolist(), counts[are_common].tolist(), strict=True)
        common = sorted((-n, spelling_of[key]) for key, n in pairs if key in spelling_of)
        return [value for _, value in common[:MOST_VALUES]]

    def _hashed(self, name: FeatureName, column: Categorical) -> Ints:
        counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:]
        # A value that is common in the table is common in one of its batches, in some spelling.
        for code in np.flatnonzero(counts >= LEAST_SHARE / 4 * len(column)).tolist():
            self._spellings[name][normalize("NFC", str(key_of(column.values[code])))] += int(
                counts[code]
            )
        return column.mapped(hashes_of(column.values), 0, np.int64)


def key_of(cell: object) -> str | None:
    """Write a key in one way, whatever its type or the spaces around it, or return None if none."""
    return as_key(cell.strip() if isinstance(cell, str) else cell)


def hash_of(value: object) -> int:
    """Return the number that all spellings of a category share within one process, or 0 if none."""
    return hash(str(folded(str(value))).lower())


def hashes_of(values: Sequence[Any]) -> list[int]:
    """Return `hash_of` each value. Ids are very many, and most are plain text."""
    text = "\0".join(map(str, values)) + "\0"
    if text.isascii() and "." not in text and " \0" not in text and "\0 " not in f"\0{text}":
        return list(map(hash, map(str.lower, map(str, values))))
    return list(map(hash_of, values))


class _KeyCoder:
    """Numbers the keys of many batches at a time, by their hashes. A large dict is far slower."""

    def __init__(self) -> None:
        self._cells: list[object] = []  # The distinct ones so far, and their hashes.
        self._hashes = np.zeros(0, np.int64)
        self._numbers = bytearray()
        self._waiting: list[tuple[Categorical, Ints]] = []

    def add(self, keys: Categorical) -> None:
        self._waiting.append((keys, np.fromiter(map(hash, map(str, keys.values)), np.int64)))
        if sum(len(hashes) for _, hashes in self._waiting) > max(len(self._cells), _KEYS_AT_ONCE):
            self._take_waiting()

    def numbered(self, codes: dict[str, int]) -> NDArray[np.int32]:
        """Return each event's key as a number, and fill `codes`. Two spellings get one number."""
        self._take_waiting()
        keys = map(key_of, self._cells)
        numbers = [-1 if key is None else codes.setdefault(key, len(codes)) for key in keys]
        return np.array([*numbers, -1], np.int32)[np.frombuffer(self._numbers, np.int32)]

    def _take_waiting(self) -> None:
        waiting, start, self._waiting = self._waiting, len(self._cells), []
        all_hashes = np.concatenate([self._hashes, *(hashes for _, hashes in waiting)])
        numbers, self._hashes = pd.factorize(all_hashes)
        for keys, hashes in waiting:
            of_values, start = numbers[start : start + len(hashes)], start + len(hashes)
            new = np.flatnonzero(of_values >= len(self._cells))
            self._cells += (keys.values[code] for code in new.tolist())
            self._numbers += np.append(of_values, -1).astype(np.int32)[keys.codes].tobytes()
