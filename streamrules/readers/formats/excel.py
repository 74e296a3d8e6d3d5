"""A sheet of an Excel file, through openpyxl.

Read by rows, openpyxl leaves out merged cells, declared tables and formats, so those come from the
XML.
"""

import contextlib
import functools
import itertools
import re
import string
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pandas as pd

from streamrules.data.meaning import is_blank
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.lazy import require
from streamrules.readers.formats.records import RecordTable
from streamrules.readers.formats.titles import TOP_ROWS, count_title_rows
from streamrules.readers.options import Layout
from streamrules.readers.table import Table, TableChunk, header_is_data

_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_TABLE_LINK = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/table"
_LITERALS = re.compile(r'"[^"]*"|[\\_*].')
"""The parts of a number format that are only printed. A percent sign there scales nothing."""
_DAYS_BEFORE_1904 = 1_462


class _SheetRow(NamedTuple):
    """A row of a sheet, which may end before the last column."""

    number: int
    cells: Sequence[object]

    def cell(self, column: int) -> object:
        return self.cells[column] if column < len(self.cells) else None


class _Area(NamedTuple):
    """A rectangle of cells. Its rows count from 1, and its columns from 0."""

    rows: range
    columns: range

    @classmethod
    def parse(cls, reference: str) -> "_Area":
        """Read a reference such as `B2:D9`."""
        from openpyxl.utils import range_boundaries

        left, top, right, bottom = range_boundaries(reference)
        return cls(range(top, bottom + 1), range(left - 1, right))

    def holds(self, row: int, column: int) -> bool:
        return row in self.rows and column in self.columns


class _DeclaredTable(NamedTuple):
    """An area that was made a table in Excel, its rows of totals, and titles that no row has."""

    name: str
    area: _Area
    totals: range
    hidden_titles: Sequence[str]


class _Scan(NamedTuple):
    """What a sheet's XML says beyond its values. Columns are given by their places."""

    merged: Sequence[_Area]
    styles: dict[int, int]  # The commonest among each column's numbers.
    zero_formulas: dict[int, int]  # The last row with a formula, if all of the column's hold 0.


class _Sheet(RecordTable):
    """The rows of a sheet below its header, which ends in the row `header_end`."""

    has_header_row = True

    def __init__(
        self, names: list[str], columns: range, rows: Iterator[_SheetRow], header_end: int
    ) -> None:
        super().__init__(names, ((row.number, _cut_to(columns, row)) for row in rows))
        self._names = dict(zip(columns, names, strict=True))
        self._header_end = header_end
        self._days: list[str] = []
        self._uncomputed: dict[str, int] = {}

    def declare(self, formats: dict[int, str], uncomputed: dict[int, int]) -> None:
        """Take in each column's number format, and a row where its formulas were never computed."""
        from openpyxl.styles.numbers import is_datetime

        for column, name in self._names.items():
            shown = _LITERALS.sub("", formats.get(column, ""))
            if "%" in shown:
                self.percentages.append(name)
            elif is_datetime(shown.lower()) == "date":
                self._days.append(name)
            if uncomputed.get(column, 0) > self._header_end:
                self._uncomputed[name] = uncomputed[column]

    def _chunks(self) -> Iterator[TableChunk]:
        for name, row in self._uncomputed.items():
            if name not in self.ignored:
                raise InputError(
                    f"the formulas of column {name!r}, as in row {row}, were never computed and "
                    "hold 0; open the file in a spreadsheet program, recalculate it and save it"
                )
        for chunk in super()._chunks():
            days = (name for name in self._days if name in chunk.columns)
            chunk.verbatim = {name: _as_days(chunk.columns[name].tolist()) for name in days}
            yield chunk


def _as_days(cells: list[Any]) -> pd.Series:
    """Give the cells of a column that shows no time of day as dates, unless they do hold one."""
    if all(isinstance(cell, datetime) and cell.time() == time() for cell in cells if cell):
        cells = [cell and cell.date() for cell in cells]
    return pd.Series(cells, dtype=object)


