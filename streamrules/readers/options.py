"""How a file is to be read, and the limits of reading."""

import codecs
from dataclasses import dataclass
from typing import Any

from streamrules.core import arguments
from streamrules.core.errors import InputError

LEADING_ROWS = 1_000
"""The types of columns and labels are settled from this many rows."""
MAX_LINE = 4_000_000
USUAL_MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<null>", "\\N"]
)
"""Without the `missing` option, these are missing in a column of numbers or booleans."""


@dataclass
class ReadOptions:
    """The arguments of `streamrules.read`, checked."""

    target: Any = None
    drop: Any = None
    weight: Any = None
    nominal: Any = None
    missing: Any = None
    format: str | None = None
    separator: str | None = None
    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    skip_lines: Any = None
    header: bool | None = None

    def __post_init__(self) -> None:
        self.drop = arguments.names("drop", self.drop) or []
        self.nominal = arguments.names("nominal", self.nominal) or []
        if self.missing is not None:
            self.missing = [str(word) for word in arguments.names("missing", self.missing) or ()]
        self.skip = arguments.whole("skip", self.skip)
        lines = [self.skip_lines] if isinstance(self.skip_lines, int) else self.skip_lines or ()
        self.skip_lines = [arguments.whole("skip_lines", line, 1) for line in lines]
        if self.header is not None:
            arguments.flag("header", self.header)
        if self.separator in ("tab", "\\t"):
            self.separator = "\t"
        for name in ("separator", "decimal", "thousands"):
            _check_mark(name, getattr(self, name))
        if self.decimal == self.thousands:
            raise InputError("decimal and thousands must be different marks")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"unknown encoding {self.encoding!r}") from None

    def given(self) -> list[str]:
        """Name the options that differ from their defaults."""
        defaults = vars(ReadOptions())
        return [name for name, value in vars(self).items() if value != defaults[name]]


def _check_mark(name: str, mark: object) -> None:
    if mark is not None and (not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n'):
        raise InputError(f"{name} must be one character, not {mark!r}")
