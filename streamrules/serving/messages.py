"""The messages that callers send. These types both check each one and describe it in OpenAPI.

Only a message's shape is checked here. Its cells, label and time are for the model to judge.
"""

import contextlib
import csv
import functools
import io
from typing import Annotated, Any, NotRequired

import pydantic
from pydantic import AfterValidator, Field, InstanceOf, SkipValidation
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from streamrules.data.block import checked_weights
from streamrules.errors import InputError, listing, unknown
from streamrules.logs.recipe import Recipe
from streamrules.readers.formats.delimited import likeliest_separator
from streamrules.serving.refusals import NO_LABEL, Blame, FieldError

_LONGEST_LIST, _LONGEST_ID, _LONGEST_NOTE = 10_000, 256, 2000
_LONGEST_NAME = 100
_NO_CONTENT = 'a message must be an object with "x", "y" or both'
_WRONG_TYPE = {"id": "an id must be text or a whole number", "w": "a weight must be a number"}
_STRICT = pydantic.ConfigDict(strict=True, extra="forbid")

# Checked as a plain dict, each row would be copied.
_Cells = Annotated[InstanceOf[dict[str, str | float | bool | None]], Field(description="By name.")]
_Id = Annotated[str, Field(max_length=_LONGEST_ID)] | int
_Label = SkipValidation[str | float | bool]
_Time = Annotated[SkipValidation[str | float], Field(description="When the label became known.")]


@pydantic.with_config(_STRICT)
class Question(TypedDict):
    """A row to answer, in which an absent feature is missing. With an id it waits for its label."""

    id: NotRequired[_Id]
    x: _Cells


@pydantic.with_config(_STRICT)
class Outcome(TypedDict):
    """The label of a row that has been asked."""

    id: _Id
    y: _Label
    time: NotRequired[_Time]


@pydantic.with_config(_STRICT)
class Message(TypedDict, total=False):
    """A line of `live`: a row, a label or both. It has the fields of all the other messages."""

    id: str | int
    x: _Cells
    y: _Label
    w: Annotated[int | float, Field(description="A weight.", json_schema_extra={"minimum": 0})]
    time: _Time


@pydantic.with_config(pydantic.ConfigDict(**_STRICT, json_schema_extra={"required": ["y"]}))
class LearnRequest(Message):
    """A label to learn, with the id of a waiting row or with a row of its own."""

    id: NotRequired[_Id]


class Approval(TypedDict):
    """The reason for approving or rejecting a version, which must not be blank."""

    note: Annotated[str, Field(max_length=_LONGEST_NOTE, pattern=r"[^\s\x1c-\x1f]")]


class Acknowledgement(Approval):
    """The alert that has been looked into, as `findings` in `/status` has it, and what was seen."""

    kind: str
    feature: NotRequired[str | None]


def checked(messages: list[Any], shape: type) -> list[Message]:
    """Return the messages if all have this shape, or else refuse the first that has not."""
    if len(messages) > _LONGEST_LIST:
        raise FieldError("", f"a list may have up to {_LONGEST_LIST:,} items", 413)
    try:
        return _list_adapter(shape).validate_python(messages)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        place = int(fault["loc"][0])
        raise FieldError(*_reworded(fault, messages[place], shape), place=place) from None


def schema_of(shape: type, or_list: bool = False) -> dict[str, Any]:
    """Return the JSON Schema of one message, or of a body that may also have a list of them."""
    one = pydantic.TypeAdapter[object](shape).json_schema()
    many = {"type": "array", "items": one, "maxItems": _LONGEST_LIST}
    return {"anyOf": [one, many]} if or_list else one


@functools.cache
def _list_adapter(shape: Any) -> pydantic.TypeAdapter[list[Message]]:
    if shape in (LearnRequest, Message):
        shape = Annotated[shape, AfterValidator(_check_together)]
    return pydantic.TypeAdapter(Annotated[list[shape], Field(fail_fast=True)])


