"""Specs: a plugin's name and arguments, as users write them."""

from __future__ import annotations

import functools
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any, Literal, NamedTuple

from streamrules.errors import InputError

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
