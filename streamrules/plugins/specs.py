"""Specs, such as `idra:bins=5`: reading them, and building what they name."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from streamrules.errors import InputError, unknown
from streamrules.plugins.finding import KINDS, MOA, PARTS, RIVER, Factory, Kind, find, registered

_Evaluator = TypeVar("_Evaluator", bound=Factory)
_IN_A_MODULE = r"((?!\d)[\w.]+):(?!\d)[\w.]+(?=:|$)"
_STRING_OR_WORD = r"""("(?:\\.|[^"\\])*"|'[^']*')|([^,=\[\]{}"']+)(=?)"""
_MEMBERS = ("steps", "model", "models", "classifier", "regressor", "meta_classifier")
"""The arguments of River's classes that hold learners, so that text in them is a spec."""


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

    def walk(self) -> Iterator[object]:
        """Yield this spec, and every spec and plain value among its arguments, at any depth."""
        yield self
        unread = list(self.arguments.values())
        while unread:
            value = unread.pop(0)
            if isinstance(value, list):
                unread += value
            else:
                yield from value.walk() if isinstance(value, Spec) else [value]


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
    """Make whatever a spec names, such as a transformer, with the specs among its arguments."""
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


def for_task(spec: Spec, task: str | None) -> Spec:
    """Let a name such as `scorecard` stand for its regression form, where that is the task."""
    if task != "regression":
        return spec
    if spec.name.startswith(MOA):
        return spec.with_arguments({"task": task})
    name = f"{spec.name}_regressor"
    arguments = {key: _argument_for_task(value, task) for key, value in spec.arguments.items()}
    return Spec(name if name in registered("learner") else spec.name, arguments)


def _argument_for_task(value: object, task: str) -> object:
    if isinstance(value, list):
        return [_argument_for_task(element, task) for element in value]
    return for_task(value, task) if isinstance(value, Spec) else value


def evaluator(
    check_settings: Callable[..., None], measures: tuple[str, ...]
) -> Callable[[_Evaluator], _Evaluator]:
    """Give an evaluator the two attributes against which a study's plan is checked."""

    def describe(function: _Evaluator) -> _Evaluator:
        vars(function).update(check_settings=check_settings, measures=measures)
        return function

    return describe
