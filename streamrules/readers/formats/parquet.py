"""Parquet files, and folders of them as pandas, Dask and Spark write them, through pyarrow."""

import contextlib
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from streamrules.data.tables import as_series
from streamrules.errors import InputError
from streamrules.extras import require
from streamrules.readers.formats.lines import STDIN
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Frames, Table


def import_pyarrow() -> Any:
    require("pyarrow.parquet", "parquet")
    require("pyarrow.dataset", "parquet")
    return require("pyarrow", "parquet")


@contextlib.contextmanager
def open_parquet(path: Path) -> Iterator[Table]:
    pyarrow = import_pyarrow()
    source = io.BytesIO(sys.stdin.buffer.read()) if path == STDIN else path
    try:
        if path.is_dir():
            yield _folder(path, pyarrow)
            return
        with pyarrow.parquet.ParquetFile(source) as file:
            table = _table(file.schema_arrow)
            batches = file.iter_batches(table.chunk_rows, columns=table.names, use_threads=False)
            table.frames = _frames(batches, pyarrow)
            yield table
    except pyarrow.ArrowException as error:
        if path.is_dir():
            raise InputError(f"its Parquet files cannot be read as one table: {error}") from None
        raise InputError(f"this is not a whole Parquet file: {error}") from None


def _table(schema: Any) -> Frames:
    """Leave out an index that pandas stored, as for a DataFrame. It comes last, like a target."""
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    names = [name for name in schema.names if not name.startswith("__index_level_")]
    table = Frames(_frame(schema.empty_table().select(names)))
    table.ignored = [name for name in names if name in stored]
    table.default_target = next((name for name in names[::-1] if name not in stored), None)
    return table


def _folder(path: Path, pyarrow: Any) -> Table:
    """Read the files in order of their partitions, such as `month=2`, and then of their names."""
    if (path / "_delta_log").exists():
        raise InputError("a Delta table also holds files of deleted rows; export it as Parquet")
    try:
        dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"a directory must hold only Parquet files: {error}") from None
    if not (files := list(dataset.get_fragments())):
        raise InputError("the folder holds no Parquet file")
    keys = [pyarrow.dataset.get_partition_keys(file.partition_expression) for file in files]
    columns = [name for name in dataset.schema.names if name not in files[0].physical_schema.names]
    schema = _common([dataset.schema, *(file.physical_schema for file in files)], pyarrow)
    table = _table(schema)
    if columns:  # Partitioning has moved them to the end.
        table.default_target = None

    def order(number: int) -> Any:
        values = [keys[number].get(name) for name in columns]
        ranks = [(own is None, _natural(own) if isinstance(own, str) else own) for own in values]
        return ranks, _natural(files[number].path)

    batches = (
        batch
        for number in sorted(range(len(files)), key=order)
        for batch in files[number].to_batches(
            schema, columns=table.names, batch_size=table.chunk_rows, use_threads=False
        )
    )
    table.frames = _frames(batches, pyarrow)
    return table


def _natural(name: str) -> list[Any]:
    """Return what sorts `part.2` before `part.10`."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def _common(schemas: list[Any], pyarrow: Any) -> Any:
    """Return types that hold the cells of all the files, such as floats beside whole numbers."""
    kinds: dict[str, set[Any]] = {}
    for field in itertools.chain.from_iterable(schemas):
        kinds.setdefault(field.name, set()).add(field.type)
    fields = []
    for name, own in kinds.items():
        own = own - {pyarrow.null()} or own
        if len(own) > 1:  # One file's categories may be plain text in the next.
            own = {kind.value_type if pyarrow.types.is_dictionary(kind) else kind for kind in own}
        try:
            each = [pyarrow.schema([(name, kind)]) for kind in own]
            fields += pyarrow.unify_schemas(each, promote_options="permissive")
        except pyarrow.ArrowException:
            found = " and ".join(sorted(map(str, own)))
            raise InputError(
                f"its files hold the column {name!r} as {found}; give it one type"
            ) from None
    return pyarrow.schema(fields, schemas[0].metadata)


def _frames(batches: Iterable[Any], pyarrow: Any) -> Iterator[Any]:
    """Join small batches, so that types are still settled from all the leading rows."""
    held, n_rows = [], 0
    for batch in batches:
        held.append(batch)
        if (n_rows := n_rows + len(batch)) >= LEADING_ROWS:
            yield _frame(pyarrow.Table.from_batches(held))
            held, n_rows = [], 0
    if n_rows:
        yield _frame(pyarrow.Table.from_batches(held))


def _frame(rows: Any) -> Any:
    """Convert rows. Beside a null, pandas would round a long whole number to a float."""
    frame = rows.to_pandas(ignore_metadata=True)
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if column.null_count and frame[name].dtype.kind == "f":
            frame[name] = as_series(column)
    return frame
