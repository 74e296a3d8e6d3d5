"""A queue of numbers for each of very many keys, in three arrays that kernels can use."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamrules.jit.arrays import Ints, enlarged
from streamrules.logs.history.kernels import END, FORGOTTEN, START, STOP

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
