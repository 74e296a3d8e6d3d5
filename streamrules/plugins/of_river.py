"""River's learners and data sets, by name."""

import difflib
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from streamrules.errors import InputError, unknown
from streamrules.plugins.specs import Kind


def find(kind: Kind, path: str) -> Callable[..., Any]:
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
