"""Settling a column's kind, and turning its cells into values of that kind.

A cell that does not fit is refused, with its place and the option that would mend it.
"""

import math
from collections.abc import Callable, Collection, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from streamrules.data.block import Categorical, Column, as_categorical, not_missing, without_blanks
from streamrules.data.meaning import (
    LARGEST_EXACT,
    as_builtin,
    as_code,
    as_fraction,
    is_code,
    meaning,
    says_total,
    spells_number,
    split_mark,
)
from streamrules.data.numerals import DECIMAL_MARKS, readings
from streamrules.data.values import FeatureName, Label
from streamrules.data.vocabulary import MANY_VALUES
from streamrules.errors import InputError, listing, option
from streamrules.jit.arrays import Floats
from streamrules.readers.columns.cells import CellParser, number_advice
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Kind, Table, TableChunk

_FEW_CELLS = 2
_FEW_SHARE = 0.1


def _stores_numbers_as_text(chunk: TableChunk) -> bool:
    """Tell whether even fractions are text in a source, so that its types say nothing."""
    texts = [column for column in chunk.columns.values() if isinstance(column, Categorical)]
    varied = (column for column in texts if len(column.values) > MANY_VALUES)
    cells = (cell for column in varied for cell in column.values[:MANY_VALUES])
    return len(texts) == len(chunk.columns) and any(spells_number(c) and "." in c for c in cells)


def _mostly_numbers(numbers: Mapping[object, int], words: Mapping[object, int]) -> bool:
    """Tell whether the words are few, given how often each number and each word occurs."""
    n_numbers, n_words = sum(numbers.values()), sum(words.values())
    few = n_words <= max(_FEW_CELLS, _FEW_SHARE * (n_numbers + n_words)) and n_words <= n_numbers
    return few or (len(numbers) > MANY_VALUES and len(words) <= _FEW_CELLS)


def _parsed_if_plain(column: Categorical, parser: CellParser, decimal: str | None = None) -> Column:
    """Return a column as an array if all its cells are plain numbers, and otherwise as it is."""
    numbers = parser.plain_numbers(column.values, decimal)
    return column if numbers is None else np.append(numbers, np.nan)[column.codes]


