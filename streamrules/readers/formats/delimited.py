"""CSV and other files of delimited text.

pandas parses the cells. It pads short rows and does not say which line a row came from, so the
rows are first counted out here.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option, warn
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import LEADING_ROWS, Layout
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
            count = count_rows(slab, self._separator, '"', len(self.names))
            return self._parse(slab, range(first, first + count), numeric) if count else None

        return chunks(self._source, at_once, one_by_one, self.chunk_rows)

    def _parse(
        self, text: bytes, lines: Sequence[int], numeric: Collection[FeatureName]
    ) -> TableChunk:
        plain_numbers = self._layout.decimal == "." and self._layout.thousands is None
        unread = set(self.ignored) - set(self.verbatim)
        read = {place: name for place, name in enumerate(self.names) if name not in unread}
        numbers = {place for place, name in read.items() if plain_numbers and name in numeric}
        try:
            frame = parse(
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


_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}
"""Before pandas 3.1, the default parser reads some decimals one bit wrong."""
_SLAB = 3_500_000
"""The characters that are parsed at once. pandas spends a fixed time on each column of each."""
_MOST_ROWS = 32_768


def chunks(
    lines: NumberedLines,
    at_once: Callable[[bytes, int], TableChunk | None],
    one_by_one: Callable[[int], TableChunk | None],
    rows_per_chunk: int,
) -> Iterator[TableChunk]:
    """Read the leading rows one by one, and then each slab at once if that can be done.

    `at_once` takes a slab and the number of its first line, and `one_by_one` a number of rows.
    """
    chunk = one_by_one(LEADING_ROWS)
    while chunk is not None:
        yield chunk
        slab = lines.look_ahead(min(_SLAB, int(_MOST_ROWS * lines.mean_length)))
        if slab and (chunk := at_once(slab.encode(), lines.number + 1)):
            lines.pass_over(len(chunk.lines))
        else:
            chunk = one_by_one(rows_per_chunk)


def count_rows(slab: bytes, separator: str, quote: str, width: int) -> int:
    """Return the number of lines, or 0 unless each is a row of this width that is not blank."""
    if b"\0" in slab or (quote.encode() in slab and _quotes_a_mark(slab, separator, quote)):
        return 0
    codes = np.frombuffer(slab, np.uint8)
    starts = np.append(0, np.flatnonzero(codes[:-1] == ord("\n")) + 1)
    is_gap = codes == ord(separator)
    # Bytes add up fastest, and a count that wraps around would show in the total.
    gaps = np.add.reduceat(is_gap.view(np.uint8), starts, dtype=np.uint8 if width < 257 else int)
    if (gaps != width - 1).any() or np.count_nonzero(is_gap) != len(starts) * (width - 1):
        return 0
    fillers = f"{separator}{quote} \t".encode()
    blank = b"\n[" + re.escape(fillers) + b"]*+\n"
    may_be_blank = np.isin(codes[starts], [*fillers, ord("\n")]).any()
    return 0 if may_be_blank and re.search(blank, b"\n" + slab) else len(starts)


def _quotes_a_mark(slab: bytes, separator: str, quote: str) -> bool:
    """Tell whether a quotation holds a separator or a line end."""
    outline = slab.translate(None, bytes(set(range(256)) - set(f"{separator}{quote}\n".encode())))
    return quote.encode() in outline.replace(2 * quote.encode(), b"")


def parse(
    text: bytes, width: int, separator: str, as_text: set[int], worded: set[int], **options: Any
) -> pd.DataFrame:
    """Return cells under their positions. Those not read `as_text` are numbers if they all are.

    pandas reads text several times as fast if it finds the type itself. So `worded` holds the
    columns of `as_text` that it is trusted with, and loses any in which it sees only numbers.
    """
    frame: pd.DataFrame = pd.read_csv(
        io.BytesIO(text),
        sep=separator,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dict.fromkeys(as_text - worded, object),
        keep_default_na=False,
        skipinitialspace=_has_padding(text, separator),  # It slows every cell.
        low_memory=False,
        **_EXACT_FLOATS,
        **options,
    )
    if misread := {own for own in worded & as_text if infer_dtype(frame[own]) != "string"}:
        worded -= misread
        return parse(text, width, separator, as_text, worded, **options)
    return frame


def _has_padding(text: bytes, separator: str) -> bool:
    """Tell whether any cell starts with a space."""
    codes = np.frombuffer(text, np.uint8)
    before = codes[:-1][codes[1:] == ord(" ")] if b" " in text else codes[:0]
    return text[:1] == b" " or bool(((before == ord(separator)) | (before == ord("\n"))).any())
