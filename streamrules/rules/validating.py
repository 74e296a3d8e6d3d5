"""Turning parsed JSON into a `RuleSet` with pydantic, by the types of our dataclasses' fields.

Nothing is converted. Even a whole number in a field of floats stays whole, since a card that is
saved again must keep its bytes, and so its fingerprint.
"""

import dataclasses
import functools
import json
import operator
from typing import Annotated, Any, NotRequired, get_args, get_origin, get_type_hints

import pydantic
from pydantic import AfterValidator, BeforeValidator, Discriminator, PlainValidator, Tag
from typing_extensions import TypedDict

from streamrules.arguments import is_finite_number
from streamrules.errors import InputError, listing, unknown
from streamrules.logs.recipe import Recipe
from streamrules.rules.combinations import AnyCombination, Combination
from streamrules.rules.rule import Condition, Operator, Rule
from streamrules.rules.ruleset import RuleSet

_EXPECTED = {
    "bool_type": "true or false",
    "dict_type": "an object",
    "int_type": "a whole number",
    "list_type": "a list",
    "string_type": "text",
}
"""What a value should have been, for each type of pydantic's errors."""


def validated(document: dict[str, Any]) -> RuleSet:
    """Build a rule set from its fields, or raise an `InputError` that names the first fault."""
    try:
        return _adapter().validate_python(document, strict=True)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    # A path also names the class that was chosen in each union. Only classes have capitals.
    steps = [step for step in fault["loc"] if not str(step)[0].isupper()]
    if fault["type"] == "missing":
        raise InputError(f"{_place(steps[:-1])} has no {steps[-1]!r}")
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        raise InputError(f"{_place(steps)}: {cause}")
    expected, given = _EXPECTED.get(fault["type"], cause), json.dumps(fault["input"])[:60]
    raise InputError(f"{_place(steps)} must be {expected}, not {given}")


def _place(steps: list[int | str]) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return path.removeprefix(".") or "at the top"


@functools.cache
def _adapter() -> pydantic.TypeAdapter[RuleSet]:
    return pydantic.TypeAdapter(_in_json(RuleSet))


@functools.cache
def _in_json(hint: Any) -> Any:
    """Return the annotation by which pydantic reads a field of this type from parsed JSON."""
    options = get_args(AnyCombination if hint is Combination else hint)
    if get_origin(hint) is tuple:
        return Annotated[list[_in_json(options[0])], AfterValidator(tuple)]  # type: ignore[misc]
    if type(None) in options:
        others = [option for option in options if option is not type(None)]
        return _in_json(functools.reduce(operator.or_, others)) | None
    if options and all(map(dataclasses.is_dataclass, options)):
        return _one_of({kind.__name__: kind for kind in options})
    if dataclasses.is_dataclass(hint):
        return _object(hint, comment="text" if hint is Rule else None)
    if hint in (str, int, bool):
        return hint
    return Annotated[Any, PlainValidator(lambda given: _simple_value(hint, given))]


def _object(kind: Any, comment: str | None) -> Any:
    """Return the annotation of an object with a dataclass's fields, and perhaps a `comment` key."""
    hints = get_type_hints(kind)
    fields = {}
    for field in dataclasses.fields(kind):
        annotation = _in_json(hints[field.name])
        if kind is Condition and field.name == "value":
            annotation = _condition_value()
        is_required = field.default is field.default_factory is dataclasses.MISSING
        fields[field.name] = annotation if is_required else NotRequired[annotation]

    def known_keys(given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in fields and key != comment:
                raise unknown("key", key, fields)
        if kind is Recipe and isinstance(given, dict):  # A null is an option that was not given.
            return {key: option for key, option in given.items() if option is not None}
        return given

    shape = TypedDict(kind.__name__, fields)  # type: ignore[misc]
    return Annotated[shape, BeforeValidator(known_keys), AfterValidator(lambda read: kind(**read))]


def _one_of(kinds: dict[str, type]) -> Any:
    """Return the annotation of an object whose key `type` names one of these dataclasses."""

    def known_type(given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError("an object")
        if not isinstance(name := given.get("type"), str) or name not in kinds:
            raise unknown("type", name, kinds)
        return given

    tagged = [Annotated[_object(kind, comment="type"), Tag(name)] for name, kind in kinds.items()]
    union = functools.reduce(operator.or_, tagged)
    return Annotated[union, Discriminator(lambda given: given["type"]), BeforeValidator(known_type)]


def _condition_value() -> Any:
    """Return the annotation of what a condition compares with: nothing, a value or a list."""
    one = Annotated[_in_json(Any) | None, Tag("One")]  # type: ignore[valid-type]
    many = Annotated[_in_json(tuple[Any, ...]), Tag("Many")]  # type: ignore[valid-type]
    by_shape = Discriminator(lambda given: "Many" if isinstance(given, list) else "One")
    return Annotated[one | many, by_shape]


def _simple_value(hint: Any, given: Any) -> object:
    """Accept an operator, a number, or else a class, a category or a feature's name."""
    if hint is Operator:
        if given not in list(Operator):
            raise ValueError(f"one of {listing(map(str, Operator))}")
        return Operator(given)
    if hint is float and (isinstance(given, bool) or not is_finite_number(given)):
        raise ValueError("a finite number")
    if not (isinstance(given, str | int) or is_finite_number(given)):
        raise ValueError("text, a boolean or a finite number")
    return given
