"""An even sample of a stream's labelled rows, which keeps all that it can of the rarer classes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Block
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats, Ints, enlarged


class Sample(NamedTuple):
    block: Block
    places: Any  # Each row's time, or else its number.
    stands_for: Floats  # How many of the stream's rows.
    classes: Ints  # Numbered as they came. For a numeric target they are all 0.


class _Part(NamedTuple):
    block: Block
    places: Any
    classes: Ints
    draws: Floats


class Sampler:
    """Holds at most `most` rows. Which they are depends only on the order of the labels."""

    def __init__(self, most: int, numeric: bool) -> None:
        self._most, self._numeric, self._classes = most, numeric, Meanings()
        self._parts: list[_Part] = []
        self._seen, self._held, self._shares = np.zeros(1), np.zeros(1), np.ones(1)
        self._random = np.random.default_rng(0)

    @property
    def n_rows(self) -> int:
        return int(self._seen.sum())

    def add(self, block: Block, places: Any) -> None:
        labels = block.labels
        codes = [0] * len(labels.values) if self._numeric else map(self._classes.add, labels.values)
        classes = labels.mapped(list(codes), -1, np.int64)
        size = (max(len(self._classes), 1),)
        self._shares = enlarged(self._shares, size, 1.0)
        self._seen = enlarged(self._seen, size) + self._counts(classes)
        part = _Part(replace(block, events=None), places, classes, self._random.random(len(block)))
        self._parts.append(self._thinned(part))
        self._held = enlarged(self._held, size) + self._counts(self._parts[-1].classes)
        while self._held.sum() > self._most:
            self._shares[self._held > self._held.max() / 2] /= 2
            self._parts = [self._thinned(part) for part in self._parts]
            self._parts = [self._joined()]
            self._held = self._counts(self._parts[0].classes)

    def sample(self) -> Sample | None:
        if not (held := self._held).any():
            return None
        whole = self._joined()
        return Sample(
            whole.block, whole.places, (self._seen / held.clip(1))[whole.classes], whole.classes
        )

    def _counts(self, classes: Ints) -> Any:
        return np.bincount(classes + 1, minlength=len(self._shares) + 1)[1:]

    def _thinned(self, part: _Part) -> _Part:
        rows = np.flatnonzero(part.draws < np.append(self._shares, 0)[part.classes])
        if len(rows) == len(part.draws):
            return part
        arrays: list[Any] = [own[rows] for own in part[1:]]
        return _Part(part.block.take(rows), *arrays)

    def _joined(self) -> _Part:
        blocks, *arrays = zip(*self._parts, strict=True)
        return _Part(Block.join(blocks), *map(np.concatenate, arrays))
