"""What a sheet declares besides its values, which openpyxl leaves out when it reads by rows."""

import zipfile
from typing import Any, NamedTuple
from xml.etree import ElementTree

from streamrules.errors import InputError
from streamrules.readers.options import Layout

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
