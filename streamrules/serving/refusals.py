"""How the service refuses a request, and what it reports of each outcome that it is sent.

The checks here hold alike for a model that learns and for a store.
"""

import enum
from collections.abc import Sequence
from typing import NotRequired, Self

from typing_extensions import TypedDict

from streamrules.data.meaning import MissingCodes, same
from streamrules.data.values import Label
from streamrules.errors import InputError, listing

NO_LABEL = "a label is needed, as text, a boolean or a number"
RECORDED, REPEATED, CORRECTED = "recorded", "repeated", "corrected"
UNKNOWN, REFUSED = "unknown", "refused"


class Fault(enum.IntEnum):
    """The kinds of refusal, each with its status in HTTP."""

    MALFORMED = 400
    FORBIDDEN = 403
    UNKNOWN_ID = 404
    CONFLICT = 409
    TOO_LARGE = 413
    INVALID = 422
    UNAVAILABLE = 503


class FieldError(InputError):
    """A fault in one field of a message. `place` is the message's position in its list."""

    def __init__(
        self, field: str, cause: object, kind: Fault = Fault.INVALID, place: int | None = None
    ) -> None:
        super().__init__(str(cause))
        self.field, self.kind, self.place = field, kind, place


class Blame:
    """A context that lays any `InputError` on one field of the message at `place`."""

    def __init__(self, field: str) -> None:
        self.field, self.place = field, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, FieldError):
            error.place = self.place
        elif isinstance(error, InputError):
            raise FieldError(self.field, error, place=self.place) from None


def id_in_use(place: int | None = None) -> FieldError:
    """Build the error for a row that is no retry, though it has the id of one that waits."""
    return FieldError("id", "another row is waiting under this id", Fault.CONFLICT, place)


def check_label(label: object, missing: MissingCodes) -> None:
    """Refuse a value that is absent, or that no label can be."""
    if label is None or isinstance(label, list | dict) or label in missing:
        raise FieldError("y", NO_LABEL)


def unknown_class(label: Label, classes: Sequence[Label]) -> InputError:
    """Build the error for a label that would be a new class, where none is allowed."""
    return InputError(f"{label!r} is not one of the classes {listing(classes)}")


class OutcomeResult(TypedDict):
    """What became of one outcome: recorded, repeated, corrected, unknown or refused."""

    id: str | int | None
    result: str
    note: NotRequired[str]
    error: NotRequired[str]


def effect_of(label: Label, earlier: Label) -> str:
    """Tell whether a label is a row's first, the same again, or a correction of the `earlier`."""
    if earlier is None:
        return RECORDED
    return REPEATED if same(earlier, label) else CORRECTED


def result_for(outcome: object, result: str, note: str | None = None) -> OutcomeResult:
    """Report on an outcome, which may be too malformed to have an id."""
    report = OutcomeResult(id=id_in(outcome), result=result)
    if note:
        report["note"] = note
    return report


def refusal_for(outcome: object, error: InputError) -> OutcomeResult:
    """Report why an outcome was not taken."""
    if isinstance(error, FieldError) and error.kind is Fault.UNKNOWN_ID:
        return result_for(outcome, UNKNOWN)
    return OutcomeResult(id=id_in(outcome), result=REFUSED, error=str(error))


def id_in(message: object) -> str | int | None:
    """Return the id of a message that has not been checked, if it has a valid one."""
    row_id = message.get("id") if isinstance(message, dict) else None
    return row_id if type(row_id) in (str, int) else None
