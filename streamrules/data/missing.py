"""The words and special codes that a user has said mean a missing value."""

import numbers
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from streamrules.data.float32 import spellings
from streamrules.data.meaning import spells_number

_ZERO_LED = re.compile(r"0\d+")
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


def is_code(value: Any) -> bool:
    """Tell whether reading a cell as a number would lose its leading zeros."""
    return isinstance(value, str) and _ZERO_LED.fullmatch(value.strip()) is not None


class MissingCodes:
    """Holds each word, and each way of writing a word that is a number.

    >>> codes = MissingCodes(["-999", "unknown"])
    >>> [cell in codes for cell in (-999.0, "-999.00", " unknown", "Unknown", 999)]
    [True, True, True, False, False]
    """

    def __init__(self, words: Iterable[str] = ()) -> None:
        self.words = frozenset(words)
        stated = [word for word in self.words if spells_number(word) or _INFINITE.fullmatch(word)]
        self.numbers = sorted({each for word in stated for each in spellings(float(word))})

    def __bool__(self) -> bool:
        return bool(self.words)

    def __contains__(self, cell: Any) -> bool:
        if isinstance(cell, str):
            if cell in self.words or cell.strip() in self.words:
                return True
            is_number = bool(self.numbers) and spells_number(cell) and not is_code(cell)
            return is_number and float(cell) in self.numbers
        if isinstance(cell, bool) or not isinstance(cell, float | int | Decimal | numbers.Real):
            return False
        return (float(cell) if isinstance(cell, Decimal) else cell) in self.numbers
