"""A data file as a study uses it."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamrules.core.block import Block
from streamrules.core.stream import Stream
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream


class _Held(Stream):
    def __init__(self, block: Block) -> None:
        super().__init__(n_samples=len(block))
        self._block = block

    def blocks(self) -> Iterator[Block]:
        yield self._block


@dataclass(frozen=True)
class DataFile:
    path: Path
    options: ReadOptions
    shuffle: bool = False

    def open(self, seed: int) -> Stream:
        stream = TableStream(self.path, self.options)
        if not self.shuffle:
            return stream
        block = Block.join(list(stream.blocks()))
        return _Held(block[np.random.default_rng(seed).permutation(len(block))])

    @functools.cached_property
    def fingerprint(self) -> list[Any]:
        """The file's content and settings, wherever it lies."""
        with self.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return [content, *(value for name, value in vars(self).items() if name != "path")]
