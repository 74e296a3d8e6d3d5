"""What a cell means, whichever format it came in. Schemas and rule sets both decide by this.

In order: which cells are missing, which number a cell stands for, when two cells are one category,
and how ids and labels are matched.
"""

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
from streamrules.data.numerals import as_plain
from streamrules.data.ranges import is_range, number_for
from streamrules.data.values import FeatureName, Label, Row, format_value, is_missing
from streamrules.errors import InputError

USUAL_MISSING = frozenset(
    ["", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<null>", "\\N"]
)
"""Among numbers these are missing. Among text only the first is: `NA` may be Namibia."""
BOOLEANS = {"true": True, "false": False}
LARGEST_EXACT = 2**53
"""Up to here, a float holds every whole number."""
CURRENCY = (
    r"(?:[A-Z]{0,3}[$£¤¥֏฿\u20a0-\u20c0﷼円元원]|R(?=\s)|kr|Kr|zł|Kč|Ft|lei|лв|\u0440\u0443\u0431|грн|Rs|Rp|RM|Fr|TL"
    r"|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|ISK|PLN|CZK|HUF|RON|BGN|RUB"
    r"|UAH|TRY|ZAR|KRW|SGD|HKD|TWD|THB|IDR|MYR|PHP|VND|AED|SAR|ILS|EGP|NGN|KES|PKR|ARS|CLP|COP)\.?"
)
"""The pattern of a currency's sign or code."""
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?P<prefix>{CURRENCY})\s*+(?P<after_prefix>[-+]?\d.*)"
    rf"|(?P<before_suffix>[-+]?\.?\d.*?)\s*+(?P<suffix>%|{CURRENCY})"
)
_LONGEST_AMOUNT = 60
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,9})?", re.ASCII | re.IGNORECASE)
_WHOLE = re.compile(r"(0|-?[1-9]\d{0,300})(?:\.0)?", re.ASCII)
_TOO_LONG_FOR_A_NUMBER = 310
_ZERO_LED = re.compile(r"0\d+")
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


# Missing values


def is_blank(cell: object) -> bool:
    """Tell whether a cell is missing, or is text with nothing in it."""
    return not cell.strip() if isinstance(cell, str) else is_missing(cell)


def is_gap(cell: object) -> bool:
    """Tell whether a cell is missing in a column of numbers, where words such as `NA` are too."""
    return cell.strip() in USUAL_MISSING if isinstance(cell, str) else is_missing(cell)


class MissingCodes:
    """The cells that a user declares missing: each word, and any spelling of one that is a number.

    >>> codes = MissingCodes(["-999", "unknown"])
    >>> [cell in codes for cell in (-999.0, "-999.00", " unknown", "Unknown", 999)]
    [True, True, True, False, False]
    """

    def __init__(self, words: Iterable[str] = ()) -> None:
        self.words = frozenset(words)
        numeric = [word for word in self.words if spells_number(word) or _INFINITE.fullmatch(word)]
        self.numbers = sorted({number for word in numeric for number in spellings(float(word))})

    def __bool__(self) -> bool:
        return bool(self.words)

    def __contains__(self, cell: object) -> bool:
        if isinstance(cell, str):
            if cell in self.words or cell.strip() in self.words:
                return True
            if not self.numbers or is_code(cell):
                return False
            return spells_number(plain := as_plain(cell.strip())) and float(plain) in self.numbers
        if isinstance(cell, bool) or not isinstance(cell, float | int | Decimal | numbers.Real):
            return False
        return (float(cell) if isinstance(cell, Decimal) else cell) in self.numbers


# Numbers


def split_mark(text: str) -> tuple[str, str]:
    """Return a cell's percent sign or currency, or "" if it has none, and the rest of it.

    >>> split_mark("8.09%"), split_mark("-$1,200"), split_mark("170 kr"), split_mark("3")
    (('%', '8.09'), ('$', '-1,200'), ('kr', '170'), ('', '3'))
    """
    text = text.strip()
    if len(text) > _LONGEST_AMOUNT or not (match := _AMOUNT.fullmatch(text)):
        return "", text
    if match["suffix"]:
        return match["suffix"], match["before_suffix"]
    return match["prefix"], match["sign"] + match["after_prefix"]


