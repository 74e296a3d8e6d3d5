"""Supplying an evaluation with chunks of rows, read by the recipe that its learners then keep."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrules.base.inspection import (
    ExpectsStream,
    history_of,
    keep_history,
    offers,
    parts,
    recipe_holder,
    schema_of,
)
from streamrules.base.named import check_named
from streamrules.data import block
from streamrules.data.block import Block, Categorical, Chunk, Example
from streamrules.data.vocabulary import Meanings
from streamrules.errors import DataWarning, InputError, option, warn
from streamrules.jit.arrays import Floats, Ints
from streamrules.logs.counting import Counting, Overlap
from streamrules.logs.recipe import NO_RECIPE, OPTIONS, Recipe, settle
from streamrules.logs.room import Handover
from streamrules.logs.slips import Pace, seconds_of
from streamrules.streams.spelling import respelled
from streamrules.streams.stream import (
    Stream,
    batched,
    blocks_of,
    follow_recipe,
    is_endless,
    is_replayable,
)


@dataclass
class ExampleChunk:
    """Consecutive rows of a stream that has no blocks, with the methods of a `Chunk`."""

    examples: list[Example]
    stamps = None

    @classmethod
    def of(cls, examples: Sequence[Example]) -> ExampleChunk:
        return cls(list(examples))

    @classmethod
    def join(cls, parts: Sequence[ExampleChunk]) -> ExampleChunk:
        return cls([example for part in parts for example in part])

    @functools.cached_property
    def labels(self) -> Categorical:
        return block.labels_of(self.examples)

    @functools.cached_property
    def weights(self) -> Floats | None:
        return block.weights_of(self.examples)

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


def chunks(stream: Iterable[Example], limit: int | None) -> Iterator[Chunk]:
    """Return the first `limit` rows of any stream, or all of them, in chunks that are not empty."""
    if limit is None and is_endless(stream):
        raise InputError(f"{type(stream).__name__} never ends; give a limit")
    if isinstance(stream, Stream):
        return filter(len, blocks_of(stream if limit is None else stream.take(limit)))
    if isinstance(stream, str) or hasattr(stream, "shape") or not isinstance(stream, Iterable):
        raise InputError(
            f"a stream must yield (x, y) pairs, which a {type(stream).__name__} does not; "
            "streamrules.read makes one from a file or table"
        )
    return map(ExampleChunk, batched(itertools.islice(stream, limit)))


def show_ahead(learners: Iterable[Any], stream: Iterable[Example], limit: int | None) -> None:
    """Let each learner that needs a header, as MOA's do, first read a stream that replays."""
    for learner in learners:
        if offers(type(learner), ExpectsStream) and is_replayable(stream):
            rows = chunks(stream, limit)
            blocks = (part if isinstance(part, Block) else Block.of(list(part)) for part in rows)
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                learner.expect_stream(blocks, stream)


def join(parts: Sequence[Any]) -> Any:
    """Join chunks of either kind into one."""
    return parts[0] if len(parts) == 1 else type(parts[0]).join(parts)


def _without_copies(blocks: Iterable[Any]) -> Iterator[Chunk]:
    from streamrules.logs.copies import Copies  # It needs pandas, which is slow to load.

    return filter(len, map(Copies().once, blocks))


