"""Noise in the features of any stream."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from generators.base import BlockCursor, Derived, Source, random_for
from streamrules import arguments
from streamrules.data.block import Block, Categorical, Column, as_categorical
from streamrules.data.vocabulary import Vocabulary
from streamrules.jit.arrays import Floats
from streamrules.streams.stream import blocks_of

SPAN = 2000
"""The source is read in spans of this many rows, so the noise does not depend on its blocks."""


class Noisy(Derived):
    """Adds noise to a stream's features. Its labels and missing values stay as they are.

    Parameters
    ----------
    stream
        Any stream that can be replayed, or a generator spec.
    share
        A number gets normal noise with this share of its feature's standard deviation. With this
        chance, a category is drawn anew from those of its feature, and may come out the same. Both
        go by the rows read so far, which are up to 2,000 ahead.
    seed
        For the noise.

    References
    ----------
    Zhu and Wu, "Class Noise vs. Attribute Noise: A Quantitative Study", 2004.

    Examples
    --------
    >>> rows = [({"age": 30}, "no"), ({"age": 50}, "yes")] * 500
    >>> errors = [x["age"] - (50 if y == "yes" else 30) for x, y in Noisy(rows, 0.2, seed=1)]
    >>> round(float(np.std(errors)))
    2
    """

    def __init__(self, stream: Source, share: float = 0.1, seed: int | None = None) -> None:
        self.share = arguments.number("share", share, 0, 1)
        super().__init__(stream, seed)

    def blocks(self) -> Iterator[Block]:
        cursor, noises = BlockCursor(blocks_of(self.stream)), {}
        while len(block := cursor.take(SPAN)):
            columns = {}
            for name, column in block.columns.items():
                if name not in noises:
                    noises[name] = _Noise(self.share, random_for(self._seed, f"noise in {name}"))
                columns[name] = noises[name].added(column, name in self.recipe.nominal)
            yield replace(block, columns=columns)


class _Noise:
    """The noise of one feature, with what it has seen of that feature's values."""

    def __init__(self, share: float, random: np.random.Generator) -> None:
        self._share, self._random = share, random
        self._categories = Vocabulary()
        self._count, self._mean, self._squares = 0, 0.0, 0.0

    def added(self, column: Column, is_nominal: bool) -> Column:
        """Return the feature's next values, with noise."""
        if not isinstance(column, Categorical) and not is_nominal:
            return self._shifted(column)
        column = as_categorical(column)
        # Whole numbers with gaps are held as categories.
        if not is_nominal and all(type(value) in (int, float) for value in column.values):
            return self._shifted(column.mapped(column.values, np.nan, np.float64))
        return self._redrawn(column)

    def _shifted(self, numbers: Floats) -> Floats:
        if len(known := numbers[np.isfinite(numbers)]):
            before, gap = self._count, known.mean() - self._mean
            self._count += len(known)
            self._mean += gap * len(known) / self._count
            self._squares += len(known) * (known.var() + gap**2 * before / self._count)
        deviation = (self._squares / max(self._count, 1)) ** 0.5
        return numbers + self._random.normal(0, self._share * deviation, len(numbers))

    def _redrawn(self, column: Categorical) -> Categorical:
        for _, category in column.first_rows():
            self._categories.add(category)
        codes = column.mapped([self._categories.get(v, -1) for v in column.values], -1, np.int64)
        chosen = (self._random.random(len(codes)) < self._share) & (codes >= 0)
        codes[chosen] = self._random.integers(len(self._categories), size=chosen.sum())
        return Categorical(codes, tuple(self._categories))
