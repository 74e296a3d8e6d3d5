"""Streams joined on one timeline."""

import copy
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from generators import base
from generators.base import ROWS_PER_BLOCK, BlockCursor, Source, fixed_seed, random_for
from streamrules import arguments
from streamrules.data.block import Block, Example
from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Ints
from streamrules.streams.stream import Stream, blocks_of, drift_widths_of, is_endless

_NO_END = 2**62


class Drift(Stream):
    """Any streams, one after another, with abrupt, gradual or recurring changes.

    Parameters
    ----------
    streams
        The concepts in order: streams of ours or River's, lists of rows, or generator specs. One
        that is listed again recurs, and goes on where it stopped. A generator with the same seed
        as an earlier one is given a new seed, so that it does not replay the same features.
    positions
        For each change, the number of rows before its middle. `drifts` has these, and the
        streams' own drifts at the rows where they now fall.
    width
        The number of rows that a change takes, or one such number per change. Within them the
        chance of the new concept rises evenly from 0 to 1. 0 is abrupt.
    length
        The most rows. By default the stream ends when its last concept does.
    seed
        For the draws within gradual changes.

    References
    ----------
    Gama, Žliobaitė, Bifet, Pechenizkiy and Bouchachia, "A Survey on Concept Drift Adaptation",
    2014.

    Examples
    --------
    >>> summer, winter = [({"t": 25}, "walk")] * 9, [({"t": 25}, "ski")] * 9
    >>> [y for _, y in Drift([summer, winter, summer], positions=[2, 3], length=5)]
    ['walk', 'walk', 'ski', 'walk', 'walk']
    """

    def __init__(
        self,
        streams: Sequence[Source],
        positions: Sequence[int],
        *,
        width: int | Sequence[int] = 0,
        length: int | None = None,
        seed: int | None = None,
    ) -> None:
        if not isinstance(streams, Sequence) or not isinstance(positions, Sequence):
            raise InputError("streams and positions must be lists")
        widths = width if isinstance(width, Sequence) else [width] * len(positions)
        if not len(streams) - 1 == len(positions) == len(widths):
            raise InputError(f"{len(streams)} streams need {len(streams) - 1} positions and widths")
        self.streams, self.positions, self.width, self.seed = streams, positions, width, seed
        self.length = arguments.optional_whole("length", length, 1)
        self._seed = fixed_seed(seed)
        self._concepts = _distinct_concepts(streams, self._seed)
        super().__init__()
        orders = [getattr(concept, "class_order", None) for concept in self._concepts]
        self.class_order = orders[0] if orders.count(orders[0]) == len(orders) else None
        self.endless = length is None and is_endless(self._concepts[-1])
        self.drifts = tuple(arguments.whole("positions", row, 1) for row in positions)
        self.drift_widths = tuple(arguments.whole("width", rows) for rows in widths)
        self._changes = [
            range(row - rows // 2, row + rows // 2)
            for row, rows in zip(self.drifts, self.drift_widths, strict=True)
        ]
        edges = [0, *(edge for change in self._changes for edge in (change.start, change.stop))]
        if edges != sorted(edges) or len(set(self.drifts)) < len(self.drifts):
            raise InputError("positions must rise, and leave room for the width of each change")
        self._add_inner_drifts()

    def _add_inner_drifts(self) -> None:
        """Place the concepts' own drifts on the timeline, as far as it uses their rows."""
        if not any(getattr(concept, "drifts", ()) for concept in self._concepts):
            return
        width_at = dict(zip(self.drifts, self.drift_widths, strict=True))
        used: Counter[int] = Counter()
        for concept, turn in zip(self._concepts, self._turns(), strict=True):
            drifts = getattr(concept, "drifts", ())
            for row, width in zip(drifts, drift_widths_of(concept), strict=True):
                row -= used[id(concept)]
                if row + width // 2 > 0 and row - width // 2 < len(turn):
                    begin, end = turn.place(row - width // 2), turn.place(row + width // 2)
                    middle = (begin + end) // 2
                    width_at[middle] = max(width_at.get(middle, 0), end - begin)
            used[id(concept)] += len(turn)
        self.drifts = tuple(sorted(width_at))
        self.drift_widths = tuple(width_at[row] for row in self.drifts)

    def _turns(self) -> Iterator["_Turn"]:
        """Yield the rows that each listed concept fills, without reading any."""
        random = random_for(self._seed, "changes")  # The same draws as in `blocks`.
        end = self.length or _NO_END
        fading_in, start = np.zeros(0, np.int64), 0
        for change in [*self._changes, range(end, end)]:
            rows = np.arange(change.start, min(change.stop, end))
            is_new = _draw_new(random, rows, change)
            yield _Turn(fading_in, range(start, min(change.start, end)), rows[~is_new])
            fading_in, start = rows[is_new], change.stop

    def blocks(self) -> Iterator[Block]:
        cursors = {id(concept): _cursor(concept) for concept in self._concepts}
        listed = [cursors[id(concept)] for concept in self._concepts]
        random = random_for(self._seed, "changes")
        row, end = 0, self.length or _NO_END
        for number, (cursor, change) in enumerate(itertools.zip_longest(listed, self._changes)):
            stop = end if change is None else min(change.start, end)
            while row < stop and len(block := cursor.take(min(stop - row, ROWS_PER_BLOCK))):
                row += len(block)
                yield block
            if change is None or row == end:
                return
            if row < stop:
                raise InputError(
                    f"stream {number + 1} ran out at row {row:,}, before its change at {stop:,}"
                )
            for start in range(row, min(change.stop, end), ROWS_PER_BLOCK):
                rows = np.arange(start, min(start + ROWS_PER_BLOCK, change.stop, end))
                block = _mixed(cursor, listed[number + 1], _draw_new(random, rows, change))
                row += len(block)
                yield block


def _draw_new(random: np.random.Generator, rows: Ints, change: range) -> Flags:
    """Tell which rows of a gradual change come from the new concept."""
    return random.random(len(rows)) < (rows + 0.5 - change.start) / max(len(change), 1)


@dataclass
class _Turn:
    """The rows of the timeline that one listing of a concept fills."""

    fading_in: Ints
    alone: range
    fading_out: Ints

    def __len__(self) -> int:
        return len(self.fading_in) + len(self.alone) + len(self.fading_out)

    def place(self, row: int) -> int:
        """Return where one of its rows falls. A row outside the turn falls at the nearer edge."""
        if row >= len(self) > 0:
            return self.place(len(self) - 1) + 1
        row = max(row, 0)
        for part in (self.fading_in, self.alone, self.fading_out):
            if row < len(part):
                return int(part[row])
            row -= len(part)
        return self.alone.start


def _cursor(concept: Iterable[Example]) -> BlockCursor:
    """Read a concept without its times, since the concepts share no clock."""
    return BlockCursor(replace(block, stamps=None) for block in blocks_of(concept))


def _mixed(old: BlockCursor, new: BlockCursor, is_new: Flags) -> Block:
    """Interleave two concepts. If the old one runs out, the new one takes its turns."""
    old_rows = old.take(int((~is_new).sum()))
    is_new[np.flatnonzero(~is_new)[len(old_rows) :]] = True
    new_rows = new.take(int(is_new.sum()))
    places = np.concatenate([np.flatnonzero(~is_new), np.flatnonzero(is_new)[: len(new_rows)]])
    return base.joined([old_rows, new_rows])[np.argsort(places)]


def _distinct_concepts(streams: Sequence[Source], seed: int) -> list[Iterable[Example]]:
    """Open each stream, so that one which is listed twice is the same object both times."""
    keys = [source if isinstance(source, str) else id(source) for source in streams]
    concepts: dict[object, Iterable[Example]] = {}
    used: set[tuple[type, int]] = set()
    for key, source in dict(zip(keys, streams, strict=True)).items():
        concepts[key] = _with_unused_seed(base.replayable(source, seed), used, len(concepts))
    return [concepts[key] for key in keys]


def _with_unused_seed(concept: Any, used: set[tuple[type, int]], number: int) -> Any:
    """Copy a concept with a new seed if one of its type has used that seed."""
    if isinstance(concept, Stream) and hasattr(concept, "stream"):  # Such as a `Mislabel`.
        concept = copy.copy(concept)
        concept.stream = _with_unused_seed(concept.stream, used, number)
    if isinstance(seed := getattr(concept, "seed", None), int):
        if (type(concept), seed) in used:
            concept = copy.copy(concept)
            fresh = int(random_for(seed, f"concept {number}").integers(2**31))
            setattr(concept, "_seed" if hasattr(concept, "_seed") else "seed", fresh)
        used.add((type(concept), seed))
    return concept
