"""A card's schema, which has codes for any number of categories."""

from collections.abc import Collection, Mapping
from typing import Any

from streamrules.data.meaning import as_builtin, folded
from streamrules.data.schema import POOLED, Schema
from streamrules.data.vocabulary import Overflow


class CardSchema(Schema):
    """A schema whose categories beyond a full vocabulary match in any case, as the others do."""

    overflow: Overflow
    saved_codes: Mapping[tuple[int, float], float] = {}
    """The codes that a saved model held, by column and hash. Earlier releases hashed the case."""

    def code_of(self, column: int, category: object) -> float:
        code = super().code_of(column, category)
        if code <= POOLED or self.categories[column].exact:
            return code
        caseless, saved = Overflow.code_of(folded(category)), self.saved_codes
        return saved.get((column, code)) or saved.get((column, caseless), caseless)

    def add_category(self, column: int, value: object) -> None:
        super().add_category(column, value)
        if (code := self.code_of(column, value)) > POOLED:
            self.overflow.setdefault(code, as_builtin(value, "a category"))

    def restore_overflow(self, names: list[Any], held: Mapping[int, Collection[float]]) -> None:
        """Name the codes that a saved model has `held` in each column."""
        as_written = Overflow(as_builtin(name, "a category") for name in names)
        by_code = {Overflow.code_of(folded(n)): n for n in as_written.values()} | as_written
        pairs = [(column, code) for column, codes in held.items() for code in codes]
        if not all(code in by_code for _, code in pairs):
            raise ValueError("'overflow' lacks a category that its rows hold")
        self.overflow.update({code: by_code[code] for _, code in pairs})
        aliases = {(c, Overflow.code_of(folded(by_code[code]))): code for c, code in pairs}
        self.saved_codes = aliases | {pair: pair[1] for pair in pairs}