class ColumnReader:
    """Reads one column, chunk after chunk.

    Unless it is given, the kind comes from the leading rows; if those are all blank, from the
    first cell that is not.
    """

    def __init__(
        self, name: FeatureName, kind: Kind | None, parser: CellParser, table: Table
    ) -> None:
        self.name, self.kind = name, kind
        self.mark: str | None = None  # Its numbers' percent sign or currency, or "" for none.
        self.learned_marks: Collection[str] | None = None  # Those in a model's rows, if it has one.
        self.refuses_doubts = True  # Otherwise numbers that may be codes are categories.
        self._parser = parser
        self._typed, self._padded = table.typed, table.padded and not table.typed
        self._kind_is_given = kind is not None
        self._spellings, self._recipe = table.spellings, table.spellings.recipe
        self._has_header_row = table.has_header_row
        self._is_percentage = name in table.percentages

    def read(self, column: Column, chunk: TableChunk) -> Column:
        """Return the values of the next chunk's cells."""
        if self.kind is None and chunk.at_start:
            self.kind = self._kind_of(column[:LEADING_ROWS], chunk)
        if self._is_percentage and chunk.at_start:
            self._spellings.settle_percentage(self.name, column, chunk, self.kind is Kind.NUMBER)
        if self.kind is None:
            return self._read_from_first_value(as_categorical(column), chunk)
        if self.name in self._spellings.as_shown:
            column = as_categorical(column)
            column = column.recoded([self._shown(cell) for cell in column.values])
        if self.kind is Kind.NUMBER:
            return self._read_numbers(column, chunk)
        if self.kind is Kind.BOOLEAN:
            return self._convert(as_categorical(column), self._boolean, chunk)
        column = as_categorical(column)
        if self.name in self._recipe.fractions:
            column = column.recoded([self._recipe.as_number(self.name, c) for c in column.values])
        if self._are_clean_text(column.values):
            return column
        return column.recoded([self._category(cell) for cell in column.values])

    def _kind_of(self, column: Column, chunk: TableChunk) -> Kind | None:
        """Return the kind of some cells, or None if they are empty.

        Numbers with a few words among them are numbers, so that reading stops at the first word.
        """
        parser, typed = self._parser, self._typed
        if isinstance(column, Categorical) and not typed:
            column = _parsed_if_plain(column, parser)
        if not isinstance(column, Categorical):
            return Kind.NUMBER if not_missing(column).any() else None
        if not (counts := parser.value_counts(column)):
            return None
        numbers = {cell: n for cell, n in counts.items() if parser.number(cell) is not None}
        words = {cell: n for cell, n in counts.items() if cell not in numbers}
        if not numbers and all(parser.boolean(word) is not None for word in words):
            return Kind.CATEGORY if typed else Kind.BOOLEAN
        formatted = {word: n for word, n in words.items() if number_advice(word)}
        texts = {word: n for word, n in words.items() if word not in formatted}
        are_many, code = len(numbers) > MANY_VALUES, next(filter(is_code, numbers), None)
        have_decimals = any("." in str(cell) for cell in numbers)
        is_spelled = self.name in self._recipe.spelled  # A model has had it as numbers.
        if typed and not words and all(isinstance(cell, str) for cell in numbers):
            if is_spelled or (are_many and have_decimals):
                return Kind.NUMBER
            if not code and _stores_numbers_as_text(chunk):
                return Kind.NUMBER
            if code or not are_many:
                return Kind.CATEGORY
            cell, doubt = next(iter(numbers)), "is a number stored as text"
        elif _mostly_numbers(numbers | formatted, texts):
            if is_spelled or not code:
                return Kind.NUMBER
            cell, doubt = code, "has leading zeros"
        else:
            are_codes = code or sum(str(text).isupper() for text in texts) > MANY_VALUES
            are_most = sum(numbers.values()) > sum(texts.values())
            are_measured = (are_many and not are_codes) or (have_decimals and are_most)
            return Kind.NUMBER if are_measured and self.refuses_doubts else Kind.CATEGORY
        if not self.refuses_doubts:
            return Kind.CATEGORY
        row = next(row for row, other in column.first_rows() if other == cell)
        advice = f"if it is a quantity, say {option('numeric', [self.name])}"
        raise chunk.fault(row, self.name, f"{cell!r} {doubt}; {advice}; {self._alternative()}")

    def _read_from_first_value(self, column: Categorical, chunk: TableChunk) -> Column:
        filled = (row for row, cell in column.first_rows() if not self._parser.is_blank(cell))
        first = next(filled, None)
        if first is None:
            return np.full(len(column), np.nan)
        column = column.masked(np.arange(len(column)) < first)
        self.kind = self._kind_of(column[: first + 1], chunk)
        return self.read(column, chunk)

    def _shown(self, cell: object) -> object:
        """Give a sheet's 0.08 as the 8% that it shows, for a model that learned it so."""
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            return cell
        percent = f"{100 * cell:.15g}"
        return float(percent) if self.kind is Kind.NUMBER else f"{percent}%"

    def _are_clean_text(self, cells: tuple[Any, ...]) -> bool:
        """Tell quickly whether cells are categories as they stand. Ids and dates are very many."""
        try:
            return not self._parser.missing and all(cells) and (*map(str.strip, cells),) == cells
        except TypeError:
            return False

    def _category(self, cell: object) -> object:
        if cell in self._parser.missing:
            return None
        if isinstance(cell, str):
            text = cell.strip() if self._padded else cell
            return text if text or self._typed else None
        if isinstance(cell, int | float | Decimal):
            return self._numeric_category(cell)
        return str(cell)  # Dates and the like.

    def _numeric_category(self, number: float | Decimal) -> object:
        return as_code(number)

    def _boolean(self, cell: object) -> bool | None:
        boolean = self._parser.boolean(cell)
        is_bit = boolean is None and meaning(cell) in (0, 1)  # Databases write booleans so.
        return bool(meaning(cell)) if is_bit else boolean

    def _number(self, cell: object) -> float | None:
        """Read a number. Booleans count as 0 and 1 where a model has learned them so."""
        number = self._amount(cell)
        return self._parser.boolean(cell) if number is None and self._kind_is_given else number

    def _amount(self, cell: object) -> float | None:
        """Read a number in the column's spelling, even beside a percent sign or a currency."""
        if not isinstance(cell, str):
            return self._parser.number(cell)
        mark, digits = split_mark(cell)
        number = self._parser.number(self._spellings.as_plain(self.name, digits))
        return as_fraction(number) if number and mark == "%" and self._holds_fractions else number

    @property
    def _holds_fractions(self) -> bool:
        """Whether 8% is 0.08 here, as in a sheet."""
        is_held = self._is_percentage and self.name not in self._spellings.as_shown
        return is_held or self.name in self._recipe.fractions

    def _read_numbers(self, column: Column, chunk: TableChunk) -> Floats:
        self._spellings.settle(self.name, column, chunk, self._typed)
        if isinstance(column, Categorical):
            decimal = DECIMAL_MARKS.get(self._spellings.settled.get(self.name, ""))
            column = _parsed_if_plain(column, self._parser, decimal)
        if isinstance(column, Categorical):
            parsed = self._convert(column, self._number, chunk)
            numbers = parsed.mapped(parsed.values, np.nan, np.float64)
        else:
            numbers = column.astype(np.float64, copy=False)
        if self._parser.missing.numbers:
            numbers = np.where(np.isin(numbers, self._parser.missing.numbers), np.nan, numbers)
        if isinstance(column, Categorical) or (self.mark != "" and self.learned_marks is None):
            self._check_marks(column, numbers, chunk)
        if len(infinite := np.flatnonzero(np.isinf(numbers))):
            advice = f"mend it, or read it as missing with {option('missing', ['inf'])}"
            raise chunk.fault(infinite[0], self.name, f"the number is infinite; {advice}")
        return numbers

    def _check_marks(self, column: Column, numbers: Floats, chunk: TableChunk) -> None:
        """Refuse dollars beside euros, or 8% beside 0.08. Zero is the same with any mark."""
        nonzero = np.abs(numbers) > 0
        if isinstance(column, Categorical):
            cells = column.first_rows(nonzero)
        else:
            cells = [(row, float(column[row])) for row in np.flatnonzero(nonzero)[:1].tolist()]
        for row, cell in cells:
            mark = split_mark(cell)[0] if isinstance(cell, str) else ""
            if mark == "%" and (self._is_percentage or self._holds_fractions):
                mark = ""  # It has been brought to the unit of the bare numbers.
            if mark:
                self._spellings.marks.add(mark)
                self._check_learned(mark, row, chunk)
            if self.learned_marks is not None and not mark:
                continue  # A model takes plain numbers beside those with its sign.
            self.mark = mark if self.mark is None else self.mark
            if mark != self.mark:
                problem = (
                    f"{cell!r} has {mark or 'no sign'}, but the numbers before it have "
                    f"{self.mark or 'none'}; write them all in one unit"
                )
                raise chunk.fault(row, self.name, f"{problem}; {self._alternative()}")

    def _check_learned(self, mark: str, row: int, chunk: TableChunk) -> None:
        """Refuse another currency than a model's, or a percentage where it learned none."""
        if (learned := self.learned_marks) is None or mark in learned:
            return
        if mark != "%" and (currencies := sorted({*learned} - {"%"})):
            problem = f"the amount is in {mark}, but the model learned {listing(currencies)}"
            raise chunk.fault(row, self.name, f"{problem}; convert it, and write it with that sign")
        if mark == "%" and self.name not in self._spellings.numeric:
            advice = f"write it as the model learned it, or say {option('numeric', [self.name])}"
            problem = "the model learned no percent signs, so 8% could be 8 or 0.08"
            raise chunk.fault(row, self.name, f"{problem}; {advice} if it is 8")

    def _convert(
        self, column: Categorical, parse: Callable[[object], object], chunk: TableChunk
    ) -> Categorical:
        """Parse each distinct cell, and refuse the first for which `parse` gives None."""
        is_blank = self._parser.is_blank
        values = [None if is_blank(cell) else parse(cell) for cell in column.values]
        pairs = zip(column.values, values, strict=True)
        if misfits := {cell for cell, value in pairs if value is None and not is_blank(cell)}:
            for row, cell in column.first_rows():
                if cell in misfits:
                    raise self._misfit(cell, row, chunk)
        return column.recoded(values)

    def _misfit(self, cell: object, row: int, chunk: TableChunk) -> InputError:
        assert self.kind is not None
        advice = number_advice(cell) if self.kind is Kind.NUMBER else None
        leave_out = chunk.how_to_leave_out(row)
        if advice is None and says_total(cell):
            advice = f"if this row adds up the others, {leave_out}"
        if advice is None:
            advice = f"if it means missing, say {option('missing', [str(cell).strip()])}"
            if row == 0 and chunk.at_start and self._has_header_row:
                advice = (
                    f"if this row holds units, {leave_out}; if it is the header, pass over the "
                    f"title with {option('skip')}; {advice}"
                )
        problem = f"{cell!r} is not a {self.kind.value}"
        return chunk.fault(row, self.name, f"{problem}; {advice}; {self._alternative()}")

    def _alternative(self) -> str:
        """Return the last piece of advice in a refusal."""
        return f"to read the column as categories, say {option('nominal', [self.name])}"


