"""Turning parsed JSON into a rule set or a design, by the types of our dataclasses' fields.

It uses pydantic's core directly, which imports several times faster than the rest of pydantic.
Nothing is converted. Even a whole number in a field of floats stays whole, since a card that is
saved again must keep its bytes, and so its fingerprint.
"""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_origin, get_type_hints

from pydantic_core import CoreSchema, SchemaValidator, ValidationError, core_schema

from streamrules.arguments import is_finite_number
from streamrules.errors import InputError, listing, unknown
from streamrules.logs.recipe import Recipe
from streamrules.rules.combinations import AnyCombination, Combination
from streamrules.rules.rule import Condition, Operator, Rule

_EXPECTED = {
    "bool_type": "true or false",
    "dict_type": "an object",
    "int_type": "a whole number",
    "string_type": "text",
    "tuple_type": "a list",
}
"""What a value should have been, by pydantic's type of error. Our own `ValueError`s say it too."""


def validated(document: object, kind: type) -> Any:
    """Build a dataclass from its fields, or raise an `InputError` that names the first fault."""
    try:
        return _validator(kind).validate_python(document)
    except ValidationError as error:
        fault = error.errors()[0]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
    place, cause = path.removeprefix(".") or "at the top", fault.get("ctx", {}).get("error")
    if fault["type"] == "missing":
        holder, _, key = place.rpartition(".")
        raise InputError(f"{holder or 'it'} has no {key!r}")
    if isinstance(cause, InputError):
        raise InputError(f"{place}: {cause}")
    expected, given = _EXPECTED.get(fault["type"], cause), json.dumps(fault["input"])[:60]
    raise InputError(f"{place} must be {expected}, not {given}")


@functools.cache
def _validator(hint: Any) -> SchemaValidator:
    return SchemaValidator(_schema(hint))


def _schema(hint: Any) -> CoreSchema:
    """Return how pydantic reads a field of this type from parsed JSON."""
    options = get_args(AnyCombination if hint is Combination else hint)
    if get_origin(hint) is tuple:
        return core_schema.tuple_schema([_schema(options[0])], variadic_item_index=0)
    if get_origin(hint) is Mapping:
        return core_schema.dict_schema(values_schema=_schema(options[1]))
    if options[1:] == (type(None),):
        return core_schema.nullable_schema(_schema(options[0]))
    if options:
        return _read_by(_one_of, {kind.__name__: kind for kind in options})
    if dataclasses.is_dataclass(hint):
        return _dataclass_schema(hint)
    if hint in (str, int, bool):
        return {"type": hint.__name__, "strict": True}
    return _read_by(_simple_value, hint)


def _read_by(function: Callable[..., object], *arguments: object) -> CoreSchema:
    return core_schema.no_info_plain_validator_function(functools.partial(function, *arguments))


def _dataclass_schema(kind: Any) -> CoreSchema:
    """Return how pydantic makes a dataclass from an object with its fields."""
    hints, fields = get_type_hints(kind), {}
    for field in (field for field in dataclasses.fields(kind) if "key" not in field.metadata):
        is_required = field.default is field.default_factory is dataclasses.MISSING
        schema = _schema(hints[field.name])
        fields[field.name] = core_schema.typed_dict_field(schema, required=is_required)
    if kind is Condition:
        fields["value"]["schema"] = core_schema.nullable_schema(_read_by(_value_or_list))
    if "when" in fields:  # A design writes each condition as a list.
        condition = core_schema.tuple_schema([_read_by(_value_or_list)], variadic_item_index=0)
        fields["when"]["schema"] = core_schema.tuple_schema([condition], variadic_item_index=0)

    def build(given: Any, read_fields: core_schema.ValidatorFunctionWrapHandler) -> object:
        for key in given if isinstance(given, dict) else ():
            if key not in fields and (kind, key) != (Rule, "text"):
                raise unknown("key", key, fields)
        if kind is Recipe and isinstance(given, dict):  # A null is an option that was not given.
            given = {key: option for key, option in given.items() if option is not None}
        return kind(**read_fields(given))

    return core_schema.no_info_wrap_validator_function(build, core_schema.typed_dict_schema(fields))


def _one_of(kinds: dict[str, type], given: object) -> object:
    """Build the dataclass that an object names by its key `type`."""
    if not isinstance(given, dict):
        raise ValueError("an object")
    if not isinstance(name := given.pop("type", None), str) or name not in kinds:
        raise unknown("type", name, kinds)
    return _validator(kinds[name]).validate_python(given)


def _value_or_list(given: object) -> object:
    return _validator(tuple[Any, ...] if isinstance(given, list) else Any).validate_python(given)


def _simple_value(hint: object, given: Any) -> object:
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
