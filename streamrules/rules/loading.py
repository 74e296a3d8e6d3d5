"""Reading a rule set from its JSON, which a person may have edited."""

import dataclasses
import enum
import functools
import json
import os
import types
import typing
from pathlib import Path
from typing import Any

from streamrules.arguments import is_finite_number
from streamrules.errors import InputError, listing, unknown, warn
from streamrules.logs.recipe import Recipe
from streamrules.rules import checking
from streamrules.rules.combinations import (
    Combination,
    FirstHit,
    MostConfident,
    Nearest,
    OrderedPoints,
    ScaledPoints,
    SumOfPoints,
    Total,
    Vote,
)
from streamrules.rules.conditions import Condition, Operator
from streamrules.rules.export.document import FORMAT, VERSION
from streamrules.rules.rule import Rule
from streamrules.rules.ruleset import RuleSet

_COMBINATIONS = (
    FirstHit,
    Vote,
    MostConfident,
    Nearest,
    SumOfPoints,
    OrderedPoints,
    ScaledPoints,
    Total,
)
_hints = functools.cache(typing.get_type_hints)


def load_rules(path: str | os.PathLike[str]) -> RuleSet:
    """Read the file that `RuleSet.save` or `streamrules freeze` wrote, and check all of it.

    A fault raises an `InputError` that says where it is. Numba is not imported.
    """
    try:
        return parsed_rules(Path(path).read_bytes())
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def parsed_rules(content: bytes) -> RuleSet:
    rules: RuleSet = _built(RuleSet, _document(content), "")
    checking.check(rules)
    return rules


def _document(content: bytes) -> dict[str, Any]:
    if content.startswith(b"PK"):
        raise InputError("this is a model file, not rules; open it with streamrules.load")
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise InputError(f'this is not a file of rules, which has "format": "{FORMAT}"')
    if (version := document.pop("version", None)) not in range(1, VERSION + 1):
        raise InputError(f"its version is {version!r}, but this streamrules reads up to {VERSION}")
    for key in ("rules", "fallback", "classes", "combination"):
        if key not in document:
            raise InputError(f"it has no {key!r}")
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"an object has a key twice, among {listing(found)}")
    return found


def _built(kind: Any, value: Any, place: str) -> Any:
    """Build a value of an annotated type."""
    options = typing.get_args(kind)
    if isinstance(kind, types.UnionType) or kind is Combination:
        return _one_of(options or _COMBINATIONS, value, place)
    if typing.get_origin(kind) is tuple:
        _expect(isinstance(value, list), "a list", value, place)
        return tuple(_built(options[0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if dataclasses.is_dataclass(kind):
        return _object(kind, value, place)
    if isinstance(kind, enum.EnumType):
        if value not in list(Operator):
            raise InputError(f"{place} must be one of {listing(map(str, Operator))}, not {value!r}")
        return Operator(value)
    return _scalar(kind, value, place)


def _scalar(kind: Any, value: Any, place: str) -> Any:
    is_number = is_finite_number(value) and not isinstance(value, bool)
    if kind is float:
        _expect(is_number, "a finite number", value, place)
    elif kind is str:
        _expect(isinstance(value, str), "text", value, place)
    elif kind in (int, bool):
        _expect(
            type(value) is kind, "a whole number" if kind is int else "true or false", value, place
        )
    elif isinstance(value, list) and place.endswith(".value"):
        return tuple(_scalar(Any, item, f"{place}[{i}]") for i, item in enumerate(value))
    else:
        simple = (
            is_number
            or isinstance(value, str | int)
            or (value is None and place.endswith(".value"))
        )
        _expect(simple, "text, a boolean or a finite number", value, place)
    return value


def _one_of(options: Any, value: Any, place: str) -> Any:
    if value is None and type(None) in options:
        return None
    by_name = {
        getattr(option, "__name__", ""): option for option in options if option is not type(None)
    }
    if len(by_name) == 1:
        return _built(next(iter(by_name.values())), value, place)
    _expect(isinstance(value, dict), "an object", value, place)
    if not isinstance(name := value.get("type"), str) or name not in by_name:
        raise InputError(f"{place}: {unknown('type', name, by_name)}")
    return _built(by_name[name], {k: v for k, v in value.items() if k != "type"}, place)


def _object(kind: Any, value: Any, place: str) -> Any:
    _expect(isinstance(value, dict), "an object", value, place)
    hints, given = _hints(kind), dict(value)
    text = given.pop("text", None) if kind is Rule else None
    for key in given.keys() - hints.keys():
        raise InputError(f"{place or 'at the top'}: {unknown('key', key, hints)}")
    for field in dataclasses.fields(kind):
        if (
            field.name not in given
            and field.default is field.default_factory is dataclasses.MISSING
        ):
            raise InputError(f"{place} has no {field.name!r}")
    if kind is Recipe:  # A null says that an option was not given.
        given = {key: own for key, own in given.items() if own is not None}
    built = kind(**{k: _built(hints[k], v, f"{place}.{k}".lstrip(".")) for k, v in given.items()})
    if kind is Condition:
        checking.check_condition(built, place)
    if text is not None and text != str(built):
        warn(f"{place} says {text!r} in its text, but what counts is {str(built)!r}")
    return built


def _expect(holds: bool, what: str, value: Any, place: str) -> None:
    if not holds:
        raise InputError(f"{place} must be {what}, not {json.dumps(value)[:60]}")
