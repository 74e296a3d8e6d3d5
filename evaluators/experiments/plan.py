"""Reading a study's file into cells, and checking all of it before anything runs."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import math
import os
import string
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from evaluators.experiments import blueprints
from evaluators.experiments.blueprints import PREPARING, Blueprint, DataFile, ObjectSpec
from evaluators.experiments.cell import Cell, LearnerEntry, StreamEntry, options_of, takes_limit
from evaluators.experiments.presentation import CURVES, Point, Presentation, in_words, name_ending
from evaluators.folds import prequential_folds
from evaluators.holdout import periodic_holdout
from evaluators.reporting.options import chosen_learners, figure_size
from evaluators.run import OPTIONS, prequential
from evaluators.scoring.river_metrics import directions_of
from streamrules import arguments, plugins, seeds
from streamrules.data import tables
from streamrules.errors import InputError, as_flags, listing, option, unknown, warn
from streamrules.logs.recipe import TIMING
from streamrules.plugins import Spec
from streamrules.readers.events import as_events
from streamrules.readers.formats.paths import Files
from streamrules.readers.options import COMPANIONS, KEYWORDS, ReadOptions
from streamrules.readers.read import read
from streamrules.streams.stream import is_endless
from streamrules.streams.targets import task_of_stream

_Entry = TypeVar("_Entry")
_Table = dict[str, Any]
_SECTIONS = ("seeds", "evaluator", "learners", "streams", "report")
# A study shuffles anew for each of its seeds, and leaves the timing of labels to its evaluator.
_READING = [key for key in KEYWORDS if key not in ("shuffle", "seed", *TIMING)]
_FILE_KEYS = ("file", *PREPARING, *_READING)
_MOST_POINTS = 10_000
_TRIAL_ROWS = 300
_REMEDY = f'give the argument that takes its seed the value "{seeds.THE_SEED}"'
_Call = tuple[plugins.Factory, Mapping[str, object]]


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
    study_seeds = [arguments.whole("seeds", seed) for seed in listed]
    folders = tuple(dict.fromkeys([folder, Path.cwd()]))
    with plugins.looking_in(folders):
        with _at("evaluator"):
            settings = _read_settings(document.get("evaluator", "prequential"))
            evaluate = plugins.find("evaluator", settings[0][1].name)
        learners = list(_read_section(document, "learners", _read_learner))
        streams = _StreamReader(folder, paths, evaluate).read_section(document)
        cells = [
            Cell(learner, stream, seed, _evaluator_on(stream, evaluator, setting), setting, folders)
            for setting, evaluator in settings
            for stream in streams
            for learner in learners
            for seed in study_seeds
        ]
        with _at("evaluator"):
            for _, evaluator in settings:
                _check_evaluator(evaluator)
        _rehearse(cells, study_seeds)
    with _at("report"):
        presentation = _read_report(document.get("report", {}), evaluate, cells)
    asked = (*(presentation.tables or ()), presentation.curve)
    if "rule_coverage" in asked and "rule_coverage" in getattr(evaluate, "measures", ()):
        cells = list(map(_with_history, cells))
    return StudyPlan(cells, presentation)


def _with_history(cell: Cell) -> Cell:
    """Turn `history` on, without which the coverage of a plugin's rules is not measured."""
    history = cell.evaluator.arguments.get("history") or True
    return dataclasses.replace(cell, evaluator=cell.evaluator.with_arguments({"history": history}))


def _rehearse(cells: list[Cell], study_seeds: list[int]) -> None:
    """Try each stream and each learner in one of its cells."""
    for name, cell in {cell.stream.name: cell for cell in cells}.items():
        with _at(f"streams.{name}"):
            _check_evaluator(cell.evaluator)
            _check_stream(cell, study_seeds)
    for name, cell in {cell.learner.name: cell for cell in cells}.items():
        with _at(f"learners.{name}"):
            _check_learner(cell, study_seeds)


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
    return Spec.from_table(blueprints.wrap_objects(entry))


