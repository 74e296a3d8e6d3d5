"""Sorting or shuffling a whole source, in memory."""

from collections.abc import Iterator

import numpy as np

from streamrules.data.block import Block
from streamrules.errors import InputError, option
from streamrules.readers.options import ReadOptions

MAX_CELLS = 100_000_000


def reordered(blocks: Iterator[Block], options: ReadOptions) -> list[Block]:
    """Return the rows by time, with ties as they came, or in a random order."""
    parts, n_cells = [], 0
    for block in blocks:
        parts.append(block)
        if (n_cells := n_cells + len(block) * (len(block.columns) + 1)) > MAX_CELLS:
            raise InputError(
                f"{option('sort' if options.sort else 'shuffle', True)} works in memory, on up to "
                f"{MAX_CELLS:,} cells; put a larger file in order beforehand, in a database for one"
            )
    if not parts:
        return []
    size, whole = max(map(len, parts)), Block.join(parts)
    parts.clear()
    if whole.events and whole.events.times is not None:
        order = whole.events.times.argsort(kind="stable")
    else:
        order = np.random.default_rng(options.seed).permutation(len(whole))
    return [whole.take(order[start : start + size]) for start in range(0, len(order), size)]
