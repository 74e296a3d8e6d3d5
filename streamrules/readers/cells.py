"""Parsing one cell as a number, a boolean or a missing value."""

import numbers
import re
from decimal import Decimal
from typing import Any

from streamrules.readers.options import USUAL_MISSING, ReadOptions

_BOOLEANS = {"true": True, "false": False}
_FORMATTED_NUMBER = re.compile(
    r"[-+\u2212(]?\s*[$€£¥]?\s*[-+\u2212]?(?P<digits>\d[\d.,'\s]*)(e[-+]?\d+)?\s*[%$€£¥]?[-)]?",
    re.I,
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,'\s])\d{3}((?P=mark)\d{3})*(?P<rest>[.,]\d+)?")
DATE = re.compile(
    r"(\d{4}([-/.])\d{1,2}\2\d{1,2}|\d{1,2}([-/.])(\d{1,2}|[A-Za-z]{3})\3\d{2}(\d{2})?)([T ].*)?"
)


class Cells:
    """Reads cells as numbers, booleans or missing values, under one set of options."""

    def __init__(self, options: ReadOptions) -> None:
        self.stated_missing = frozenset(options.missing or ())
        self.blanks = USUAL_MISSING if options.missing is None else self.stated_missing | {""}
        point = re.escape(options.decimal)
        whole = r"\d+"
        if options.thousands:
            whole = rf"(?:\d{{1,3}}(?:{re.escape(options.thousands)}\d{{3}})+|\d+)"
        self._number = re.compile(
            rf"[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)",
            re.IGNORECASE | re.ASCII,
        )
        self._marks = str.maketrans({options.thousands or "\0": None, options.decimal: "."})
        self.missing_numbers = [n for n in map(self.number, self.stated_missing) if n is not None]

    def is_blank(self, value: Any) -> bool:
        """Tell whether a cell is missing, in a column of numbers or booleans."""
        return isinstance(value, str) and value.strip() in self.blanks

    def number(self, value: Any) -> float | None:
        if isinstance(value, str):
            text = value.strip()
            return float(text.translate(self._marks)) if self._number.fullmatch(text) else None
        if isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
            return float(Decimal(value) if isinstance(value, int) else value)
        return None

    def boolean(self, value: Any) -> bool | None:
        if isinstance(value, str):
            return _BOOLEANS.get(value.strip().lower())
        return value if isinstance(value, bool) else None


def number_advice(value: Any) -> str | None:
    """Say what to do if a cell is a number with marks that the options do not cover."""
    match = _FORMATTED_NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match or DATE.fullmatch(value.strip()):
        return None
    digits = match["digits"].strip()
    if grouped := _GROUPED.fullmatch(digits):
        mark, rest = grouped["mark"], grouped["rest"]
        advice = f"if {mark!r} separates thousands, say --thousands {mark!r}"
        if rest:
            return f"{advice} --decimal {rest[0]!r}"
        if mark in ".,":
            return f"{advice}; if it is the decimal mark, say --decimal {mark!r}"
        return advice
    if decimal := re.fullmatch(r"\d+([.,])\d+", digits):
        if decimal[1] == "," or digits == value.strip().lstrip("+-"):
            return f"if {decimal[1]!r} is the decimal mark, say --decimal {decimal[1]!r}"
    elif not digits.isdigit():
        return None
    return "write numbers without currency, percent or other signs"
