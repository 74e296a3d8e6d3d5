"""Parsing one cell as a number, a boolean or a missing value."""

import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streamrules.data.meaning import BOOLEANS, CURRENCY, USUAL_MISSING, MissingCodes, split_mark
from streamrules.data.values import spell
from streamrules.errors import option
from streamrules.jit.arrays import Floats
from streamrules.readers.options import ReadOptions

_FORMATTED_NUMBER = re.compile(
    rf"[-+\u2212(]?\s*+(?:{CURRENCY})?\s*+[-+\u2212]?(?P<digits>\d[\d.,'\u2019\s]*+)"
    rf"([eE][-+]?\d+)?\s*+(?:[%‰]|{CURRENCY})?[-)]?"
)
_PLAIN_NUMBERS = re.compile(r"(?:-?(?:0|[1-9]\d*+)(?:\.\d++)?+(?:[eE][-+]?\d++)?+\0)++", re.ASCII)
_SPACES = " \u00a0\u202f\u2009"
"""Between thousands these look alike, and programs differ in which they write."""
_GROUPED = re.compile(
    r"[1-9]\d{0,2}(?P<mark>[.,'\u2019\s])\d{3}((?P=mark)\d{3})*(?P<rest>[.,]\d+)?"
)
DATE = re.compile(
    r"(\d{4}([-/.])\d{1,2}\2\d{1,2}|\d{1,2}([-/.])(\d{1,2}|[A-Za-z]{3})\3\d{2}(\d{2})?)([T ].*)?"
)


class Cells:
    """Reads cells as numbers, booleans or missing values, under one set of options.

    Stated words for a missing value take the place of the usual ones, unless `usual` keeps those.
    """

    def __init__(self, options: ReadOptions, usual: bool = False) -> None:
        words = options.missing or ()
        self.blanks = frozenset(
            [*words, *(USUAL_MISSING if usual or options.missing is None else [""])]
        )
        point = re.escape(options.decimal)
        whole = r"\d+"
        marks = options.thousands or ""
        if marks:
            marks = _SPACES if marks in _SPACES else marks
            whole = rf"(?:\d{{1,3}}(?:[{re.escape(marks)}]\d{{3}})+|\d+)"
        self._number = re.compile(
            rf"[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)",
            re.IGNORECASE | re.ASCII,
        )
        self._plain = options.decimal == "."
        self._marks = str.maketrans({**dict.fromkeys(marks), options.decimal: "."})
        # A code such as -999,5 must be known in a file with other marks too.
        marked = [
            n for w in words if (n := self.number(w)) is not None and n not in MissingCodes([w])
        ]
        self.missing = MissingCodes([*words, *map(spell, marked)])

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

    def amount(self, value: Any) -> float | None:
        """Read a number as it is shown, even beside a percent sign or a currency."""
        return self.number(split_mark(value)[1] if isinstance(value, str) else value)

    def may_be_grouped(self, text: str) -> bool:
        """Tell whether a number was read with decimals that could as well be thousands."""
        return self._plain and re.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}", text) is not None

    def plain_numbers(self, values: Sequence[Any]) -> Floats | None:
        """Read many cells at once, if each is blank or a number with nothing unusual about it."""
        if not self._plain or set(map(type, values)) != {str}:
            return None
        texts = ["nan" if value in self.blanks else value for value in values]
        given = "\0".join([value for value in values if value not in self.blanks])
        return np.array(texts, np.float64) if _PLAIN_NUMBERS.fullmatch(given + "\0") else None

    def boolean(self, value: Any) -> bool | None:
        if isinstance(value, str):
            return BOOLEANS.get(value.strip().lower())
        return value if isinstance(value, bool) else None


def number_advice(value: Any) -> str | None:
    """Say what to do if a cell is a number with marks that the options do not cover."""
    match = _FORMATTED_NUMBER.fullmatch(value.strip()) if isinstance(value, str) else None
    if not match or DATE.fullmatch(value.strip()):
        return None
    digits = match["digits"].strip()
    if grouped := _GROUPED.fullmatch(digits):
        mark, rest = " " if grouped["mark"] in _SPACES else grouped["mark"], grouped["rest"]
        advice = f"if {mark!r} separates thousands, say {option('thousands', mark)}"
        if rest:
            return f"{advice} {option('decimal', rest[0])}"
        if mark in ".,":
            return f"{advice}; if it is the decimal mark, say {option('decimal', mark)}"
        return advice
    if decimal := re.fullmatch(r"\d+([.,])\d+", digits):
        if decimal[1] == "," or digits == value.strip().lstrip("+-"):
            return f"if {decimal[1]!r} is the decimal mark, say {option('decimal', decimal[1])}"
    elif not digits.isdigit():
        return None
    return "write numbers with a plain minus, and no more than one currency or percent sign"
