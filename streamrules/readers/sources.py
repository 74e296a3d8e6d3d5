"""Opening a source as a table."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from streamrules.core import arguments
from streamrules.core.errors import InputError
from streamrules.readers.formats.arff import Arff
from streamrules.readers.formats.dataframe import Frames
from streamrules.readers.formats.delimited import Delimited
from streamrules.readers.formats.jsonlines import JsonLines
from streamrules.readers.formats.lines import STDIN, format_suffix, open_lines
from streamrules.readers.formats.parquet import open_parquet
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Table

Source = Path | pd.DataFrame

_BY_SUFFIX = {
    ".arff": "arff",
    ".tsv": "tsv",
    ".dat": "keel",
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}
_FOR_FILES = ("format", "separator", "encoding", "skip", "skip_lines", "header")


def source_name(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "DataFrame"
    return "standard input" if source == STDIN else str(source)


def format_of(path: Path) -> str:
    if format_suffix(path) in (".xlsx", ".xls", ".ods"):
        raise InputError("spreadsheet files are not supported; use CSV")
    return _BY_SUFFIX.get(format_suffix(path), "csv")


@contextlib.contextmanager
def open_table(source: Source, options: ReadOptions, fewest_columns: int = 2) -> Iterator[Table]:
    """Open a source for one pass. Errors raised inside the block gain the source's name."""
    try:
        if isinstance(source, pd.DataFrame):
            if given := [name for name in options.given() if name in _FOR_FILES]:
                raise InputError(f"{given[0]} applies only to files")
            yield Frames(source)
            return
        kind = options.format or format_of(source)
        arguments.one_of("format", kind, "csv", "tsv", "arff", "keel", "jsonl", "parquet")
        if kind == "parquet":
            with open_parquet(source) as table:
                yield table
            return
        with open_lines(source, options) as lines:
            if kind in ("csv", "tsv"):
                separator = options.separator or ("\t" if kind == "tsv" else None)
                yield Delimited(lines, options, separator, fewest_columns)
            else:
                named = (options.target, options.label_time) if options.time is not None else ()
                outcomes = [name for name in named if name is not None]
                yield JsonLines(lines, outcomes) if kind == "jsonl" else Arff(lines)
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None
