"""What a caller sends: a row to answer, a label to learn, or both."""

import enum
from typing import Any

from streamrules.data.block import checked_weights
from streamrules.errors import InputError, unknown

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
