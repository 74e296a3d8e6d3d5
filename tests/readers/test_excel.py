"""Sheets with declared tables, merged cells and formulas."""

import zipfile
from datetime import datetime

import pytest

from streamrules import DataWarning, InputError, read
from tests.readers.test_exports import column


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")

    def write(rows, merged=(), table=None, totals=0):
        sheet = (book := openpyxl.Workbook()).active
        for row in rows:
            sheet.append(row)
        for area in merged:
            sheet.merge_cells(area)
        if table:
            sheet.add_table(
                openpyxl.worksheet.table.Table(displayName="T", ref=table, totalsRowCount=totals)
            )
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


def test_a_declared_table_is_read_without_its_title_totals_and_notes(workbook):
    rows = [
        ["Report"],
        [],
        ["a", "y", None, "note"],
        [1, "p"],
        [2, "q"],
        ["Total", "=SUBTOTAL(103,B4:B5)"],
        ["Signed"],
    ]
    with pytest.warns(DataWarning, match="not what stands below it in row 7"):
        assert list(read(workbook(rows, table="A3:B6", totals=1))) == [
            ({"a": 1}, "p"),
            ({"a": 2}, "q"),
        ]
    grown = workbook([["a", "b", "y"], [1, 2, "p"], [3, 4, "q"]], table="A1:B2")
    assert list(read(grown)) == [({"a": 1, "b": 2}, "p"), ({"a": 3, "b": 4}, "q")]


@pytest.mark.parametrize(
    ("header", "merged", "names"),
    [
        (
            [["shop", "Applicant", None, "y"], [None, "age", "income"]],
            "A1:A2 B1:C1 D1:D2",
            "shop,age,income",
        ),
        ([[None, "Applicant"], ["shop", "age", "income", "y"]], "B1:C1", "shop,age,income"),
        ([["Loans"], ["shop", "age", "income", "y"]], "A1:F1", "shop,age,income"),
        (
            [["One", None, "Two"], ["shop", "age", "age", "y"]],
            "A1:B1 C1:D1",
            "shop,One age,Two age",
        ),
    ],
)
def test_merged_cells_give_names_and_values(workbook, header, merged, names):
    path = workbook([*header, ["s", 30, 9, "p"], [None, 40, 8, "q"]], [*merged.split(), "A3:A4"])
    assert list(read(path))[1] == (dict(zip(names.split(","), ["s", 40, 8], strict=True)), "q")


def test_typed_dates_need_no_pattern_beside_text(workbook):
    rows = [
        ["at", "paid", "y"],
        [datetime(2024, 1, 2), "03/02/2024", 1],
        ["04/01/2024", "05/03/2024", 0],
    ]
    stream = read(workbook(rows), calendar=["at", "paid"], time_format="%d/%m/%Y")
    assert (column(stream, "at_weekday"), column(stream, "paid_month")) == ([1, 3], [2, 3])


def test_a_late_formula_without_a_value_and_a_strict_workbook_are_named(workbook, tmp_path):
    path = workbook([["a", "y"], *[[1, "p"]] * 1100, ["=1+1", "q"]])
    with pytest.raises(InputError, match="the formula in A1102 has no value"):
        list(read(path))
    usual = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).replace(usual, b"http://purl.oclc.org/ooxml/spreadsheetml/main")
            new.writestr(
                name,
                text.replace(
                    b"schemas.openxmlformats.org/officeDocument/2006/",
                    b"purl.oclc.org/ooxml/officeDocument/",
                ),
            )
    with pytest.raises(InputError, match="Strict Open XML"):
        read(tmp_path / "strict.xlsx")


def test_a_title_that_is_not_merged_is_passed_over(workbook):
    assert list(read(workbook([["Returns"], [], ["a", "y"], [1, "p"]]))) == [({"a": 1}, "p")]


def test_a_workbook_that_is_saved_again_is_scanned_again(workbook):
    rows = [["shop", "y"], ["north", "p"], [None, "q"]]
    assert column(read(workbook(rows)), "shop") == ["north", None]
    assert column(read(workbook(rows, merged=["A2:A3"])), "shop") == ["north", "north"]
