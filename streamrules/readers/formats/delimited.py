"""CSV and other files of delimited text.

pandas parses the cells. It pads short rows and does not say which line a row came from, so the
rows are first counted out here.
"""

import csv
import io
import itertools
from collections.abc import Collection, Iterator, Sequence

import pandas as pd

from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option, warn
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.formats import slabs
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import Layout
from streamrules.readers.table import Table, TableChunk

_SEPARATORS = ",;\t|"


class Delimited(Table):
    """Rows of cells. By default the separator is whichever cuts the first row into the most."""

    def __init__(
        self,
        lines: NumberedLines,
        layout: Layout,
        parser: CellParser,
        separator: str | None,
        fewest_columns: int,
    ) -> None:
        self._layout = layout
        self._cells = parser
        first = next(((n, line) for n, line in lines if line.strip(_SEPARATORS + ' \n"')), None)
        if first is None:
            raise InputError("the file is empty")
        self._source = lines
        self._lines: Iterator[tuple[int, str]] = lines
        self._separator = separator or likeliest_separator(first[1], layout.decimal)
        text, cells = self._record(*first)
        if layout.header is False:
            self._lines = itertools.chain([(first[0], text)], lines)
            cells = [""] * len(cells)
        else:
            cells = _without_trailing_blanks(cells)
        if len(cells) < fewest_columns:
            raise InputError(
                f"line {first[0]} has only one column; name the separator with "
                f"{option('separator')}, or, {_skip_hint()}"
            )
        self._unnamed = [position for position, name in enumerate(cells, 1) if not name]
        self._worded = set(range(len(cells)))
        super().__init__([name or f"column{i}" for i, name in enumerate(cells, 1)])

    def check_header(self, numeric: Collection[FeatureName]) -> None:
        if self._layout.header is not None:
            return
        if self._unnamed:
            warn(f"column {self._unnamed[0]} has no name, and is called column{self._unnamed[0]}")
        counted = self.names[:-1] == [str(i) for i in range(len(self.names) - 1)]
        if numeric and not counted and all(self._cells.number(n) is not None for n in numeric):
            raise InputError(
                f"the first row looks like data, not names; say {option('header', False)}, or "
                f"{option('header', True)} if it does hold the names"
            )

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        rows = self._rows()

        def one_by_one(size: int) -> TableChunk | None:
            if not (batch := list(itertools.islice(rows, size))):
                return None
            lines, texts = zip(*batch, strict=True)
            text = (
                "".join(texts) if self._separator.isascii() else self._with_commas("".join(texts))
            )
            return self._parse(text.encode(), lines, numeric)

        def at_once(slab: bytes, first: int) -> TableChunk | None:
            if not self._separator.isascii() or self._separator == " ":  # Runs of spaces are one.
                return None
            count = slabs.count_rows(slab, self._separator, '"', len(self.names))
            return self._parse(slab, range(first, first + count), numeric) if count else None

        return slabs.chunks(self._source, at_once, one_by_one, self.chunk_rows)

    def _parse(
        self, text: bytes, lines: Sequence[int], numeric: Collection[FeatureName]
    ) -> TableChunk:
        plain_numbers = self._layout.decimal == "." and self._layout.thousands is None
        unread = set(self.ignored) - set(self.verbatim)
        read = {place: name for place, name in enumerate(self.names) if name not in unread}
        numbers = {place for place, name in read.items() if plain_numbers and name in numeric}
        try:
            frame = slabs.parse(
                text,
                len(self.names),
                self._separator if self._separator.isascii() else ",",
                read.keys() - numbers,
                self._worded,
                usecols=list(read) or [0],
                na_values={place: list(self._cells.blanks) for place in numbers},
            )
        except pd.errors.ParserError:
            raise InputError(f"line {lines[-1]} opens a quotation that is never closed") from None
        if len(frame) != len(lines):
            raise InputError(f"lines {lines[0]} to {lines[-1]} have unbalanced quotation marks")
        return self.chunk_of(frame, lines, [self.names[int(place)] for place in frame.columns])

    def _with_commas(self, text: str) -> str:
        """Write rows anew, for a separator outside ASCII, which pandas' parser cannot take."""
        rows = csv.reader(io.StringIO(text), delimiter=self._separator, skipinitialspace=True)
        csv.writer(out := io.StringIO()).writerows(rows)
        return out.getvalue()

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Yield the text of each row that is not empty, having checked its width."""
        separator, gaps = self._separator, len(self.names) - 1
        may_be_blank = separator + " \t\n"
        first = True
        for number, text in self._lines:
            if text.count(separator) != gaps or '"' in text or text[0] in may_be_blank:
                text, cells = self._record(number, text)
                if not any(cells):
                    continue
                if len(cells) <= gaps or any(cells[gaps + 1 :]):
                    raise self._ragged(number, cells, first)
            first = False
            yield number, text

    def _record(self, number: int, line: str) -> tuple[str, list[str]]:
        """Return the text and cells of the row that starts here; quotes may span lines."""
        taken = [line]

        def continued() -> Iterator[str]:
            yield line
            for _, more in self._lines:
                taken.append(more)
                yield more

        try:
            cells = next(csv.reader(continued(), delimiter=self._separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {number}: {error}; is a quotation left open?") from None
        return "".join(taken), [cell.strip() for cell in cells]

    def _ragged(self, number: int, cells: list[str], first: bool) -> InputError:
        fix = f"mend it, or leave it out with {option('skip_lines', [number])}"
        if first:
            fix = f"{_skip_hint()}; if the separator is not {self._separator!r}, "
            fix += f"give {option('separator')}"
        return InputError(
            f"line {number} has {len(cells)} cells where {len(self.names)} are expected; {fix}"
        )


def _skip_hint() -> str:
    return f"if a title stands above the header, pass over it with {option('skip')}"


def likeliest_separator(line: str, decimal: str) -> str:
    unquoted = "".join(line.split('"')[::2])
    return max(sorted(_SEPARATORS, key=decimal.__eq__), key=unquoted.count)


def _without_trailing_blanks(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells
