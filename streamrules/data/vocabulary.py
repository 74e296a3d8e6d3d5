"""Numbering values in order of arrival."""

import hashlib
from collections.abc import Iterable
from typing import Any

from streamrules.data.meaning import likeness, meaning


class Vocabulary(dict[Any, int]):
    """Values numbered in order of arrival."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self.by_code = list(values)
        super().__init__((value, code) for code, value in enumerate(self.by_code))

    def add(self, value: Any) -> int:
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

    A value keeps the spelling in which it first came. A model of release 1 may hold two spellings
    of one value; each of those then finds itself.

    >>> shops = Meanings(["10", "20"])
    >>> shops[20], shops["20.0"], "020" in shops
    (1, 1, False)
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        super().__init__(values)
        self._index()

    def __reduce__(self) -> tuple[Any, ...]:
        return Meanings, (self.by_code,)

    def __missing__(self, value: Any) -> int:
        return self._by_meaning[meaning(value)]

    def __contains__(self, value: Any) -> bool:
        return super().__contains__(value) or meaning(value) in self._by_meaning

    def get(self, value: Any, default: Any = None) -> Any:
        code = super().get(value)
        return self._by_meaning.get(meaning(value), default) if code is None else code

    def add(self, value: Any) -> int:
        if value not in self:
            self._note(value, super().add(value))
        return self[value]

    def truncate(self, size: int) -> None:
        if len(self) > size:
            super().truncate(size)
            self._index()

    def lookalike(self, value: Any) -> int | None:
        """Return the code of the first value that a reader might take this one for."""
        return self._by_likeness.get(likeness(value))

    def _index(self) -> None:
        self._by_meaning: dict[Any, int] = {}
        self._by_likeness: dict[Any, int] = {}
        for code, value in enumerate(self.by_code):
            self._note(value, code)

    def _note(self, value: Any, code: int) -> None:
        self._by_meaning.setdefault(meaning(value), code)
        self._by_likeness.setdefault(likeness(value), code)


class Overflow(dict[float, Any]):
    """The names of values that are numbered by a hash, so that a code needs no place of its own.

    A name may be dropped whenever nothing holds its code. It gets the same one if it comes again.

    >>> names = Overflow(["20"])
    >>> names[Overflow.code_of(20.0)]
    '20'
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        super().__init__((self.code_of(value), value) for value in values)

    @staticmethod
    def code_of(value: Any) -> float:
        """Return a whole number from 2**50 on, which a double holds with room for a half."""
        own = meaning(value)
        text = repr(own if isinstance(own, str) or own % 1 else int(own))
        return float(2**50 | int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()))

    def add(self, value: Any) -> None:
        self.setdefault(self.code_of(value), value)
