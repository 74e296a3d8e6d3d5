"""Opening a source as a table."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from streamrules.core.errors import InputError
from streamrules.readers.delimited import Delimited
from streamrules.readers.lines import STDIN, open_lines
from streamrules.readers.memory import Frames
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Table

Source = Path | pd.DataFrame


def source_name(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "DataFrame"
    return "standard input" if source == STDIN else str(source)


@contextlib.contextmanager
def open_table(source: Source, options: ReadOptions) -> Iterator[Table]:
    """Open a source for one pass. Errors raised inside the block gain the source's name."""
    try:
        if isinstance(source, pd.DataFrame):
            yield Frames(source)
        else:
            with open_lines(source, options) as lines:
                yield Delimited(lines, options)
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None
