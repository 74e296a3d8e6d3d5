"""One entry of a study's learners or streams, as it may be written."""

import dataclasses
import inspect
import os
import string
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evaluators.experiments.data import DataFile
from evaluators.experiments.objects import ObjectSpec, is_rows, wrap_objects
from streamrules import arguments, plugins
from streamrules.data import tables
from streamrules.errors import InputError, unknown
from streamrules.logs.recipe import TIMING
from streamrules.plugins import Spec
from streamrules.readers.options import COMPANIONS, ReadOptions
from streamrules.readers.read import read

Blueprint = Spec | DataFile | ObjectSpec
"""What a learner or a stream is made from, anew for each seed."""


@dataclass(frozen=True)
class LearnerEntry:
    name: str
    blueprint: Spec | ObjectSpec
    discretize: dict[str, Any] | None = None


@dataclass(frozen=True)
class StreamEntry:
    name: str
    blueprint: Blueprint
    options: Mapping[str, Any]  # For the evaluator, on this stream alone.
    drifts: tuple[int, ...] = ()
    digests: dict[Any, str] = field(default_factory=dict)


def check_keys(table: Any, known: Any) -> None:
    if not isinstance(table, dict):
        raise InputError(f"a table is expected, not {table!r}")
    for key in table:
        if key not in known:
            raise unknown("key", key, known)


def spec_of(entry: Any) -> Spec:
    if isinstance(entry, str):
        return Spec.parse(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise InputError('write a spec, or a table with a name, such as {name = "idra", bins = 5}')
    return Spec.of(wrap_objects(entry))


def learner_entry(name: str, entry: Any) -> LearnerEntry:
    if isinstance(entry, list):
        entry = {"name": "pipeline", "steps": entry}
    table = dict(entry) if isinstance(entry, dict) else {"name": entry}
    discretize = table.pop("discretize", None)
    if discretize is not None and not isinstance(discretize, dict):
        raise InputError("discretize must be a table, such as {bins = 10}")
    made = table.get("name")
    if callable(made) or hasattr(made, "learn_one") or hasattr(made, "fit"):
        return LearnerEntry(name, ObjectSpec(table.pop("name"), table), discretize)
    return LearnerEntry(name, spec_of(table), discretize)


class StreamReader:
    """Reads the entries of streams, and notes the `$variables` that their files need."""

    def __init__(self, folder: Path, paths: Mapping[str, Any], options: Collection[str]) -> None:
        self._folder, self._options = folder, options
        self._paths = {name: Path(place).absolute() for name, place in paths.items()}
        self.variables: set[str] = set()

    def entry(self, name: str, entry: Any) -> StreamEntry | None:
        """Return None for a stream whose file has not been located."""
        if isinstance(entry, os.PathLike):
            entry = {"file": entry}
        table = dict(entry) if isinstance(entry, dict) else {"name": entry}
        own = self._own_keys(table)
        options = {
            key: wrap_objects(table.pop(key))
            for key in self._options
            if key in table and key not in own
        }
        rows = None if "drifts" in own else table.pop("drifts", None)
        needed: set[str] = set()
        blueprint = self._blueprint(self._with_files(table, needed))
        self.variables |= needed
        if not needed <= set(self._paths):
            return None
        return StreamEntry(name, blueprint, options, tuple(ReadOptions(drifts=rows).drifts))

    def _own_keys(self, table: dict[str, Any]) -> Collection[str]:
        """Return the keys that the source takes itself. They are not for the evaluator."""
        if "file" in table:
            return _FILE_KEYS
        made = table.get("name")
        if isinstance(made, str):
            return inspect.signature(plugins.find("generator", Spec.parse(made).name)).parameters
        return inspect.signature(made).parameters if callable(made) else ()

    def _with_files(self, value: Any, needed: set[str]) -> Any:
        if isinstance(value, list) and not is_rows(value):
            return [self._with_files(item, needed) for item in value]
        if not isinstance(value, dict):
            return value
        if "file" not in value:
            return {key: self._with_files(item, needed) for key, item in value.items()}
        paths = {
            key: self._path(value[key], needed) for key in ("file", *COMPANIONS) if key in value
        }
        return _data_file(paths["file"], value | paths, self._options)

    def _path(self, written: Any, needed: set[str]) -> Path:
        template = string.Template(str(written))
        needed.update(template.get_identifiers())
        return (self._folder / template.safe_substitute(self._paths)).absolute()

    def _blueprint(self, table: DataFile | dict[str, Any]) -> Blueprint:
        if isinstance(table, DataFile):
            return table
        made = table.get("name")
        if isinstance(made, Iterator):
            raise InputError("an iterator can be read only once; give a list, or a function")
        if tables.is_table(made):
            return ObjectSpec(read(table.pop("name"), **table))
        if not isinstance(made, str) and (callable(made) or hasattr(made, "__iter__")):
            return ObjectSpec(table.pop("name"), table)
        return spec_of(table)


# A study shuffles anew for each of its seeds, and leaves the timing of labels to its evaluator.
_NOT_READING = ("shuffle", "seed", *TIMING)
_READING = [own.name for own in dataclasses.fields(ReadOptions) if own.name not in _NOT_READING]
_PREPARING = [own.name for own in dataclasses.fields(DataFile)][2:]
_FILE_KEYS = ("file", *_PREPARING, *_READING)


def _data_file(path: Path, entry: dict[str, Any], others: Collection[str]) -> DataFile:
    for key in entry.keys() - _FILE_KEYS:
        raise unknown("key", key, [*_FILE_KEYS, *(other for other in others if other != key)])
    for key in ("shuffle", "drop_incomplete"):
        arguments.flag(key, entry.get(key, False))
    if not isinstance(entry.get("categories", {}), dict):
        raise InputError("categories must be a table from columns to lists")
    options = ReadOptions(**{key: entry[key] for key in _READING if key in entry})
    if entry.get("shuffle") and options.time is not None:
        raise InputError("shuffle would undo the order of time")
    if options.drifts and (entry.get("shuffle") or entry.get("drop_incomplete")):
        raise InputError("shuffle and drop_incomplete would move the rows that drifts names")
    preparing = {key: entry[key] for key in _PREPARING if key in entry}
    return DataFile(path, options, **preparing)
