"""What a cell means, whichever format it came in. Schemas and rule sets both decide by this."""

import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from streamrules.data.float32 import as_written, spellings
from streamrules.data.values import Label, is_missing, spell
from streamrules.errors import InputError

CURRENCY = (
    r"(?:[A-Z]{0,3}[$£¤¥֏฿\u20a0-\u20c0﷼円元원]|R(?=\s)|kr|Kr|zł|Kč|Ft|lei|лв|\u0440\u0443\u0431|грн|Rs|Rp|RM|Fr|TL"
    r"|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB"
    r"|UAH|TRY|ZAR|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|VND|AED|SAR|ILS|EGP|NGN|KES|PKR|ARS|CLP|COP)\.?"
)
_MARKED = re.compile(
    rf"(?P<sign>[-+]?)(?P<before>{CURRENCY})\s*+(?P<after_it>[-+]?\d.*)"
    rf"|(?P<before_it>[-+]?\.?\d.*?)\s*+(?P<after>%|{CURRENCY})"
)
_LONGEST = 60


def split_mark(text: str) -> tuple[str, str]:
    """Return a cell's mark, which may be empty, and the rest of it.

    >>> split_mark("8.09%"), split_mark("-$1,200"), split_mark("170 kr"), split_mark("3")
    (('%', '8.09'), ('$', '-1,200'), ('kr', '170'), ('', '3'))
    """
    if len(text := text.strip()) > _LONGEST or not (found := _MARKED.fullmatch(text)):
        return "", text
    if found["after"]:
        return found["after"], found["before_it"]
    return found["before"], found["sign"] + found["after_it"]


USUAL_MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<null>", "\\N"]
)
"""Among numbers these are missing. Among text only the first is: `NA` may be Namibia."""
BOOLEANS = {"true": True, "false": False}
LARGEST_EXACT = 2**53
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,300})(?:\.0)?", re.ASCII)
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,9})?", re.ASCII | re.IGNORECASE)


def is_blank(value: Any) -> bool:
    """Tell whether a cell is missing, or is text with nothing in it."""
    return not value.strip() if isinstance(value, str) else is_missing(value)


def is_gap(value: Any) -> bool:
    """Tell whether a cell is missing, in a column of numbers."""
    return value.strip() in USUAL_MISSING if isinstance(value, str) else is_missing(value)


def spells_number(value: Any) -> bool:
    return isinstance(value, str) and _NUMBER.fullmatch(value.strip()) is not None


def spells_amount(value: Any) -> bool:
    """Tell whether a cell is the text of a number, perhaps with a percent sign or a currency."""
    return isinstance(value, str) and spells_number(split_mark(value)[1])


def meaning(value: Any) -> Any:
    """Return what identifies a category or a class. Text is a number only if it is written as one.

    >>> [meaning(cell) for cell in (20, 20.0, "20", "20.0", "TRUE", "007", "1.10")]
    [20, 20.0, 20, 20, True, '007', '1.10']
    """
    if isinstance(value, str):
        return _meaning_of_text(value) if len(value) < 310 else value
    if isinstance(value, float | np.floating | Decimal):
        return value if float(value).is_integer() else as_written(float(value))
    return value


@functools.lru_cache(maxsize=4096)
def _meaning_of_text(text: str) -> Any:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _NUMBER.fullmatch(text) and repr(float(text)) == text:
        return as_written(float(text))
    return BOOLEANS.get(text.lower(), text)


def same(first: Any, second: Any) -> bool:
    """Tell whether two cells are one category or class."""
    return bool(first == second or meaning(first) == meaning(second))


def position_of(value: Any, known: Sequence[Any]) -> int | None:
    """Return where a cell stands among categories or classes, if it is one of them."""
    if value in known:
        return known.index(value)
    return next((place for place, own in enumerate(known) if same(value, own)), None)


def warning_of_non_boolean(known: Sequence[Any], values: Iterable[Any]) -> str | None:
    """Say so if a feature that was only ever true or false now has some other value."""
    if not known or not all(isinstance(meaning(own), bool) for own in known):
        return None
    for value in sorted(values, key=str):  # So that each chunk of a table names the same one.
        if not is_blank(value) and meaning(value) not in (True, False):
            return f"got {value!r}, which is not taken for a boolean; write true or false"
    return None


