"""Opening a source as a table, whether it is files, a DataFrame or a query.

The code for ARFF, Excel and Parquet is imported only when met, so that a small run starts fast.
"""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeGuard

import pandas as pd

from streamrules import arguments
from streamrules.data import tables
from streamrules.data.names import matching_names
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option
from streamrules.readers.formats.delimited import DelimitedTable
from streamrules.readers.formats.joined import JoinedTable
from streamrules.readers.formats.lines import STDIN, open_lines
from streamrules.readers.formats.paths import Files, files_of, format_of
from streamrules.readers.formats.records import JsonLinesTable, SqlQuery, is_cursor
from streamrules.readers.options import FOR_FILES, ReadOptions
from streamrules.readers.spelling import Spellings
from streamrules.readers.table import FrameTable, Table

Source = Files | pd.DataFrame | SqlQuery

_FORMATS = ("csv", "tsv", "arff", "keel", "jsonl", "parquet", "excel")


def are_paths(source: object) -> TypeGuard[Sequence[str | os.PathLike[str]]]:
    """Tell whether a source is a list of files."""
    paths = source if isinstance(source, list | tuple) else ()
    return bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)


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
    if are_paths(source):
        return tuple(map(Path, source))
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
    if isinstance(source, tuple):
        return str(source[0]) + (f" and {len(source) - 1:,} more" if source[1:] else "")
    return "standard input" if source == STDIN else str(source)


def is_read_once(source: Source) -> bool:
    """Tell whether one pass uses a source up, as it does a pipe or a cursor."""
    if isinstance(source, SqlQuery):
        return source.connection is None
    return isinstance(source, Path) and (source == STDIN or source.is_fifo())


@contextlib.contextmanager
def open_table(
    source: Source,
    options: ReadOptions,
    known: Collection[FeatureName] = (),
    fewest_columns: int = 2,
) -> Iterator[Table]:
    """Open a source for one pass. Errors raised inside the block gain the source's name.

    A column that is one of the `known` in another spelling takes the known name.
    """
    with _named_in_errors(source) as stack:
        parts: list[contextlib.AbstractContextManager[Table]] = []
        if isinstance(source, pd.DataFrame | SqlQuery) or (files := files_of(source)) == [source]:
            first = _open(source, options, fewest_columns, stack)
        else:
            _check_files(files, options)
            with _open_part(files[0], options, fewest_columns) as first:  # For its header.
                parts = [_open_part(path, options, fewest_columns) for path in files]
        matches = matching_names(first.names, known).items()
        renames = {column: name for column, name in matches if str(column) != str(name)}
        if parts or renames:
            first = JoinedTable(first, renames, parts or [contextlib.nullcontext(first)])
        first.spellings = Spellings(options)
        yield first


@contextlib.contextmanager
def _named_in_errors(source: Source) -> Iterator[contextlib.ExitStack]:
    try:
        with contextlib.ExitStack() as stack:
            yield stack
    except InputError as error:
        raise InputError(f"{source_name(source)}: {error}") from None


@contextlib.contextmanager
def _open_part(path: Path, options: ReadOptions, fewest: int) -> Iterator[Table]:
    """Open one of several files, whose name is then part of each row's place."""
    with _named_in_errors(path) as stack:
        table = _open(path, options, fewest, stack)
        table.file = str(path)
        yield table


def _check_files(files: list[Path], options: ReadOptions) -> None:
    """Refuse files that cannot be read as one."""
    if not files:
        raise InputError("no file matches this pattern")
    if len(files) > 1 and options.layout.skip_lines:
        raise InputError(
            f"{option('skip_lines')} would drop a row of every file; mend the one file"
        )
    if len(set(map(Path.resolve, files))) < len(files):
        raise InputError(f"{max(files, key=files.count)} is named twice")
    examples = {options.layout.format or format_of(path): str(path) for path in files}
    if len(examples) > 1:
        raise InputError(
            f"{listing(examples.values())} differ in format; choose with a pattern such as *.csv"
        )


def _open(source: Source, options: ReadOptions, fewest: int, stack: contextlib.ExitStack) -> Table:
    layout, recipe, enter = options.layout, options.recipe, stack.enter_context
    if isinstance(source, pd.DataFrame | SqlQuery):
        if misplaced := [name for name in options.stated() if name in FOR_FILES]:
            raise InputError(f"{misplaced[0]} applies only to files")
        return enter(source.open()) if isinstance(source, SqlQuery) else FrameTable(source)
    assert isinstance(source, Path)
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
