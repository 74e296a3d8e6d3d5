"""The error and the warning for faulty input, and helpers that word their messages."""

import contextlib
import contextvars
import difflib
import json
import re
import shlex
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator

_NAMES_LISTED = 20
_AS_FLAGS = contextvars.ContextVar("as_flags", default=False)
_EVENTS = contextvars.ContextVar("events", default="")
_RECORDS = contextvars.ContextVar[tuple[dict[str, None], ...]]("records", default=())


class InputError(ValueError):
    """An argument, row or file cannot be used. The message names the cause."""


class RowError(InputError):
    """A fault in one row of several, which a caller that knows their place may reword."""

    def __init__(self, row: int, cause: Exception) -> None:
        super().__init__(f"row {row + 1}: {cause}")
        self.row, self.cause = row, cause

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.row, self.cause)


class LabelError(RowError):
    """A `RowError` whose fault is in the row's label, and not in its features."""


class DataWarning(UserWarning):
    """The data can be used, but may not mean what it seems to."""


def warn(message: str) -> None:
    """Give a `DataWarning`, and note it for whoever is `recording`."""
    for messages in _RECORDS.get():
        messages[message] = None
    warnings.warn(message, DataWarning, stacklevel=2)


@contextlib.contextmanager
def recording() -> Iterator[dict[str, None]]:
    """Collect the warnings given during the block, once each, for a report or a reply."""
    token = _RECORDS.set((*_RECORDS.get(), messages := dict[str, None]()))
    try:
        yield messages
    finally:
        _RECORDS.reset(token)


def as_flags() -> bool:
    """Tell whether the user is on the command line."""
    return _AS_FLAGS.get()


def option(name: str, value: object = None) -> str:
    """Write an option as its user would: an argument in Python, a flag on the command line."""
    if events := _EVENTS.get():
        return _option_of_events(events, name, value)
    if not as_flags():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return flag if value is not False else f"--no-{flag[2:]}"
    words = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {_quoted(word)}" for word in words)


def _option_of_events(source: str, name: str, value: object) -> str:
    if not as_flags():
        return f"Events(..., {name}={'...' if value is None else repr(value)})"
    written = "..." if value is None else json.dumps(value, default=str, separators=(",", "="))
    plain = re.sub(r'"([A-Za-z_]\w*)"', r"\1", written)
    return f"--events {shlex.quote(f'{source}:{name}={plain}')}"


@contextlib.contextmanager
def options_of_events(source: str) -> Iterator[None]:
    """Make messages name options as those of this table of events during the block."""
    token = _EVENTS.set(source)
    try:
        yield
    finally:
        _EVENTS.reset(token)


def _quoted(word: object) -> str:
    """Quote what a shell needs quoted, and a lone mark, which would be lost in a sentence."""
    text = str(word)
    return shlex.quote(text) if any(map(str.isalnum, text)) or "'" in text else f"'{text}'"


@contextlib.contextmanager
def options_as_flags(on: bool = True) -> Iterator[None]:
    """Make messages name options as command-line flags during the block."""
    token = _AS_FLAGS.set(on)
    try:
        yield
    finally:
        _AS_FLAGS.reset(token)


def require(holds: object, fault: str) -> None:
    """Refuse the input with this fault, unless a condition holds."""
    if not holds:
        raise InputError(fault)


def listing(names: Iterable[object], write: Callable[[object], str] = repr) -> str:
    """Join names for a message, cutting a long list short."""
    quoted = list(map(write, names))
    more = f" and {len(quoted) - _NAMES_LISTED:,} more" if len(quoted) > _NAMES_LISTED else ""
    return ", ".join(quoted[:_NAMES_LISTED]) + more


def lacking(names: Collection[object], columns: Iterable[object]) -> str:
    """List missing columns, and any that the source has in another case."""
    wanted = {str(name).casefold() for name in names}
    alike = [column for column in columns if str(column).casefold() in wanted]
    return listing(names) + (f"; it has {listing(alike)}, so rename those" if alike else "")


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among the known ones."""
    known = list(known)
    close = difflib.get_close_matches(str(name), [str(other) for other in known], n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {listing(known)}"
    return InputError(f"unknown {what} {name!r}; {hint}")


def no_label() -> InputError:
    """Build the error for a row that is to be learned and has no label."""
    return InputError("a row cannot be learned without a label")


def no_column(names: Iterable[object]) -> InputError:
    """Build the error for a table that lacks some of the columns that a model uses."""
    return InputError(
        f"the table has no column {listing(names)}, which the rules need; if it is missing in "
        "every row, add it as an empty column"
    )


def no_feature_among(features: Iterable[object], columns: Iterable[object]) -> str:
    """Word the fault of a table that has none of a model's features."""
    return (
        f"no column is a feature of the model: it has learned {listing(features)}, "
        f"but the columns are {listing(columns) or 'none'}"
    )
