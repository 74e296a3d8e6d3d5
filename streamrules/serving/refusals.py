"""How the service refuses a request, and what it reports of each outcome that it is sent."""

from collections.abc import Sequence
from typing import Self

from streamrules.data.meaning import MissingCodes, folded
from streamrules.data.values import Label
from streamrules.errors import InputError, listing

NO_LABEL = "a label is needed, as text, a boolean or a number"
ID_IN_USE = "another row is waiting under this id"
RECORDED, REPEATED, CORRECTED = "recorded", "repeated", "corrected"
UNKNOWN, EXPIRED = "unknown", "expired"
OutcomeResult = dict[str, str | int | None]
"""An outcome's `id` and its `result`, with any `note` or `error`."""


class FieldError(InputError):
    """A fault in one field of a message, with its HTTP `status` and its `place` in any list."""

    def __init__(
        self, field: str, cause: object, status: int = 422, place: int | None = None
    ) -> None:
        super().__init__(str(cause))
        self.field, self.status, self.place = field, status, place


class Blame:
    """A context in which an `InputError` is raised again as a `FieldError` that names a field."""

    def __init__(self, field: str) -> None:
        self.field, self.place = field, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, FieldError):
            error.place = self.place
        elif isinstance(error, InputError):
            raise FieldError(self.field, error, place=self.place) from None


def check_label(label: object, missing: MissingCodes) -> None:
    """Refuse a value that is absent, or that no label can be."""
    if label is None or isinstance(label, list | dict) or label in missing:
        raise FieldError("y", NO_LABEL)


def unknown_class(label: Label, classes: Sequence[Label]) -> InputError:
    """Build the error for a label that would be a new class, where none is allowed."""
    return InputError(f"{label!r} is not one of the classes {listing(classes)}")


def effect_of(label: Label, earlier: Label) -> str:
    """Tell whether a label is a row's first, the same again, or a correction of the `earlier`."""
    if earlier is None:
        return RECORDED
    return REPEATED if folded(earlier) == folded(label) else CORRECTED


def result_for(outcome: object, result: str | InputError, note: str | None = None) -> OutcomeResult:
    """Report what became of an outcome, or the error that kept it from being taken."""
    if isinstance(result, FieldError) and result.status == 404:
        result = UNKNOWN
    if isinstance(result, InputError):
        return {"id": id_in(outcome), "result": "refused", "error": str(result)}
    return {"id": id_in(outcome), "result": result, **({"note": note} if note else {})}


def id_in(message: object) -> str | int | None:
    """Return the id of a message that has not been checked, if it has a valid one."""
    row_id = message.get("id") if isinstance(message, dict) else None
    return row_id if type(row_id) in (str, int) else None
