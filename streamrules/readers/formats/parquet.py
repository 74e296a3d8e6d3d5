"""Parquet files, through pyarrow."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamrules.core.errors import InputError
from streamrules.core.extras import require
from streamrules.readers.formats.dataframe import Frames
from streamrules.readers.formats.lines import STDIN
from streamrules.readers.table import Table


def import_pyarrow() -> Any:
    require("pyarrow.parquet", "parquet")
    return require("pyarrow", "parquet")


@contextlib.contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    pyarrow = import_pyarrow()
    source = io.BytesIO(sys.stdin.buffer.read()) if path == STDIN else path
    try:
        with pyarrow.parquet.ParquetFile(source) as file:
            # pandas stores an unnamed index as a last column, which would pass for the target.
            names = [
                name for name in file.schema_arrow.names if not name.startswith("__index_level_")
            ]
            table = Frames(
                file.schema_arrow.empty_table().select(names).to_pandas(ignore_metadata=True)
            )
            batches = file.iter_batches(table.chunk_rows, columns=names, use_threads=False)
            table.frames = (_frame(batch, table.verbatim) for batch in batches)
            yield table
    except pyarrow.ArrowException as error:
        raise InputError(f"this is not a whole Parquet file: {error}") from None


def _frame(batch: Any, verbatim: list[Any]) -> Any:
    """Convert a batch. Beside a null, pandas would round a long id to a float."""
    frame = batch.to_pandas(ignore_metadata=True)
    for name in verbatim:
        if frame[name].dtype.kind == "f":
            frame[name] = batch.column(name).to_pandas(integer_object_nulls=True)
    return frame
