"""Turning a column's cells into values of its kind, or naming the cell that does not fit."""

import math
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Categorical, Column, as_categorical, without_blanks
from streamrules.data.meaning import LARGEST_EXACT, as_code, is_code, meaning, plain, split_mark
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option, warn
from streamrules.jit.arrays import Floats
from streamrules.readers.columns import type_inference
from streamrules.readers.columns.cells import Cells, number_advice
from streamrules.readers.columns.totals import total_advice
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Kind, Table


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

    def __init__(self, name: FeatureName, kind: Kind | None, cells: Cells, table: Table) -> None:
        self.name = name
        self.kind = kind
        self._cells = cells
        self._typed, self._padded = table.typed, table.padded and not table.typed
        self._stated = kind is not None
        self.mark: str | None = None  # The percent sign or currency of its numbers, or "".
        self._doubt: str | None = None
        self.learned_marks: Collection[str] | None = None  # Those of a model's own rows.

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
            return self._convert(as_categorical(column), self._boolean, place)
        column = as_categorical(column)
        if self._are_categories(column.values):
            return column
        return column.recoded([self._category(value) for value in column.values])

    def _are_categories(self, values: tuple[Any, ...]) -> bool:
        """Tell at once whether values can stay as they are. Ids and dates are very many."""
        try:
            return not self._cells.missing and all(values) and (*map(str.strip, values),) == values
        except TypeError:
            return False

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
        if value in self._cells.missing:
            return None
        if isinstance(value, str):
            text = value.strip() if self._padded else value
            return text if text or self._typed else None
        if isinstance(value, int | float | Decimal):
            return self._code(value)
        return str(value)  # Dates and the like.

    def _code(self, value: Any) -> Any:
        return as_code(value)

    def _boolean(self, value: Any) -> bool | None:
        """Databases write booleans as 0 and 1."""
        found = self._cells.boolean(value)
        return bool(meaning(value)) if found is None and meaning(value) in (0, 1) else found

    def _number(self, value: Any) -> float | None:
        """Booleans count as 0 and 1 where a model has learned them so."""
        found = self._cells.amount(value)
        return self._cells.boolean(value) if found is None and self._stated else found

    def _numbers(self, column: Column, place: Place) -> Floats:
        cells = column
        if (
            isinstance(column, Categorical)
            and (found := self._cells.plain_numbers(column.values)) is not None
        ):
            cells = column = np.append(found, np.nan)[column.codes]
        if isinstance(column, Categorical):
            column = self._convert(column, self._number, place)
            column = column.mapped(column.values, np.nan, np.float64)
        numbers = column.astype(np.float64, copy=False)
        if self._cells.missing.numbers:
            numbers = np.where(np.isin(numbers, self._cells.missing.numbers), np.nan, numbers)
        if isinstance(cells, Categorical) or self.mark != "":
            self._check_marks(cells, numbers, place)
        if column.dtype.kind == "f" and (infinite := np.isinf(numbers)).any():
            raise InputError(
                f"{place.of(int(infinite.argmax()))}, column {self.name!r}: the number is "
                f"infinite; mend it, or read it as missing with {option('missing', ['inf'])}"
            )
        return numbers

    def _check_marks(self, cells: Column, numbers: Floats, place: Place) -> None:
        """Refuse dollars beside euros, or 8% beside 0.08. Zero is the same with any mark."""
        counts = np.abs(numbers) > 0
        if isinstance(cells, Categorical):
            firsts = cells.first_rows(counts)
        else:
            firsts = [(row, float(cells[row])) for row in np.flatnonzero(counts)[:1].tolist()]
        for row, cell in firsts:
            mark = split_mark(cell)[0] if isinstance(cell, str) else ""
            self.mark = mark if self.mark is None else self.mark
            if mark and (doubt := self._doubt_of(mark, cell)) not in (None, self._doubt):
                self._doubt = doubt
                warn(f"column {self.name!r} has {doubt}")
            if mark != self.mark and self.learned_marks is None:
                raise InputError(
                    f"{place.of(row)}, column {self.name!r}: {cell!r} has {mark or 'no sign'}, but "
                    f"the numbers before it have {self.mark or 'none'}; write them all in one "
                    f"unit; {self._otherwise()}"
                )

    def _doubt_of(self, mark: str, cell: Any) -> str | None:
        if self.learned_marks is not None and mark not in self.learned_marks:
            return f"numbers with {mark}, unlike the rows that the model learned; none is converted"
        if mark != "%" and self._cells.may_be_grouped(split_mark(cell)[1]):
            return (
                "amounts with three decimals; if the point separates thousands, say "
                f"{option('thousands', '.')} {option('decimal', ',')}"
            )
        return None

    def _convert(
        self, column: Categorical, parse: Callable[[Any], Any], place: Place
    ) -> Categorical:
        values = [None if self._cells.is_blank(value) else parse(value) for value in column.values]
        pairs = zip(column.values, values, strict=True)
        if misfits := {raw for raw, v in pairs if v is None and not self._cells.is_blank(raw)}:
            for row, raw in column.first_rows():
                if raw in misfits:
                    raise self._misfit(raw, row, place)
        return column.recoded(values)

    def _misfit(self, value: Any, row: int, place: Place) -> InputError:
        assert self.kind is not None
        advice = number_advice(value) if self.kind is Kind.NUMBER else None
        advice = advice or total_advice(value, place.lines[row])
        if advice is None and row == 0 and place.at_start and not self._typed:
            advice = (
                f"if this row holds units, say {option('skip_lines', [place.lines[0]])}; if it is "
                f"the header, pass over the title with {option('skip')}"
            )
        advice = advice or f"if it means missing, say {option('missing', [str(value).strip()])}"
        return InputError(
            f"{place.of(row)}, column {self.name!r}: {value!r} is not a {self.kind.value}; "
            f"{advice}; {self._otherwise()}"
        )

    def _otherwise(self) -> str:
        return f"to read the column as categories, say {option('nominal', [self.name])}"


