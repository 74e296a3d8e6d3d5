"""Turning a column's cells into values of its kind, or naming the cell that does not fit."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.core.block import Categorical, Column, as_categorical
from streamrules.core.errors import InputError
from streamrules.core.schema import Vocabulary, plain
from streamrules.jit.arrays import Floats
from streamrules.readers import type_inference
from streamrules.readers.cells import Cells, number_advice
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Kind
from streamrules.rules.values import FeatureName


class Place(NamedTuple):
    """Where a chunk's rows stand in their source."""

    unit: str
    lines: Sequence[int]
    at_start: bool

    def of(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


class ColumnReader:
    """Reads one column, chunk after chunk.

    Unless it is given, the kind comes from the leading rows; if those are all blank, from the
    first cell that is not.
    """

    def __init__(self, name: FeatureName, kind: Kind | None, cells: Cells, typed: bool) -> None:
        self.name = name
        self.kind = kind
        self._cells = cells
        self._typed = typed

    def read(self, column: Column, place: Place) -> Column:
        if self.kind is None and place.at_start:
            self.kind = type_inference.infer_kind(
                self.name, column[:LEADING_ROWS], self._cells, self._typed
            )
        if self.kind is None:
            return self._read_from_first_value(as_categorical(column), place)
        if self.kind is Kind.NUMBER:
            return self._numbers(column, place)
        if self.kind is Kind.BOOLEAN:
            return self._convert(as_categorical(column), self._cells.boolean, place)
        return _recoded(
            as_categorical(column),
            [self._category(value) for value in as_categorical(column).values],
        )

    def _read_from_first_value(self, column: Categorical, place: Place) -> Column:
        rows = (row for row, value in column.first_rows() if not self._cells.is_blank(value))
        first = next(rows, None)
        if first is None:
            return np.full(len(column), np.nan)
        self.kind = type_inference.infer_kind(
            self.name, column[first : first + 1], self._cells, self._typed
        )
        codes = column.codes.copy()
        codes[:first] = -1
        return self.read(Categorical(codes, column.values), place)

    def _category(self, value: Any) -> Any:
        if isinstance(value, str):
            text = value if self._typed else value.strip()
            blank = text in self._cells.stated_missing or (not text and not self._typed)
            return None if blank else text
        if isinstance(value, int | float):
            return None if value in self._cells.missing_numbers else self._code(value)
        return str(value)  # Dates and the like.

    def _code(self, value: float) -> Any:
        """Write a code as text, or a learner would take it for a quantity."""
        return value if isinstance(value, bool) else str(plain(value, "a category"))

    def _numbers(self, column: Column, place: Place) -> Floats:
        if isinstance(column, Categorical):
            column = self._convert(column, self._cells.number, place)
            column = column.mapped(column.values, np.nan, np.float64)
        numbers = column.astype(np.float64, copy=False)
        if self._cells.missing_numbers:
            numbers = np.where(np.isin(numbers, self._cells.missing_numbers), np.nan, numbers)
        if (infinite := np.isinf(numbers)).any():
            raise InputError(
                f"{place.of(int(infinite.argmax()))}, column {self.name!r}: the number is "
                "infinite; mend it, or read it as missing with --missing inf"
            )
        return numbers

    def _convert(
        self, column: Categorical, parse: Callable[[Any], Any], place: Place
    ) -> Categorical:
        values = [None if self._cells.is_blank(value) else parse(value) for value in column.values]
        pairs = zip(column.values, values, strict=True)
        if misfits := {raw for raw, v in pairs if v is None and not self._cells.is_blank(raw)}:
            for row, raw in column.first_rows():
                if raw in misfits:
                    raise self._misfit(raw, row, place)
        return _recoded(column, values)

    def _misfit(self, value: Any, row: int, place: Place) -> InputError:
        assert self.kind is not None
        advice = number_advice(value) if self.kind is Kind.NUMBER else None
        if advice is None and row == 0 and place.at_start and not self._typed:
            advice = (
                f"if this row holds units, say --skip-lines {place.lines[0]}; if it is the header, "
                "pass over the title with --skip"
            )
        advice = advice or f"if it means missing, say --missing {str(value).strip()!r}"
        return InputError(
            f"{place.of(row)}, column {self.name!r}: {value!r} is not a {self.kind.value}; "
            f"{advice}; to read the column as categories, say --nominal {self.name}"
        )


class LabelReader(ColumnReader):
    """Reads the target. Labels are booleans or numbers if all the leading ones are."""

    def read(self, column: Column, place: Place) -> Categorical:
        if self._typed:
            self.kind = Kind.CATEGORY
        elif self.kind is None and place.at_start:
            self.kind = self.infer_kind(column[:LEADING_ROWS])
        labels = as_categorical(super().read(column, place))
        return Categorical(labels.codes, tuple(plain(label, "a label") for label in labels.values))

    def _code(self, value: float) -> Any:
        return plain(value, "a label")

    def infer_kind(self, column: Column, declared: bool = False) -> Kind | None:
        values = [value for value, _ in type_inference.occurrences(column, self._cells)]
        if declared and len(values) < len(column):  # A class may be called "None".
            return Kind.CATEGORY
        if not values:
            return None
        if all(self._cells.boolean(value) is not None for value in values):
            return Kind.BOOLEAN
        if all(self._cells.number(v) is not None and not type_inference.is_code(v) for v in values):
            return Kind.NUMBER
        return Kind.CATEGORY


def _recoded(column: Categorical, values: list[Any]) -> Categorical:
    """Replace a column's values, merging those that become equal. None is missing."""
    merged = Vocabulary()
    codes = [-1 if value is None else merged.add(value) for value in values]
    return Categorical(column.mapped(codes, -1, np.int64), tuple(merged))
