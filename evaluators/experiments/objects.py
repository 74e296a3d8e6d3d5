"""Learners and streams that a study is given as Python objects."""

import copy
import functools
import inspect
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import joblib
from river.base import Base
from river.datasets.base import Dataset

from evaluators.experiments import code
from evaluators.experiments.data import DataFile
from streamrules.errors import InputError
from streamrules.plugins import Spec, check_arguments, seeds
from streamrules.plugins.specs import call

_PLAIN = (str, int, float, type(None))


@runtime_checkable
class Seedable(Protocol):
    """What makes its own copy for each seed: a wrapped object, a data file or a shuffled table."""

    def for_seed(self, seed: int) -> Any: ...


@dataclass(frozen=True)
class ObjectSpec:
    """An object to copy for each cell, or a class or function to call, with other `arguments`."""

    value: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_maker(self) -> bool:
        return inspect.isclass(self.value) or (callable(self.value) and not _is_part(self.value))

    @property
    def maker(self) -> Any:
        return self.value if self.is_maker else type(self.value)

    def for_seed(self, seed: int) -> Any:
        if self.arguments:
            check_arguments(self.maker, Spec(self.maker.__name__, self.arguments))
        arguments = {
            name: seed if seeds.is_the_seed(value) else _fresh(value)
            for name, value in self.arguments.items()
        }
        try:
            if self.is_maker:
                made = self.value(**seeds.seeds_for(self.value, seed) | arguments)
                return reseeded(made, seed)
            made = _rebuilt(self.value, arguments) if arguments else self.value
            return reseeded(_fresh(made), seed, defaults_too=True)
        except (TypeError, ValueError) as error:
            raise InputError(str(error)) from error

    @functools.cached_property
    def fingerprint(self) -> Any:
        return described([self.value, self.arguments])


@dataclass(frozen=True)
class FixedArgument:
    """An argument that is no learner or stream, and that TOML could not have written."""

    value: Any

    def for_seed(self, seed: int) -> Any:
        return self.value

    @functools.cached_property
    def fingerprint(self) -> Any:
        return described(self.value)


_FINGERPRINTED = (ObjectSpec, FixedArgument, DataFile)


def wrap_objects(value: Any) -> Any:
    """Wrap each object among a spec's arguments, so that it is digested once, and never shared."""
    if _is_plain(value) or isinstance(value, _FINGERPRINTED):
        return value
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        return {key: wrap_objects(item) for key, item in value.items()}
    if isinstance(value, list) and not is_rows(value):
        return list(map(wrap_objects, value))
    is_part = is_rows(value) or (_is_part(value) and not inspect.isclass(value))
    return ObjectSpec(value) if is_part else FixedArgument(value)


def is_rows(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, tuple) and isinstance(first[0], dict)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, _PLAIN)


def _is_part(value: Any) -> bool:
    return isinstance(value, Base | Dataset) or hasattr(value, "learn_one")


def _fresh(value: Any) -> Any:
    """Copy a learner, untrained if it can say how. A stream replays, and needs no copy."""
    if inspect.isclass(value):
        return value
    if isinstance(value, Base):
        return value.clone()
    if isinstance(value, list) and any(map(_is_part, value[:1])):
        return list(map(_fresh, value))
    return copy.deepcopy(value) if hasattr(value, "learn_one") else value


def arguments_of(value: Any) -> dict[str, Any] | None:
    """Return the arguments that an object was made with, if it keeps each under its own name."""
    found: dict[str, Any] = {}
    for own in inspect.signature(type(value)).parameters.values():
        if own.kind is own.VAR_KEYWORD:
            found.update(getattr(value, own.name, {}))
        elif not hasattr(value, own.name):
            return None
        else:
            held = getattr(value, own.name)
            named = own.kind is own.VAR_POSITIONAL and isinstance(held, dict)  # A pipeline's steps.
            found[own.name] = list(held.items()) if named else held
    return found | getattr(value, "_given", {})


def _rebuilt(value: Any, changes: Mapping[str, Any]) -> Any:
    if (arguments := arguments_of(value)) is None:
        name = type(value).__name__
        raise InputError(f"a {name} does not keep its arguments; give the class {name} instead")
    return call(type(value), {**arguments, **changes})


def reseeded(value: Any, seed: int, defaults_too: bool = False) -> Any:
    """Rebuild an object with a seed wherever it, or a part of it, has none; or return it as it is.

    With `defaults_too`, a seed that equals its default counts as none.
    """
    if issubclass(type(value), Seedable):
        return value.for_seed(seed)
    if isinstance(value, list | tuple):
        return _each_reseeded(value, seed, defaults_too)
    if inspect.isclass(value) or not (_is_part(value) or hasattr(value, "seed")):
        return value
    held, parameters = arguments_of(value) or {}, inspect.signature(type(value)).parameters
    changes = {
        name: own
        for name, own in seeds.seeds_for(type(value), seed).items()
        if name in held
        and (held[name] is None or (defaults_too and held[name] == parameters[name].default))
    }
    parts = {name: reseeded(part, seed, defaults_too) for name, part in held.items()}
    changes |= {name: part for name, part in parts.items() if part is not held[name]}
    return _rebuilt(value, changes) if changes else value


def _each_reseeded(items: Any, seed: int, defaults_too: bool) -> Any:
    if isinstance(next(iter(items), None), dict):  # A row.
        return items
    done: dict[int, Any] = {}  # A concept that is listed twice must stay one object, to recur.
    for place, item in enumerate(items):
        if id(item) not in done:
            done[id(item)] = reseeded(item, seed + place * seeds.SPACING, defaults_too)
    changed = any(done[id(item)] is not item for item in items)
    return type(items)(done[id(item)] for item in items) if changed else items


def described(value: Any) -> Any:
    """Return plain values that differ whenever what an object does may differ."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, _FINGERPRINTED):
        return value.fingerprint
    if isinstance(value, Mapping):
        return [[described(key), described(item)] for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(described, value))
    if isinstance(value, set | frozenset):
        return sorted(map(described, value), key=repr)
    if inspect.isclass(value) or inspect.isfunction(value):
        return _described_code(value)
    arguments = arguments_of(value) if isinstance(value, Base) else None
    return [
        _described_code(type(value)),
        _content(value) if arguments is None else described(arguments),
    ]


def _described_code(value: Any) -> Any:
    """A function may read any variable, and a notebook's class has no file: neither is reused."""
    if inspect.isfunction(value) and value.__module__.partition(".")[0] != "river":
        return uuid.uuid4().hex
    if "<locals>" in value.__qualname__ or not code.has_source(value):
        return uuid.uuid4().hex
    return [value.__module__, value.__qualname__, code.digest(value)]


def _content(value: Any) -> Any:
    try:
        return joblib.hash(value)
    except Exception:  # Whatever stops it from being pickled.
        return uuid.uuid4().hex