def _check_together(message: Message) -> Message:
    """Check what the type of no single field can say."""
    if "x" not in message and "y" not in message:
        raise FieldError("x", _NO_CONTENT)
    if "time" in message and message.get("y") is None:
        raise FieldError("time", 'this is the time of the label "y"; that of a row goes in "x"')
    if "w" in message:
        if message.get("y") is None:
            raise FieldError("w", 'a weight goes on the line that has the label "y"')
        with Blame("w"):
            checked_weights([message["w"]])
    return message


def _reworded(fault: ErrorDetails, message: Any, shape: type) -> tuple[str, object]:
    """Return the field that pydantic found at fault, and the cause in the service's own words."""
    if not isinstance(message, dict) or message.keys().isdisjoint({"x", "y"}):
        return "x", _NO_CONTENT
    if strange := [key for key in message if key not in shape.__annotations__]:
        return strange[0], unknown("key", strange[0], shape.__annotations__)
    if fault["type"] == "value_error":  # It is from `_check_together`.
        return fault["ctx"]["error"].field, fault["ctx"]["error"]
    if fault["type"] == "string_too_long":
        return "id", f"an id may have up to {_LONGEST_ID} characters"
    if (field := str(fault["loc"][1])) == "x":
        return field, f"a row must be a dict of features, not {type(message['x']).__name__}"
    return field, _WRONG_TYPE[field]


def note_in(approval: object) -> str:
    """Return the note of an approval, which must have one."""
    with contextlib.suppress(pydantic.ValidationError):
        return pydantic.TypeAdapter(Approval).validate_python(approval, strict=True)["note"]
    raise FieldError("note", f"say why, in a note of up to {_LONGEST_NOTE:,} characters")


def name_and_note_in(upload: dict[str, Any]) -> tuple[str, str]:
    """Return the name and the note of an upload. Either may be empty."""
    for field, most in (("name", _LONGEST_NAME), ("note", _LONGEST_NOTE)):
        if not isinstance(upload[field], str) or len(upload[field]) > most:
            raise FieldError(field, f"a {field} may have up to {most:,} characters")
    return " ".join(upload["name"].split()), upload["note"].strip()


class _RaggedLine(dict[str, object]):
    """An outcome from a line of a CSV whose cells do not match the header."""

    fault: str


def checked_outcome(outcome: object) -> Message:
    """Check one outcome by itself, since a faulty one does not refuse the rest of its list."""
    if isinstance(outcome, _RaggedLine):
        raise InputError(outcome.fault)
    if not isinstance(outcome, dict) or not Outcome.__required_keys__ <= outcome.keys():
        raise InputError('an outcome must be an object with "id" and "y"')
    if outcome["y"] is None:
        raise InputError(NO_LABEL)
    return checked([outcome], Outcome)[0]


def read_csv(content: bytes, recipe: Recipe) -> list[dict[str, object]]:
    """Read outcomes from a CSV whose columns have the recipe's names, or else those of the JSON."""
    try:
        text = content.decode("utf-8-sig")
        separator = likeliest_separator(text.lstrip().partition("\n")[0], ".")
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        lines = [cells for cells in reader if any(cells)]
    except (UnicodeError, csv.Error) as error:
        raise FieldError("", f"the body is no CSV in UTF-8: {error}", 400) from None
    header = [name.strip() for name in lines[0]] if lines else []
    places = {}
    for key, column in {"id": recipe.id, "y": recipe.target, "time": recipe.label_time}.items():
        # In the log, a column called "time" may be the time of the row.
        names = [column] if key == "time" == recipe.time else [column, key]
        if present := [name for name in names if name in header]:
            places[key] = header.index(present[0])
        elif key != "time":
            columns = listing(header) or "none"
            raise FieldError("", f"the CSV needs the column {column or key!r}, but has {columns}")
    return [_outcome_in(cells, places, len(header)) for cells in lines[1:]]


def _outcome_in(cells: list[str], places: dict[str, int], n_columns: int) -> dict[str, object]:
    texts = {key: cells[place].strip() for key, place in places.items() if place < len(cells)}
    outcome: dict[str, object] = {"y": None, **{key: text for key, text in texts.items() if text}}
    if len(cells) < n_columns or any(cells[n_columns:]):
        outcome = _RaggedLine(outcome)
        outcome.fault = f"the line has {len(cells)} cells, but the header has {n_columns}"
    return outcome
