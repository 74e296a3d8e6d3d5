"""Writing streams to files."""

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

from streamrules.data.block import Events
from streamrules.data.tables import frame_from, holds_numbers, series_from
from streamrules.errors import InputError
from streamrules.files import replacing
from streamrules.readers.formats.arff import quote
from streamrules.readers.formats.lines import COMPRESSORS, format_suffix
from streamrules.readers.formats.parquet import import_pyarrow
from streamrules.readers.sources import format_of
from streamrules.rules.export import spreadsheet
from streamrules.streams.stream import blocks_of

TARGET = "y"


def write(stream: Iterable[Any], path: Path) -> int:
    """Write a stream with its labels in a last column. Return the number of rows."""
    return write_frames(_frames(stream), path)


def write_frames(frames: Iterator[pd.DataFrame], path: Path, inert: bool = False) -> int:
    """Write the parts of one table. With `inert`, a spreadsheet runs no text of a CSV."""
    kind = format_of(path)
    known = format_suffix(path) in ("", ".csv", ".txt", ".arff", ".parquet", ".pq")
    if (
        not known
        or path.suffix.lower() == ".zip"
        or (kind == "parquet" and path.suffix.lower() in COMPRESSORS)
    ):
        raise InputError(f"cannot write {path.name}; use .csv, .arff or .parquet")
    frames = _alike(map(spreadsheet.inert_frame, frames) if inert and kind == "csv" else frames)
    with replacing(path) as draft:
        if kind == "parquet":
            return _write_parquet(frames, draft)
        with (
            draft.open("wb") as raw,
            io.TextIOWrapper(_compressed(raw, path), "utf-8", newline="") as file,
        ):
            return _write_csv(frames, file) if kind == "csv" else _write_arff(frames, file)


def _compressed(raw: IO[bytes], path: Path) -> Any:
    if path.suffix.lower() == ".gz":  # Its header has a name, which must not be the draft's.
        return gzip.GzipFile(path.name, "wb", fileobj=raw, mtime=0)
    return (
        COMPRESSORS[path.suffix.lower()](raw, "wb") if path.suffix.lower() in COMPRESSORS else raw
    )


def _alike(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    names = None
    for frame in frames:
        names = names or list(frame)
        if late := [name for name in frame if name not in names]:
            raise InputError(f"feature {late[0]!r} appears too late to be given a column")
        yield frame.reindex(columns=names).rename(columns=str)


def _frames(stream: Iterable[Any]) -> Iterator[pd.DataFrame]:
    for block in blocks_of(stream):
        frame = frame_from(block)
        if events := block.events:
            log = {"id": events.ids, "time": events.time_cells, "label_time": _label_times(events)}
            own = {name: cells for name, cells in log.items() if cells is not None}
            frame = pd.concat([pd.DataFrame(own).infer_objects(), frame], axis="columns")
        frame["class" if TARGET in frame else TARGET] = series_from(block.labels)
        yield frame


def _label_times(events: Events) -> Any:
    if events.label_times is None or events.scale is None:
        return None
    return pd.Series(events.scale.shown(events.label_times)).mask(
        events.label_times == events.scale.never
    )


def _write_csv(frames: Iterator[pd.DataFrame], file: IO[str]) -> int:
    rows = 0
    for frame in frames:
        frame.to_csv(file, header=rows == 0, index=False, lineterminator="\n")
        rows += len(frame)
    return rows


def _write_parquet(frames: Iterator[pd.DataFrame], path: Path) -> int:
    """A column's type is known only at the end, so the parts wait in a temporary file."""
    pyarrow, schemas, rows = import_pyarrow(), [], 0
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
    """The header lists every category, so the rows wait in a temporary file."""
    first, rows = next(frames), 0
    nominal = [
        name for name in first if not holds_numbers(first[name]) or name == first.columns[-1]
    ]
    values: dict[Any, dict[str, None]] = {name: {} for name in nominal}
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as body:
        for frame in itertools.chain([first], frames):
            columns = [_arff_cells(cells, values.get(name)) for name, cells in frame.items()]
            body.writelines(",".join(row) + "\n" for row in zip(*columns, strict=True))
            rows += len(frame)
        file.write("@relation stream\n")
        for name in first:
            kind = "{" + ",".join(sorted(values[name])) + "}" if name in values else "numeric"
            file.write(f"@attribute {quote(str(name))} {kind}\n")
        file.write("@data\n")
        body.seek(0)
        shutil.copyfileobj(body, file)
    return rows


def _arff_cells(column: pd.Series, seen: dict[str, None] | None) -> list[str]:
    pairs = zip(column.tolist(), column.isna().tolist(), strict=True)
    cells = ["?" if gap else str(v) if seen is None else quote(str(v)) for v, gap in pairs]
    if seen is not None:
        seen.update(dict.fromkeys(cell for cell in cells if cell != "?"))
    return cells
