"""What the generators share: seeding, reading other streams, and two base classes."""

import os
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from streamrules import arguments
from streamrules.data.block import Block, Example
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.streams.stream import Stream, inherit, is_endless, is_replayable

ROWS_PER_BLOCK = 16_384
Source = Iterable[Example] | str
"""A stream that can be replayed, the spec of a generator, a table, or a file's path."""


def fixed_seed(seed: int | None) -> int:
    """Draw a seed now if there is none, so that a stream replays the same each time."""
    if seed is None:
        return int(np.random.default_rng().integers(2**62))
    return arguments.whole("seed", seed)


def random_for(seed: int, purpose: str) -> np.random.Generator:
    """Return random numbers for one purpose, so that, say, noise does not alter the features."""
    return np.random.default_rng([seed, *purpose.encode()])


def exact_share(random: np.random.Generator, share: float, start: int, rows: int) -> Ints:
    """Choose among `rows` rows that follow `start` others, keeping the overall share exact."""
    count = round(share * (start + rows)) - round(share * start)
    return random.choice(rows, count, replace=False)


def replayable(source: Source, seed: int) -> Iterable[Example]:
    """Build a spec's generator with this seed, read a table or file, or check a stream."""
    from streamrules import plugins, seeds

    stream: object = source
    if isinstance(source, str) and not os.path.isfile(source):  # noqa: PTH113, it never raises.
        spec = seeds.seeded("generator", plugins.Spec.parse(source), seed)
        stream = plugins.build("generator", spec)
    elif not is_replayable(source) or isinstance(source, str):
        from streamrules.data.tables import is_table  # These need pandas, which loads slowly.
        from streamrules.readers.read import read

        if isinstance(source, str | os.PathLike) or is_table(source):
            stream = read(source)
    if not isinstance(stream, Iterable) or isinstance(stream, Iterator | Mapping):
        raise InputError(
            f"a {type(stream).__name__} cannot be replayed; give a stream, a list, a table or the "
            "path of a file"
        )
    return stream


class BlockCursor:
    """Reads blocks in pieces of any length."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks = blocks
        self._rest = Block.of([])

    def take(self, count: int) -> Block:
        """Return the next rows: fewer than asked only if the stream ends."""
        parts, n_rows = [self._rest], len(self._rest)
        while n_rows < count and (block := next(self._blocks, None)) is not None:
            parts.append(block)
            n_rows += len(block)
        rows = joined(parts)
        self._rest = rows[count:]
        return rows[:count]


def joined(blocks: list[Block]) -> Block:
    """Join blocks, passing over empty ones, and without a copy if only one has rows."""
    blocks = [block for block in blocks if len(block)] or blocks[:1]
    return blocks[0] if len(blocks) == 1 else Block.join(blocks)


class ConceptStream(Stream):
    """Concepts of equal length, each a set of numbers, which move linearly during a transition."""

    knows_drifts = True

    def __init__(
        self, n_concepts: int, concept_length: int, transition: int, seed: int | None, **sizes: int
    ) -> None:
        self.concept_length = arguments.whole("concept_length", concept_length, 1)
        self.transition = arguments.whole("transition", transition, 0, self.concept_length)
        self.seed, self._seed = seed, fixed_seed(seed)
        self._length = n_concepts * self.concept_length
        super().__init__(n_samples=self._length, **sizes)
        self.drifts = tuple(range(self.concept_length, self._length, self.concept_length))
        self.drift_widths = (self.transition,) * len(self.drifts)

    def _block_rows(self) -> Iterator[range]:
        """Yield the rows of each block. No block crosses a drift."""
        for end in range(self.concept_length, self._length + 1, self.concept_length):
            for start in range(end - self.concept_length, end, ROWS_PER_BLOCK):
                yield range(start, min(start + ROWS_PER_BLOCK, end))

    def _value_at(self, rows: range, per_concept: Floats) -> Floats | float:
        """Return, for each row of a block, the value of a number that is set per concept."""
        if not self.transition:
            return float(per_concept[rows.start // self.concept_length])
        half = self.transition / 2
        knots = [0.0, *(row + side for row in self.drifts for side in (-half, half)), self._length]
        middles = np.arange(rows.start, rows.stop) + 0.5
        return np.asarray(np.interp(middles, knots, np.repeat(per_concept, 2)))


class Derived(Stream):
    """A stream made at random from another, or from a generator's spec."""

    def __init__(self, stream: Source, seed: int | None) -> None:
        self.seed, self._seed = seed, fixed_seed(seed)
        self.stream = replayable(stream, self._seed)
        self._given = {"stream": stream}  # A study builds a spec anew for each of its seeds.
        super().__init__(n_samples=getattr(self.stream, "n_samples", None))
        inherit(self, self.stream)
        self.endless = is_endless(self.stream)
