"""Holding a stream's labelled rows within a bound, with all that it can of the rarer class."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamrules.data.block import Block, widened
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.learners.page.rows import check_two_classes

_SPARE = 1.5
"""How far the rows may outgrow their bound before they are thinned."""


class Sample(NamedTuple):
    block: Block
    kept: Floats  # The chance that each row had of being here.
    n_rows: int
    period: tuple[str, ...]  # The first and last time of all the rows, if they have times.


class _Part(NamedTuple):
    block: Block
    classes: Ints
    draws: Floats

    def take(self, wanted: Floats) -> "_Part":
        """Keep the rows whose draws are below the limit of their class."""
        rows = np.flatnonzero(self.draws < wanted[self.classes])
        if len(rows) == len(self.draws):
            return self
        return _Part(self.block.take(rows), self.classes[rows], self.draws[rows])


def sample_of(blocks: Iterable[Block], numeric: bool) -> Sample | None:
    """Give each row a random draw, and keep the lowest of each class. Chunking plays no part."""
    random, classes = np.random.default_rng(0), Meanings()
    parts, seen, limits, most = list[_Part](), np.zeros(2), np.ones(2), c.MOST_ROWS
    period: tuple[str, ...] = ()
    for block in blocks:
        period = widened(period, block.events)
        codes = np.zeros(len(block), np.int64) if numeric else _class_codes(block, classes)
        seen += np.bincount(codes, minlength=2)
        parts.append(_Part(block, codes, random.random(len(block))).take(limits))
        most = min(most, c.MOST_CELLS // max(len(block.columns), 1))
        if sum(len(part.draws) for part in parts) > _SPARE * most:
            limits = np.minimum(limits, _limits(parts, most))
            parts = [_joined([part.take(limits) for part in parts])]
    if not parts:
        return None
    limits = _limits(parts, most)
    whole = _joined([part.take(limits) for part in parts])
    kept = np.bincount(whole.classes, minlength=2) / seen.clip(1)
    return Sample(whole.block, kept[whole.classes], int(seen.sum()), period)


def _class_codes(block: Block, classes: Meanings) -> Ints:
    for _, label in block.labels.first_rows():
        classes.add(label)
    check_two_classes(classes.by_code)
    return block.labels.mapped([classes.get(y, -1) for y in block.labels.values], -1, np.int64)


def _limits(parts: list[_Part], most: int) -> Floats:
    """Give each class half of the places, and those that the other cannot fill."""
    draws = [np.concatenate([p.draws[p.classes == code] for p in parts]) for code in (0, 1)]
    quota = max(most // 2, most - min(map(len, draws)))
    return np.array([np.partition(own, quota)[quota] if len(own) > quota else 1 for own in draws])


def _joined(parts: list[_Part]) -> _Part:
    blocks, classes, draws = zip(*parts, strict=True)
    return _Part(Block.join(blocks), np.concatenate(classes), np.concatenate(draws))
