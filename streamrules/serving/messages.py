"""What a caller sends: a row to answer, a label to learn, or both."""

import csv
import enum
import io
from typing import Any

from streamrules.data.block import checked_weights
from streamrules.errors import InputError, listing, unknown
from streamrules.logs.recipe import Recipe
from streamrules.readers.formats.delimited import likeliest_separator

Message = dict[str, Any]
ROW_KEYS = ("id", "x")
KEYS = (*ROW_KEYS, "y", "w", "time")
LONGEST_LIST = 10_000
LONGEST_ID = 256


class Fault(enum.Enum):
    """The kinds of refusal, which each front reports in its own way."""

    INVALID = enum.auto()
    MALFORMED = enum.auto()
    FORBIDDEN = enum.auto()
    UNKNOWN_ID = enum.auto()
    CONFLICT = enum.auto()
    TOO_LARGE = enum.auto()
    UNAVAILABLE = enum.auto()


class FieldError(InputError):
    """A fault in one field of a message. `item` is the message's place in its list."""

    def __init__(
        self, field: str, cause: object, kind: Fault = Fault.INVALID, item: int | None = None
    ) -> None:
        super().__init__(str(cause))
        self.field, self.kind, self.item = field, kind, item


class Refusing:
    """Gives an error within it a field, and the place of the `item` in hand."""

    def __init__(self, field: str) -> None:
        self.field, self.item = field, 0

    def __enter__(self) -> "Refusing":
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        if isinstance(error, FieldError):
            error.item = self.item
        elif isinstance(error, InputError):
            raise FieldError(self.field, error, item=self.item) from None


def messages_in(body: Any, keys: tuple[str, ...]) -> list[Message]:
    """Check the shape of one message, or of a list of them."""
    items = body if isinstance(body, list) else [body]
    if len(items) > LONGEST_LIST:
        raise FieldError("", f"a list may have up to {LONGEST_LIST:,} items", Fault.TOO_LARGE)
    with Refusing("") as at:
        for at.item, item in enumerate(items):
            if type(item) is dict and len(item) == 1 and type(item.get("x")) is dict:
                continue  # The commonest item, and there may be thousands.
            if type(key := checked(item, keys).get("id")) is str and len(key) > LONGEST_ID:
                raise FieldError("id", f"an id may have up to {LONGEST_ID} characters")
    return items


def checked(message: Any, keys: tuple[str, ...] = KEYS) -> Message:
    """Check a message's shape. Its row and its label are for the model to judge."""
    if not isinstance(message, dict) or not ("x" in message or "y" in message):
        raise FieldError("x", 'a message must be an object with "x", "y" or both')
    for key in message:
        if key not in keys:
            raise FieldError(key, unknown("key", key, keys))
    if type(message.get("id", "")) not in (str, int):
        raise FieldError("id", "an id must be text or a whole number")
    if type(message.get("x", {})) is not dict:
        raise FieldError(
            "x", f"a row must be a dict of features, not {type(message['x']).__name__}"
        )
    if "time" in message and message.get("y") is None:
        raise FieldError("time", 'this is the time of the label "y"; that of a row goes in "x"')
    if "w" in message:
        _check_weight(message)
    return message


def _check_weight(message: Message) -> None:
    if type(message["w"]) not in (int, float):
        raise FieldError("w", "a weight must be a number")
    if message.get("y") is None:
        raise FieldError("w", 'a weight goes on the line that has the label "y"')
    try:
        checked_weights([message["w"]])
    except InputError as error:
        raise FieldError("w", error) from None


_KEYS = ("id", "y", "time")


def checked_outcome(item: Any) -> Message:
    if isinstance(item, dict) and "fault" in item and isinstance(item["fault"], InputError):
        raise item["fault"]
    if not isinstance(item, dict) or not {"id", "y"} <= item.keys():
        raise InputError('an outcome must be an object with "id" and "y"')
    if item["y"] is None:
        raise InputError("a label is needed, as text, a boolean or a number")
    return messages_in(item, _KEYS)[0]


def of_csv(content: bytes, recipe: Recipe) -> list[Message]:
    """Read a CSV whose columns have the recipe's names, or else those of the JSON."""
    try:
        text = content.decode("utf-8-sig")
        separator = likeliest_separator(text.lstrip().partition("\n")[0], ".")
        rows = [
            row
            for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
            if any(row)
        ]
    except (UnicodeError, csv.Error) as error:
        raise FieldError("", f"the body is no CSV in UTF-8: {error}", Fault.MALFORMED) from None
    header, places = [name.strip() for name in rows[0]] if rows else [], {}
    for key, own in zip(_KEYS, (recipe.id, recipe.target, recipe.label_time), strict=True):
        # In the log, the column of this name is the time of the row.
        names = [own] if key == "time" and key == recipe.time else [own, key]
        if found := [header.index(name) for name in names if name in header]:
            places[key] = found[0]
        elif key != "time":
            raise FieldError(
                "", f"the CSV needs the column {own or key!r}, but has {listing(header) or 'none'}"
            )
    return [_item(row, places, len(header)) for row in rows[1:]]


def _item(row: list[str], places: dict[str, int], n_columns: int) -> Message:
    item: Message = {
        key: row[at].strip() for key, at in places.items() if at < len(row) and row[at].strip()
    }
    if len(row) < n_columns or any(row[n_columns:]):
        item["fault"] = InputError(f"the line has {len(row)} cells, but the header has {n_columns}")
    return {"y": None, **item}
