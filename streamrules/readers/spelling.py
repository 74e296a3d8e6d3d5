"""Settling how each column of a table writes its numbers, such as `1,440.50` or `1.440,50`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from streamrules.data import numerals
from streamrules.data.block import Categorical, Column
from streamrules.data.meaning import split_mark
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option, warn
from streamrules.readers.options import LEADING_ROWS, ReadOptions

if TYPE_CHECKING:
    from streamrules.readers.table import TableChunk

_UNUSUAL = re.compile(rf"[,{numerals.GROUP_MARKS}](?<=\d.)\d|\.\d{{3}}\.")
"""A decimal comma, or a mark that can only separate thousands."""
_POINT_IN_DOUBT = re.compile(r"\D*[1-9]\d{0,2}\.\d{3}[^\d%]*")
"""A number such as 1.440, whose point would separate thousands in much of Europe."""


class Spellings:
    """The spellings of one table's numbers. `settled` has each column whose text is not plain.

    A column's own cells decide, in the first chunk that holds more than whole numbers. Where they
    could be read in two ways the `recipe` decides, or else the column is refused.
    """

    def __init__(self, options: ReadOptions) -> None:
        self.recipe, self._layout = options.recipe, options.layout
        self.are_given = self._layout.decimal != "." or self._layout.thousands is not None
        self.settled: dict[FeatureName, str] = {}
        self.marks: set[str] = set()  # The percent sign and the currencies that were met.
        self._with_points: set[FeatureName] = set()  # Columns whose points were read as decimal.
        self._has_commas = False
        self._doubt: InputError | None = None  # A refusal, should any column have decimal commas.

    @property
    def may_group_by_points(self) -> bool:
        """Whether `1.440` may not be what it seems, so that a format must hand it over as text."""
        return self._has_commas or numerals.POINTS_AND_COMMA in self.recipe.spelled.values()

    def settle(self, name: FeatureName, column: Column, chunk: TableChunk, typed: bool) -> None:
        """Settle a column's spelling, if this chunk shows it. `typed` is as for a `Table`."""
        if self.settled.get(name, numerals.SPACED) != numerals.SPACED:
            return
        if not isinstance(column, Categorical):
            if not (typed or name in self._with_points) and (column > np.floor(column)).any():
                self._with_points.add(name)
            return
        texts = [cell for cell in column.values if isinstance(cell, str)]
        joined = "\0".join(texts)
        points = self._layout.thousands if self.are_given else self.recipe.spelled.get(name)
        points_group = points in (".", numerals.POINTS_AND_COMMA)
        if _UNUSUAL.search(joined) or (points_group and any(map(_POINT_IN_DOUBT.fullmatch, texts))):
            self._settle_unusual(name, column, chunk, points_group)
        elif "." in joined and name not in self._with_points and not self.are_given:
            self._with_points.add(name)
            if all(_POINT_IN_DOUBT.fullmatch(text) for text in texts if "." in text):
                self._note_doubt(name, column, chunk)
        if self._doubt and self._has_commas:
            raise self._doubt

    def as_plain(self, name: FeatureName, digits: str) -> str | None:
        """Rewrite a cell of a settled column with a decimal point, unless it does not fit."""
        if self.are_given or (spelling := self.settled.get(name)) is None:
            return digits
        if numerals.DECIMAL_MARKS[spelling] != ",":
            return numerals.readings(digits).get(".", digits)
        if spelling == numerals.COMMA and _POINT_IN_DOUBT.fullmatch(digits):
            return None  # A card would go by the recipe, and take its point for decimal.
        return numerals.readings(digits).get(",")

    def _settle_unusual(
        self, name: FeatureName, column: Categorical, chunk: TableChunk, points_group: bool
    ) -> None:
        """Go by the first cell that fits only one decimal mark, or else by the recipe."""
        cells = [(row, cell) for row, cell in column.first_rows() if isinstance(cell, str)]
        digits = {row: split_mark(cell)[1] for row, cell in cells}
        readings = {row: numerals.readings(text) for row, text in digits.items()}
        shown = [next(iter(plain)) for plain in readings.values() if len(plain) == 1]
        in_doubt = [(row, cell) for row, cell in cells if len({*readings[row].values()}) > 1]
        decimal: str | None
        if self.are_given:
            decimal = self._layout.decimal
        elif name in self._with_points:
            decimal = "."
        elif shown:
            decimal = shown[0]
        elif any("," in digits[row] for row, _ in in_doubt):
            decimal = numerals.DECIMAL_MARKS.get(self.recipe.spelled.get(name) or "")
            if decimal is None:
                raise _could_be_either(name, *in_doubt[0], chunk)
        elif in_doubt:
            decimal = "," if points_group else "."
        else:
            decimal = None
        if decimal == ",":
            self._has_commas = True
            points_group |= any("." in digits[row] for row in digits if "," in readings[row])
            self.settled[name] = numerals.POINTS_AND_COMMA if points_group else numerals.COMMA
        elif any(_UNUSUAL.search(digits[row]) for row in digits if readings[row]):
            self.settled[name] = numerals.POINT if decimal else numerals.SPACED
        elif decimal:
            self._with_points.add(name)

    def _note_doubt(self, name: FeatureName, column: Categorical, chunk: TableChunk) -> None:
        """Note a column in which each point, though read as decimal, could separate thousands."""
        row, cell = next((row, cell) for row, cell in column.first_rows() if "." in str(cell))
        doubt = _could_be_either(name, row, cell, chunk)
        self._doubt = self._doubt or doubt
        if split_mark(str(cell))[0] in ("", *self.recipe.marks):
            return
        if any(split_mark(str(amount))[1].lstrip("0").isdigit() for amount in column.values):
            raise doubt  # With three decimals, the 139 € beside 3.194 € would be 139.000 €.
        warn(
            f"column {name!r} has amounts with three decimals; if the point separates "
            f"thousands, say {option('decimal', ',')} {option('thousands', '.')}"
        )


def _could_be_either(name: FeatureName, row: int, cell: str, chunk: TableChunk) -> InputError:
    as_groups = option("thousands", ",")
    as_decimals = f"{option('decimal', ',')} {option('thousands', '.')}"
    return chunk.fault(
        row,
        name,
        f"{cell!r} could be two numbers, and the first {LEADING_ROWS:,} rows do not tell "
        f"which; say {as_groups} if the decimal mark is a point, or {as_decimals} if it is a "
        f"comma; to read the column as categories, say {option('nominal', [name])}",
    )