def _checked_for(learners: Iterable[object], chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Yield chunks, unless the columns of the first show that a learner misspells a feature."""
    for number, chunk in enumerate(chunks):
        if number == 0 and isinstance(chunk, Block):
            for learner in learners:
                check_named(learner, chunk.columns)
        yield chunk


class RowSupply:
    """The rows of one evaluation, read as its learners need them.

    `stream` may have been opened anew for them. `handover` has any rows that earlier files left.
    """

    def __init__(
        self,
        learners: Collection[object],
        stream: Iterable[Example],
        arguments: Recipe,
        limit: int | None,
        label_share: float,
    ) -> None:
        self.n_learners = len(learners)
        self._holders = [holder for holder in map(recipe_holder, learners) if holder is not None]
        self.handover = stream if isinstance(stream, Handover) else None
        stream = self.handover.stream if self.handover else stream
        self._remembered = self._common_recipe(getattr(stream, "recipe", NO_RECIPE), arguments)
        schemas = [schema for schema in map(schema_of, learners) if schema is not None]
        features = [name for schema in schemas for name in schema.names]
        self.stream, self.recipe, _ = follow_recipe(
            stream, self._remembered, arguments, features=features
        )
        self.chunks = chunks(self.stream, limit)
        self.n_rows = min(filter(None, [limit, getattr(stream, "n_samples", None)]), default=None)
        self._counting = None
        if self.recipe.history or self._remembered.event_tables:
            self._counting = self._start_counting(label_share)
            if isinstance(self.stream, Stream):
                self.chunks = filter(len, self.stream.counted(self._counting, limit))
        if self.recipe.id is not None and isinstance(self.stream, Stream):
            self.chunks = _without_copies(self.chunks)
        if self.handover:
            self.chunks = self.handover.checked(self.chunks)
        self.chunks = _checked_for(learners, self.chunks)
        self._match_spellings(learners)

    def _match_spellings(self, learners: Collection[object]) -> None:
        """Tell our learners which columns are codes. Others get the rest in one spelling."""
        by_learner = [list(filter(None, map(schema_of, parts(each)))) for each in learners]
        schemas = [schema for each in by_learner for schema in each]
        self._twin_classes = [label for schema in schemas for label in schema.classes.twins]
        codes, target = {*self.recipe.nominal, *self.recipe.history}, self.recipe.target
        for schema in schemas:
            schema.take_as_codes(schema.coded | codes, target)
        if target is not None and not all(by_learner):
            codes.update(name for schema in schemas for name in schema.nominal)
            self.chunks = respelled(self.chunks, codes, target)

    def class_vocabulary(self) -> Meanings:
        """Return a new vocabulary that keeps apart the classes that the learners keep apart."""
        exact = self.recipe.target in self.recipe.nominal
        return Meanings(dict.fromkeys(self._twin_classes), exact)

    def leave_recipe(self) -> None:
        """Make the learners remember the recipe, merged with any other that one was trained by."""
        for holder in self._holders:
            another = NO_RECIPE if self._remembered else holder.recipe
            holder.recipe = settle(another, self.recipe, quietly=True)

    def note_period(self, rows: Chunk) -> None:
        """Widen the period that the learners have seen to include these rows."""
        if rows.stamps and rows.stamps.times is not None:
            seconds = seconds_of(rows.stamps)
            for holder in self._holders:
                holder.period = block.extended_period(holder.period, rows.stamps)
                holder.pace = tuple(Pace(*getattr(holder, "pace", ())).after(seconds))

    def leave_history(self) -> None:
        """Give each learner its own copy of the history that has been counted."""
        if self._counting and (history := self._counting.history):
            for number, holder in enumerate(self._holders):
                keep_history(holder, history.copy() if number else history)

    def _common_recipe(self, of_stream: Recipe, arguments: Recipe) -> Recipe:
        """Return the recipe that the learners were trained with, if there is only one."""
        recipes = {holder.recipe for holder in self._holders if holder.recipe}
        if len(recipes) > 1:
            cause = "the learners were trained with different options"
            stated = of_stream.to_dict() | arguments.to_dict()
            for name, recipe in itertools.product(OPTIONS, recipes):
                was, now = getattr(recipe, name), stated.get(name, ())
                if {*was} - {*now} if isinstance(was, tuple) else was is not None and now == ():
                    advice = f"give `read` their {option(name)}, or run each alone"
                    raise InputError(f"{cause}; {advice}")
            warn(f"{cause}, and those that are given now take their place")
        return recipes.pop() if len(recipes) == 1 else NO_RECIPE

    def _start_counting(self, label_share: float) -> Counting:
        """Prepare to count a history, which goes on from that of the learners if they agree."""
        if label_share < 1 and self.recipe.history:
            warn(f"the history counts every outcome, whatever {option('label_share')} is")
        histories = list(filter(None, map(history_of, self._holders)))
        if len({history.clock for history in histories}) > 1:
            raise InputError("the learners' histories end at different times; evaluate each alone")
        overlap: Overlap = "checked" if self.handover else "refused"
        counting = Counting(self.recipe, histories[0] if histories else None, overlap=overlap)
        counting.checks_events = True
        return counting
