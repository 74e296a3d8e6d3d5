"""A data file as a study uses it."""

import functools
import hashlib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from streamrules import arguments
from streamrules.data.block import Block, as_categorical, present
from streamrules.data.tables import series_from
from streamrules.errors import unknown
from streamrules.ordinal.ordering import checked_class_order, checked_directions
from streamrules.ordinal.scales import Scale, balanced_classes, grades_of, is_auto
from streamrules.readers.expected import Expected
from streamrules.readers.options import COMPANIONS, ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.table import Kind
from streamrules.streams.stream import Held, Stream
from streamrules.streams.targets import CLASSIFICATION, REGRESSION


@dataclass(frozen=True)
class DataFile:
    path: Path
    options: ReadOptions
    shuffle: bool = False
    drop_incomplete: bool = False
    categories: dict[str, list[Any]] = field(default_factory=dict)
    target_bins: int | None = None
    class_order: Any = None
    monotonic_cst: Any = None

    def for_seed(self, seed: int) -> Stream:
        ranked: dict[Any, Kind] = dict.fromkeys(self.categories, Kind.CATEGORY)
        expected = Expected(ranked, task=REGRESSION if self.target_bins else None)
        stream: Stream = TableStream(self.path, self.options, expected)
        if self.shuffle or self.drop_incomplete or self.categories or self.target_bins is not None:
            source, stream = stream, Held([self._prepared(Block.join(list(stream.blocks())), seed)])
            stream.known_task = CLASSIFICATION if self.target_bins else source.known_task
            stream.recipe = source.recipe
            stream.drifts, stream.drift_widths = source.drifts, source.drift_widths
        stream.class_order, stream.monotonic_cst = self.class_order, self.monotonic_cst
        if self.target_bins and self.class_order is None:
            stream.class_order = list(range(self.target_bins))
        if not is_auto(self.class_order) and (order := checked_class_order(self.class_order)):
            grades_of(np.array(next(stream.blocks()).labels.values, object), order)
        if not is_auto(self.monotonic_cst) and self.monotonic_cst is not None:
            checked_directions(self.monotonic_cst)
        return stream

    def _prepared(self, block: Block, seed: int) -> Block:
        if self.drop_incomplete:
            complete = np.all([present(c) for c in (*block.columns.values(), block.labels)], axis=0)
            block = block[np.flatnonzero(complete)]
        columns, labels = dict(block.columns), block.labels
        for name, order in self.categories.items():
            if name not in columns:
                raise unknown("column in categories", name, columns)
            scale = Scale(name, tuple(map(str, arguments.names("categories", order) or ())))
            columns[name] = scale.numbers(series_from(columns[name]))
        if self.target_bins is not None:
            labels = as_categorical(balanced_classes(labels.tolist(), self.target_bins))
        block = Block(columns, labels, block.weights, block.events)
        return block[np.random.default_rng(seed).permutation(len(block))] if self.shuffle else block

    @functools.cached_property
    def digest(self) -> str:
        """The SHA-256 of the file or the folder, with any outcomes and past after it."""
        digest, others = hashlib.sha256(), (getattr(self.options, name) for name in COMPANIONS)
        sources = [self.path, *filter(None, others)]
        for path in (
            p for own in sources for p in (sorted(own.rglob("*")) if own.is_dir() else [own])
        ):
            if not path.is_dir():
                with path.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    @property
    def fingerprint(self) -> list[str]:
        """The file's content and settings, wherever it lies."""
        settings = [repr(getattr(self, own.name)) for own in fields(self)[1:]]
        return [self.digest, *settings, *map(repr, self.options.history)]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the digest, so that a worker hashes its own copy of the file."""
        return {name: value for name, value in vars(self).items() if name != "digest"}