def _read_settings(entry: object) -> list[tuple[Point, Spec]]:
    """Return the evaluator at each distinct point of its grid."""
    entry = {"name": "prequential", **entry} if isinstance(entry, dict) else entry
    distinct = {in_words(point): (point, table) for point, table in _expand_grid(entry)}
    return [(point, _read_spec(table)) for point, table in distinct.values()]


def _evaluator_on(stream: StreamEntry, evaluator: Spec, setting: Point) -> Spec:
    for key in stream.options:
        if key in setting:
            raise InputError(f"streams.{stream.name}: {key} is already set by the evaluator's grid")
    return evaluator.with_arguments(stream.options)


def _read_section(
    document: _Table, key: str, read_entry: Callable[[str, object, Point], _Entry]
) -> Iterator[_Entry]:
    """Read each of the learners or the streams, at each point of its grid."""
    section = document.get(key)
    if not isinstance(section, Mapping) or not section:
        raise InputError(f"{key}: a table with at least one entry is needed")
    full_names = set()
    for name, entry in section.items():
        with _at(f"{key}.{name}"):
            for point, table in _expand_grid(entry):
                if (full_name := f"{name}{name_ending(point)}") in full_names:
                    raise InputError(f"two entries would be called {full_name!r}")
                full_names.add(full_name)
                yield read_entry(full_name, table, point)


def _read_learner(name: str, entry: object, point: Point) -> LearnerEntry:
    if isinstance(entry, list):
        entry = {"name": "pipeline", "steps": entry}
    table = dict(entry) if isinstance(entry, dict) else {"name": entry}
    discretize = table.pop("discretize", None)
    if discretize is not None and not isinstance(discretize, dict):
        raise InputError("discretize must be a table, such as {bins = 10}")
    named = table.get("name")
    if callable(named) or hasattr(named, "learn_one") or hasattr(named, "fit"):
        return LearnerEntry(name, ObjectSpec(table.pop("name"), table), discretize, point)
    return LearnerEntry(name, _read_spec(table), discretize, point)


class _StreamReader:
    """Reads the entries of streams, and fills in the `$variables` of their files."""

    def __init__(self, folder: Path, paths: Mapping[str, Any], evaluate: plugins.Factory) -> None:
        self._folder = folder
        self._paths = {name: Path(place).absolute() for name, place in paths.items()}
        self._variables: set[str] = set()
        options = ["limit", *list(inspect.signature(evaluate).parameters)[2:]]
        if evaluate in (prequential, periodic_holdout, prequential_folds):
            options = [key for key in (*options, *OPTIONS) if key not in ("options", "drifts")]
        self._evaluator_keys = [key for key in dict.fromkeys(options) if key != "seed"]

    def read_section(self, document: _Table) -> list[StreamEntry]:
        """Return the streams. Any whose file was not located is left out, with a warning."""
        streams = list(filter(None, _read_section(document, "streams", self._entry)))
        for name in self._paths:
            if name not in self._variables:
                raise unknown("path", name, self._variables)
        for name in sorted(self._variables - set(self._paths)):
            remedy = option("path", f"{name}=PATH")
            remedy = remedy if as_flags() else option("paths", {name: "PATH"})
            if not streams:
                raise InputError(f"streams: say where ${name} is, with {remedy}")
            warn(f"streams that need ${name} are left out; say where it is with {remedy}")
        return streams

    def _entry(self, name: str, entry: object, _point: Point) -> StreamEntry | None:
        if isinstance(entry, os.PathLike):
            entry = {"file": entry}
        table = dict(entry) if isinstance(entry, dict) else {"name": entry}
        source_keys = _source_keys(table)
        keys = [key for key in self._evaluator_keys if key in table and key not in source_keys]
        options = {key: blueprints.wrap_objects(table.pop(key)) for key in keys}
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
        if isinstance(entry, list) and not blueprints.is_rows(entry):
            return [self._with_files(inner, variables) for inner in entry]
        if not isinstance(entry, dict):
            return entry
        if "file" not in entry:
            return {key: self._with_files(inner, variables) for key, inner in entry.items()}
        located = dict(entry)
        for key in entry.keys() & {"file", *COMPANIONS}:
            located[key] = self._located(entry[key], variables)
        if "events" in entry:
            located["events"] = [
                events.to_dict() | {"source": self._located(events.source, variables)}
                for events in as_events(entry["events"])
            ]
        return _data_file(located, self._evaluator_keys)

    def _located(self, files: object, variables: set[str]) -> Files:
        """Return where a file is, or each of a list, and add the `variables` in its path."""
        if isinstance(files, list) and files:
            return tuple(cast("Path", self._located(file, variables)) for file in files)
        template = string.Template(str(files))
        variables.update(template.get_identifiers())
        return (self._folder / template.safe_substitute(self._paths)).absolute()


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