def spells_number(cell: object) -> bool:
    """Tell whether a cell is the text of a number."""
    return isinstance(cell, str) and _NUMBER.fullmatch(cell.strip()) is not None


def spells_amount(cell: object) -> bool:
    """Tell whether a cell is the text of a number, perhaps with a percent sign or a currency."""
    return isinstance(cell, str) and amount_in(cell) is not None


def amount_in(text: str, spelling: str | None = None, *, fraction: bool = False) -> float | None:
    """Return the number that a text shows, if it can be only one. As a `fraction`, 8% is 0.08.

    >>> amount_in("1.440,50 kr"), amount_in("8.09%", fraction=True), amount_in("1,440")
    (1440.5, 0.0809, None)
    """
    mark, digits = split_mark(text)
    if spelling or not spells_number(digits):
        digits = as_plain(digits, spelling)
    if not spells_number(digits):
        return None
    return as_fraction(float(digits)) if fraction and mark == "%" else float(digits)


def as_fraction(percent: float) -> float:
    """Return what a spreadsheet holds for a percentage, without the rounding error of dividing."""
    return float(f"{percent / 100:.15g}")


def is_code(cell: object) -> bool:
    """Tell whether reading a cell as a number would lose its leading zeros."""
    return isinstance(cell, str) and _ZERO_LED.fullmatch(cell.strip()) is not None


def says_total(cell: object) -> bool:
    """Tell whether a cell is the title of a row of totals."""
    return isinstance(cell, str) and bool(re.match(r"\s*(grand |sub)?(totals?|sum)\b", cell, re.I))


def number_in(x: Row, feature: FeatureName) -> float:
    """Return a numeric feature of a row, or NaN if it is missing."""
    cell = x.get(feature)
    if type(cell) is float or (type(cell) is int and abs(cell) < LARGEST_EXACT):
        return float(cell)
    return math.nan if is_missing(cell) else quantity(cell, f"feature {feature!r}")


def quantity(cell: object, what: str) -> float:
    """Return the number that a numeric feature's cell stands for, even as text. A gap is NaN."""
    if isinstance(cell, str):
        if is_gap(cell):
            return math.nan
        if is_range(cell):
            return number_for(cell)
        amount = amount_in(cell)
        cell = BOOLEANS.get(cell.lower(), cell) if amount is None else amount
    return as_number(cell, what)


def as_number(cell: object, what: str, expected: str = "a number, as it was before") -> float:
    """Return any type of number as a finite float. `what` names the cell in a refusal."""
    if not isinstance(cell, float | numbers.Real | Decimal | np.bool_):
        raise InputError(f"{what} must be {expected}, not {cell!r}")
    try:
        number = float(cell)
    except OverflowError:
        number = math.inf
    if math.isinf(number):
        raise infinite(what)
    return number


def infinite(what: str) -> InputError:
    """Return the refusal of an infinite number."""
    return InputError(f"{what} is infinite; give a finite number or a missing value")


# Categories and classes


