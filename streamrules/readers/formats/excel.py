"""A sheet of an Excel file, through openpyxl."""

import contextlib
import itertools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamrules.core.extras import require
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.readers.formats.records import NumberedRows, Records
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.table import Table
from streamrules.values.meaning import is_blank


@contextlib.contextmanager
def open_sheet(path: Path, options: ReadOptions) -> Iterator[Table]:
    with _workbook(path, values=True) as book:
        name = _chosen([sheet.title for sheet in book.worksheets], options.sheet)
        with _workbook(path, values=False) as formulas:
            _check_formulas(book[name], formulas[name])
        yield _table(_numbered(book[name], options), options)


@contextlib.contextmanager
def _workbook(path: Path, values: bool) -> Iterator[Any]:
    openpyxl = require("openpyxl", "excel")
    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=values)
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(
                f"this is not a whole Excel file, or has a password: {error}"
            ) from None
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state too few rows, which would cut it short.
        yield book


def _chosen(names: list[str], wanted: str | None) -> str:
    if wanted is not None and wanted not in names:
        raise unknown("sheet", wanted, names)
    if wanted is None and len(names) > 1:
        warn(f"of the sheets {listing(names)} the first is read; choose with {option('sheet')}")
    return wanted or names[0]


def _check_formulas(values: Any, formulas: Any) -> None:
    """Refuse a formula that was never worked out, which would pass for an empty cell."""
    both = zip(
        *(sheet.iter_rows(max_row=LEADING_ROWS) for sheet in (values, formulas)), strict=True
    )
    for shown, written in itertools.chain.from_iterable(itertools.starmap(zip, both)):
        if written.data_type == "f" and shown.value is None and shown.data_type == "n":
            raise InputError(
                f"the formula in {written.coordinate} has no value yet; open the file in a "
                "spreadsheet program and save it"
            )


def _numbered(sheet: Any, options: ReadOptions) -> NumberedRows:
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if (
            number > options.skip
            and number not in options.skip_lines
            and not all(map(is_blank, row))
        ):
            yield number, row


def _table(rows: NumberedRows, options: ReadOptions) -> Table:
    if (first := next(rows, None)) is None:
        raise InputError("the sheet is empty")
    filled = [place for place, cell in enumerate(first[1]) if not is_blank(cell)]
    start, stop = filled[0], filled[-1] + 1
    names = [f"column{place + 1}" for place in range(stop)]
    if options.header is False:
        rows = itertools.chain([first], rows)
    else:
        _check_header([first[1][place] for place in filled], options)
        for place in filled:
            names[place] = str(first[1][place]).strip()
    return Records(names[start:], (_cells(*row, start, stop) for row in rows))


def _check_header(cells: list[Any], options: ReadOptions) -> None:
    counted = cells[:-1] == list(range(len(cells) - 1))
    numbers = sum(not isinstance(cell, str) for cell in cells)
    if options.header is None and numbers and not counted:
        raise InputError(
            f"the first row looks like data, not names; say {option('header', False)}, or "
            f"{option('header', True)} if it does hold the names"
        )


def _cells(number: int, row: Any, start: int, stop: int) -> tuple[int, list[Any]]:
    if not all(map(is_blank, (*row[:start], *row[stop:]))):
        raise InputError(
            f"row {number} has a cell outside the columns of the first row; name that column, or "
            f"if a title stands above the header, pass over it with {option('skip')}"
        )
    return number, [*row, *[None] * (stop - len(row))][start:stop]
