"""Reading a study, and checking all of it before anything runs."""

import contextlib
import inspect
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluators.experiments import grids, rehearsal
from evaluators.experiments.cell import Cell, options_of
from evaluators.experiments.entries import (
    StreamEntry,
    StreamReader,
    check_keys,
    learner_entry,
    spec_of,
)
from evaluators.experiments.presentation import Presentation
from evaluators.experiments.records import CURVES
from evaluators.run import OPTIONS, prequential
from evaluators.scoring.river_metrics import directions_of
from streamrules import arguments, plugins
from streamrules.errors import InputError, as_flags, option, unknown, warn
from streamrules.plugins import Spec, finding

_SECTIONS = ("seeds", "evaluator", "learners", "streams", "report")


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    presentation: Presentation


@contextlib.contextmanager
def _at(key: object) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{key}: {error}") from None


def read_plan(source: Path | Mapping[str, Any], paths: Mapping[str, Any]) -> Plan:
    if not isinstance(source, Path):
        return _plan(dict(source), Path.cwd(), paths)
    with _at(source):
        document = tomllib.loads(source.read_text(encoding="utf-8-sig"))
        return _plan(document, source.parent.absolute(), paths)


def _plan(document: dict[str, Any], folder: Path, paths: Mapping[str, Any]) -> Plan:
    check_keys(document, _SECTIONS)
    seeds, folders = _seeds(document.get("seeds", [1])), tuple(dict.fromkeys([folder, Path.cwd()]))
    with finding.looking_in(folders):
        with _at("evaluator"):
            settings = _settings(document.get("evaluator", "prequential"))
            evaluate = plugins.find("evaluator", next(iter(settings.values())).name)
        learners = list(_entries(document, "learners", learner_entry))
        streams = _streams(document, StreamReader(folder, paths, _options_of(evaluate)), paths)
        cells = [
            Cell(learner, stream, seed, _on(stream, evaluator, setting), setting, folders)
            for setting, evaluator in settings.items()
            for stream in streams
            for learner in learners
            for seed in seeds
        ]
        _rehearse(cells, settings, seeds)
    with _at("report"):
        names = [learner.name for learner in learners]
        evaluators = {(cell.setting, cell.stream.name): cell.evaluator for cell in cells}
        given = (options_of(own, 0).get("metrics") for own in evaluators.values())
        metrics = [name for own in given for name in directions_of(own)]
        return Plan(cells, _presentation(document.get("report", {}), evaluate, names, metrics))


def _seeds(value: Any) -> list[int]:
    if not (seeds := arguments.names("seeds", value)):
        raise InputError("seeds must not be empty")
    return [arguments.whole("seeds", seed) for seed in seeds]


def _settings(entry: Any) -> dict[str, Spec]:
    """Return the evaluator for each point of its grid."""
    entry = {"name": "prequential", **entry} if isinstance(entry, dict) else entry
    return {words: spec_of(table) for words, table in grids.expanded(entry)}


def _options_of(evaluate: Any) -> list[str]:
    """Name the options that a stream may set for itself."""
    own = OPTIONS if evaluate is prequential else list(inspect.signature(evaluate).parameters)[2:]
    return ["limit", *(name for name in own if name not in ("limit", "seed"))]


def _on(stream: StreamEntry, evaluator: Spec, setting: str) -> Spec:
    for key in (key for key in stream.options if f", {key}=" in f", {setting}"):
        raise InputError(f"streams.{stream.name}: {key} is already set by the evaluator's grid")
    return evaluator.given(stream.options)


def _entries(document: dict[str, Any], key: str, read: Any) -> Iterator[Any]:
    section, names = document.get(key), set()
    if not isinstance(section, Mapping) or not section:
        raise InputError(f"{key}: a table with at least one entry is needed")
    for name, entry in section.items():
        with _at(f"{key}.{name}"):
            for words, table in grids.expanded(entry):
                if (full_name := f"{name} ({words})" if words else str(name)) in names:
                    raise InputError(f"two entries would be called {full_name!r}")
                names.add(full_name)
                yield read(full_name, table)


def _streams(
    document: dict[str, Any], reader: StreamReader, paths: Mapping[str, Any]
) -> list[StreamEntry]:
    streams = list(filter(None, _entries(document, "streams", reader.entry)))
    for name in paths:
        if name not in reader.variables:
            raise unknown("path", name, reader.variables)
    for name in sorted(reader.variables - set(paths)):
        if not streams:
            raise InputError(f"streams: say where ${name} is, with {_path_option(name)}")
        warn(f"streams that need ${name} are left out; say where it is with {_path_option(name)}")
    return streams


def _path_option(name: str) -> str:
    return option("path", f"{name}=PATH") if as_flags() else option("paths", {name: "PATH"})


def _rehearse(cells: list[Cell], settings: dict[str, Spec], seeds: list[int]) -> None:
    with _at("evaluator"):
        for evaluator in settings.values():
            rehearsal.check_evaluator(evaluator)
    for name, cell in {cell.stream.name: cell for cell in cells}.items():
        with _at(f"streams.{name}"):
            rehearsal.check_evaluator(cell.evaluator)
            rehearsal.check_stream(cell, seeds)
    for name, cell in {cell.learner.name: cell for cell in cells}.items():
        with _at(f"learners.{name}"):
            rehearsal.check_learner(cell, seeds)


def _presentation(
    table: Any, evaluate: Any, learners: list[str], metrics: list[str]
) -> Presentation:
    from evaluators.reporting import plots

    check_keys(table, inspect.signature(Presentation).parameters)
    lists = {key: arguments.names(key, table.get(key)) for key in ("tables", "learners")}
    presentation = Presentation(**{**table, **lists})
    arguments.flag("bands", presentation.bands)
    plots.size_for(presentation.width)
    plots.chosen(learners, presentation.learners)
    arguments.one_of("curve", presentation.curve, *CURVES)
    if presentation.control not in (None, *learners):
        raise unknown("control", presentation.control, learners)
    known = getattr(evaluate, "measures", None)
    for measure in presentation.tables or ():
        if known and measure not in (*known, *metrics):
            raise unknown("measure in tables", measure, known)
    return presentation
