"""The error and the warning for faulty input, and helpers that word their messages."""

import contextlib
import contextvars
import difflib
import shlex
import warnings
from collections.abc import Iterable, Iterator

_NAMES_LISTED = 20
_AS_FLAGS = contextvars.ContextVar("as_flags", default=False)


class InputError(ValueError):
    """An argument, row or file cannot be used. The message names the cause."""


class DataWarning(UserWarning):
    """The data can be used, but may not mean what it seems to."""


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


def option(name: str, value: object = None) -> str:
    """Write an option as its user would: an argument in Python, a flag on the command line."""
    if not _AS_FLAGS.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if value is None or value is True:
        return flag
    words = value if isinstance(value, list) else [value]
    return " ".join(f"{flag} {shlex.quote(str(word))}" for word in words)


@contextlib.contextmanager
def options_as_flags(as_flags: bool = True) -> Iterator[None]:
    token = _AS_FLAGS.set(as_flags)
    try:
        yield
    finally:
        _AS_FLAGS.reset(token)


def listing(names: Iterable[object]) -> str:
    """Join names for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - _NAMES_LISTED:,} more" if len(quoted) > _NAMES_LISTED else ""
    return ", ".join(quoted[:_NAMES_LISTED]) + more


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among the known ones."""
    known = list(known)
    close = difflib.get_close_matches(str(name), [str(other) for other in known], n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {listing(known)}"
    return InputError(f"unknown {what} {name!r}; {hint}")