def _read_report(table: _Table, evaluate: plugins.Factory, cells: list[Cell]) -> Presentation:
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


def _expand_grid(entry: object) -> Iterator[tuple[Point, object]]:
    """Yield each point of a table's `grid`, with a copy of the table that has its values.

    >>> list(_expand_grid({"name": "idra", "grid": {"bins": [5, 10]}}))
    [({'bins': '5'}, {'name': 'idra', 'bins': 5}), ({'bins': '10'}, {'name': 'idra', 'bins': 10})]
    """
    if not isinstance(entry, dict) or "grid" not in entry:
        yield {}, entry
        return
    axes = dict(_axes(entry["grid"], ""))
    if math.prod(map(len, axes.values())) > _MOST_POINTS:
        raise InputError(f"a grid may have at most {_MOST_POINTS:,} points")
    for values in itertools.product(*axes.values()):
        table = {key: value for key, value in entry.items() if key != "grid"}
        for path, value in zip(axes, values, strict=True):
            table = _with_value(table, path, value)
        yield dict(zip(axes, map(_word, values), strict=True)), table


def _axes(grid: object, prefix: str) -> Iterator[tuple[str, Collection[object]]]:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("grid must be a table of lists, such as {fading = [0.5, 1.0]}")
    for key, values in grid.items():
        if isinstance(values, Mapping):
            yield from _axes(values, f"{prefix}{key}.")
        elif isinstance(values, list | tuple | range) and values:
            yield f"{prefix}{key}", values
        else:
            raise InputError(f"grid.{prefix}{key} must be a list of values, not {values!r}")


def _with_value(entry: object, dotted_key: str, value: object) -> _Table:
    table = {"name": entry} if isinstance(entry, str) else entry
    key, dot, rest = dotted_key.partition(".")
    if not isinstance(table, dict):
        raise InputError(f"the grid sets {key!r} within {table!r}, which is not a table")
    return {**table, key: _with_value(table.get(key, {}), rest, value) if dot else value}


def _word(value: object) -> str:
    """Write a value of a grid as it appears in names."""
    if isinstance(value, dict):
        inner = in_words({key: _word(given) for key, given in value.items() if key != "name"})
        return f"{_word(value.get('name', ''))}({inner})".removesuffix("()")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check_evaluator(spec: Spec) -> None:
    evaluate = plugins.find("evaluator", spec.name)
    options = options_of(spec, 0)
    if not takes_limit(evaluate):
        arguments.optional_whole("limit", options.pop("limit", None), 1)
    plugins.check_arguments(evaluate, spec.name, options)
    if check := getattr(evaluate, "check_settings", None):
        check(**{name: options[name] for name in spec.arguments if name in options})


