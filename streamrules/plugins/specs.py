"""Specs: a plugin's name and arguments, as users write them."""

from __future__ import annotations

import inspect
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from streamrules.errors import InputError, unknown
from streamrules.plugins.finding import KINDS, MOA, PARTS, RIVER, Kind, find, registered

_IN_A_MODULE = re.compile(r"((?!\d)[\w.]+):(?!\d)[\w.]+(?=:|$)")
_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|([^,=\[\]{}"']+)(=?)""")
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
        try:
            arguments = tomllib.loads(f"table = {{{_TOKEN.sub(_quoted, settings)}}}")["table"]
        except tomllib.TOMLDecodeError:
            raise InputError(f"cannot read {text!r}; write name:key=value,key=value") from None
        return cls(prefix + name.strip(), {}).given(arguments)

    @classmethod
    def of(cls, table: Mapping[str, Any]) -> Spec:
        """Read a table of a `name`, which may be a whole spec, and arguments."""
        return cls.parse(table["name"]).given({k: v for k, v in table.items() if k != "name"})

    def given(self, arguments: Mapping[str, Any]) -> Spec:
        """Return the spec with more arguments. Each table with a `name` among them is a spec."""
        of_river = self.name.startswith(RIVER) or self.name in PARTS
        added = {k: _nested(v, of_river and k in _MEMBERS) for k, v in arguments.items()}
        return Spec(self.name, {**self.arguments, **added})

    def within(self) -> Iterator[Any]:
        """Yield this spec, and every spec and plain value among its arguments, at any depth."""
        yield self
        unread = list(self.arguments.values())
        while unread:
            value = unread.pop(0)
            if isinstance(value, list):
                unread += value
            else:
                yield from value.within() if isinstance(value, Spec) else [value]


def names_a_module(text: str) -> bool:
    """Tell whether text is written like `module:Class`."""
    return bool(_module_prefix(text))


def _is_known(name: str) -> bool:
    return name in PARTS or any(name in registered(kind) for kind in KINDS)


def _module_prefix(text: str) -> str:
    found = _IN_A_MODULE.match(text)
    return f"{found[1]}:" if found and not _is_known(found[1]) else ""


def _nested(value: Any, text_is_spec: bool) -> Any:
    if isinstance(value, list):
        return [_nested(item, text_is_spec) for item in value]
    if isinstance(value, dict) and isinstance(value.get("name"), str):
        return Spec.of(value)
    return Spec.parse(value) if text_is_spec and isinstance(value, str) else value


def _quoted(token: re.Match[str]) -> str:
    string, word, equals = token.groups()
    if string or not word.strip():
        return token[0]
    if not equals:
        try:
            tomllib.loads(f"value = {word}")
        except tomllib.TOMLDecodeError:
            pass
        else:
            return token[0]
    return json.dumps(word.strip(), ensure_ascii=False) + equals


_Function = TypeVar("_Function", bound=Callable[..., Any])


def build(kind: Kind, spec: Spec) -> Any:
    built = build_part(kind, spec)
    if kind == "learner" and not (hasattr(built, "predict_one") or hasattr(built, "predict")):
        raise InputError(f"{spec.name} is not a classifier or a regressor: it lacks predict_one")
    return built


def build_part(kind: Kind, value: Any) -> Any:
    """Make whatever a spec names, such as a transformer, with the specs among its arguments."""
    if isinstance(value, list):
        return [build_part(kind, item) for item in value]
    if not isinstance(value, Spec):
        return value
    factory = find(kind, value.name)
    check_arguments(factory, value)
    try:
        return call(factory, {key: build_part(kind, own) for key, own in value.arguments.items()})
    except (TypeError, ValueError) as error:
        raise InputError(f"{value.name}: {error}") from error


def call(factory: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Call with arguments by name, even those like a pipeline's `*steps`."""
    parameters = inspect.signature(factory).parameters.values() if arguments else ()
    starred = {p.name for p in parameters if p.kind is p.VAR_POSITIONAL}
    positional = [item for name in starred for item in arguments.get(name, ())]
    return factory(*positional, **{k: v for k, v in arguments.items() if k not in starred})


def for_task(spec: Spec, task: str | None) -> Spec:
    """Let a name such as `scorecard` stand for its regression form, where that is the task."""
    if task != "regression":
        return spec
    if spec.name.startswith(MOA):
        return spec.given({"task": task})
    name = f"{spec.name}_regressor"
    inner = {key: _for_task(value, task) for key, value in spec.arguments.items()}
    return Spec(name if name in registered("learner") else spec.name, inner)


def _for_task(value: Any, task: str) -> Any:
    if isinstance(value, list):
        return [_for_task(item, task) for item in value]
    return for_task(value, task) if isinstance(value, Spec) else value


def evaluator(
    check_settings: Callable[..., None], measures: tuple[str, ...]
) -> Callable[[_Function], _Function]:
    """Give an evaluator the two attributes against which experiment files are checked."""

    def describe(function: Any) -> Any:
        function.check_settings, function.measures = check_settings, measures
        return function

    return describe


def check_arguments(function: Callable[..., Any], spec: Spec) -> None:
    parameters = inspect.signature(function).parameters if spec.arguments else {}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in spec.arguments:
            if key not in parameters:
                raise unknown(f"{spec.name} argument", key, parameters)