class LearnedReader(ColumnReader):
    """Reads a feature whose kind a model has settled."""

    def _otherwise(self) -> str:
        return "otherwise write it as in the rows that the model learned"


class TargetReader(ColumnReader):
    """Reads a target that is a number to predict."""

    def _number(self, value: Any) -> float | None:
        return self._cells.amount(value)

    def _otherwise(self) -> str:
        return f"to predict classes, say {option('task', 'classification')}"


class LabelReader(ColumnReader):
    """Reads the target. Labels are booleans or numbers if all the leading ones are."""

    def read(self, column: Column, place: Place) -> Categorical:
        if self._typed:
            self.kind = Kind.CATEGORY
        elif self.kind is None and place.at_start:
            self.kind = self.infer_kind(column[:LEADING_ROWS])
        if self.kind is Kind.NUMBER and isinstance(column, Categorical):
            gaps = np.isnan(self._numbers(column, place))
            labels = self._convert(column, self._exact_number, place)
            labels = Categorical(np.where(gaps, -1, labels.codes), labels.values)
            labels = labels.recoded([v if math.isfinite(v) else None for v in labels.values])
        else:
            labels = as_categorical(super().read(column, place))
        labels = without_blanks(labels)
        return Categorical(labels.codes, tuple(plain(label, "a label") for label in labels.values))

    def _number(self, value: Any) -> float | None:
        return self._cells.number(value)

    def _code(self, value: Any) -> Any:
        return plain(value, "a label")

    def _exact_number(self, value: Any) -> Any:
        """Keep every digit of a long whole number."""
        whole = meaning(str(value).strip())
        return whole if type(whole) is int and abs(whole) > LARGEST_EXACT else self._number(value)

    def infer_kind(self, column: Column, declared: bool = False) -> Kind | None:
        values = [value for value, _ in type_inference.occurrences(column, self._cells)]
        if declared and len(values) < len(column):  # A class may be called "None".
            return Kind.CATEGORY
        if not values:
            return None
        if all(self._cells.boolean(value) is not None for value in values):
            return Kind.BOOLEAN
        if all(self._cells.number(v) is not None and not is_code(v) for v in values):
            return Kind.NUMBER
        return Kind.CATEGORY
