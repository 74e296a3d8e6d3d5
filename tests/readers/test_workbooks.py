"""What a workbook declares: percentages, uncomputed formulas, tables, and its count of days."""

import zipfile
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from streamrules import InputError, load_rules, read
from tests.readers.test_exports import column

openpyxl = pytest.importorskip("openpyxl")


def book_of(rows, formats=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for letter, shown in (formats or {}).items():
        for cell in book.active[letter][1:]:
            cell.number_format = shown
    return book


def saved(book, path, *replacements):
    """Save a workbook, with some of its XML as another program would write it."""
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            for old, new in replacements:
                xml = xml.replace(old, new)
            archive.writestr(name, xml)
    return path


def scores(cli, *arguments):
    cli("predict", *arguments, "--output", "scores.csv")
    return pd.read_csv("scores.csv")["score"].tolist()


@pytest.fixture
def rates(cli):
    """Write one sheet as `rates.csv` and `rates.xlsx`, and return what its cells hold."""
    tenths = np.random.default_rng(0).integers(1, 200, 300).tolist()
    pd.DataFrame({"rate": [f"{n / 10}%" for n in tenths], "y": [n > 80 for n in tenths]}).to_csv(
        "rates.csv", index=False
    )
    rows = [[n / 1000, n > 80] for n in tenths]
    book_of([["rate", "y"], *rows], {"A": "0.0%"}).save("rates.xlsx")
    return pd.DataFrame(rows, columns=["rate", "y"])


@pytest.mark.parametrize("fitted_to", ["rates.csv", "rates.xlsx"])
def test_percentages_score_alike_as_csv_and_as_excel(cli, rates, fitted_to):
    cli("fit", fitted_to, "--output", "card.json")
    card = load_rules("card.json")
    expected = card.score_many(pd.read_csv("rates.csv")).tolist()
    assert len(set(expected)) > 1
    assert scores(cli, "card.json", "rates.csv") == expected
    assert scores(cli, "card.json", "rates.xlsx") == expected
    as_csv, as_excel = (read(f"rates.{end}").read_for(card.recipe) for end in ("csv", "xlsx"))
    assert list(as_csv) == list(as_excel)


def test_a_card_from_before_recipes_knew_of_percentages_keeps_its_answers(cli, rates):
    cli("fit", "rates.xlsx", "--output", "card.json")
    card = load_rules("card.json")
    replace(card, recipe=replace(card.recipe, fractions=())).save("released.json")
    assert scores(cli, "released.json", "rates.xlsx") == card.score_many(rates).tolist()
    assert "warning" not in cli.err


def test_a_card_that_learned_plain_percent_refuses_a_sheets_fractions(cli, rates):
    rates.assign(rate=100 * rates["rate"]).round(1).to_csv("plain.csv", index=False)
    cli("fit", "plain.csv", "--output", "card.json")
    assert "may have learned either" in cli.refuses("predict", "card.json", "rates.xlsx")


@pytest.mark.parametrize("fitted_to", ["rates.csv", "both.xlsx"])
def test_formatted_percentages_beside_a_column_of_text_ones(cli, rates, fitted_to):
    rows = [["rate", "fee", "y"], *([rate, "5%", y] for rate, y in rates.to_numpy().tolist())]
    book_of(rows, {"A": "0.0%"}).save("both.xlsx")
    book_of(rows[:2], {"A": "0.0%"}).save("one.xlsx")
    cli("fit", fitted_to, "--output", "card.json")
    card = load_rules("card.json")
    expected = card.score_many(pd.read_csv("rates.csv")).tolist()
    assert len(set(expected)) > 1 and card.recipe.marks == ("%",)
    replace(card, recipe=replace(card.recipe, fractions=())).save("released.json")
    assert scores(cli, "released.json", "both.xlsx") == expected
    assert "--numeric rate" in cli.refuses("predict", "released.json", "one.xlsx")
    stream = read("one.xlsx", numeric=["rate"]).read_for(load_rules("released.json").recipe)
    assert column(stream, "rate") == [rates["rate"][0]]


def test_a_percentage_that_was_typed_as_text_among_formatted_ones(tmp_path):
    book = book_of([["a", "y"], [0.08, "p"], ["7.5%", "q"]], {"A": "0%"})
    assert column(read(saved(book, tmp_path / "a.xlsx")), "a") == [0.08, 0.075]


def test_a_printed_percent_sign_scales_nothing(tmp_path):
    book = book_of([["a", "b", "y"], [8, 0.08, "p"]], {"A": '0"%"', "B": "0%;[Red]-0%"})
    assert read(saved(book, tmp_path / "a.xlsx")).recipe.fractions == ("b",)


def test_formulas_that_were_never_computed_are_refused(tmp_path):
    book = book_of([["a", "b", "y"], [1, "=A2-1", "p"], [2, "=A3-1", "q"]])
    zeros = [(empty, b"<v>0</v>") for empty in (b"<v></v>", b"<v/>", b"<v />")]
    path = saved(book, tmp_path / "a.xlsx", *zeros)
    with pytest.raises(
        InputError, match="formulas of column 'b', as in row 3, were never computed"
    ):
        read(path)
    assert column(read(path, drop=["b"]), "a") == [1, 2]
    given = saved(book, tmp_path / "b.xlsx", *zeros, (b"A3-1</f><v>0", b"A3-1</f><v>1"))
    assert column(read(given), "b") == [0, 1]
    computed = saved(book, tmp_path / "c.xlsx", *zeros, (b'fullCalcOnLoad="1"', b""))
    assert column(read(computed), "b") == [0, 0]


@pytest.mark.parametrize("gap", [[], [None]])
def test_a_second_table_takes_nothing_from_the_first(tmp_path, gap):
    beside = [["k", "n"], ["u", 5], ["Total", "=SUM(E2:E2)"], []]
    main = [["a", "y"], [1, "p"], [2, "q"], [3, "p"]]
    book = book_of([[*left, *gap, *right] for left, right in zip(main, beside, strict=True)])
    table = openpyxl.worksheet.table.Table
    book.active.add_table(table(displayName="S", ref="D1:E3" if gap else "C1:D3", totalsRowCount=1))
    book.active.add_table(table(displayName="T", ref="A1:B4"))
    rows = list(read(saved(book, tmp_path / "a.xlsx")))
    assert rows == [({"a": 1}, "p"), ({"a": 2}, "q"), ({"a": 3}, "p")]


def test_a_table_without_a_header_row_has_its_declared_names(tmp_path):
    book, tables = book_of([["u", "p"], ["v", "q"]]), openpyxl.worksheet.table
    titles = [tables.TableColumn(id=1, name="shop"), tables.TableColumn(id=2, name="y")]
    book.active.add_table(
        tables.Table(displayName="T", ref="A1:B2", headerRowCount=0, tableColumns=titles)
    )
    stream = read(saved(book, tmp_path / "a.xlsx"))
    assert list(stream) == [({"shop": "u"}, "p"), ({"shop": "v"}, "q")]


def test_day_numbers_count_from_the_workbooks_own_epoch(tmp_path):
    book = book_of([["at", "paid", "y"], [44198.375, datetime(2025, 1, 3, 9), "p"]])
    book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    stream = read(saved(book, tmp_path / "a.xlsx"), calendar=["at", "paid"], time_format="excel")
    assert list(next(iter(stream))[0].values()) == [9, 4, 1] * 2