@contextlib.contextmanager
def open_sheet(path: Path, layout: Layout) -> Iterator[Table]:
    """Open the sheet that the layout names, or else the first."""
    openpyxl = require("openpyxl", "excel")
    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = book[_choose_sheet([sheet.title for sheet in book.worksheets], layout.sheet)]
            archive = zipfile.ZipFile(file)
            part = sheet._worksheet_path  # openpyxl has no public way to it.  # noqa: SLF001
            tables = _declared_tables(archive, part)
            main = next((table for table in tables if table.area.rows.start > layout.skip), None)
            others = tuple(table.area for table in tables if main and table is not main)
            totals = (row for table in ([main] if main else tables) for row in table.totals)
            skipped = frozenset([*layout.skip_lines, *totals])
            scan = _scan_sheet(path, part, archive.getinfo(part).CRC, layout.skip, skipped, others)
            uncomputed = scan.zero_formulas if _awaits_computing(archive) else {}
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(
                f"this is not a whole Excel file, or has a password: {error}"
            ) from None
        sheet.reset_dimensions()  # Some programs state too few rows, which would cut it short.
        rows: Iterator[_SheetRow] = (
            _SheetRow(number, cells)
            for number, cells in enumerate(sheet.iter_rows(values_only=True), 1)
            if number > layout.skip and number not in skipped and not all(map(is_blank, cells))
        )
        if main:
            rows = _within(main, (_without(others, row) for row in rows) if others else rows)
            if main.hidden_titles and layout.header is None:
                titles = [*[None] * main.area.columns.start, *main.hidden_titles]
                rows = itertools.chain([_SheetRow(0, titles)], rows)
        table = _as_table(rows, scan.merged, layout.header)
        formats = {column: _number_format(sheet, style) for column, style in scan.styles.items()}
        table.declare(formats, uncomputed)
        table.first_day = _DAYS_BEFORE_1904 if book.epoch.year == 1904 else 0
        yield table


def _choose_sheet(names: list[str], wanted: str | None) -> str:
    if not names:
        raise InputError(
            "it has no sheet that can be read; if it is a Strict Open XML workbook, save it as an "
            "ordinary Excel workbook"
        )
    if wanted is not None and wanted not in names:
        raise unknown("sheet", wanted, names)
    if wanted is None and len(names) > 1:
        warn(f"of the sheets {listing(names)} the first is read; choose with {option('sheet')}")
    return wanted or names[0]


def _declared_tables(archive: zipfile.ZipFile, part: str) -> list[_DeclaredTable]:
    """Return the tables of the sheet whose XML is this part of the archive, topmost first."""
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    if (links := get_rels_path(part)) not in archive.namelist():
        return []
    tables = []
    for link in get_dependents(archive, links).find(_TABLE_LINK):
        xml = ElementTree.fromstring(archive.read(link.target))
        area = _Area.parse(xml.attrib["ref"])
        totals = range(area.rows.stop - int(xml.get("totalsRowCount", 0)), area.rows.stop)
        titles = [column.attrib["name"] for column in xml.iter(f"{_MAIN}tableColumn")]
        hidden_titles = titles if xml.get("headerRowCount") == "0" else []
        tables.append(_DeclaredTable(xml.get("displayName", ""), area, totals, hidden_titles))
    return sorted(tables, key=lambda table: (table.area.rows.start, table.area.columns.start))


def _awaits_computing(archive: zipfile.ZipFile) -> bool:
    """Tell whether a workbook asks to be computed. openpyxl says so even of one that is silent."""
    parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
    settings = (ElementTree.fromstring(archive.read(name)).find(f"{_MAIN}calcPr") for name in parts)
    return any(xml is not None and xml.get("fullCalcOnLoad") in ("1", "true") for xml in settings)


def _number_format(sheet: Any, style: int) -> str:
    from openpyxl.cell.read_only import ReadOnlyCell

    return str(ReadOnlyCell(sheet, 1, 1, None, style_id=style).number_format) if style else ""


