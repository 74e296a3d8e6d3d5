"""A table of events in memory, in a few numbers for each event."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Categorical
from streamrules.data.meaning import as_key, folded
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints

MOST_EVENTS = 100_000_000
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
        self.codes: dict[FeatureName, dict[str, int]] = defaultdict(dict)
        self._spellings: dict[FeatureName, Counter[str]] = defaultdict(Counter)
        times, parts = [np.zeros(0, np.int64)], dict[FeatureName, list[NDArray[Any]]]()
        n_events = 0
        for batch in batches:
            columns: dict[FeatureName, NDArray[Any]] = {
                name: _coded(keys, self.codes[name]) for name, keys in batch.keys.items()
            }
            columns |= {name: numbers.copy() for name, numbers in batch.numbers.items()}
            columns |= {name: self._hashed(name, c) for name, c in batch.categories.items()}
            for name, cells in columns.items():
                if name not in parts:  # It has been empty so far.
                    parts[name] = [
                        np.full(n_events, np.nan if name in batch.numbers else 0, cells.dtype)
                    ]
                parts[name].append(cells)
            if (n_events := n_events + len(batch.times)) > MOST_EVENTS:
                raise InputError(f"a table may have up to {MOST_EVENTS:,} events")
            times.append(batch.times)
        self.times = np.concatenate(times)
        self.columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}

    def __len__(self) -> int:
        return len(self.times)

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
            self._spellings[name][str(as_key(column.values[code])).strip()] += int(counts[code])
        return column.mapped(list(map(hash_of, column.values)), 0, np.int64)


def hash_of(value: object) -> int:
    """Return the number that all spellings of a category share within one process, or 0 if none."""
    text = str(value).strip().lower()
    if not text.isascii() or text.endswith(".0"):  # Other text, as most is, is folded already.
        text = str(folded(text))
    return hash(text)


def codes_of(keys: Sequence[str | None], codes: Mapping[Any, int], unknown: int) -> list[int]:
    """Return the number of each key, which is -1 if it is missing."""
    return [-1 if key is None else codes.get(key, unknown) for key in keys]


def _coded(keys: Categorical, codes: dict[str, int]) -> NDArray[np.int32]:
    """Number a batch's keys, and add the new ones to `codes`."""
    texts = list(map(as_key, keys.values))
    new = dict.fromkeys(itertools.filterfalse(codes.__contains__, filter(None, texts)))
    codes.update(zip(new, itertools.count(len(codes))))
    return keys.mapped(codes_of(texts, codes, -1), -1, np.int32)
