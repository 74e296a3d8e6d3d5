"""Reading a study's file into cells, and checking all of it before anything runs."""

import contextlib
import dataclasses
import inspect
import os
import string
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from evaluators.experiments import grids, rehearsal
from evaluators.experiments.blueprints import (
    PREPARING,
    Blueprint,
    DataFile,
    ObjectSpec,
    is_rows,
    wrap_objects,
)
from evaluators.experiments.cell import Cell, LearnerEntry, StreamEntry, options_of
from evaluators.experiments.presentation import CURVES, Presentation
from evaluators.reporting import chosen_learners, figure_size
from evaluators.run import OPTIONS, prequential
from evaluators.scoring.river_metrics import directions_of
from streamrules import arguments, plugins
from streamrules.data import tables
from streamrules.errors import InputError, as_flags, option, unknown, warn
from streamrules.logs.recipe import TIMING
from streamrules.plugins import Spec
from streamrules.plugins.finding import Factory, looking_in
from streamrules.readers.options import COMPANIONS, KEYWORDS, ReadOptions
from streamrules.readers.read import read

_Entry = TypeVar("_Entry")
_Table = dict[str, Any]
_SECTIONS = ("seeds", "evaluator", "learners", "streams", "report")
# A study shuffles anew for each of its seeds, and leaves the timing of labels to its evaluator.
_READING = [key for key in KEYWORDS if key not in ("shuffle", "seed", *TIMING)]
_FILE_KEYS = ("file", *PREPARING, *_READING)


class StudyPlan(NamedTuple):
    """The cells to run, and how to show their results."""

    cells: list[Cell]
    presentation: Presentation


def read_plan(source: Path | Mapping[str, Any], paths: Mapping[str, Any]) -> StudyPlan:
    """Read a TOML file, or its content. `paths` has the values of the files' `$variables`."""
    if not isinstance(source, Path):
        return _read_document(dict(source), Path.cwd(), paths)
    with _at(source):
        document = tomllib.loads(source.read_text(encoding="utf-8-sig"))
        return _read_document(document, source.parent.absolute(), paths)