@functools.lru_cache(maxsize=4)
def _scan_sheet(
    path: Path,
    part: str,
    checksum: int,
    skip: int,
    skipped: frozenset[int],
    others: tuple[_Area, ...],
) -> _Scan:
    """Scan the cells that will be read, and refuse a formula without a value.

    This goes through all its XML, so the result serves every pass until the checksum changes.
    """
    merged, zero_formulas, computed = [], {}, set()
    styles: dict[int, Counter[str]] = defaultdict(Counter)
    with zipfile.ZipFile(path) as archive, archive.open(part) as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag == f"{_MAIN}mergeCell":
                merged.append(_Area.parse(element.attrib["ref"]))
            if element.tag != f"{_MAIN}row":
                continue
            number = int(element.get("r", skip + 1))
            is_read = number > skip and number not in skipped
            for place, cell in enumerate(element if is_read else ()):
                column = _column_of(cell.get("r", "").rstrip(string.digits), place)
                if others and any(area.holds(number, column) for area in others):
                    continue
                if len(cell) and cell.get("t", "n") == "n":
                    styles[column][cell.get("s", "0")] += 1
                if cell.find(f"{_MAIN}f") is None:
                    continue
                if _saved_result(cell) == "0":
                    zero_formulas[column] = number
                else:
                    computed.add(column)
            element.clear()
    commonest = {column: int(counts.most_common(1)[0][0]) for column, counts in styles.items()}
    zero_formulas = {column: row for column, row in zero_formulas.items() if column not in computed}
    return _Scan(merged, commonest, zero_formulas)


@functools.lru_cache(maxsize=4096)
def _column_of(letters: str, place: int) -> int:
    """Return the column with these letters. Some programs leave them out, and go by place."""
    from openpyxl.utils import column_index_from_string

    return int(column_index_from_string(letters)) - 1 if letters else place


def _saved_result(formula: ElementTree.Element) -> str | None:
    """Return a formula's value. One that has none is refused, as it would pass for empty."""
    saved = formula.findtext(f"{_MAIN}v")
    if not saved and formula.get("t") not in ("str", "inlineStr"):
        raise InputError(
            f"the formula in {formula.get('r')} has no value yet; open the file in a "
            "spreadsheet program and save it"
        )
    return saved


def _without(areas: Sequence[_Area], row: _SheetRow) -> _SheetRow:
    """Empty those cells of a row that are in these areas."""
    taken = {column for area in areas if row.number in area.rows for column in area.columns}
    return row._replace(cells=[None if i in taken else cell for i, cell in enumerate(row.cells)])


def _within(table: _DeclaredTable, rows: Iterator[_SheetRow]) -> Iterator[_SheetRow]:
    """Keep a declared table, with the columns and rows that were added right beside it."""
    left, right = table.area.columns.start, table.area.columns.stop
    last = table.area.rows.stop - 1
    rows = itertools.dropwhile(lambda row: row.number < table.area.rows.start, rows)
    for count, row in enumerate(rows):
        if count == 0:
            while left and not is_blank(row.cell(left - 1)):
                left -= 1
            while not is_blank(row.cell(right)):
                right += 1
        if row.number > (last if table.totals else last + 1):
            below = f"what stands below it in row {row.number}"
            warn(f"the table {table.name!r} is read, and not {below}")
            return
        last = max(last, row.number)
        if _count_filled(row.cells[left:right]):
            yield _SheetRow(row.number, [*[None] * left, *row.cells[left:right]])


def _as_table(rows: Iterator[_SheetRow], merged: Sequence[_Area], header: bool | None) -> _Sheet:
    """Find the header among rows that are not blank, and make a table of those below it."""
    top = list(itertools.islice(rows, TOP_ROWS))
    if not top:
        raise InputError("the sheet is empty")
    if header is not False:
        top = _below_title(top, merged, header)
    depth = 1
    for row, below in itertools.pairwise(top):
        if header is False or not _header_continues(row, below, merged):
            break
        depth += 1
    titles = _column_titles(top[:depth], merged)
    columns = range(min(titles), max(titles) + 1)
    wider = [row for row in top[depth:] if _count_filled(row.cells) > 1]
    if len(titles) == 1 and wider:
        raise InputError(
            f"row {top[0].number} has only one cell; if it is a title, pass over it with "
            f"{option('skip', wider[0].number - 1)}"
        )
    cells = list(titles.values())
    are_positions = cells[:-1] == list(range(len(cells) - 1))
    if header is None and not are_positions and not all(isinstance(cell, str) for cell in cells):
        raise header_is_data()
    if header is False:
        titles, depth = {}, 0
    names = [str(titles.get(column, f"column{column + 1}")).strip() for column in columns]
    header_end = top[depth - 1].number if depth else 0
    tall = [area for area in merged if area.rows.start > header_end and len(area.rows) > 1]
    body = _filled_down(itertools.chain(top[depth:], rows), tall)
    return _Sheet(names, columns, body, header_end)


