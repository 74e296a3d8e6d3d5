"""Finding learners, generators and evaluators by name, and building them from a `Spec`.

A name is that of an entry point, of a class of River's or MOA's, or the user's `module:Class`.
"""

from __future__ import annotations

import contextlib
import contextvars
import difflib
import functools
import importlib.util
import inspect
import json
import pkgutil
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, TypeVar

from streamrules.errors import InputError, unknown

Kind = Literal["learner", "generator", "evaluator"]
Factory = Callable[..., Any]
"""A class or a function that makes a learner or a stream, or is an evaluator."""

KINDS: tuple[Kind, ...] = ("learner", "generator", "evaluator")
RIVER, MOA = "river:", "moa:"
OUR_PACKAGES = ("streamrules", "generators", "evaluators")
PARTS = {
    "pipeline": "river.compose:Pipeline",
    "discretizer": "streamrules:Discretizer",
    "watched": "streamrules:Watched",
}
"""Names for what learners are put together from."""
ELSEWHERE = {
    "learner": "River's learners are named like river:tree.HoeffdingTreeClassifier, MOA's like "
    "moa:trees.HoeffdingTree, and your own like module:Class",
    "generator": "River's data sets are named like river:Phishing, and your own like module:Class",
    "evaluator": "your own evaluator is named like module:function",
}
"""How to name what is not installed as a plugin."""

_Evaluator = TypeVar("_Evaluator", bound=Factory)
_IN_A_MODULE = r"((?!\d)[\w.]+):(?!\d)[\w.]+(?=:|$)"
_STRING_OR_WORD = r"""("(?:\\.|[^"\\])*"|'[^']*')|([^,=\[\]{}"']+)(=?)"""
_MEMBERS = ("steps", "model", "models", "classifier", "regressor", "meta_classifier")
"""The arguments of River's classes that hold learners, so that text in them is a spec."""
_FOLDERS: contextvars.ContextVar[tuple[Path, ...]] = contextvars.ContextVar("folders", default=())
_user_sources: dict[str, tuple[Path, bytes]] = {}
"""The file and the source of each module that was imported from the user's folders."""
_added_to_path: list[str] = []
_entry_points = functools.cache(metadata.entry_points)  # Each call reads every installed package.


@functools.cache
def registered(kind: Kind) -> dict[str, metadata.EntryPoint]:
    """Return the installed plugins of one kind, ours included, in the order of their names."""
    points = _entry_points().select(group=f"streamrules.{kind}s")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def find(kind: Kind, name: str) -> Factory:
    """Return the class or function with this name."""
    factory: Factory
    if name in registered(kind):
        factory = registered(kind)[name].load()
    elif name in PARTS and kind == "learner":
        factory = pkgutil.resolve_name(PARTS[name])
    elif name.startswith(RIVER) and kind != "evaluator":
        factory = _find_in_river(kind, name.removeprefix(RIVER))
    elif name.startswith(MOA) and kind == "learner":
        moa_learner = pkgutil.resolve_name("streamrules.wrappers.moa.estimators:learner")
        factory = functools.partial(moa_learner, name.removeprefix(MOA))
    elif ":" in name and not name.startswith((RIVER, MOA)):
        factory = _find_in_module(name)
    else:
        raise InputError(f"{unknown(kind, name, registered(kind))} ({elsewhere(kind, name)})")
    return factory


def elsewhere(kind: Kind, name: str) -> str:
    """Say where else to look for a name, with any close match among River's."""
    if kind == "evaluator":
        return ELSEWHERE[kind]
    is_typo = difflib.get_close_matches(name, registered(kind), cutoff=0.7)
    close = [] if is_typo else _closest_in_river(kind, name)
    match = f"River has {RIVER}{close[0]}; " if close else ""
    return f"{match}{ELSEWHERE[kind]}; `streamrules list river` has River's"


def river_catalogue(kind: Kind) -> dict[str, type]:
    """Return River's data sets, or its classifiers and regressors, by their names in a spec."""
    import river
    from river.base import Classifier, Regressor
    from river.datasets.base import Dataset

    if kind == "generator":
        classes = _river_classes("datasets.synth") | _river_classes("datasets")
        return {name: cls for name, cls in classes.items() if issubclass(cls, Dataset)}
    packages = [module.name for module in pkgutil.iter_modules(river.__path__) if module.ispkg]
    return {
        f"{package}.{name}": cls
        for package in packages
        if package not in ("base", "checks", "compat")
        for name, cls in _river_classes(package).items()
        if issubclass(cls, Classifier | Regressor) and not inspect.isabstract(cls)
    }


