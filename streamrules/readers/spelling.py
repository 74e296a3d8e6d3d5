"""Settling how each column of a table writes its numbers, such as `1,440.50` or `1.440,50`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrules.base.inspection import rules_of
from streamrules.data import numerals
from streamrules.data.block import Categorical, Column, as_categorical
from streamrules.data.meaning import split_mark
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.logs.recipe import saved_name
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.rules import RuleSet
from streamrules.rules.rule import thresholds_in

if TYPE_CHECKING:
    from streamrules.readers.table import Table, TableChunk

_UNUSUAL = re.compile(rf"[,{numerals.GROUP_MARKS}](?<=\d.)\d|\.\d{{3}}\.")
"""A decimal comma, or a mark that can only separate thousands."""
_POINT_IN_DOUBT = re.compile(r"\D*[1-9]\d{0,2}\.\d{3}[^\d%]*")
"""A number such as 1.440, whose point would separate thousands in much of Europe."""
_SEVERAL, _NEAR = 5, 5
"""So many values show a column's scale, if their median is within this factor of a model's cuts."""


class Spellings:
    """The spellings of one table's numbers. `settled` has each column whose text is not plain.

    A column's own cells decide, in the first chunk that holds more than whole numbers. Where they
    could be read in two ways the `recipe` decides, or else the column is refused.
    """

    def __init__(self, options: ReadOptions, model: object = None) -> None:
        self.recipe, self._layout = options.recipe, options.layout
        self.are_given = self._layout.decimal != "." or self._layout.thousands is not None
        self.numeric = self._layout.numeric
        self._model = model  # The learner or the card for which the table is read.
        self.settled: dict[FeatureName, str] = dict.fromkeys(self.numeric, numerals.SPACED)
        self.as_shown: set[FeatureName] = set()  # Columns of a sheet whose 0.08 is read as 8.
        self.marks: set[str] = set()  # The percent sign and the currencies that were met.
        self._with_points: set[FeatureName] = set()  # Columns whose points were read as decimal.
        self._has_commas = False
        self._doubt: InputError | None = None  # A refusal, should any column have decimal commas.

    @property
    def may_group_by_points(self) -> bool:
        """Whether `1.440` may not be what it seems, so that a format must hand it over as text."""
        return self._has_commas or numerals.POINTS_AND_COMMA in self.recipe.spelled.values()

    def to_remember(self, table: Table) -> dict[str, Any]:
        """Return the fields of a recipe that say how a table's numbers have been written."""
        percentages = [name for name in table.percentages if name not in table.ignored]
        return {
            "marks": tuple(sorted(self.marks)),
            "spellings": tuple((saved_name(name), how) for name, how in self.settled.items()),
            "fractions": tuple(name for name in percentages if name not in self.as_shown),
        }

    def settle(self, name: FeatureName, column: Column, chunk: TableChunk, typed: bool) -> None:
        """Settle a column's spelling, if this chunk shows it. `typed` is as for a `Table`."""
        if self.settled.get(name, numerals.SPACED) != numerals.SPACED:
            return
        if not isinstance(column, Categorical):
            if not (typed or name in self._with_points) and (column > np.floor(column)).any():
                self._with_points.add(name)
            return
        texts = [c for c in column.values if isinstance(c, str)] if typed else column.values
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

    def settle_percentage(
        self, name: FeatureName, column: Column, chunk: TableChunk, is_number: bool
    ) -> None:
        """Settle whether a sheet's 0.08 that shows as 8% is 8, as it is if a model learned text.

        A recipe does not say which column had the sign, so the model's cuts must agree.
        """
        if name in (*self.recipe.fractions, *self.numeric):
            return
        rules = self._model if isinstance(self._model, RuleSet) else rules_of(self._model)
        cuts = thresholds_in(list(rules), name) if rules and is_number else []
        cut = abs(cuts[len(cuts) // 2]) if cuts else np.nan
        cells = as_categorical(column).values
        sizes = sorted(abs(cell) for cell in cells if isinstance(cell, int | float) and cell)
        ratio = cut / sizes[len(sizes) // 2] if len(sizes) >= _SEVERAL else np.nan
        scales = [scale for scale in (1, 100) if scale / _NEAR < ratio < scale * _NEAR]
        if self.recipe.shows_percent(name):
            others = chunk.columns.keys() - {name, *self.recipe.drop}
            in_doubt = not scales and any(_has_percent_text(chunk.columns[n]) for n in others)
            self.as_shown.update([name] if scales != [1] else ())
        else:
            in_doubt = bool(sizes) and cut > max(1, 10 * sizes[-1])
        if in_doubt:
            raise InputError(
                f"column {name!r} holds 0.08 where it shows 8%, and the model may have learned "
                f"either; if it learned 0.08, say {option('numeric', [name])}, and otherwise write "
                "the column as it was then"
            )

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
        if split_mark(str(cell))[0] not in ("", *self.recipe.marks):
            raise doubt  # Amounts seldom have three decimals.
        self._doubt = self._doubt or doubt


def _has_percent_text(column: Column) -> bool:
    cells = column.values if isinstance(column, Categorical) else ()
    return any(split_mark(str(cell))[0] == "%" for cell in cells)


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