class LearnedReader(ColumnReader):
    """Reads a feature whose kind a model has settled."""

    def _alternative(self) -> str:
        return "otherwise write it as in the rows that the model learned"


class TargetReader(ColumnReader):
    """Reads a target that is a number to predict."""

    def _number(self, cell: object) -> float | None:
        return self._amount(cell)

    def _alternative(self) -> str:
        return f"to predict classes, say {option('task', 'classification')}"


class LabelReader(ColumnReader):
    """Reads a target of classes. They are booleans or numbers if all the leading ones are."""

    def read(self, column: Column, chunk: TableChunk) -> Categorical:
        """Return the next chunk's labels, as built-in values."""
        if self._typed:
            self.kind = Kind.CATEGORY
        elif self.kind is None and chunk.at_start:
            self.kind = self.infer_kind(column[:LEADING_ROWS])
        if self.kind is Kind.NUMBER and isinstance(column, Categorical):
            labels = self._read_numeric_labels(column, chunk)
        else:
            labels = as_categorical(super().read(column, chunk))
        labels = without_blanks(labels)
        values = tuple(as_builtin(label, "a label") for label in labels.values)
        return Categorical(labels.codes, values)

    def infer_kind(self, column: Column, declared: bool = False) -> Kind | None:
        """Return the kind of some labels, or of the classes that a file has `declared`."""
        labels = self._parser.value_counts(column)
        if declared and len(labels) < len(column):  # A class may be called "None".
            return Kind.CATEGORY
        if not labels:
            return None
        if all(self._parser.boolean(label) is not None for label in labels):
            return Kind.BOOLEAN
        if all(self._parser.number(label) is not None and not is_code(label) for label in labels):
            return Kind.NUMBER
        are_spelled = all(readings(str(label).strip()) and not is_code(label) for label in labels)
        return Kind.NUMBER if are_spelled and len(labels) > MANY_VALUES else Kind.CATEGORY

    def _read_numeric_labels(self, column: Categorical, chunk: TableChunk) -> Categorical:
        gaps = np.isnan(self._read_numbers(column, chunk))
        labels = self._convert(column, self._exact_number, chunk).masked(gaps)
        return labels.recoded([label if math.isfinite(label) else None for label in labels.values])

    def _number(self, cell: object) -> float | None:
        return None if split_mark(str(cell))[0] else self._amount(cell)

    def _exact_number(self, cell: object) -> float | None:
        """Read a number, keeping every digit of a long whole one."""
        whole = meaning(str(cell).strip())
        return whole if type(whole) is int and abs(whole) > LARGEST_EXACT else self._number(cell)

    def _numeric_category(self, number: float | Decimal) -> Label:
        return as_builtin(number, "a label")
