"""Reading any stream a chunk of rows at a time."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrules.base.protocols import ExpectsStream, offers
from streamrules.data.block import Block, Categorical, Chunk, Example, labels_of, weights_of
from streamrules.errors import DataWarning, InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.streams.stream import Stream, batched, is_endless, is_replayable


@dataclass
class ExampleChunk:
    """Consecutive rows of a stream that has no blocks, with the methods of a `Chunk`."""

    examples: list[Example]
    events = None

    @classmethod
    def of(cls, examples: Sequence[Example]) -> ExampleChunk:
        return cls(list(examples))

    @classmethod
    def join(cls, parts: Sequence[ExampleChunk]) -> ExampleChunk:
        return cls([example for part in parts for example in part])

    @functools.cached_property
    def labels(self) -> Categorical:
        return labels_of(self.examples)

    @functools.cached_property
    def weights(self) -> Floats | None:
        return weights_of(self.examples)

    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, rows: slice | Ints) -> ExampleChunk:
        if isinstance(rows, slice):
            return ExampleChunk(self.examples[rows])
        return ExampleChunk([self.examples[row] for row in rows])

    def relabelled(self, labels: Categorical) -> ExampleChunk:
        pairs = zip(self, labels.tolist(), strict=True)
        return ExampleChunk([(x, label, *options) for (x, _, *options), label in pairs])

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)


def chunks(stream: Iterable[Any], limit: int | None) -> Iterator[Chunk]:
    """Return the first `limit` rows of any stream, or all of them, in chunks that are not empty."""
    if limit is None and is_endless(stream):
        raise InputError(f"{type(stream).__name__} never ends; give a limit")
    if isinstance(stream, Stream):
        return filter(len, (stream if limit is None else stream.take(limit)).blocks())
    if isinstance(stream, str) or hasattr(stream, "shape") or not isinstance(stream, Iterable):
        raise InputError(
            f"a stream must yield (x, y) pairs, which a {type(stream).__name__} does not; "
            "streamrules.read makes one from a file or table"
        )
    return map(ExampleChunk, batched(itertools.islice(stream, limit)))


def show_ahead(learners: Iterable[Any], stream: Iterable[Any], limit: int | None) -> None:
    """Let each learner that needs a header, as MOA's do, first read a stream that replays."""
    for learner in learners:
        if offers(type(learner), ExpectsStream) and is_replayable(stream):
            blocks = map(_as_block, chunks(stream, limit))
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                learner.expect_stream(blocks, stream)


def _as_block(chunk: Chunk) -> Block:
    return chunk if isinstance(chunk, Block) else Block.of(list(chunk))


def join(parts: Sequence[Any]) -> Any:
    """Join chunks of either kind into one."""
    return parts[0] if len(parts) == 1 else type(parts[0]).join(parts)
