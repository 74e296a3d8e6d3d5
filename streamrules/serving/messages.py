"""What a caller sends: a row to answer, a label to learn, or both."""

from typing import Any

from streamrules.core.block import checked_weights
from streamrules.errors import InputError, unknown

Message = dict[str, Any]
KEYS = ("id", "x", "y", "w")


class FieldError(InputError):
    """A fault in one field of a message. `status` is what HTTP calls it."""

    def __init__(
        self, field: str, cause: object, status: int = 422, item: int | None = None
    ) -> None:
        super().__init__(str(cause))
        self.field, self.status, self.item = field, status, item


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
