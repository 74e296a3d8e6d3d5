"""A bounded random sample of a stream's labelled rows, which favours the rarer classes.

Each row gets a random draw, and each class keeps its rows with the lowest draws. The classes have
equal quotas, and share out the places that a rare class cannot fill.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Block, extended_period
from streamrules.data.times import TimeScale
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats, Ints, enlarged

_SLACK = 1.5  # How far the rows may outgrow their bound before they are thinned.


@dataclass(frozen=True)
class Sample:
    """Labelled rows in their stream's order, which stand for `n_rows` of that stream."""

    block: Block
    numeric: bool  # The target is a number, and not a class.
    places: Any  # Each row's place in time. They are all 0 if that is unknown.
    rates: Floats  # The chance that each row had of being in the sample.
    n_rows: int
    period: tuple[str, ...] = ()  # The stream's first and last time, if it has times.

    @property
    def stands_for(self) -> Floats:
        """How many of the stream's rows each row stands for."""
        return 1 / self.rates

    @functools.cached_property
    def classes(self) -> Ints:
        """Each row's class, as a number. They are all 0 for a numeric target."""
        labels = self.block.labels
        codes = [0] * len(labels.values) if self.numeric else map(Meanings().add, labels.values)
        return labels.mapped(list(codes), -1, np.int64)

    def up_to(self, time: float, scale: TimeScale) -> "Sample":
        """Return the part whose rows were asked no later than this."""
        count = int(self.places.searchsorted(time, "right"))
        places, n_rows = self.places[:count], round(self.stands_for[:count].sum())
        period = (*self.period[:1], *map(scale.written, places[-1:].tolist()))
        return Sample(self.block[:count], self.numeric, places, self.rates[:count], n_rows, period)


class _DrawnRows(NamedTuple):
    """Some of the rows that a sampler holds."""

    block: Block
    places: NDArray[Any]
    classes: Ints
    draws: Floats

    def below(self, limits: Floats) -> "_DrawnRows":
        """Keep the rows whose draws are below their class's limit, and none without a label."""
        rows = np.flatnonzero(self.draws < np.append(limits, 0)[self.classes])
        if len(rows) == len(self.draws):
            return self
        block = self.block.take(rows)
        return _DrawnRows(block, self.places[rows], self.classes[rows], self.draws[rows])


class Sampler:
    """Draws a sample of at most `most_rows` rows and `most_cells` cells, or a row of each class.

    Which rows it keeps depends only on the order of the labels, and not on the size of the blocks.
    """

    def __init__(self, most_rows: int, numeric: bool, most_cells: int | None = None) -> None:
        self.most_rows = most_rows
        self.classes = Meanings()
        self._most_cells = most_cells
        self._numeric = numeric
        self._random = np.random.default_rng(0)
        self._parts: list[_DrawnRows] = []
        self._seen = np.zeros(1, np.int64)  # By class, as are the limits on the draws.
        self._limits = np.ones(1)
        self._n_held = 0
        self._period: tuple[str, ...] = ()

    def add(self, block: Block, places: NDArray[Any] | None = None) -> None:
        """Offer a block's rows. Their places in time are by default their times, if any."""
        if places is None:
            times = block.stamps.times if block.stamps else None
            places = np.zeros(len(block), np.int8) if times is None else times
        if self._most_cells is not None:
            self.most_rows = min(self.most_rows, self._most_cells // max(len(block.columns), 1))
        self._period = extended_period(self._period, block.stamps)

        labels, classes = block.labels, np.minimum(block.labels.codes, 0)
        if not self._numeric:
            for _, label in labels.first_rows():
                self.classes.add(label)
            classes = labels.mapped([self.classes.get(y, -1) for y in labels.values], -1, np.int64)
        shape = (max(len(self.classes), 1),)
        self._limits = enlarged(self._limits, shape, 1.0)
        self._seen = enlarged(self._seen, shape) + np.bincount(classes + 1, None, shape[0] + 1)[1:]

        draws = self._random.random(len(block))
        part = _DrawnRows(replace(block, stamps=None), places, classes, draws).below(self._limits)
        self._parts.append(part)
        self._n_held += len(part.draws)
        if self._n_held > _SLACK * max(self.most_rows, len(self.classes)):
            self._thin()

    def sample(self) -> Sample | None:
        """Return the sample so far, or None if no row has had a label."""
        if not self._n_held:
            return None
        held = self._thin()
        rates = (np.bincount(held.classes, minlength=len(self._seen)) / self._seen)[held.classes]
        n_rows = int(self._seen.sum())
        return Sample(held.block, self._numeric, held.places, rates, n_rows, self._period)

    def _thin(self) -> _DrawnRows:
        """Cut each class down to the quota, and join the parts into one."""
        classes = np.concatenate([part.classes for part in self._parts])
        draws = np.concatenate([part.draws for part in self._parts])
        quota = max(class_quota(self._seen, self.most_rows), 1)
        by_class = np.split(draws[classes.argsort(kind="stable")], np.bincount(classes).cumsum())
        for code, class_draws in enumerate(by_class):
            if len(class_draws) > quota:
                self._limits[code] = np.partition(class_draws, quota)[quota]

        blocks, *arrays = zip(*(part.below(self._limits) for part in self._parts), strict=True)
        held = _DrawnRows(Block.join(blocks), *map(np.concatenate, arrays))
        self._parts = [held]
        self._n_held = len(held.draws)
        return held


def class_quota(counts: Ints, most_rows: int) -> int:
    """Return how many rows each class may keep, if these classes are to share `most_rows`.

    >>> class_quota(np.array([10, 500, 900]), 100)
    45
    """
    rising = np.sort(counts)
    left_over = most_rows - (rising.cumsum() - rising)  # If all rarer classes are kept whole.
    return int((left_over // np.arange(len(counts), 0, -1)).max())
