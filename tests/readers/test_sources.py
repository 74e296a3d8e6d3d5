"""Tables of other libraries, Parquet folders, Excel sheets, queries, and untidy text."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

from streamrules import IDRA, DataWarning, InputError, read
from streamrules.readers.costs import read_costs

TABLE = pd.DataFrame({"age": [31, None, 45.5], "job": ["cook", "nurse", None], "y": [*"aba"]})
ROWS = [({"age": 31.0, "job": "cook"}, "a"), ({"job": "nurse"}, "b"), ({"age": 45.5}, "a")]


def test_polars_frames_lazy_or_not():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(
        {"age": [31, None, 45.5], "job": ["cook", "nurse", None], "y": [*"aba"]}, strict=False
    )
    assert list(read(frame)) == list(read(frame.lazy())) == ROWS
    (model := IDRA(warmup=3)).learn_many(frame.drop("y"), frame["y"])
    assert model.predict_many(frame).tolist() == [model.predict_one(x) for x, _ in ROWS]


def test_arrays_plain_and_with_names():
    array = np.array([[1.0, 0], [2.0, 1]] * 9)
    assert next(iter(read(array))) == ({0: 1.0}, 0)
    assert list(read(TABLE.to_records(index=False))) == ROWS
    (model := IDRA(warmup=4)).learn_many(array[:, :1], array[:, 1])
    assert model.predict_many(array[:2, :1]).tolist() == [0, 1]
    with pytest.raises(InputError, match=r"rows and columns, not the shape \(18,\)"):
        model.predict_many(array[:, 0])


def test_a_sparse_boolean_column():
    table = pd.DataFrame(
        {"a": pd.arrays.SparseArray([True, False]), "b": pd.arrays.SparseArray([0, 2]), "y": [1, 2]}
    )
    assert list(read(table)) == [({"a": True, "b": 0}, 1), ({"a": False, "b": 2}, 2)]


def test_a_named_index_in_parquet_is_neither_target_nor_feature(tmp_path):
    pytest.importorskip("pyarrow")
    TABLE.set_axis(pd.Index([7, 9, 8], name="customer")).to_parquet(path := tmp_path / "a.parquet")
    assert list(read(path)) == ROWS
    assert next(read(path, id="customer").blocks()).stamps.ids.tolist() == [7, 9, 8]


def test_a_parquet_folder(tmp_path):
    pytest.importorskip("pyarrow")
    for number, part in enumerate([TABLE[:0], TABLE[:2], TABLE[2:]]):
        part.astype({"job": "string", "y": "string"}).to_parquet(
            tmp_path / f"part-{number}.snappy.parquet"
        )
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part-0.crc").write_text("check")
    assert list(read(tmp_path)) == ROWS
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        read(tmp_path)


def test_partitions_come_in_their_natural_order(tmp_path):
    pytest.importorskip("pyarrow")
    TABLE.assign(month=[2, 10, 11]).to_parquet(tmp_path, partition_cols=["month"])
    assert list(read(tmp_path, "y", drop=["month"])) == ROWS
    with pytest.raises(InputError, match="name the target with target="):
        read(tmp_path)


@pytest.fixture
def workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")

    def write(**sheets):
        book = openpyxl.Workbook(write_only=True)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write


CELLS = [["age", "job", "y"], [31, "cook", "a"], [], [None, "nurse", "b"], [45.5, None, "a"]]


def test_an_excel_sheet(workbook, cli):
    path = workbook(Notes=[["a", "b"], [1, 2]], Data=[["Customers"], *CELLS])
    assert list(read(path, sheet="Data", skip=1)) == ROWS
    with pytest.warns(DataWarning, match="the first is read"):
        read(path)
    assert cli("run", path, "--sheet", "Data").startswith("3 rows scored")
    assert "did you mean 'Data'" in cli.refuses("run", path, "--sheet", "data")


@pytest.mark.parametrize(
    ("row", "words"),
    [(["=1+2", "cook", "a"], "formula in A6"), (["#DIV/0!", "cook", "a"], "row 6, column 'age'")],
)
def test_a_cell_without_a_value_is_refused(workbook, row, words):
    with pytest.raises(InputError, match=words):
        read(workbook(Data=[*CELLS, row]))


def test_a_query_is_fetched_in_chunks_and_run_for_each_pass():
    fetched = []

    class Cursor(sqlite3.Cursor):
        def fetchmany(self, size):
            fetched.append(size)
            return super().fetchmany(size)

    pd.concat([TABLE] * 5000).to_sql(
        "people", connection := sqlite3.connect(":memory:"), index=False
    )
    stream = read("SELECT * FROM people", connection=connection)
    assert list(stream) == list(stream) == ROWS * 5000
    once = read(connection.cursor(Cursor).execute("SELECT * FROM people"))
    assert sum(fetched) <= 2000
    assert list(once) == ROWS * 5000
    with pytest.raises(InputError, match="only once"):
        list(once)
    with pytest.raises(InputError, match="the database refused it: no such table"):
        read("SELECT * FROM nobody", connection=connection)


ARFF = (
    "@relation r\n@attribute age numeric\n@attribute job {cook,nurse}\n@attribute y {a,b}\n@data\n"
)


@pytest.mark.parametrize(
    "rows",
    [
        "31\tcook\ta\n?\t'nurse'\tb\n45.5 \t?\ta\t% last\n",
        "31,cook,a % first, of three\n?,nurse,b%second\n45.5,\t?,a\n",
    ],
)
def test_arff_with_tabs_and_comments(file, rows):
    assert list(read(file(ARFF + rows, "a.arff"))) == ROWS


def test_declared_values_that_differ_by_spaces_stay_apart(file):
    text = "@attribute a {'x','x '}\n@attribute y {' n',n}\n@data\n'x',n\n'x ',' n'\n"
    assert list(read(file(text, "a.arff"))) == [({"a": "x"}, "n"), ({"a": "x "}, " n")]


def test_a_separator_outside_ascii(file):
    assert list(read(file('a§b§y\n1§"x§,z"§n\n'), separator="§")) == [
        ({"a": 1.0, "b": "x§,z"}, "n")
    ]


@pytest.mark.parametrize("mark", [" ", "\u00a0"])
def test_any_space_separates_thousands(file, mark):
    path = file("a,y\n1\u00a0234,n\n2\u202f345,n\n3 456,n\n")
    assert [x["a"] for x, _ in read(path, thousands=mark)] == [1234, 2345, 3456]


def test_costs_below_a_title_and_in_capitals(file):
    path = file("Costs for 2026\n\nTruth,DECISION,Cost\nyes,no,10\nno,yes,1\n")
    assert read_costs(path) == {"yes": {"no": 10}, "no": {"yes": 1}}


def test_a_json_array_is_named(file):
    with pytest.raises(InputError, match="starts a JSON array"):
        read(file('[\n {"a": 1, "y": 2}\n]', "a.json"))


def test_advice_is_in_the_terms_of_the_caller(file, cli):
    path = file("a,y\n1,n\n2,n\n-,n\n")
    with pytest.raises(InputError, match=r"missing=\['-'\].*nominal=\['a'\]"):
        read(path)
    assert "--missing '-'; to read the column as categories, say --nominal a" in cli.refuses(
        "run", path
    )
