"""Writing a stream, or the parts of a table, as a CSV, ARFF or Parquet file."""

import gzip
import io
import itertools
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from streamrules.data import tables
from streamrules.data.block import Example, Stamps
from streamrules.data.tables import frame_from, holds_numbers, series_from
from streamrules.data.values import FeatureName
from streamrules.errors import InputError
from streamrules.files import replacing
from streamrules.readers.formats.arff import quote
from streamrules.readers.formats.lines import COMPRESSORS, format_suffix
from streamrules.readers.formats.parquet import import_pyarrow
from streamrules.readers.formats.paths import format_of
from streamrules.streams.stream import blocks_of

_TARGET = "y"
_SUFFIXES = ("", ".csv", ".txt", ".arff", ".parquet", ".pq")


def write(stream: Iterable[Example], path: Path) -> int:
    """Write a stream with its labels in a last column. Return the number of rows."""
    return write_frames(frames_of(stream), path)


def write_frames(frames: Iterator[pd.DataFrame], path: Path, inert: bool = False) -> int:
    """Write the parts of one table, in the format of the path's suffix. Return the number of rows.

    With `inert`, text in a CSV is escaped so that a spreadsheet does not run it as a formula.
    """
    file_format, suffix = format_of(path), path.suffix.lower()
    cannot_compress = suffix == ".zip" or (file_format == "parquet" and suffix in COMPRESSORS)
    if cannot_compress or format_suffix(path) not in _SUFFIXES:
        raise InputError(f"cannot write {path.name}; use .csv, .arff or .parquet")
    if inert and file_format == "csv":
        frames = map(tables.inert_frame, frames)
    frames = _with_same_columns(frames)
    with replacing(path) as draft:
        if file_format == "parquet":
            return _write_parquet(frames, draft)
        with (
            draft.open("wb") as raw,
            io.TextIOWrapper(_compressed(raw, path), "utf-8", newline="") as file,
        ):
            return _write_csv(frames, file) if file_format == "csv" else _write_arff(frames, file)


def _compressed(raw: IO[bytes], path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".gz":  # Its header has a name, which must not be the draft's.
        return gzip.GzipFile(path.name, "wb", fileobj=raw, mtime=0)
    return COMPRESSORS[suffix](raw, "wb") if suffix in COMPRESSORS else raw


def _with_same_columns(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    names = None
    for frame in frames:
        names = names or list(frame)
        if late := [name for name in frame if name not in names]:
            raise InputError(f"feature {late[0]!r} appears too late to be given a column")
        yield frame.reindex(columns=names).rename(columns=str)


def frames_of(stream: Iterable[Example]) -> Iterator[pd.DataFrame]:
    """Yield a stream as a file would hold it: any ids and times, its features and any labels."""
    for block in blocks_of(stream):
        frame = frame_from(block)
        if stamps := block.stamps:
            log = {"id": stamps.ids, "time": stamps.time_cells, "label_time": _label_times(stamps)}
            log = {name: cells for name, cells in log.items() if cells is not None}
            frame = pd.concat([pd.DataFrame(log).infer_objects(), frame], axis="columns")
        if not getattr(stream, "lacks_target", False):
            frame["class" if _TARGET in frame else _TARGET] = series_from(block.labels)
        yield frame


def _label_times(stamps: Stamps) -> pd.Series | None:
    if stamps.label_times is None or stamps.scale is None:
        return None
    never = stamps.label_times == stamps.scale.never
    return pd.Series(stamps.scale.shown(stamps.label_times)).mask(never)


def _write_csv(frames: Iterator[pd.DataFrame], file: IO[str]) -> int:
    rows = 0
    for frame in frames:
        frame.to_csv(file, header=rows == 0, index=False, lineterminator="\n")
        rows += len(frame)
    return rows


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> int:
    """Write Parquet. Types are known only at the end, so the parts wait in a temporary file."""
    pyarrow = import_pyarrow()
    schemas, rows = [], 0
    with tempfile.TemporaryFile() as spool:
        for frame in frames:
            empty = {str(name): None for name, cells in frame.items() if cells.isna().all()}
            part = pyarrow.Table.from_pandas(frame.assign(**empty), preserve_index=False)
            pickle.dump(part, spool)
            schemas.append(part.schema.remove_metadata())
            rows += len(frame)
        schema = pyarrow.unify_schemas(schemas, promote_options="permissive")
        spool.seek(0)
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for _ in schemas:
                writer.write_table(pickle.load(spool).cast(schema))
    return rows


def _write_arff(frames: Iterator[pd.DataFrame], file: IO[str]) -> int:
    """Write ARFF. Its header lists every category, so the rows wait in a temporary file."""
    first = next(frames)
    target = first.columns[-1]
    categories: dict[FeatureName, set[str]] = {
        name: set() for name, cells in first.items() if name == target or not holds_numbers(cells)
    }
    rows = 0
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as body:
        for frame in itertools.chain([first], frames):
            columns = [_arff_cells(cells, categories.get(name)) for name, cells in frame.items()]
            body.writelines(",".join(row) + "\n" for row in zip(*columns, strict=True))
            rows += len(frame)
        file.write("@relation stream\n")
        for name in first:
            kind = f"{{{','.join(sorted(categories[name]))}}}" if name in categories else "numeric"
            file.write(f"@attribute {quote(str(name))} {kind}\n")
        file.write("@data\n")
        body.seek(0)
        shutil.copyfileobj(body, file)
    return rows


def _arff_cells(column: pd.Series, categories: set[str] | None) -> list[str]:
    """Write a column's cells. Those of a nominal column are quoted, and join its `categories`."""
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    if categories is None:
        return ["?" if is_gap else str(number) for number, is_gap in pairs]
    cells = ["?" if is_gap else quote(str(value)) for value, is_gap in pairs]
    categories.update(set(cells) - {"?"})
    return cells
