"""A sheet of an Excel file, through openpyxl."""

from __future__ import annotations

import contextlib
import itertools
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from streamrules.data.meaning import is_blank
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.extras import require
from streamrules.readers.options import Layout
from streamrules.readers.table import NumberedRows, Records, Table

_ROWS_FOR_FORMATS = 30


@contextlib.contextmanager
def open_sheet(path: Path, layout: Layout) -> Iterator[Table]:
    openpyxl = require("openpyxl", "excel")
    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = book[_chosen([sheet.title for sheet in book.worksheets], layout.sheet)]
            structure = layout_of(zipfile.ZipFile(file), sheet, layout)
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(
                f"this is not a whole Excel file, or has a password: {error}"
            ) from None
        sheet.reset_dimensions()  # Some programs state too few rows, which would cut it short.
        _warn_of_percentages(sheet)
        table = _table(_numbered(sheet, structure, layout), structure.merged, layout)
        table.has_sheet = True
        yield table


def _chosen(names: list[str], wanted: str | None) -> str:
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


def _warn_of_percentages(sheet: Any) -> None:
    for cell in itertools.chain.from_iterable(sheet.iter_rows(max_row=_ROWS_FOR_FORMATS)):
        if isinstance(cell.value, float) and cell.number_format.endswith("%"):
            warn(
                f"cell {cell.coordinate} shows {100 * cell.value:g}%, and is read as the "
                f"{cell.value:g} that it holds; saved as CSV it would be {100 * cell.value:g}, so "
                "give a model all its rows in one form"
            )
            return


def _numbered(sheet: Any, structure: SheetStructure, layout: Layout) -> NumberedRows:
    rows: NumberedRows = enumerate(sheet.iter_rows(values_only=True), 1)
    rows = (
        (number, row)
        for number, row in rows
        if number > layout.skip and number not in structure.skipped and not all(map(is_blank, row))
    )
    tables = [table for table in structure.tables if table.area.rows.start > layout.skip]
    return _within(tables[0], rows) if tables else rows


def _within(table: DeclaredTable, rows: NumberedRows) -> NumberedRows:
    """Keep a declared table, with the columns and rows that were added right beside it."""
    left, right = table.area.columns.start, table.area.columns.stop
    last, is_first = table.area.rows.stop - 1, True
    for number, row in itertools.dropwhile(lambda own: own[0] < table.area.rows.start, rows):
        while is_first and left and not is_blank(_cell(row, left - 1)):
            left -= 1
        while is_first and not is_blank(_cell(row, right)):
            right += 1
        if number > last + (not table.totals):
            warn(f"the table {table.name!r} is read, and not what stands below it in row {number}")
            return
        last, is_first = max(last, number), False
        if not all(map(is_blank, row[left:right])):
            yield number, [*[None] * left, *row[left:right]]


def _cell(row: Sequence[Any], place: int) -> Any:
    return row[place] if place < len(row) else None


def _table(rows: NumberedRows, merged: list[Area], layout: Layout) -> Table:
    leading = list(itertools.islice(rows, _ROWS_FOR_FORMATS))
    if not leading:
        raise InputError("the sheet is empty")
    depth = 1
    while layout.header is not False and depth < len(leading):
        if not _goes_on(leading[depth - 1], leading[depth], merged):
            break
        depth += 1
    cells = _header(leading[:depth], merged)
    start, stop = min(cells), max(cells) + 1
    below = [own for own in leading[depth:] if sum(not is_blank(cell) for cell in own[1]) > 1]
    if len(cells) == 1 and below:
        raise InputError(
            f"row {leading[0][0]} has only one cell; if it is a title, pass over it with "
            f"{option('skip', below[0][0] - 1)}"
        )
    if layout.header is False:
        cells, depth = {}, 0
    _check_header(list(cells.values()), layout)
    names = [str(cells.get(place, f"column{place + 1}")).strip() for place in range(start, stop)]
    body = _filled_down(
        itertools.chain(leading[depth:], rows), merged, leading[depth - 1][0] * bool(depth)
    )
    return Records(names, (_cells(*row, start, stop) for row in body))


def _goes_on(row: tuple[int, Any], below: tuple[int, Any], merged: list[Area]) -> bool:
    """Tell whether a header takes the next row too, because its merged cells say so."""
    own = [area for area in merged if row[0] in area.rows]
    if any(below[0] in area.rows for area in own):
        return True
    wide_below = {area.columns for area in merged if area.rows.start == below[0]}
    are_words = all(isinstance(cell, str | None) for cell in below[1])
    return are_words and any(
        sum(not is_blank(_cell(below[1], place)) for place in area.columns) > 1
        or (area.columns in wide_below and sum(not is_blank(cell) for cell in row[1]) == 1)
        for area in own
    )


