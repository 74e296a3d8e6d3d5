"""Writing streams to files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from streamrules.core.errors import InputError
from streamrules.core.frames import frame_from, series_from
from streamrules.core.stream import blocks_of
from streamrules.readers.lines import COMPRESSORS

TARGET = "y"


def write(stream: Iterable[Any], path: Path) -> int:
    """Write a stream with its labels in a last column. Return the number of rows."""
    rows = 0
    with COMPRESSORS.get(path.suffix, open)(path, "wt", encoding="utf-8", newline="") as file:
        for frame in _frames(stream):
            frame.to_csv(file, header=rows == 0, index=False, lineterminator="\n")
            rows += len(frame)
    return rows


def _frames(stream: Iterable[Any]) -> Iterator[pd.DataFrame]:
    names = None
    for block in blocks_of(stream):
        names = names or list(block.columns)
        if late := [name for name in block.columns if name not in names]:
            raise InputError(f"feature {late[0]!r} appears too late to be given a column")
        frame = frame_from(block).reindex(columns=names).rename(columns=str)
        frame["class" if TARGET in names else TARGET] = series_from(block.labels)
        yield frame