def as_builtin(cell: object, what: str) -> str | bool | int | float:
    """Return a label or category as a built-in type, not NumPy's. A whole number becomes an int."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, numbers.Integral):
        return int(cell)
    number = as_number(cell, what, "text, a boolean or a number")
    if isinstance(cell, Decimal) and cell == int(cell):
        return int(cell)
    return int(number) if number.is_integer() and abs(number) <= LARGEST_EXACT else number


def meaning(cell: Any) -> Any:
    """Return the one value that all spellings of a category or a class share.

    Text is a number only if it is written just as that number would be.

    >>> [meaning(cell) for cell in (20, 20.0, "20", "20.0", "TRUE", "007", "1.10")]
    [20, 20.0, 20, 20, True, '007', '1.10']
    """
    if isinstance(cell, str):
        return _cached_meaning_of_text(cell) if len(cell) < _TOO_LONG_FOR_A_NUMBER else cell
    if isinstance(cell, float | np.floating | Decimal):
        return cell if float(cell).is_integer() else as_written(float(cell))
    return cell


def _meaning_of_text(text: str) -> str | bool | int | float:
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _NUMBER.fullmatch(text) and repr(float(text)) == text:
        return as_written(float(text))
    return BOOLEANS.get(text.lower(), text)


_cached_meaning_of_text = functools.lru_cache(maxsize=4096)(_meaning_of_text)


def same_value(first: object, second: object) -> bool:
    """Tell whether two cells are one category or class, as `20` and `"20.0"` are."""
    return bool(first == second or meaning(first) == meaning(second))


def folded(cell: Any) -> Any:
    """Return a cell's `meaning` without regard to its case, outer spaces or Unicode form.

    >>> [folded(cell) for cell in ("Agency ", "YES", " 20", "007")]
    ['agency', 'yes', 20, '007']
    """
    if isinstance(cell, str):
        cell = unicodedata.normalize("NFKC", cell).strip().casefold()
        cell = cell.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return meaning(cell)


def position_of(label: object, known: Sequence[object]) -> int | None:
    """Return where a label stands among classes: as it is, by its meaning, or else `folded`.

    >>> position_of("YES", ["no", "yes"]), position_of("YES", ["Yes", "yes"])
    (1, None)
    """
    if label in known:
        return known.index(label)
    for key in (meaning, folded):
        places = [place for place, other in enumerate(known) if key(other) == key(label)]
        if len(places) == 1 or (places and key is meaning):
            return places[0]
    return None


def as_code(cell: Any) -> Any:
    """Write a number that is a category as text, or a learner would take it for a quantity."""
    if isinstance(cell, str | bool) or not isinstance(cell, numbers.Real | Decimal):
        return cell
    return str(meaning(as_builtin(cell, "a category")))


def lookalike_key(cell: object) -> str | bool | Decimal:
    """Return a key shared by values that differ, but look alike, such as `007` and `7`."""
    text = "".join(str(folded(cell)).split()).casefold().removesuffix(".")
    return Decimal(text) if _NUMBER.fullmatch(text) else BOOLEANS.get(text, text)


# Ids, keys and labels


def as_key(cell: object) -> str | None:
    """Write an id or a key in one way, whatever its type. Return None if it is missing."""
    if type(cell) is str and cell.isdigit():  # The commonest, which is written in one way already.
        return cell
    return None if is_blank(cell) else str(_meaning_of_key(cell))


def id_order(cell: object) -> tuple[int, Any]:
    """Return what sorts ids: numbers by value, then text by code point, then missing ones."""
    if type(cell) is str and cell.isdecimal() and cell.isascii() and cell[0] != "0":
        return 0, int(cell[:300])
    if is_missing(cell):
        return 2, 0
    key = _meaning_of_key(cell)
    return (0, key) if isinstance(key, int | float) else (1, str(key))


def _meaning_of_key(cell: object) -> object:
    if isinstance(cell, str):  # Keys are too many for the cache, and most are plainly just text.
        may_be_typed = cell[:1] in "-0123456789" or len(cell) < 6
        return (
            _meaning_of_text(cell) if may_be_typed and len(cell) < _TOO_LONG_FOR_A_NUMBER else cell
        )
    is_number = isinstance(cell, numbers.Real | Decimal | np.bool_)
    return meaning(as_builtin(cell, "a key")) if is_number else str(cell)


def as_label(given: Label, known: Collection[Label]) -> Label:
    """Return the known label that is spelled like the given one, in capitals or not.

    If there is none, return the given one with the type that the known ones suggest.
    """
    labels, spelling = list(known), format_value(given)
    if (position := position_of(given, labels)) is not None:
        return labels[position]
    if any(isinstance(label, str) for label in known):
        return given if isinstance(given, str) else spelling
    if not isinstance(given, str):
        return given
    try:
        number = float(given)
    except ValueError:
        return BOOLEANS.get(given.lower(), given)
    return int(number) if number.is_integer() else number