@contextlib.contextmanager
def _at(key: object) -> Iterator[None]:
    """Start the message of any fault with the key at which it was met."""
    try:
        yield
    except (InputError, OSError, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{key}: {error}") from None


def _read_document(document: _Table, folder: Path, paths: Mapping[str, Any]) -> StudyPlan:
    _check_keys(document, _SECTIONS)
    if not (listed := arguments.names("seeds", document.get("seeds", [1]))):
        raise InputError("seeds must not be empty")
    seeds = [arguments.whole("seeds", seed) for seed in listed]
    folders = tuple(dict.fromkeys([folder, Path.cwd()]))
    with looking_in(folders):
        with _at("evaluator"):
            settings = _read_settings(document.get("evaluator", "prequential"))
            evaluate = plugins.find("evaluator", settings[0][1].name)
        entries = _read_section(document, "learners", _read_learner)
        learners = [dataclasses.replace(learner, point=point) for point, learner in entries]
        streams = _StreamReader(folder, paths, evaluate).read_section(document)
        cells = [
            Cell(learner, stream, seed, _evaluator_on(stream, evaluator, setting), setting, folders)
            for setting, evaluator in settings
            for stream in streams
            for learner in learners
            for seed in seeds
        ]
        _rehearse(cells, [evaluator for _, evaluator in settings], seeds)
    with _at("report"):
        return StudyPlan(cells, _read_report(document.get("report", {}), evaluate, cells))


def _rehearse(cells: list[Cell], evaluators: list[Spec], seeds: list[int]) -> None:
    with _at("evaluator"):
        for evaluator in evaluators:
            rehearsal.check_evaluator(evaluator)
    for name, cell in {cell.stream.name: cell for cell in cells}.items():
        with _at(f"streams.{name}"):
            rehearsal.check_evaluator(cell.evaluator)
            rehearsal.check_stream(cell, seeds)
    for name, cell in {cell.learner.name: cell for cell in cells}.items():
        with _at(f"learners.{name}"):
            rehearsal.check_learner(cell, seeds)


def _check_keys(table: object, known: Collection[str]) -> None:
    if not isinstance(table, dict):
        raise InputError(f"a table is expected, not {table!r}")
    for key in table:
        if key not in known:
            raise unknown("key", key, known)


def _read_spec(entry: object) -> Spec:
    if isinstance(entry, str):
        return Spec.parse(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("name"), str):
        raise InputError('write a spec, or a table with a name, such as {name = "idra", bins = 5}')
    return Spec.from_table(wrap_objects(entry))


def _read_settings(entry: object) -> list[tuple[grids.Point, Spec]]:
    """Return the evaluator at each distinct point of its grid."""
    entry = {"name": "prequential", **entry} if isinstance(entry, dict) else entry
    distinct = {grids.in_words(point): (point, table) for point, table in grids.expand(entry)}
    return [(point, _read_spec(table)) for point, table in distinct.values()]


def _evaluator_on(stream: StreamEntry, evaluator: Spec, setting: grids.Point) -> Spec:
    for key in stream.options:
        if key in setting:
            raise InputError(f"streams.{stream.name}: {key} is already set by the evaluator's grid")
    return evaluator.with_arguments(stream.options)


def _read_section(
    document: _Table, key: str, read_entry: Callable[[str, object], _Entry]
) -> Iterator[tuple[grids.Point, _Entry]]:
    """Read each of the learners or the streams, at each point of its grid."""
    section = document.get(key)
    if not isinstance(section, Mapping) or not section:
        raise InputError(f"{key}: a table with at least one entry is needed")
    full_names = set()
    for name, entry in section.items():
        with _at(f"{key}.{name}"):
            for point, table in grids.expand(entry):
                if (full_name := f"{name}{grids.name_ending(point)}") in full_names:
                    raise InputError(f"two entries would be called {full_name!r}")
                full_names.add(full_name)
                yield point, read_entry(full_name, table)


def _read_learner(name: str, entry: object) -> LearnerEntry:
    if isinstance(entry, list):
        entry = {"name": "pipeline", "steps": entry}
    table = dict(entry) if isinstance(entry, dict) else {"name": entry}
    discretize = table.pop("discretize", None)
    if discretize is not None and not isinstance(discretize, dict):
        raise InputError("discretize must be a table, such as {bins = 10}")
    named = table.get("name")
    if callable(named) or hasattr(named, "learn_one") or hasattr(named, "fit"):
        return LearnerEntry(name, ObjectSpec(table.pop("name"), table), discretize)
    return LearnerEntry(name, _read_spec(table), discretize)


class _StreamReader:
    """Reads the entries of streams, and fills in the `$variables` of their files."""

    def __init__(self, folder: Path, paths: Mapping[str, Any], evaluate: Factory) -> None:
        self._folder = folder
        self._paths = {name: Path(place).absolute() for name, place in paths.items()}
        self._variables: set[str] = set()
        parameters = list(inspect.signature(evaluate).parameters)[2:]
        options = OPTIONS if evaluate is prequential else parameters
        self._evaluator_keys = ["limit", *(key for key in options if key not in ("limit", "seed"))]

    def read_section(self, document: _Table) -> list[StreamEntry]:
        """Return the streams. Any whose file was not located is left out, with a warning."""
        streams = [entry for _, entry in _read_section(document, "streams", self._entry) if entry]
        for name in self._paths:
            if name not in self._variables:
                raise unknown("path", name, self._variables)
        for name in sorted(self._variables - set(self._paths)):
            remedy = (
                option("path", f"{name}=PATH") if as_flags() else option("paths", {name: "PATH"})
            )
            if not streams:
                raise InputError(f"streams: say where ${name} is, with {remedy}")
            warn(f"streams that need ${name} are left out; say where it is with {remedy}")
        return streams

    def _entry(self, name: str, entry: object) -> StreamEntry | None:
        if isinstance(entry, os.PathLike):
            entry = {"file": entry}
        table = dict(entry) if isinstance(entry, dict) else {"name": entry}
        source_keys = _source_keys(table)
        keys = [key for key in self._evaluator_keys if key in table and key not in source_keys]
        options = {key: wrap_objects(table.pop(key)) for key in keys}
        drifts = None if "drifts" in source_keys else table.pop("drifts", None)
        variables: set[str] = set()
        blueprint = _stream_blueprint(self._with_files(table, variables))
        self._variables |= variables
        if not variables <= set(self._paths):
            return None
        drifts = ReadOptions.from_keywords(drifts=drifts).drifts
        return StreamEntry(name, blueprint, options, tuple(drifts))

    def _with_files(self, entry: Any, variables: set[str]) -> Any:
        """Make a `DataFile` of each table with a `file`, and add its path's `variables`."""
        if isinstance(entry, list) and not is_rows(entry):
            return [self._with_files(inner, variables) for inner in entry]
        if not isinstance(entry, dict):
            return entry
        if "file" not in entry:
            return {key: self._with_files(inner, variables) for key, inner in entry.items()}
        located = dict(entry)
        for key in entry.keys() & {"file", *COMPANIONS}:
            template = string.Template(str(entry[key]))
            variables.update(template.get_identifiers())
            located[key] = (self._folder / template.safe_substitute(self._paths)).absolute()
        return _data_file(located, self._evaluator_keys)


def _source_keys(table: _Table) -> Collection[str]:
    """Return the keys that a stream's source takes itself. They are not for the evaluator."""
    if "file" in table:
        return _FILE_KEYS
    named = table.get("name")
    factory = plugins.find("generator", Spec.parse(named).name) if isinstance(named, str) else named
    return inspect.signature(factory).parameters if callable(factory) else ()


def _stream_blueprint(table: DataFile | _Table) -> Blueprint:
    if isinstance(table, DataFile):
        return table
    named = table.get("name")
    if isinstance(named, Iterator):
        raise InputError("an iterator can be read only once; give a list, or a function")
    if tables.is_table(named):
        return ObjectSpec(read(table.pop("name"), **table))
    if not isinstance(named, str) and (callable(named) or hasattr(named, "__iter__")):
        return ObjectSpec(table.pop("name"), table)
    return _read_spec(table)


def _data_file(entry: _Table, evaluator_keys: list[str]) -> DataFile:
    for key in entry.keys() - _FILE_KEYS:
        raise unknown("key", key, [*_FILE_KEYS, *(k for k in evaluator_keys if k != key)])
    shuffle = arguments.flag("shuffle", entry.get("shuffle", False))
    drop_incomplete = arguments.flag("drop_incomplete", entry.get("drop_incomplete", False))
    if not isinstance(entry.get("categories", {}), dict):
        raise InputError("categories must be a table from columns to lists")
    options = ReadOptions.from_keywords(**{key: entry[key] for key in _READING if key in entry})
    if shuffle and options.recipe.time is not None:
        raise InputError("shuffle would undo the order of time")
    if options.drifts and (shuffle or drop_incomplete):
        raise InputError("shuffle and drop_incomplete would move the rows that drifts names")
    return DataFile(entry["file"], options, **{k: entry[k] for k in PREPARING if k in entry})


def _read_report(table: _Table, evaluate: Factory, cells: list[Cell]) -> Presentation:
    learners = list(dict.fromkeys(cell.learner.name for cell in cells))
    _check_keys(table, inspect.signature(Presentation).parameters)
    lists = {key: arguments.names(key, table.get(key)) for key in ("tables", "learners")}
    presentation = Presentation(**{**table, **lists})
    arguments.flag("bands", presentation.bands)
    figure_size(presentation.width)
    chosen_learners(learners, presentation.learners)
    arguments.one_of("curve", presentation.curve, *CURVES)
    if presentation.control not in (None, *learners):
        raise unknown("control", presentation.control, learners)
    if presentation.tables and (known := getattr(evaluate, "measures", None)):
        evaluators = {(*cell.setting.values(), cell.stream.name): cell.evaluator for cell in cells}
        metrics = [directions_of(options_of(e, 0).get("metrics")) for e in evaluators.values()]
        for measure in presentation.tables:
            if not any(measure in names for names in (known, *metrics)):
                raise unknown("measure in tables", measure, known)
    return presentation
