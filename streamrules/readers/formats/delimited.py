"""CSV and other files of delimited text.

pandas parses every cell. But it pads a short row and does not say which line a row came from, so
the rows are first counted out here. A slab of many lines, each of them plainly one row, is checked
at once with NumPy. Only the lines of other slabs are checked one by one, which makes reading 6 to
10 times as slow.
"""

import abc
import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from streamrules.data.meaning import says_total, spells_number
from streamrules.data.numerals import readings
from streamrules.errors import InputError, option, warn
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.formats.titles import TOP_ROWS, count_title_rows
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Table, TableChunk, header_is_data
from streamrules.readers.totals import FOOTER_ROWS, says_summary, warn_of_totals

_SEPARATORS = ",;\t|"
_STATED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;|\s]*', re.IGNORECASE)
"""The first line by which a file tells Excel its separator."""
_SLAB_CHARACTERS = 3_500_000
"""A slab is large because pandas spends a fixed time on each column of each."""
_MOST_SLAB_ROWS = 32_768
_ROWS_FOR_TEXT = 5
"""These tell which columns pandas will find to be text. A wrong guess only costs time."""
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
"""Before pandas 3.1, the default parser reads some decimals one bit wrong."""


class SlabTable(Table):
    """A text file that is read in slabs of many lines where it can be, and else row by row."""

    _lines: NumberedLines
    _rows: Iterator[tuple[int, str]]  # The line and text of each row still to come.

    def _chunks(self) -> Iterator[TableChunk]:
        for batch in self._batches(self._rows):
            yield self._read_rows(*zip(*batch, strict=True))
            while chunk := self._next_slab():
                self._lines.pass_over(len(chunk))
                yield chunk

    def _next_slab(self) -> TableChunk | None:
        lines = self._lines
        slab = lines.look_ahead(min(_SLAB_CHARACTERS, int(_MOST_SLAB_ROWS * lines.mean_length)))
        return self._read_slab(slab.encode(), lines.number + 1) if slab else None

    @abc.abstractmethod
    def _read_rows(self, lines: Sequence[int], texts: Sequence[str]) -> TableChunk:
        """Read rows that were taken one by one."""

    @abc.abstractmethod
    def _read_slab(self, slab: bytes, first_line: int) -> TableChunk | None:
        """Read whole lines at once. Return None unless each is plainly one row."""