def _check_stream(cell: Cell, study_seeds: list[int]) -> None:
    """Refuse a stream that never ends, or whose rows the seed does not decide."""
    if is_endless(cell.build_stream()) and cell.limit is None:
        raise InputError("this stream never ends; give it a limit, or set evaluator.limit")
    calls = list(_calls_in("generator", cell.stream.blueprint))
    is_pinned = _warn_if_pinned(f"streams.{cell.stream.name}", calls, study_seeds)
    if not (foreign := _foreign_factories(calls)):
        return
    n_rows = min(_TRIAL_ROWS, cell.limit or _TRIAL_ROWS)
    if not _same_rows(cell, [cell.seed, cell.seed], n_rows):
        raise InputError(f"its rows differ from run to run, whatever the seed; {_REMEDY}")
    takes_seed = any(seeds.seeds_for(factory, 0) for factory in foreign)
    if is_pinned or not takes_seed or len(two_seeds := study_seeds[:2]) < 2:
        return
    # Most streams differ within their first rows, and need not be read whole.
    if _same_rows(cell, two_seeds, n_rows) and _same_rows(cell, two_seeds, cell.limit):
        raise InputError(
            f"it takes a seed, but has the same rows for the seeds {listing(two_seeds)}; "
            "if that is meant, give it a seed of its own"
        )


def _check_learner(cell: Cell, study_seeds: list[int]) -> None:
    """Refuse what is no learner, or one whose answers the seed does not decide."""
    with cell.surroundings():
        task = task_of_stream(cell.build_stream())
        learner = cell.build_learner(task)
    if not (hasattr(learner, "learn_one") or hasattr(learner, "fit")):
        raise InputError(f"a {type(learner).__name__} is not a learner: it lacks learn_one")
    calls = list(_calls_in("learner", cell.learner.blueprint))
    _warn_if_pinned(f"learners.{cell.learner.name}", calls, study_seeds)
    if _foreign_factories(calls) and _first_answers(cell, task) != _first_answers(cell, task):
        raise InputError(f"its answers differ from run to run, whatever the seed; {_REMEDY}")


def _calls_in(kind: plugins.Kind, blueprint: Blueprint) -> Iterator[_Call]:
    """Yield each class or function in a blueprint, with the arguments that the user gave it."""
    for part in blueprints.parts_of(blueprint, Spec, ObjectSpec):
        if isinstance(part, Spec) or part.is_factory:
            yield blueprints.factory_of(kind, part), part.arguments
        elif not isinstance(part.given, list | tuple):
            stated = seeds.without_defaults(part.factory, seeds.arguments_of(part.given) or {})
            yield part.factory, {**stated, **part.arguments}


def _foreign_factories(calls: list[_Call]) -> list[plugins.Factory]:
    """Return the classes and functions from other packages, whose use of seeds must be tried."""
    factories = (f.func if isinstance(f, functools.partial) else f for f, _ in calls)
    return [f for f in factories if f.__module__.partition(".")[0] not in plugins.OUR_PACKAGES]


def _warn_if_pinned(key: str, calls: list[_Call], study_seeds: list[int]) -> bool:
    """Tell whether the user gave a seed, and warn if that keeps several seeds from differing."""
    pinned = [
        name
        for factory, given in calls
        for name in seeds.seeds_for(factory, 0)
        if given.get(name) not in (None, seeds.THE_SEED)
    ]
    if pinned and len(study_seeds) > 1:
        warn(f"{key} has its own {pinned[0]}, which the study's seeds do not change")
    return bool(pinned)


def _same_rows(cell: Cell, two_seeds: list[int], limit: int | None) -> bool:
    trials = [dataclasses.replace(cell, seed=seed) for seed in two_seeds]
    return len({trial.digest_of_rows(limit) for trial in trials}) == 1


def _first_answers(cell: Cell, task: str | None) -> str | None:
    """Test and train on a few rows, and return the predictions as text."""
    answers = []
    try:
        with cell.surroundings():
            learner = cell.build_learner(task)
            for x, y, *_ in itertools.islice(cell.build_stream(), _TRIAL_ROWS):
                answers.append(learner.predict_one(x))
                if y is not None:
                    learner.learn_one(x, y)
    except Exception:  # The learner's cells will report it, and the others can go on.
        return None
    return repr(answers)