def _find_in_river(kind: Kind, path: str) -> Factory:
    """Return a data set, or any class that a learner may be made of, such as a drift detector."""
    if kind == "generator":
        classes, name = river_catalogue(kind), path.removeprefix("synth.")
    else:
        package, _, name = path.rpartition(".")
        classes = _river_classes(package)
    if name in classes:
        return classes[name]
    if kind == "learner" and path.startswith("drift."):
        packages = ("drift", "drift.binary")
        detectors = [f"{package}.{cls}" for package in packages for cls in _river_classes(package)]
        raise unknown("River detector", path, detectors)
    what = "River data set" if kind == "generator" else "River learner"
    error = unknown(what, path, _closest_in_river(kind, name) or river_catalogue(kind))
    raise InputError(f"{error} (`streamrules list river` has them all)")


def _closest_in_river(kind: Kind, name: str) -> list[str]:
    """Return the full name of the class whose bare name is most like this one, if any is."""
    paths = {path.rpartition(".")[2].lower(): path for path in river_catalogue(kind)}
    bare_name = name.rpartition(".")[2].lower()
    return [paths[close] for close in difflib.get_close_matches(bare_name, paths, n=1, cutoff=0.7)]


def _river_classes(package: str) -> dict[str, type]:
    try:
        module = importlib.import_module(f"river.{package}")
        return dict(inspect.getmembers(module, inspect.isclass))
    except ImportError:  # It is misspelt, or needs a library that is not installed.
        return {}


@contextlib.contextmanager
def looking_in(folders: tuple[Path, ...]) -> Iterator[None]:
    """Look for the user's modules in these folders, rather than in the working one."""
    token = _FOLDERS.set(folders)
    try:
        yield
    finally:
        _FOLDERS.reset(token)


def _find_in_module(name: str) -> Factory:
    """Return what `module:Class` names. The module need not be installed."""
    path, _, attribute = name.partition(":")
    module = _import_user_module(path)
    try:
        factory: object = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        known = [key for key, member in vars(module).items() if callable(member)]
        raise unknown(f"name in {path}", attribute, known) from None
    if not callable(factory):
        raise InputError(f"{name} is neither a class nor a function")
    return factory


def _import_user_module(path: str) -> ModuleType:
    folders = _FOLDERS.get() or (Path.cwd(),)
    _forget_stale_modules(folders)
    # The folders are searched last, so that a stray file there hides no library.
    sys.path[:] = [folder for folder in sys.path if folder not in _added_to_path]
    _added_to_path[:] = [str(folder) for folder in folders if str(folder) not in sys.path]
    sys.path.extend(_added_to_path)
    importlib.invalidate_caches()
    loaded_before = set(sys.modules)
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        places = " or ".join(map(str, folders))
        raise InputError(
            f"cannot import {path}: no module {error.name!r} is installed, or is in {places}"
        ) from error
    except Exception as error:
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error
    finally:
        for name in set(sys.modules) - loaded_before:
            _remember_source(name, folders)


def _forget_stale_modules(folders: tuple[Path, ...]) -> None:
    """Unload the user's modules if one was edited, or is not in these folders.

    A notebook or a worker outlives an edit, and must not go on with the code from before it.
    """
    if all(
        file.is_file() and file.read_bytes() == source and any(map(file.is_relative_to, folders))
        for file, source in _user_sources.values()
    ):
        return
    for name, (file, _) in _user_sources.items():
        sys.modules.pop(name, None)
        with contextlib.suppress(OSError):  # Byte code goes by the second, which is too coarse.
            Path(importlib.util.cache_from_source(str(file))).unlink()
    _user_sources.clear()


def _remember_source(name: str, folders: tuple[Path, ...]) -> None:
    file = file_of(sys.modules[name])
    if name.partition(".")[0] in OUR_PACKAGES or not any(map(file.is_relative_to, folders)):
        return
    libraries = map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))
    if not any(map(file.is_relative_to, libraries)):
        _user_sources[name] = file, file.read_bytes()


def file_of(module: ModuleType | None) -> Path:
    """Return a module's file, or an empty path if it has none."""
    return Path(getattr(module, "__file__", None) or "")


class Spec(NamedTuple):
    """A plugin's name and arguments. An argument may be a spec, or a list of them."""

    name: str
    arguments: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> Spec:
        """Read `name` or `name:key=value,key=value`. Values are TOML; a bare word is text.

        >>> Spec.parse("idra:bins=5,binning=uniform,features=[age,job]")
        Spec(name='idra', arguments={'bins': 5, 'binning': 'uniform', 'features': ['age', 'job']})
        >>> Spec.parse("my.module:Learner:depth=2")
        Spec(name='my.module:Learner', arguments={'depth': 2})
        """
        if text.startswith(MOA):  # MOA has its own way of writing options.
            return cls(text.strip(), {})
        prefix = RIVER if text.startswith(RIVER) else _module_prefix(text)
        name, _, settings = text.removeprefix(prefix).partition(":")
        table = re.sub(_STRING_OR_WORD, _quote_bare_word, settings)
        if (arguments := _toml_value(f"{{{table}}}") if settings else {}) is None:
            raise InputError(f"cannot read {text!r}; write name:key=value,key=value")
        return cls(prefix + name.strip(), {}).with_arguments(arguments)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Spec:
        """Read a table of a `name`, which may be a whole spec, and arguments."""
        arguments = dict(table)
        return cls.parse(arguments.pop("name")).with_arguments(arguments)

    def with_arguments(self, arguments: Mapping[str, Any]) -> Spec:
        """Return the spec with more arguments. Each table with a `name` among them is a spec."""
        members = _MEMBERS if self.name.startswith(RIVER) or self.name in PARTS else ()
        added = {key: _read_nested(value, key in members) for key, value in arguments.items()}
        return Spec(self.name, {**self.arguments, **added})


def names_a_module(text: str) -> bool:
    """Tell whether text is written like `module:Class`."""
    return bool(_module_prefix(text))


def _module_prefix(text: str) -> str:
    match = re.match(_IN_A_MODULE, text)
    if not match or match[1] in PARTS or any(match[1] in registered(kind) for kind in KINDS):
        return ""
    return f"{match[1]}:"


def _read_nested(value: object, text_is_spec: bool) -> object:
    if isinstance(value, list):
        return [_read_nested(element, text_is_spec) for element in value]
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        return Spec.from_table(value)
    return Spec.parse(value) if text_is_spec and isinstance(value, str) else value


def _toml_value(text: str) -> Any:
    """Read one TOML value, or return None if the text is not one."""
    import tomllib

    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None


def _quote_bare_word(token: re.Match[str]) -> str:
    string, word, equals = token.groups()
    if string or not word.strip() or (not equals and _toml_value(word) is not None):
        return token[0]
    return json.dumps(word.strip(), ensure_ascii=False) + equals


def build(kind: Kind, spec: Spec) -> Any:
    """Make the learner or the stream that a spec names."""
    built = build_part(kind, spec)
    if kind == "learner" and not (hasattr(built, "predict_one") or hasattr(built, "predict")):
        raise InputError(f"{spec.name} is not a classifier or a regressor: it lacks predict_one")
    return built


def build_part(kind: Kind, part: object) -> Any:
    """Make whatever a spec names, even a transformer. Specs among its arguments are made too."""
    if isinstance(part, list):
        return [build_part(kind, element) for element in part]
    if not isinstance(part, Spec):
        return part
    factory = find(kind, part.name)
    check_arguments(factory, part.name, part.arguments)
    try:
        arguments = {key: build_part(kind, value) for key, value in part.arguments.items()}
        return call(factory, arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"{part.name}: {error}") from error


def call(factory: Factory, arguments: Mapping[str, Any]) -> Any:
    """Call with arguments by name, even those like a pipeline's `*steps`."""
    parameters = inspect.signature(factory).parameters.values() if arguments else ()
    starred = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "*")
    keywords = dict(arguments)
    return factory(*keywords.pop(starred, ()), **keywords)


def check_arguments(factory: Factory, name: str, keys: Collection[str]) -> None:
    """Refuse any key that is not an argument of the class or function with this name."""
    parameters = inspect.signature(factory).parameters if keys else {}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in keys:
            if key not in parameters:
                raise unknown(f"{name} argument", key, parameters)


def for_task(part: Any, task: str | None) -> Any:
    """Let a spec such as `scorecard` stand for its regression form, where that is the task."""
    if isinstance(part, list):
        return [for_task(element, task) for element in part]
    if task != "regression" or not isinstance(part, Spec):
        return part
    if part.name.startswith(MOA):
        return part.with_arguments({"task": task})
    name = f"{part.name}_regressor"
    arguments = {key: for_task(value, task) for key, value in part.arguments.items()}
    return Spec(name if name in registered("learner") else part.name, arguments)


def evaluator(
    check_settings: Callable[..., None], measures: tuple[str, ...]
) -> Callable[[_Evaluator], _Evaluator]:
    """Decorate an evaluator, so that a study can check its settings and measures beforehand."""

    def describe(function: _Evaluator) -> _Evaluator:
        vars(function).update(check_settings=check_settings, measures=measures)
        return function

    return describe