def _header(rows: list[tuple[int, Any]], merged: list[Area]) -> dict[int, Any]:
    """Name each column by its lowest cell, and by the group above it too if that is not enough."""
    names: dict[int, Any] = {}
    groups: dict[int, Any] = {}
    for number, row in rows:
        wide = {own.columns.start: own.columns for own in merged if own.rows.start == number}
        for place, cell in ((p, cell) for p, cell in enumerate(row) if not is_blank(cell)):
            if len(columns := wide.get(place, ())) > 1 and number < rows[-1][0]:
                groups |= dict.fromkeys(columns, cell)
            else:
                names[place] = cell
    counts = Counter(names.values())
    return {
        place: f"{groups[place]} {name}" if counts[name] > 1 and place in groups else name
        for place, name in sorted(names.items())
    }


def _check_header(cells: list[Any], layout: Layout) -> None:
    counted = cells[:-1] == list(range(len(cells) - 1))
    numbers = sum(not isinstance(cell, str) for cell in cells)
    if layout.header is None and numbers and not counted:
        raise InputError(
            f"the first row looks like data, not names; say {option('header', False)}, or "
            f"{option('header', True)} if it does hold the names"
        )


def _filled_down(rows: NumberedRows, merged: list[Area], header_end: int) -> NumberedRows:
    """Give a cell that is merged downwards its value in each of its rows."""
    starting: dict[int, list[Area]] = {}
    for area in (own for own in merged if len(own.rows) > 1 and own.rows.start > header_end):
        starting.setdefault(area.rows.start, []).append(area)
    running: dict[int, tuple[range, Any]] = {}
    for number, row in rows:
        for area in starting.get(number, ()):
            running[area.columns.start] = area.rows, _cell(row, area.columns.start)
        if values := {place: value for place, (span, value) in running.items() if number in span}:
            row = [values.get(i, _cell(row, i)) for i in range(max(len(row), max(values) + 1))]
        yield number, row


def _cells(number: int, row: Any, start: int, stop: int) -> tuple[int, list[Any]]:
    if not all(map(is_blank, (*row[:start], *row[stop:]))):
        raise InputError(
            f"row {number} has a cell outside the columns of the first row; name that column, or "
            f"if a title stands above the header, pass over it with {option('skip')}"
        )
    return number, [*row, *[None] * (stop - len(row))][start:stop]


_MAIN = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_TABLE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/table"


class Area(NamedTuple):
    """Cells by their rows, which count from 1, and their columns, which count from 0."""

    rows: range
    columns: range

    @classmethod
    def at(cls, reference: str) -> "Area":
        from openpyxl.utils import range_boundaries

        left, top, right, bottom = range_boundaries(reference)
        return cls(range(top, bottom + 1), range(left - 1, right))


class DeclaredTable(NamedTuple):
    name: str
    area: Area
    totals: range


class SheetStructure(NamedTuple):
    merged: list[Area]
    tables: list[DeclaredTable]
    skipped: set[int]  # The rows of totals, and those that the user leaves out.


def layout_of(archive: zipfile.ZipFile, sheet: Any, layout: Layout) -> SheetStructure:
    """Go through a sheet. Refuse a formula without a value, which would pass for an empty cell."""
    merged, path = [], sheet._worksheet_path  # openpyxl has no public way to a sheet's own part.
    tables = sorted(_tables(archive, path), key=lambda own: own.area.rows.start)
    skipped = {*layout.skip_lines, *(row for table in tables for row in table.totals)}
    with archive.open(path) as part:
        for _, element in ElementTree.iterparse(part):
            if element.tag == f"{_MAIN}row":
                number = int(element.get("r", layout.skip + 1))
                if number > layout.skip and number not in skipped:
                    _check_formulas(element)
                element.clear()
            elif element.tag == f"{_MAIN}mergeCell":
                merged.append(Area.at(element.attrib["ref"]))
    return SheetStructure(merged, tables, skipped)


def _check_formulas(row: ElementTree.Element) -> None:
    for cell in row if row.find(f"*/{_MAIN}f") is not None else ():
        has_value = cell.findtext(f"{_MAIN}v") or cell.get("t") in ("str", "inlineStr")
        if cell.find(f"{_MAIN}f") is not None and not has_value:
            raise InputError(
                f"the formula in {cell.get('r')} has no value yet; open the file in a "
                "spreadsheet program and save it"
            )


def _tables(archive: zipfile.ZipFile, path: str) -> list[DeclaredTable]:
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    if (links := get_rels_path(path)) not in archive.namelist():
        return []
    found = []
    for link in get_dependents(archive, links).find(_TABLE):
        table = ElementTree.fromstring(archive.read(link.target)).attrib
        area, n_totals = Area.at(table["ref"]), int(table.get("totalsRowCount", 0))
        totals = range(area.rows.stop - n_totals, area.rows.stop)
        found.append(DeclaredTable(table.get("displayName", ""), area, totals))
    return found
