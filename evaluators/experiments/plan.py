"""Reading an experiment file, and checking all of it before anything runs."""

import contextlib
import dataclasses
import inspect
import string
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluators.experiments.cell import CURVES, Cell
from evaluators.experiments.data import DataFile
from evaluators.experiments.study import Presentation
from streamrules import arguments
from streamrules.core import plugins
from streamrules.core.plugins import Spec
from streamrules.core.stream import is_endless
from streamrules.errors import InputError, as_flags, option, unknown, warn
from streamrules.readers.options import ReadOptions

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


def read_plan(path: Path, paths: Mapping[str, Any]) -> Plan:
    with _at(path):
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        _check_keys(document, _SECTIONS)
        seeds = _seeds(document.get("seeds", [1]))
        with _at("evaluator"):
            evaluator = _spec(document.get("evaluator", "prequential"), "prequential")
            plugins.check_arguments(plugins.find("evaluator", evaluator.name), evaluator)
        learners = {}
        for name, entry in _section(document, "learners").items():
            with _at(f"learners.{name}"):
                learners[name] = _learner(entry)
        streams = _streams(_section(document, "streams"), path.parent, paths)
        cells = [
            Cell(learner_name, stream_name, seed, *learner, stream, evaluator)
            for stream_name, stream in streams.items()
            for learner_name, learner in learners.items()
            for seed in seeds
        ]
        _rehearse(cells)
        with _at("report"):
            presentation = _presentation(document.get("report", {}), evaluator, list(learners))
    return Plan(cells, presentation)


def _check_keys(table: Any, known: Any) -> None:
    if not isinstance(table, dict):
        raise InputError(f"a table is expected, not {table!r}")
    for key in table:
        if key not in known:
            raise unknown("key", key, known)


def _section(document: dict[str, Any], key: str) -> dict[str, Any]:
    section = document.get(key)
    if not isinstance(section, dict) or not section:
        raise InputError(f"{key}: a table with at least one entry is needed")
    return section


def _seeds(value: Any) -> list[int]:
    if not (seeds := arguments.names("seeds", value)):
        raise InputError("seeds must not be empty")
    return [arguments.whole("seeds", seed) for seed in seeds]


def _spec(entry: Any, default_name: str | None = None) -> Spec:
    if isinstance(entry, str):
        return Spec.parse(entry)
    if not isinstance(entry, dict) or not isinstance(entry.get("name", default_name), str):
        raise InputError('write a spec, or a table with a name, such as {name = "idra", bins = 5}')
    return Spec(
        str(entry.get("name", default_name)), {k: v for k, v in entry.items() if k != "name"}
    )


def _learner(entry: Any) -> tuple[Spec, dict[str, Any] | None]:
    name, given = _spec(entry)
    settings = dict(given)
    discretize = settings.pop("discretize", None)
    if discretize is not None and not isinstance(discretize, dict):
        raise InputError("discretize must be a table, such as {bins = 10}")
    return Spec(name, {key: plugins.nested(value) for key, value in settings.items()}), discretize


def _streams(
    section: dict[str, Any], folder: Path, paths: Mapping[str, Any]
) -> dict[str, Spec | DataFile]:
    streams: dict[str, Spec | DataFile] = {}
    variables: set[str] = set()
    for name, entry in section.items():
        with _at(f"streams.{name}"):
            if not isinstance(entry, dict) or "file" not in entry:
                streams[name] = _spec(entry)
                continue
            template = string.Template(str(entry["file"]))
            variables.update(needed := template.get_identifiers())
            path = Path(template.safe_substitute({k: Path(v).absolute() for k, v in paths.items()}))
            file = _data_file(folder / path, entry)
            if set(needed) <= set(paths):
                streams[name] = file
    for name in paths:
        if name not in variables:
            raise unknown("path", name, variables)
    for name in sorted(variables - set(paths)):
        if not streams:
            raise InputError(f"streams: say where ${name} is, with {_path_option(name)}")
        warn(f"streams that need ${name} are left out; say where it is with {_path_option(name)}")
    return streams


def _path_option(name: str) -> str:
    return option("path", f"{name}=PATH") if as_flags() else option("paths", {name: "PATH"})


def _data_file(path: Path, entry: dict[str, Any]) -> DataFile:
    # A study shuffles anew for each of its seeds.
    reading = [f.name for f in dataclasses.fields(ReadOptions) if f.name not in ("shuffle", "seed")]
    own = [field.name for field in dataclasses.fields(DataFile)][2:]
    _check_keys(entry, ["file", *own, *reading])
    for key in ("shuffle", "drop_incomplete"):
        arguments.flag(key, entry.get(key, False))
    if not isinstance(entry.get("categories", {}), dict):
        raise InputError("categories must be a table from columns to lists")
    options = ReadOptions(**{key: entry[key] for key in reading if key in entry})
    if entry.get("shuffle") and options.time is not None:
        raise InputError("shuffle would undo the order of time")
    return DataFile(path.absolute(), options, **{key: entry[key] for key in own if key in entry})


def _rehearse(cells: list[Cell]) -> None:
    """Build each learner and stream once, and let the evaluator check its settings."""
    for name, cell in {cell.learner_name: cell for cell in cells}.items():
        with _at(f"learners.{name}"):
            cell.build_learner()
    evaluator = cells[0].evaluator
    for name, cell in {cell.stream_name: cell for cell in cells}.items():
        with _at(f"streams.{name}"):
            if is_endless(cell.build_stream()) and "limit" not in evaluator.arguments:
                raise InputError("this stream never ends; set evaluator.limit")
    with _at("evaluator"):
        check = getattr(plugins.find("evaluator", evaluator.name), "check_settings", None)
        if check:
            check(**evaluator.arguments)


def _presentation(table: Any, evaluator: Spec, learners: list[str]) -> Presentation:
    _check_keys(table, inspect.signature(Presentation).parameters)
    presentation = Presentation(
        **{**table, "tables": arguments.names("tables", table.get("tables"))}
    )
    arguments.one_of("curve", presentation.curve, *CURVES)
    if presentation.control not in (None, *learners):
        raise unknown("control", presentation.control, learners)
    known = getattr(plugins.find("evaluator", evaluator.name), "measures", None)
    for measure in presentation.tables or ():
        if known and measure not in known:
            raise unknown("measure in tables", measure, known)
    return presentation