class DelimitedTable(SlabTable):
    """A CSV file. By default the separator is whichever cuts the header into the most cells."""

    has_header_row = True

    def __init__(
        self, lines: NumberedLines, options: ReadOptions, separator: str | None, fewest_columns: int
    ) -> None:
        self._lines = lines
        self._layout = layout = options.layout
        self._parser = CellParser(layout, options.recipe.missing)
        top = _top_lines(lines)
        if top and (stated := _STATED_SEPARATOR.fullmatch(top[0][1])):
            separator, top = separator or stated[1], top[1:]
        starts = [place for place, (_, line) in enumerate(top) if _is_filled(line)]
        if not starts:
            raise InputError("the file is empty")
        texts = [line for _, line in top]
        readings = (_rough_rows(texts[start:], separator, layout.decimal) for start in starts)
        n_titles = 0 if layout.header is False else count_title_rows(readings, layout.header)
        self._unread = itertools.chain(top[starts[n_titles] :], lines)
        number, line = next(self._unread)
        self._separator = separator or likeliest_separator(line, layout.decimal)
        text, header = self._split_row(number, line)
        if layout.header is False:
            header = [""] * len(header)
            self._rows = self._checked_rows(itertools.chain([(number, text)], self._unread))
        else:
            while header and not header[-1]:
                header.pop()
            self._rows = self._checked_rows(self._unread)
        if len(header) < fewest_columns:
            raise InputError(
                f"line {number} has only one column; name the separator with "
                f"{option('separator')}, or, {_advice_on_title()}"
            )
        super().__init__([name or f"column{place}" for place, name in enumerate(header, 1)])
        self._unnamed = [place for place, name in enumerate(header, 1) if not name]
        rows = _rough_rows(texts[starts[n_titles] :][:_ROWS_FOR_TEXT], self._separator, ".")[1:]
        cells = itertools.chain.from_iterable(map(enumerate, rows))
        self._inferred = {place for place, cell in cells if not spells_number(cell)}

    def check_header(self) -> None:
        if self._layout.header is not None:
            return
        if self._unnamed:
            warn(f"column {self._unnamed[0]} has no name, and is called column{self._unnamed[0]}")
        are_positions = self.names[:-1] == [str(place) for place in range(len(self.names) - 1)]
        are_numbers = all(
            self._parser.number(name) is not None or readings(str(name)) for name in self.numeric
        )
        if self.numeric and are_numbers and not are_positions:
            raise header_is_data()

    def _read_rows(self, lines: Sequence[int], texts: Sequence[str]) -> TableChunk:
        if self._separator.isascii():
            return self._parse("".join(texts).encode(), self._separator, lines)
        # pandas takes only ASCII for a separator, so the rows are written anew with commas.
        with_commas = io.StringIO()
        csv.writer(with_commas).writerows(self._csv_rows(io.StringIO("".join(texts))))
        return self._parse(with_commas.getvalue().encode(), ",", lines)

    def _read_slab(self, slab: bytes, first_line: int) -> TableChunk | None:
        if not self._separator.isascii() or self._separator == " ":  # A run of spaces is one gap.
            return None
        if not (count := count_rows(slab, self._separator, '"', len(self.names))):
            return None
        return self._parse(slab, self._separator, range(first_line, first_line + count))

    def _parse(self, text: bytes, separator: str, lines: Sequence[int]) -> TableChunk:
        """Make a chunk of rows whose widths have been checked."""
        unread = set(self.ignored) - set(self.verbatim)
        wanted = {place: name for place, name in enumerate(self.names) if name not in unread}
        plain = self._layout.decimal == "." and self._layout.thousands is None
        numeric = {place for place, name in wanted.items() if plain and name in self.numeric}
        try:
            frame = parse_rows(
                text,
                len(self.names),
                separator,
                as_text=wanted.keys() - numeric,
                inferred=self._inferred,
                usecols=list(wanted) or [0],
                na_values={place: list(self._parser.blanks) for place in numeric},
            )
        except pd.errors.ParserError:
            raise InputError(f"line {lines[-1]} opens a quotation that is never closed") from None
        if len(frame) != len(lines):
            raise InputError(f"lines {lines[0]} to {lines[-1]} have unbalanced quotation marks")
        return self._chunk_from(frame, [self.names[int(place)] for place in frame.columns], lines)

    def _checked_rows(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """Yield the line and text of each row that is not empty, having checked its width."""
        separator, width = self._separator, len(self.names)
        starts_of_blank = separator + " \t\n"
        previous = None
        for number, text in lines:
            if text.count(separator) != width - 1 or '"' in text or text[0] in starts_of_blank:
                text, cells = self._split_row(number, text)
                if not any(cells):
                    continue
                if len(cells) < width or any(cells[width:]):
                    if self._is_footer(number, cells, previous):
                        return
                    raise self._wrong_width(number, len(cells), previous is None)
            previous = text
            yield number, text

    def _is_footer(self, number: int, cells: list[str], previous: str | None) -> bool:
        """Tell whether the file ends here with a ragged row of totals, or notes below totals."""
        rest = [line for _, line in itertools.islice(self._unread, FOOTER_ROWS)]
        rows = [cells, *self._csv_rows(iter(rest))]
        if previous is None or len(rest) == FOOTER_ROWS or len(self.names) in map(len, rows):
            return False
        title, *others = filter(None, cells)
        if says_total(title) and len(cells) < len(self.names):
            warn_of_totals(f"line {number}", any(map(_is_filled, rest)))
            return True
        is_note = " " in title or not others or says_summary(title)
        if is_note := is_note and any(map(says_summary, next(self._csv_rows(iter([previous]))))):
            warn(f"line {number} is a note below the totals, and is left out")
        return is_note

    def _split_row(self, number: int, line: str) -> tuple[str, list[str]]:
        """Return the text and cells of the row that starts here. A quotation may span lines."""
        taken = [line]

        def from_here() -> Iterator[str]:
            yield line
            for _, later in self._unread:
                taken.append(later)
                yield later

        try:
            cells = next(self._csv_rows(from_here()))
        except csv.Error as error:
            raise InputError(f"line {number}: {error}; is a quotation left open?") from None
        return "".join(taken), [cell.strip() for cell in cells]

    def _csv_rows(self, lines: Iterator[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True)

    def _wrong_width(self, number: int, n_cells: int, is_first: bool) -> InputError:
        advice = f"mend it, or leave it out with {option('skip_lines', [number])}"
        if is_first:
            advice = f"{_advice_on_title()}; if the separator is not {self._separator!r}, "
            advice += f"give {option('separator')}"
        return InputError(
            f"line {number} has {n_cells} cells where {len(self.names)} are expected; {advice}"
        )


def _is_filled(line: str) -> bool:
    return bool(line.strip(_SEPARATORS + ' \n"'))


def _top_lines(lines: NumberedLines) -> list[tuple[int, str]]:
    """Take the lines among which the header is, from the first that is not empty."""
    from_first = itertools.dropwhile(lambda line: not _is_filled(line[1]), lines)
    return list(itertools.islice(from_first, TOP_ROWS))


def _rough_rows(lines: list[str], separator: str | None, decimal: str) -> list[list[str]]:
    """Cut lines into rows as if the first were the header, leaving out the empty ones."""
    telling = lines[0] if set(_SEPARATORS) & set(lines[0]) else "".join(lines)
    separator = separator or likeliest_separator(telling, decimal)
    try:
        first, *others = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    except csv.Error:  # It is refused with its line when the rows are read.
        return [[]]
    return [first, *(cells for cells in others if "".join(cells).strip())]


def _advice_on_title() -> str:
    return f"if a title stands above the header, pass over it with {option('skip')}"


def likeliest_separator(line: str, decimal: str) -> str:
    """Return the commonest separator outside a line's quotations. The decimal mark loses a tie."""
    unquoted = "".join(line.split('"')[::2])
    return max(_SEPARATORS, key=lambda mark: (unquoted.count(mark), mark != decimal))


def count_rows(slab: bytes, separator: str, quote: str, width: int) -> int:
    """Return the number of lines, or 0 unless each is a row of this width that is not blank."""
    if b"\0" in slab or (quote.encode() in slab and _quotes_a_break(slab, separator, quote)):
        return 0
    codes = np.frombuffer(slab, np.uint8)
    starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    is_gap = codes == ord(separator)
    # Bytes add up fastest, and a count that wraps around would show in the total.
    gaps = np.add.reduceat(is_gap.view(np.uint8), starts, dtype=np.uint8 if width < 257 else int)
    if (gaps != width - 1).any() or np.count_nonzero(is_gap) != len(starts) * (width - 1):
        return 0
    fillers = f"{separator}{quote} \t".encode()
    blank_line = b"\n[" + re.escape(fillers) + b"]*+\n"
    may_be_blank = np.isin(codes[starts], [*fillers, ord("\n")]).any()
    return 0 if may_be_blank and re.search(blank_line, b"\n" + slab) else len(starts)


def _quotes_a_break(slab: bytes, separator: str, quote: str) -> bool:
    """Tell whether any quotation holds a separator or a line end."""
    other_bytes = bytes(set(range(256)) - set(f"{separator}{quote}\n".encode()))
    outline = slab.translate(None, other_bytes)
    return quote.encode() in outline.replace(2 * quote.encode(), b"")


def parse_rows(
    text: bytes, width: int, separator: str, as_text: set[int], inferred: set[int], **keywords: Any
) -> pd.DataFrame:
    """Parse rows with pandas, into columns named by position.

    A column is text if it is in `as_text`, or if any of its cells is no number. pandas reads text
    several times as fast if it infers the type itself, so it is left to do that for the columns in
    `inferred`. One that it then gets wrong is removed from that set, and read again.
    """
    frame: pd.DataFrame = pd.read_csv(
        io.BytesIO(text),
        sep=separator,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dict.fromkeys(as_text - inferred, object),
        keep_default_na=False,
        skipinitialspace=_has_padding(text, separator),  # It slows every cell.
        low_memory=False,
        **_EXACT_FLOATS,
        **keywords,
    )
    if misread := {place for place in inferred & as_text if infer_dtype(frame[place]) != "string"}:
        inferred -= misread
        return parse_rows(text, width, separator, as_text, inferred, **keywords)
    return frame


def _has_padding(text: bytes, separator: str) -> bool:
    """Tell whether any cell starts with a space."""
    if b" " not in text:
        return False
    codes = np.frombuffer(text, np.uint8)
    before = codes[:-1][codes[1:] == ord(" ")]
    return text[:1] == b" " or bool(((before == ord(separator)) | (before == ord("\n"))).any())
