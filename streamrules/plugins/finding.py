"""The class or function behind a name."""

import contextlib
import contextvars
import difflib
import functools
import importlib
import importlib.util
import inspect
import pkgutil
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from streamrules.errors import InputError, unknown

Kind = Literal["learner", "generator", "evaluator"]
KINDS: tuple[Kind, ...] = ("learner", "generator", "evaluator")
PARTS = {
    "pipeline": "river.compose:Pipeline",
    "discretizer": "streamrules:Discretizer",
    "watched": "streamrules:Watched",
}
"""Names for what learners are put together from."""


@functools.cache
def registered(kind: Kind) -> dict[str, metadata.EntryPoint]:
    points = metadata.entry_points(group=f"streamrules.{kind}s")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


RIVER, MOA = "river:", "moa:"

ELSEWHERE = {
    "learner": "River's learners are named like river:tree.HoeffdingTreeClassifier, MOA's like "
    "moa:trees.HoeffdingTree, and your own like module:Class",
    "generator": "River's data sets are named like river:Phishing, and your own like module:Class",
    "evaluator": "your own evaluator is named like module:function",
}
"""How to name what is not installed as a plugin."""


def find(kind: Kind, name: str) -> Callable[..., Any]:
    """Return the class or function with this name."""
    plugin: Callable[..., Any]
    if name in registered(kind):
        plugin = registered(kind)[name].load()
    elif name in PARTS and kind == "learner":
        plugin = pkgutil.resolve_name(PARTS[name])
    elif name.startswith(RIVER) and kind != "evaluator":
        plugin = _find_in_river(kind, name.removeprefix(RIVER))
    elif name.startswith(MOA) and kind == "learner":
        factory = pkgutil.resolve_name("streamrules.wrappers.moa.estimators:learner")
        plugin = functools.partial(factory, name.removeprefix(MOA))
    elif ":" in name and not name.startswith((RIVER, MOA)):
        plugin = _find_in_module(name)
    else:
        raise InputError(f"{unknown(kind, name, registered(kind))} ({elsewhere(kind, name)})")
    return plugin


def elsewhere(kind: Kind, name: str) -> str:
    """Say where else to look for a name, with any close match among River's."""
    if kind == "evaluator":
        return ELSEWHERE[kind]
    close = []
    if not difflib.get_close_matches(name, registered(kind), cutoff=0.7):
        close = close_to(kind, name)
    match = f"River has {RIVER}{close[0]}; " if close else ""
    return f"{match}{ELSEWHERE[kind]}; `streamrules list river` has River's"


def _find_in_river(kind: Kind, path: str) -> Callable[..., Any]:
    """Return a data set, or any class that a learner may be made of, such as a drift detector."""
    if kind == "generator":
        classes, name = data_sets(), path.removeprefix("synth.")
    else:
        package, _, name = path.rpartition(".")
        classes = _classes_in(package)
    if name in classes:
        return classes[name]
    if kind == "learner" and path.startswith("drift."):
        known = [f"{own}.{n}" for own in ("drift", "drift.binary") for n in _classes_in(own)]
        raise unknown("River detector", path, known)
    what = "River data set" if kind == "generator" else "River learner"
    error = unknown(what, path, close_to(kind, name) or catalogue(kind))
    raise InputError(f"{error} (`streamrules list river` has them all)")


def catalogue(kind: Kind) -> dict[str, Any]:
    return data_sets() if kind == "generator" else learners()


def close_to(kind: Kind, name: str) -> list[str]:
    """Return the full name of the class whose own name is most like this one, if any is."""
    paths = {path.rpartition(".")[2].lower(): path for path in catalogue(kind)}
    last = name.rpartition(".")[2].lower()
    return [paths[close] for close in difflib.get_close_matches(last, paths, n=1, cutoff=0.7)]


def data_sets() -> dict[str, type]:
    from river.datasets.base import Dataset

    classes = _classes_in("datasets.synth") | _classes_in("datasets")
    return {name: own for name, own in classes.items() if issubclass(own, Dataset)}


def learners() -> dict[str, Any]:
    import river
    from river import base

    packages = [found.name for found in pkgutil.iter_modules(river.__path__) if found.ispkg]
    return {
        f"{package}.{name}": own
        for package in packages
        if package not in ("base", "checks", "compat")
        for name, own in _classes_in(package).items()
        if issubclass(own, base.Classifier | base.Regressor) and not inspect.isabstract(own)
    }


def _classes_in(package: str) -> dict[str, type]:
    try:
        return dict(
            inspect.getmembers(importlib.import_module(f"river.{package}"), inspect.isclass)
        )
    except ImportError:  # It is misspelt, or needs a library that is not installed.
        return {}


OWN_PACKAGES = ("streamrules", "generators", "evaluators")
_FOLDERS: contextvars.ContextVar[tuple[Path, ...]] = contextvars.ContextVar("folders", default=())
_imported: dict[str, tuple[Path, bytes]] = {}
"""The file and the source of each module that was found only by looking in those folders."""
_added: list[str] = []


@contextlib.contextmanager
def looking_in(folders: tuple[Path, ...]) -> Iterator[None]:
    """Look for modules in these folders, rather than in the working one."""
    token = _FOLDERS.set(folders)
    try:
        yield
    finally:
        _FOLDERS.reset(token)


def _find_in_module(name: str) -> Callable[..., Any]:
    path, _, attribute = name.partition(":")
    module = _import(path)
    try:
        found: Callable[..., Any] = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        known = [own for own, value in vars(module).items() if callable(value)]
        raise unknown(f"name in {path}", attribute, known) from None
    if not callable(found):
        raise InputError(f"{name} is neither a class nor a function")
    return found


def is_installed(file: Path) -> bool:
    return any(file.is_relative_to(sysconfig.get_path(n)) for n in ("stdlib", "purelib", "platlib"))


def _import(path: str) -> Any:
    folders = _FOLDERS.get() or (Path.cwd(),)
    _search_in(folders)
    before = set(sys.modules)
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
        for name in set(sys.modules) - before:
            _remember(name, folders)


def _search_in(folders: tuple[Path, ...]) -> None:
    """Search these folders last, so that a stray file there hides no library.

    A notebook or a worker outlives an edit, and must not go on with the code from before it.
    """
    wanted = list(map(str, folders))
    edited = any(not f.is_file() or f.read_bytes() != source for f, source in _imported.values())
    if edited or not all(any(map(f.is_relative_to, folders)) for f, _ in _imported.values()):
        for name in _imported:
            sys.modules.pop(name, None)
        for file, _ in _imported.values():  # Byte code goes by the second, which is too coarse.
            with contextlib.suppress(OSError):
                Path(importlib.util.cache_from_source(str(file))).unlink()
        _imported.clear()
    sys.path[:] = [folder for folder in sys.path if folder not in _added]
    _added[:] = [folder for folder in wanted if folder not in sys.path]
    sys.path.extend(_added)
    importlib.invalidate_caches()


def _remember(name: str, folders: tuple[Path, ...]) -> None:
    file = Path(getattr(sys.modules[name], "__file__", None) or "")
    ours = name.partition(".")[0] in OWN_PACKAGES
    if any(map(file.is_relative_to, folders)) and not (ours or is_installed(file)):
        _imported[name] = file, file.read_bytes()
