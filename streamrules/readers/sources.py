"""Opening a source as a table."""

import contextlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pandas as pd

from streamrules import arguments
from streamrules.data import tables
from streamrules.errors import InputError, option
from streamrules.readers.formats.arff import Arff
from streamrules.readers.formats.database import Query, is_cursor
from streamrules.readers.formats.dataframe import Frames
from streamrules.readers.formats.delimited import Delimited
from streamrules.readers.formats.excel import open_sheet
from streamrules.readers.formats.jsonlines import JsonLines
from streamrules.readers.formats.lines import STDIN, format_suffix, open_lines
from streamrules.readers.formats.parquet import open_parquet
from streamrules.readers.options import FOR_FILES, ReadOptions
from streamrules.readers.table import Table

Source = Path | pd.DataFrame | Query

_BY_SUFFIX = {
    ".arff": "arff",
    ".tsv": "tsv",
    ".dat": "keel",
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
}
_FORMATS = ("csv", "tsv", "arff", "keel", "jsonl", "parquet", "excel")


def source_name(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return "DataFrame"
    if isinstance(source, Query):
        return "the query"
    return "standard input" if source == STDIN else str(source)


def is_read_once(source: Source) -> bool:
    if isinstance(source, Query):
        return source.connection is None
    return isinstance(source, Path) and (source == STDIN or source.is_fifo())


def format_of(path: Path) -> str:
    if format_suffix(path) in (".xls", ".ods"):
        raise InputError("this kind of spreadsheet is not supported; save it as .xlsx or CSV")
    return "parquet" if path.is_dir() else _BY_SUFFIX.get(format_suffix(path), "csv")


@contextlib.contextmanager
def open_table(source: Source, options: ReadOptions, fewest_columns: int = 2) -> Iterator[Table]:
    """Open a source for one pass. Errors raised inside the block gain the source's name."""
    try:
        with _opened(source, options, fewest_columns) as table:
            yield table
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None


def _opened(source: Source, options: ReadOptions, fewest: int) -> AbstractContextManager[Table]:
    if not isinstance(source, Path):
        if given := [name for name in options.given() if name in FOR_FILES]:
            raise InputError(f"{given[0]} applies only to files")
        return (
            source.opened() if isinstance(source, Query) else contextlib.nullcontext(Frames(source))
        )
    kind = arguments.one_of("format", options.format or format_of(source), *_FORMATS)
    if kind == "excel":
        return open_sheet(source, options)
    if options.sheet is not None:
        raise InputError(f"{option('sheet')} applies only to Excel files")
    return open_parquet(source) if kind == "parquet" else _open_text(source, kind, options, fewest)


@contextlib.contextmanager
def _open_text(path: Path, kind: str, options: ReadOptions, fewest: int) -> Iterator[Table]:
    with open_lines(path, options) as lines:
        if kind in ("csv", "tsv"):
            separator = options.separator or ("\t" if kind == "tsv" else None)
            yield Delimited(lines, options, separator, fewest)
        elif kind == "jsonl":
            is_log = options.time is not None and options.outcomes is None
            named = (options.target, options.label_time) if is_log else ()
            yield JsonLines(lines, [name for name in named if name is not None])
        else:
            yield Arff(lines)


def as_source(source: Any, connection: Any = None) -> Source:
    if connection is not None or is_cursor(source):
        return Query.checked(source, connection)
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if not tables.is_table(source):
        kind = type(source).__name__
        raise InputError(f"source must be a path, a query, {tables.KINDS}, not {kind}")
    # The stream must replay the same rows. From version 3, pandas copies on write.
    shared = isinstance(source, pd.DataFrame) and not pd.__version__.startswith("2.")
    return tables.as_frame(source).copy(deep=not shared)
