"""Parsing one cell as a number, a boolean or a missing value."""

import functools
import numbers
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streamrules.data.block import Column, as_categorical
from streamrules.data.meaning import BOOLEANS, CURRENCY, USUAL_MISSING, MissingCodes
from streamrules.data.numerals import SPACES, as_plain
from streamrules.data.values import format_value
from streamrules.errors import option
from streamrules.jit.arrays import Floats
from streamrules.readers.options import Layout

DATE = re.compile(
    r"(\d{4}([-/.])\d{1,2}\2\d{1,2}|\d{1,2}([-/.])(\d{1,2}|[A-Za-z]{3})\3\d{2}(\d{2})?)([T ].*)?"
)
"""Text that looks like a date, whichever of its day and month comes first."""
_FORMATTED_NUMBER = re.compile(
    rf"[-+\u2212(]?\s*+(?:{CURRENCY})?\s*+[-+\u2212]?(?P<digits>\d[\d.,'\u2019\s]*+)"
    rf"([eE][-+]?\d+)?\s*+(?:[%‰]|{CURRENCY})?[-)]?"
)
_GROUPED_DIGITS = re.compile(
    r"[1-9]\d{0,2}(?P<mark>[.,'\u2019\s])\d{3}((?P=mark)\d{3})*(?P<decimals>[.,]\d+)?"
)
_PLAIN_NUMBERS = re.compile(r"(?:-?(?:0|[1-9]\d*+)(?:\.\d++)?+(?:[eE][-+]?\d++)?+\0)++", re.ASCII)
"""Numbers that `float` reads as they are, each followed by a null character."""


class CellParser:
    """Reads cells as numbers, booleans or missing values, with the marks that one file uses.

    The words in `missing` are added to the usual ones, like `NA`.
    """

    def __init__(self, layout: Layout, missing: Sequence[str] | None = None) -> None:
        words = missing or ()
        self.blanks = frozenset([*words, *USUAL_MISSING])
        thousands = layout.thousands or ""
        if thousands and thousands in SPACES:
            thousands = SPACES
        point = re.escape(layout.decimal)
        whole = rf"(?:\d{{1,3}}(?:[{re.escape(thousands)}]\d{{3}})+|\d+)" if thousands else r"\d+"
        number = rf"[-+]?(?:(?:{whole}(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?|inf|infinity)"
        self._number_pattern = re.compile(number, re.IGNORECASE | re.ASCII)
        self._to_plain = str.maketrans({**dict.fromkeys(thousands), layout.decimal: "."})
        self._decimal = layout.decimal
        # A column's leading cells are read for its kind, and at once again for their values.
        self.plain_numbers = functools.lru_cache(maxsize=1)(self._plain_numbers)
        # A code such as -999,5 must be known in a file with other marks too.
        parsed = [(word, self.number(word) or self.number(as_plain(word))) for word in words]
        marked = [n for word, n in parsed if n is not None and n not in MissingCodes([word])]
        self.missing = MissingCodes([*words, *map(format_value, marked)])

    def is_blank(self, cell: object) -> bool:
        """Tell whether a cell is a word for missing, in a column of numbers or booleans."""
        return isinstance(cell, str) and cell.strip() in self.blanks

    def number(self, cell: object) -> float | None:
        """Read a cell as a number, or return None if it is not one."""
        if isinstance(cell, str):
            text = cell.strip()
            is_number = self._number_pattern.fullmatch(text)
            return float(text.translate(self._to_plain)) if is_number else None
        if isinstance(cell, numbers.Real | Decimal) and not isinstance(cell, bool):
            return float(Decimal(cell) if isinstance(cell, int) else cell)  # Huge ones become inf.
        return None

    def boolean(self, cell: object) -> bool | None:
        """Read a cell as true or false, or return None if it is neither."""
        if isinstance(cell, str):
            return BOOLEANS.get(cell.strip().lower())
        return cell if isinstance(cell, bool) else None

    def _plain_numbers(self, cells: Sequence[Any], decimal: str | None = None) -> Floats | None:
        """Read many cells at once, if each is blank or a number with nothing unusual about it."""
        if set(map(type, cells)) != {str}:
            return None
        if (decimal := decimal or self._decimal) != ".":
            if any("." in cell for cell in cells):
                return None
            cells = [cell if cell in self.blanks else cell.replace(decimal, ".") for cell in cells]
        filled = cells
        if not self.blanks.isdisjoint(cells):
            filled = [cell for cell in cells if cell not in self.blanks]
            cells = ["nan" if cell in self.blanks else cell for cell in cells]
        is_plain = _PLAIN_NUMBERS.fullmatch("\0".join(filled) + "\0")
        return np.array(cells, np.float64) if is_plain else None

    def value_counts(self, column: Column) -> dict[Any, int]:
        """Count how often each value of a column occurs, leaving out the blank ones."""
        column = as_categorical(column)
        counts = np.bincount(column.codes + 1, minlength=len(column.values) + 1)[1:].tolist()
        pairs = zip(column.values, counts, strict=True)
        return {value: count for value, count in pairs if count and not self.is_blank(value)}


def number_advice(cell: object) -> str | None:
    """Say what to do if a cell is a number with marks that the options do not cover."""
    text = cell.strip() if isinstance(cell, str) else ""
    formatted = _FORMATTED_NUMBER.fullmatch(text)
    if not formatted or DATE.fullmatch(text):
        return None
    digits = formatted["digits"].strip()
    if grouped := _GROUPED_DIGITS.fullmatch(digits):
        mark = " " if grouped["mark"] in SPACES else grouped["mark"]
        advice = f"if {mark!r} separates thousands, say {option('thousands', mark)}"
        if grouped["decimals"]:
            return f"{advice} {option('decimal', grouped['decimals'][0])}"
        if mark in ".,":
            return f"{advice}; if it is the decimal mark, say {option('decimal', mark)}"
        return advice
    if decimal := re.fullmatch(r"\d+([.,])\d+", digits):
        if decimal[1] == "," or digits == text.lstrip("+-"):
            return f"if {decimal[1]!r} is the decimal mark, say {option('decimal', decimal[1])}"
    elif not digits.isdigit():
        return None
    return "write numbers with a plain minus, and no more than one currency or percent sign"
