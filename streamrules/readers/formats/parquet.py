"""Parquet files, and folders of them as pandas, Dask and Spark write them, through pyarrow."""

import contextlib
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from streamrules.data.tables import as_series
from streamrules.errors import InputError
from streamrules.lazy import require
from streamrules.readers.formats.lines import STDIN
from streamrules.readers.formats.paths import natural_key
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import FrameTable, Table

_SPARK_TIMES = {"coerce_int96_timestamp_unit": "us"}
"""Spark writes times as INT96. In nanoseconds, 9999-12-31 would wrap around to 1816."""


def import_pyarrow() -> Any:
    """Return pyarrow with its Parquet modules loaded, or say which extra installs it."""
    require("pyarrow.parquet", "parquet")
    require("pyarrow.dataset", "parquet")
    return require("pyarrow", "parquet")


@contextlib.contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    """Open a Parquet file, a folder of them, or standard input."""
    pyarrow = import_pyarrow()
    source = io.BytesIO(sys.stdin.buffer.read()) if path == STDIN else path
    try:
        if path.is_dir():
            yield _folder_table(path)
            return
        with pyarrow.parquet.ParquetFile(source, **_SPARK_TIMES) as file:
            table = _empty_table(file.schema_arrow)
            batches = file.iter_batches(table.chunk_rows, columns=table.names, use_threads=False)
            table.parts = _frames(batches)
            yield table
    except pyarrow.ArrowException as error:
        if path.is_dir():
            raise InputError(f"its Parquet files cannot be read as one table: {error}") from None
        raise InputError(f"this is not a whole Parquet file: {error}") from None


def _empty_table(schema: Any) -> FrameTable:
    """Make a table with an Arrow schema's columns, ignoring an index that pandas has stored."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    table = FrameTable(_to_pandas(schema.empty_table().select(names)))
    table.ignored = [name for name in names if name in index]
    table.default_target = next((name for name in reversed(names) if name not in index), None)
    return table


def _folder_table(path: Path) -> Table:
    """Read the files in order of their partitions, such as `month=2`, and then of their names."""
    pyarrow = import_pyarrow()
    if (path / "_delta_log").exists():
        raise InputError("a Delta table also holds files of deleted rows; export it as Parquet")
    try:
        dataset = _dataset(path)
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"a directory must hold only Parquet files: {error}") from None
    if not (files := list(dataset.get_fragments())):
        raise InputError("the folder holds no Parquet file")
    stored = files[0].physical_schema.names
    partitions = [name for name in dataset.schema.names if name not in stored]
    schema = _common_schema([dataset.schema, *(file.physical_schema for file in files)])
    table = _empty_table(schema)
    if partitions:  # Their columns have moved to the end, so the last is not the target.
        table.default_target = None

    def position(file: Any) -> tuple[object, ...]:
        keys = pyarrow.dataset.get_partition_keys(file.partition_expression)
        values = [keys.get(name) for name in partitions]
        return [(value is None, natural_key(value)) for value in values], natural_key(file.path)

    table.parts = _frames(
        batch for file in sorted(files, key=position) for batch in _batches(file, schema, table)
    )
    return table


def _dataset(path: Path) -> Any:
    """Find a folder's files. A partition with leading zeros, such as `branch=007`, is text."""
    pyarrow = import_pyarrow()
    parquet = pyarrow.dataset.ParquetFileFormat(**_SPARK_TIMES)
    dataset = pyarrow.dataset.dataset(path, format=parquet, partitioning="hive")
    padded = {name for file in dataset.files for name in re.findall(r"([^/=]+)=0\d+/", file)}
    if not padded.intersection(dataset.schema.names):
        return dataset
    keys = [
        key.with_type(pyarrow.string()) if key.name in padded else key
        for key in dataset.partitioning.schema
    ]
    partitioning = pyarrow.dataset.partitioning(pyarrow.schema(keys), flavor="hive")
    return pyarrow.dataset.dataset(path, format=parquet, partitioning=partitioning)


def _batches(file: Any, schema: Any, table: Table) -> Iterator[Any]:
    """Read one file of a folder, in the types that all of them share."""
    pyarrow = import_pyarrow()
    shared = pyarrow.schema([schema.field(name) for name in table.names])
    for field in file.physical_schema:
        place = schema.get_field_index(field.name)
        if pyarrow.types.is_decimal(field.type) and schema.types[place] == pyarrow.float64():
            # Arrow's direct cast is often one bit off, so decimals go by way of their text.
            schema = schema.set(place, field.with_type(pyarrow.string()))
    options = {"columns": table.names, "batch_size": table.chunk_rows, "use_threads": False}
    return (batch.cast(shared) for batch in file.to_batches(schema, **options))


def _common_schema(schemas: list[Any]) -> Any:
    """Return types that hold the cells of all the files, such as floats beside whole numbers."""
    pyarrow = import_pyarrow()
    types_by_name: dict[str, set[Any]] = {}
    for field in itertools.chain.from_iterable(schemas):
        types_by_name.setdefault(field.name, set()).add(field.type)
    fields = []
    for name, types in types_by_name.items():
        types = types - {pyarrow.null()} or types
        if len(types) > 1:  # One file's categories may be plain text in the next.
            is_coded = pyarrow.types.is_dictionary
            types = {kind.value_type if is_coded(kind) else kind for kind in types}
        if any(map(pyarrow.types.is_decimal, types)) and pyarrow.float32() in types:
            types.add(pyarrow.float64())  # A float32 has too few digits for the decimals.
        try:
            variants = [pyarrow.schema([(name, kind)]) for kind in types]
            fields += pyarrow.unify_schemas(variants, promote_options="permissive")
        except pyarrow.ArrowException:
            listed = " and ".join(sorted(map(str, types)))
            raise InputError(
                f"its files hold the column {name!r} as {listed}; give it one type"
            ) from None
    return pyarrow.schema(fields, schemas[0].metadata)


def _frames(batches: Iterable[Any]) -> Iterator[pd.DataFrame]:
    """Convert Arrow's batches, joining small ones so that the first has all the leading rows."""
    join = import_pyarrow().Table.from_batches
    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        n_rows += len(batch)
        if n_rows >= LEADING_ROWS:
            yield _to_pandas(join(held))
            held, n_rows = [], 0
    if n_rows:
        yield _to_pandas(join(held))


def _to_pandas(rows: Any) -> pd.DataFrame:
    """Convert an Arrow table. Beside a null, pandas would round a long whole number to a float."""
    frame: pd.DataFrame = rows.to_pandas(ignore_metadata=True)
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if column.null_count and frame[name].dtype.kind == "f":
            frame[name] = as_series(column)
    return frame
