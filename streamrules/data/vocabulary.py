"""Numbering features, categories and classes, and the checks of values that look wrong."""

import hashlib
from collections.abc import Iterable
from typing import Any

from streamrules.data.meaning import LARGEST_EXACT, folded, is_code, lookalike_key, meaning
from streamrules.errors import InputError
from streamrules.pickling import picklable

MANY_VALUES = 20
"""More distinct numbers than this are measurements rather than codes or grades."""
_BOOLEAN_WORDS = frozenset(["t", "f", "y", "n", "yes", "no"])


@picklable
class Vocabulary(dict[Any, int]):
    """Maps values to codes, which count them in order of arrival. `by_code` lists the values."""

    def __init__(self, values: Iterable[object] = ()) -> None:
        self.by_code: list[Any] = list(values)
        super().__init__((value, code) for code, value in enumerate(self.by_code))

    def add(self, value: object) -> int:
        """Return a value's code, giving it the next one if it is new."""
        if value not in self:
            self[value] = len(self)
            self.by_code.append(value)
        return self[value]

    def truncate(self, size: int) -> None:
        """Forget all but the first values, even if an `add` was interrupted."""
        for value in list(self)[size:]:
            del self[value]
        del self.by_code[size:]


class Meanings(Vocabulary):
    """A vocabulary of categories or classes, in which any spelling of a value finds it.

    A value keeps the spelling in which it first came. If two spellings of one value are given at
    the start, each of them finds itself. Unless the vocabulary is `exact`, as one of codes is, a
    value is also found in another case, with outer spaces or in another Unicode form, provided
    that only one fits.

    >>> shops = Meanings(["10", "20", "Online"])
    >>> shops[20], shops["20.0"], shops["ONLINE "], "020" in shops
    (1, 1, 2, False)
    """

    are_all = False  # Whether these are all the values that were learned, and not only some.

    def __init__(self, values: Iterable[object] = (), exact: bool = False) -> None:
        self.exact = exact
        super().__init__(values)
        self._index_all()

    def __reduce__(self) -> tuple[Any, ...]:
        return Meanings, (self.by_code,)  # A schema says anew whether it is exact.

    @classmethod
    def _unpickle(cls, values: list[object]) -> "Meanings":
        return cls(values)

    def __missing__(self, value: object) -> int:
        if (code := self._code_of_spelling(value)) is None:
            raise KeyError(value)
        return code

    def __contains__(self, value: object) -> bool:
        return super().__contains__(value) or self._code_of_spelling(value) is not None

    def get(self, value: Any, default: Any = None) -> Any:
        if (code := super().get(value)) is None:
            code = self._code_of_spelling(value)
        return default if code is None else code

    def add(self, value: object) -> int:
        if value not in self:
            self._index_value(value, super().add(value))
        return self[value]

    def truncate(self, size: int) -> None:
        if len(self) > size:
            super().truncate(size)
            self._index_all()

    def spelling(self, value: object) -> Any:
        """Return the spelling in which a value is kept, adding it if it is new."""
        return self.by_code[self.add(value)]

    def check_unknown(self, value: object, what: str) -> None:
        """Refuse a value that is not among these, if it is surely no category of its own.

        Unless these `are_all` that were learned, `007` and `7` may yet prove to be two codes.
        """
        known, number = self._by_meaning, meaning(value)
        if (code := self._by_likeness.get(lookalike_key(value))) is not None:
            twin = self.by_code[code]
            are_digits = all(str(meaning(cell)).isdigit() for cell in (value, twin))
            if are_digits and (self.are_all or self._are_padded_like(twin)):
                raise other_zeros(what, value, twin)
        is_rounded = isinstance(number, float) and abs(number) > LARGEST_EXACT
        if is_rounded and any(type(code) is int and abs(code) > LARGEST_EXACT for code in known):
            raise InputError(
                f"{what} got {value!r}, which has lost digits in a float; give long codes as text"
            )
        is_boolean = len(known) == 2 and all(isinstance(answer, bool) for answer in known)
        if is_boolean and folded(value) in _BOOLEAN_WORDS:
            raise InputError(f"{what} was learned as true or false, not {value!r}; write it so")

    def warning_of_lookalike(self, value: object, n_known: int) -> str | None:
        """Return a warning if a new value looks like one of the first `n_known`."""
        if (code := self._by_likeness.get(lookalike_key(value), n_known)) >= n_known:
            return None
        return (
            f"got {value!r}, which is not taken for the {self.by_code[code]!r} that it knows; "
            "if they are the same, write them alike"
        )

    def _are_padded_like(self, code: Any) -> bool:
        """Tell whether a code has leading zeros, and most values are digits of the same width."""
        if not is_code(code):
            return False
        n_alike = sum(len(text) == len(code) and text.isdigit() for text in map(str, self))
        return n_alike > max(1, 0.75 * len(self))

    def _code_of_spelling(self, value: object) -> int | None:
        code = self._by_meaning.get(meaning(value))
        if code is None and not self.exact:
            codes = self._by_folding.get(folded(value), ())
            return codes[0] if len(codes) == 1 else None
        return code

    def _index_all(self) -> None:
        self._by_meaning: dict[object, int] = {}
        self._by_folding: dict[object, list[int]] = {}
        self._by_likeness: dict[object, int] = {}
        self.twins: list[Any] = []  # The values that only case, spaces or Unicode form tell apart.
        for code, value in enumerate(self.by_code):
            self._index_value(value, code)

    def _index_value(self, value: object, code: int) -> None:
        self._by_likeness.setdefault(lookalike_key(value), code)
        if self._by_meaning.setdefault(meaning(value), code) == code:
            codes = self._by_folding.setdefault(folded(value), [])
            codes.append(code)
            if len(codes) > 1:
                self.twins += [self.by_code[codes[0]], value] if len(codes) == 2 else [value]


class Overflow(dict[float, Any]):
    """Categories that found their vocabulary full, by code. A code is a hash of the category.

    So one may be dropped whenever nothing holds its code: it gets the same code if it comes again.

    >>> overflow = Overflow(["20"])
    >>> overflow[Overflow.code_of(20.0)]
    '20'
    """

    def __init__(self, values: Iterable[object] = ()) -> None:
        super().__init__((self.code_of(value), value) for value in values)

    @staticmethod
    def code_of(value: object) -> float:
        """Return a whole number from 2**50 on, which a double holds with room for a half."""
        key = meaning(value)
        text = repr(key if isinstance(key, str) or key % 1 else int(key))
        return float(2**50 | int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()))

    def add(self, value: object) -> None:
        """Keep a category under its code, unless another spelling of it is there."""
        self.setdefault(self.code_of(value), value)


def other_zeros(what: str, code: object, known: object) -> InputError:
    """Return the refusal of a code that differs from a known one only by its leading zeros."""
    return InputError(
        f"{what} got {code!r}, where it has had {known!r}; a spreadsheet drops leading zeros, so "
        "save the column as text in every file, or if these are two codes, add a letter to one"
    )


def warning_of_numbers(known: Meanings, n_before: int) -> str | None:
    """Return a warning if numbers have just begun to pile up among a feature's categories."""
    first, *others = known.by_code
    if not isinstance(first, str):
        return None
    codes = [code for code, value in enumerate(others, 1) if type(value) in (int, float)]
    if len(codes) < MANY_VALUES or codes[MANY_VALUES - 1] < n_before:
        return None
    return (
        f"takes its numbers as categories, because its first value was the text {first!r}; "
        "give a quantity as a number from the first row, and a gap as None"
    )