def likeness(value: Any) -> Any:
    """Return a key shared by values that a reader would take for one, such as `UA` and `ua.`"""
    text = "".join(unicodedata.normalize("NFKC", str(value)).split()).casefold().removesuffix(".")
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return Decimal(text) if _NUMBER.fullmatch(text) else BOOLEANS.get(text, text)


def near_miss(value: Any, known: Any) -> str:
    return (
        f"got {value!r}, which is not taken for the {known!r} that it knows; "
        "if they are the same, write them alike"
    )


def plain(value: Any, what: str) -> str | bool | int | float:
    """Return a label or category as a built-in value. A whole number becomes an int."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    result = as_number(value, what, "text, a boolean or a number")
    if isinstance(value, Decimal) and value == int(value):
        return int(value)
    return int(result) if result.is_integer() and abs(result) <= LARGEST_EXACT else result


def says_total(cell: Any) -> bool:
    """Tell whether a cell is the title of a row of totals."""
    return isinstance(cell, str) and bool(re.match(r"\s*(grand |sub)?(totals?|sum)\b", cell, re.I))


def as_code(value: Any) -> Any:
    """Write a number that is a category as text, or a learner would take it for a quantity."""
    if isinstance(value, str | bool) or not isinstance(value, numbers.Real | Decimal):
        return value
    code = plain(value, "a category")
    return str(meaning(code))


def quantity(value: Any, what: str) -> float:
    """Return the number that a cell of a numeric feature stands for, or NaN if it is missing."""
    if isinstance(value, str):
        if is_gap(value):
            return math.nan
        _, bare = split_mark(value)
        value = float(bare) if spells_number(bare) else BOOLEANS.get(value.lower(), value)
    return as_number(value, what)


def as_number(value: Any, what: str, expected: str = "a number, as it was before") -> float:
    if not isinstance(value, float | numbers.Real | Decimal | np.bool_):
        raise InputError(f"{what} must be {expected}, not {value!r}")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise infinite(what)
    return number


def infinite(what: str) -> InputError:
    return InputError(f"{what} is infinite; give a finite number or a missing value")


def number_in(x: Any, feature: Any) -> float:
    """Return a numeric feature of a row, or NaN if it is missing."""
    value = x.get(feature)
    if type(value) is float or (type(value) is int and abs(value) < LARGEST_EXACT):
        return float(value)
    return math.nan if is_missing(value) else quantity(value, f"feature {feature!r}")


def as_key(value: Any) -> str | None:
    """Write an id or a key in one way, whatever its type. Return None if it is missing."""
    if is_blank(value):
        return None
    return str(_meaning_of_key(value))


def id_order(value: Any) -> tuple[int, Any]:
    """Return what sorts ids: numbers by value, then text by code point, then missing ones."""
    if type(value) is str and value.isdecimal() and value.isascii() and value[0] != "0":
        return 0, int(value[:300])
    if is_missing(value):
        return 2, 0
    return (0, own) if isinstance(own := _meaning_of_key(value), int | float) else (1, str(own))


def _meaning_of_key(value: Any) -> Any:
    if isinstance(value, str):  # Keys are too many for the cache.
        may_be_other = (value[:1] in "-0123456789" or len(value) < 6) and len(value) < 310
        return _meaning_of_text.__wrapped__(value) if may_be_other else value
    is_number = isinstance(value, numbers.Real | Decimal | np.bool_)
    return meaning(plain(value, "a key")) if is_number else str(value)


def as_label(value: Label, known: Collection[Label]) -> Label:
    """Return the known label that is spelled like `value`, in any case, or else `value` typed."""
    spelling = spell(value)
    for label in known:
        if same(value, label) or spelling == spell(label):
            return label
    for label in known:
        if spelling.casefold() == spell(label).casefold():
            return label
    if any(isinstance(label, str) for label in known):
        return value if isinstance(value, str) else spelling
    if not isinstance(value, str):
        return value
    try:
        number = float(value)
    except ValueError:
        return {"true": True, "false": False}.get(value.lower(), value)
    return int(number) if number.is_integer() else number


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
