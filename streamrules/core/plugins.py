"""Finding learners, generators and evaluators by name, and building them from text."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any, Literal, NamedTuple, TypeVar

from streamrules.errors import InputError, unknown

Kind = Literal["learner", "generator", "evaluator"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

RIVER = "river:"
_SEED_SPACING = 1_000_003  # Or two generators of one plugin would draw the same numbers.
_TOKEN = re.compile(r"""("(?:\\.|[^"\\])*"|'[^']*')|([^,=\[\]{}"']+)(=?)""")


class Spec(NamedTuple):
    """A plugin's name and arguments."""

    name: str
    arguments: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> Spec:
        """Read `name` or `name:key=value,key=value`. Values are TOML; a bare word is text.

        >>> Spec.parse("idra:bins=5,binning=uniform,features=[age,job]")
        Spec(name='idra', arguments={'bins': 5, 'binning': 'uniform', 'features': ['age', 'job']})
        """
        prefix = RIVER if text.startswith(RIVER) else ""
        name, _, settings = text.removeprefix(prefix).partition(":")
        try:
            arguments = tomllib.loads(f"table = {{{_TOKEN.sub(_quoted, settings)}}}")["table"]
        except tomllib.TOMLDecodeError:
            raise InputError(f"cannot read {text!r}; write name:key=value,key=value") from None
        return cls(prefix + name.strip(), arguments)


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


@functools.cache
def registered(kind: Kind) -> dict[str, metadata.EntryPoint]:
    points = metadata.entry_points(group=f"streamrules.{kind}s")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def find(kind: Kind, name: str) -> Callable[..., Any]:
    """Return the class or function with this name."""
    if name.startswith(RIVER) and kind != "evaluator":
        return _river_class(kind, name.removeprefix(RIVER))
    if name not in registered(kind):
        raise unknown(kind, name, registered(kind))
    plugin: Callable[..., Any] = registered(kind)[name].load()
    return plugin


def build(kind: Kind, spec: Spec) -> Any:
    factory = find(kind, spec.name)
    check_arguments(factory, spec)
    try:
        return factory(**{key: _built(kind, value) for key, value in spec.arguments.items()})
    except (TypeError, ValueError) as error:
        raise InputError(f"{spec.name}: {error}") from error


def _built(kind: Kind, value: Any) -> Any:
    if isinstance(value, Spec):
        return build(kind, value)
    return [_built(kind, item) for item in value] if isinstance(value, list) else value


def nested(value: Any) -> Any:
    """Turn each table with a `name`, among a learner's arguments, into the spec of a learner."""
    if isinstance(value, list):
        return [nested(item) for item in value]
    if not (isinstance(value, dict) and isinstance(value.get("name"), str)):
        return value
    return Spec(value["name"], {key: nested(item) for key, item in value.items() if key != "name"})


def for_task(spec: Spec, task: str | None) -> Spec:
    """Let a name such as `scorecard` stand for its regression form, where that is the task."""
    name = f"{spec.name}_regressor"
    return (
        spec._replace(name=name) if task == "regression" and name in registered("learner") else spec
    )


def seeded(kind: Kind, spec: Spec, seed: int) -> Spec:
    """Give a plugin a seed for each argument that takes one, such as `seed_model`, and has none."""
    names = [name for name in inspect.signature(find(kind, spec.name)).parameters if _is_seed(name)]
    seeds = {name: seed + place * _SEED_SPACING for place, name in enumerate(names)}
    given = {key: _seeded_within(kind, value, seed) for key, value in spec.arguments.items()}
    return Spec(spec.name, {**seeds, **given})


def _seeded_within(kind: Kind, value: Any, seed: int) -> Any:
    if isinstance(value, Spec):
        return seeded(kind, value, seed)
    if isinstance(value, list):
        return [
            _seeded_within(kind, item, seed + i * _SEED_SPACING) for i, item in enumerate(value)
        ]
    return value


def _is_seed(name: str) -> bool:
    return name == "random_state" or "seed" in name.split("_")


def evaluator(
    check_settings: Callable[..., None], measures: tuple[str, ...]
) -> Callable[[_Function], _Function]:
    """Give an evaluator the two attributes against which experiment files are checked."""

    def describe(function: Any) -> Any:
        function.check_settings, function.measures = check_settings, measures
        return function

    return describe


def check_arguments(function: Callable[..., Any], spec: Spec) -> None:
    parameters = inspect.signature(function).parameters
    if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        for key in spec.arguments:
            if key not in parameters:
                raise unknown(f"{spec.name} argument", key, parameters)


def _river_class(kind: Kind, path: str) -> Callable[..., Any]:
    from river import base, datasets

    wanted: Any
    if kind == "generator":
        modules, wanted = [datasets.synth, datasets], datasets.base.Dataset
        name = path.removeprefix("synth.")
    else:
        package, _, name = path.rpartition(".")
        try:
            modules = [importlib.import_module(f"river.{package}")]
            wanted = base.Classifier, base.Regressor
        except ImportError:
            raise InputError(
                f"unknown River learner {path!r}; write it like river:tree.HoeffdingTreeClassifier"
            ) from None
    classes = {
        key: value
        for module in modules
        for key, value in inspect.getmembers(module, inspect.isclass)
        if issubclass(value, wanted)
    }
    if name not in classes:
        raise unknown("River data set" if kind == "generator" else "River learner", name, classes)
    return classes[name]
