"""Opening a source as a table, whether it is a file, a DataFrame or a query.

The code for ARFF, Excel and Parquet is imported only when met, so that a small run starts fast.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from streamrules import arguments
from streamrules.data import tables
from streamrules.errors import InputError, option
from streamrules.readers.formats.delimited import DelimitedTable
from streamrules.readers.formats.lines import STDIN, format_suffix, open_lines
from streamrules.readers.formats.records import JsonLinesTable, SqlQuery, is_cursor
from streamrules.readers.options import FOR_FILES, ReadOptions
from streamrules.readers.table import FrameTable, Table

Source = Path | pd.DataFrame | SqlQuery

_FORMATS = ("csv", "tsv", "arff", "keel", "jsonl", "parquet", "excel")
_FORMAT_BY_SUFFIX = {
    ".arff": "arff",
    ".tsv": "tsv",
    ".dat": "keel",
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
}


def as_source(source: object, connection: object = None) -> Source:
    """Check what a user gave as a source, and return it as one of the three kinds."""
    if connection is not None and not isinstance(source, str):
        raise InputError(f"with a connection, source must be SQL, not {type(source).__name__}")
    if connection is not None and not callable(getattr(connection, "cursor", None)):
        raise InputError(
            f"connection must be a DB-API connection, not {type(connection).__name__}; "
            "an engine of SQLAlchemy gives one with raw_connection()"
        )
    if connection is not None or is_cursor(source):
        return SqlQuery(source, connection)
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if not tables.is_table(source):
        kind = type(source).__name__
        raise InputError(f"source must be a path, a query, {tables.KINDS}, not {kind}")
    # The stream must replay the same rows. From version 3, pandas copies on write.
    can_share = isinstance(source, pd.DataFrame) and not pd.__version__.startswith("2.")
    return tables.as_frame(source).copy(deep=not can_share)


def source_name(source: Source) -> str:
    """Return what messages call a source."""
    if isinstance(source, pd.DataFrame):
        return "DataFrame"
    if isinstance(source, SqlQuery):
        return "the query"
    return "standard input" if source == STDIN else str(source)


def is_read_once(source: Source) -> bool:
    """Tell whether one pass uses a source up, as it does a pipe or a cursor."""
    if isinstance(source, SqlQuery):
        return source.connection is None
    return isinstance(source, Path) and (source == STDIN or source.is_fifo())


def format_of(path: Path) -> str:
    """Return the format that a path's name implies. A folder holds Parquet files."""
    suffix = format_suffix(path)
    if suffix in (".xls", ".ods"):
        raise InputError("this kind of spreadsheet is not supported; save it as .xlsx or CSV")
    return "parquet" if path.is_dir() else _FORMAT_BY_SUFFIX.get(suffix, "csv")


@contextlib.contextmanager
def open_table(source: Source, options: ReadOptions, fewest_columns: int = 2) -> Iterator[Table]:
    """Open a source for one pass. Errors raised inside the block gain the source's name."""
    try:
        with contextlib.ExitStack() as stack:
            yield _open(source, options, fewest_columns, stack)
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None


def _open(source: Source, options: ReadOptions, fewest: int, stack: contextlib.ExitStack) -> Table:
    layout, recipe, enter = options.layout, options.recipe, stack.enter_context
    if not isinstance(source, Path):
        if misplaced := [name for name in options.stated() if name in FOR_FILES]:
            raise InputError(f"{misplaced[0]} applies only to files")
        return enter(source.open()) if isinstance(source, SqlQuery) else FrameTable(source)
    file_format = arguments.one_of("format", layout.format or format_of(source), *_FORMATS)
    if file_format == "excel":
        from streamrules.readers.formats.excel import open_sheet

        return enter(open_sheet(source, layout))
    if layout.sheet is not None:
        raise InputError(f"{option('sheet')} applies only to Excel files")
    if file_format == "parquet":
        from streamrules.readers.formats.parquet import open_parquet

        return enter(open_parquet(source))
    lines = enter(open_lines(source, layout))
    if file_format in ("csv", "tsv"):
        separator = layout.separator or ("\t" if file_format == "tsv" else None)
        return DelimitedTable(lines, options, separator, fewest)
    if file_format == "jsonl":
        holds_outcomes = recipe.time is not None and options.outcomes is None
        late_keys = (recipe.target, recipe.label_time) if holds_outcomes else ()
        return JsonLinesTable(lines, [key for key in late_keys if key is not None])
    from streamrules.readers.formats.arff import ArffTable

    return ArffTable(lines)