def _below_title(
    top: list[_SheetRow], merged: Sequence[_Area], header: bool | None
) -> list[_SheetRow]:
    """Leave out any title and notes, but not the upper rows of a merged header."""
    width = max(len(row.cells) for row in top)
    cells = [[row.cell(column) for column in range(width)] for row in top]
    start = count_title_rows(
        (cells[start:] for start in range(len(top))),
        header or any(len(area.columns) > 1 for area in merged) or None,
    )
    while start and _header_continues(top[start - 1], top[start], merged):
        start -= 1
    return top[start:]


def _header_continues(row: _SheetRow, below: _SheetRow, merged: Sequence[_Area]) -> bool:
    """Tell whether the merged cells in a header's row show that it takes the next row too."""
    areas = [area for area in merged if row.number in area.rows]
    if any(below.number in area.rows for area in areas):
        return True
    if not all(isinstance(cell, str | None) for cell in below.cells):
        return False
    if any(_count_filled([below.cell(column) for column in area.columns]) > 1 for area in areas):
        return True  # A group stands above its columns.
    spans_below = {area.columns for area in merged if area.rows.start == below.number}
    return _count_filled(row.cells) == 1 and any(area.columns in spans_below for area in areas)


def _column_titles(header: Sequence[_SheetRow], merged: Sequence[_Area]) -> dict[int, object]:
    """Name each column by its lowest cell, and by the group above it too if that is not enough."""
    titles: dict[int, object] = {}
    groups: dict[int, object] = {}
    for number, cells in header:
        spans = {area.columns.start: area.columns for area in merged if area.rows.start == number}
        for column, cell in enumerate(cells):
            if is_blank(cell):
                continue
            if len(spans.get(column, ())) > 1 and number < header[-1].number:
                groups |= dict.fromkeys(spans[column], cell)
            else:
                titles[column] = cell
    counts = Counter(titles.values())
    return {
        column: f"{groups[column]} {title}" if counts[title] > 1 and column in groups else title
        for column, title in sorted(titles.items())
    }


def _filled_down(rows: Iterator[_SheetRow], merged: Sequence[_Area]) -> Iterator[_SheetRow]:
    """Give a cell that is merged downwards its value in each of its rows."""
    starting_at: dict[int, list[_Area]] = {}
    for area in merged:
        starting_at.setdefault(area.rows.start, []).append(area)
    latest: dict[int, tuple[range, object]] = {}  # The rows and value of a column's latest area.
    for row in rows:
        for area in starting_at.get(row.number, ()):
            latest[area.columns.start] = area.rows, row.cell(area.columns.start)
        values = {column: value for column, (span, value) in latest.items() if row.number in span}
        if values:
            width = max(len(row.cells), max(values) + 1)
            row = row._replace(cells=[values.get(i, row.cell(i)) for i in range(width)])
        yield row


def _cut_to(columns: range, row: _SheetRow) -> list[object]:
    """Return a row's cell in each of these columns, refusing one outside them."""
    if _count_filled([*row.cells[: columns.start], *row.cells[columns.stop :]]):
        raise InputError(
            f"row {row.number} has a cell outside the columns of the first row; name that column, "
            f"or if a title stands above the header, pass over it with {option('skip')}"
        )
    padded = [*row.cells, *[None] * (columns.stop - len(row.cells))]
    return padded[columns.start : columns.stop]


def _count_filled(cells: Sequence[object]) -> int:
    return len(cells) - sum(map(is_blank, cells))
