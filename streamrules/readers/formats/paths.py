"""The files that a path stands for, if it is a folder or a pattern, and the format of each."""

import glob
import re
from pathlib import Path

from streamrules.errors import InputError
from streamrules.readers.formats.lines import format_suffix

Files = Path | tuple[Path, ...]
"""A file, a folder or a pattern, or several of those."""

_FORMAT_BY_SUFFIX = {
    ".csv": "csv",
    ".arff": "arff",
    ".tsv": "tsv",
    ".dat": "keel",
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
}
_HIDDEN = (".", "_", "~$")
"""These start the names of the drafts, markers and locks that programs leave in a folder."""


def format_of(path: Path) -> str:
    """Return the format that a path's name implies. A folder holds Parquet files."""
    suffix = format_suffix(path)
    if suffix in (".xls", ".ods"):
        raise InputError("this kind of spreadsheet is not supported; save it as .xlsx or CSV")
    return "parquet" if path.is_dir() else _FORMAT_BY_SUFFIX.get(suffix, "csv")


def is_pattern(path: Path) -> bool:
    """Tell whether a path has wildcards, and is not itself the name of a file."""
    return bool(re.search(r"[*?[]", str(path))) and not path.exists()


def files_of(source: Files) -> list[Path]:
    """List a source's files: a list's as given, and a folder's or a pattern's in natural order.

    A folder of Parquet files stays whole, since the names of its partitions are columns.
    """
    if isinstance(source, tuple):
        return [file for path in source for file in files_of(path)]
    if is_pattern(source):
        return _in_order([Path(name) for name in glob.glob(str(source), recursive=True)])  # noqa: PTH207
    if not source.is_dir():
        return [source]
    files = _in_order([path for path in source.iterdir() if not path.name.startswith(_HIDDEN)])
    tables = [path for path in files if format_suffix(path) in _FORMAT_BY_SUFFIX]
    if "parquet" in map(format_of, tables) or any(source.glob("*=*/")):
        return [source]
    return tables or [path for path in files if format_suffix(path) == ".txt"] or [source]


def natural_key(value: object) -> object:
    """Return what sorts `part.2` before `part.10`. Any value but text sorts as itself."""
    if not isinstance(value, str):
        return value
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", value))]


def _in_order(paths: list[Path]) -> list[Path]:
    """Sort the files that are not empty, as that of a day without rows may be."""
    files = [path for path in paths if path.is_file() and path.stat().st_size]
    return sorted(files, key=lambda path: (natural_key(str(path)), path))
