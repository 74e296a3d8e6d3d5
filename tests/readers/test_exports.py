"""Files as people and programs really save them."""

import json
import warnings
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from evaluators import prequential
from streamrules import DataWarning, InputError, Scorecard, read

ROWS = pd.DataFrame({"n": np.arange(24) * 7 % 24, "y": [0, 1] * 12})


def column(stream, name):
    return [x.get(name) for x, _ in stream]


def with_pandas(folder):
    folder.mkdir()
    for number in range(12):
        ROWS[2 * number : 2 * number + 2].to_parquet(folder / f"part.{number}.parquet")


def with_pyarrow(folder):
    import pyarrow.dataset

    table, small = pyarrow.table(ROWS), {"max_rows_per_file": 2, "max_rows_per_group": 2}
    pyarrow.dataset.write_dataset(table, folder, format="parquet", use_threads=False, **small)


def with_dask(folder):
    frames = pytest.importorskip("dask.dataframe")
    frames.from_pandas(ROWS, 12).to_parquet(folder, compute_kwargs={"scheduler": "synchronous"})


def by_partitions(folder):
    ROWS.assign(day=[f"2024-1-{n // 2 + 1}" for n in range(24)]).to_parquet(
        folder, partition_cols="day"
    )


@pytest.mark.parametrize("writer", [with_pandas, with_pyarrow, with_dask, by_partitions])
def test_a_parquet_folder_is_read_in_natural_order(tmp_path, writer):
    pytest.importorskip("pyarrow")
    writer(tmp_path / "rows")
    assert column(read(tmp_path / "rows", "y"), "n") == ROWS["n"].tolist()


@pytest.mark.xdist_group("spark")
def test_a_folder_from_spark(tmp_path, spark):
    parts = spark.sparkContext.parallelize(ROWS.to_numpy().tolist(), 12)
    spark.createDataFrame(parts, "n long, y long").write.parquet(str(tmp_path / "rows"))
    assert column(read(tmp_path / "rows"), "n") == ROWS["n"].tolist()


def test_daily_files_may_differ_in_their_types(tmp_path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    days = [
        ([1, 2], pa.array(["a", "b"])),
        ([1.5, None], pa.array(["a", "c"], pa.large_string())),
        ([None, None], pa.array(["d", "a"]).dictionary_encode()),
    ]
    for day, (n, c) in enumerate(days):
        parquet.write_table(pa.table({"n": n, "c": c, "y": [0, 1]}), tmp_path / f"{day}.parquet")
    assert column(read(tmp_path), "n") == [1, 2, 1.5, None, None, None]
    assert column(read(tmp_path), "c") == list("abacda")
    parquet.write_table(pa.table({"n": ["x"], "c": ["a"], "y": [0]}), tmp_path / "9.parquet")
    with pytest.raises(InputError, match="the column 'n' as double and int64 and string"):
        read(tmp_path)


@pytest.mark.parametrize("n_rows", [5, 1500])
@pytest.mark.parametrize("title", ["Total", "Gesamt", ""])
def test_a_row_of_totals_is_left_out(file, n_rows, title):
    text = "shop,sales,y\n" + "".join(f"s,{n % 7}.5,{n % 2}\n" for n in range(n_rows))
    total = f"{title},{sum(n % 7 + 0.5 for n in range(n_rows))},{n_rows // 2}\n"
    with pytest.warns(DataWarning, match=rf"line {n_rows + 2} is a row of totals"):
        assert list(read(file(text + total))) == list(read(file(text, "clean.csv")))
    with warnings.catch_warnings(action="error"):
        assert len(list(read(file(text + total), skip_lines=[n_rows + 2]))) == n_rows


@pytest.mark.parametrize(
    "cells", [("8.09%", "-1 %", "0"), ("$8.09", "-$1", "$0"), ("8.09 kr", "-1 kr", "0 €")]
)
def test_a_number_is_read_as_it_is_shown(file, cells):
    frame = pd.DataFrame({"a": cells * 400, "y": [0, 1] * 600})
    lines = "".join(json.dumps(row) + "\n" for row in frame.to_dict("records"))
    for source in (frame, file(frame.to_csv(index=False)), file(lines, "rows.jsonl")):
        assert column(read(source), "a") == [8.09, -1, 0] * 400


@pytest.mark.parametrize("n_rows", [2, 1200])
@pytest.mark.parametrize(("first", "other"), [("$5", "€5"), ("5%", "0.05"), ("5", "5%")])
def test_two_units_in_one_column_are_refused(file, n_rows, first, other):
    with pytest.raises(InputError, match=f"line {n_rows + 2}, column 'a'.*in one unit"):
        list(read(file("a,y\n" + f"{first},p\n" * n_rows + f"{other},q\n")))


@pytest.mark.parametrize("options", [{"target": "a", "task": "regression"}, {"weight": "a"}])
def test_a_target_or_weight_may_not_change_its_unit_where_a_chunk_ends(file, options):
    text = "x,a,y\n" + "1,$5,p\n" * 1000 + "2,€5,q\n" * 10
    with pytest.raises(InputError, match=r"line 1002, column 'a'.*in one unit"):
        list(read(file(text), **options))


def test_a_marked_number_means_the_same_on_each_route(file, cli):
    rows = pd.DataFrame({"rate": [f"{n % 20}.5%" for n in range(400)]})
    rows["y"] = [n % 20 > 9 for n in range(400)]
    prequential(model := Scorecard(), read(path := file(rows.to_csv(index=False))))
    (card := model.freeze()).save("card.json")
    assert (
        card.predict_many(rows).tolist()
        == model.predict_many(rows[["rate"]]).tolist()
        == rows["y"].tolist()
    )
    assert card.predict_proba_one({"rate": "12.5%"}) == card.predict_proba_one({"rate": 12.5})
    assert cli("predict", "card.json", path).splitlines()[13].startswith("12.5%,True,True")


def test_marked_labels_stay_classes_unless_they_are_measured(file):
    assert [y for _, y in read(file("a,y\n1,10%\n2,20%\n"))] == ["10%", "20%"]
    amounts = read(file("a,y\n" + "".join(f"{n % 3},${n}.25\n" for n in range(99))))
    assert (amounts.known_task, next(iter(amounts))[1]) == ("regression", 0.25)


@pytest.mark.parametrize(
    ("cell", "time_format", "parts"),
    [
        ("1 Dec 2010 08:26", None, (8, 2, 12)),
        ("01-DEC-2010", None, (0, 2, 12)),
        ("December 1, 2010 8:26 PM", None, (20, 2, 12)),
        ("Wed, 01 Dec 2010 12:26:00 AM GMT", None, (0, 2, 12)),
        ("2024-01-01 9:00+05:00", None, (9, 0, 1)),
        ("2024-01-01 09:00+5:30", None, (9, 0, 1)),
        (45660.375, "excel", (9, 4, 1)),
        ("45660", "excel", (0, 4, 1)),
        (datetime(2025, 1, 3, 9), "excel", (9, 4, 1)),
    ],
)
def test_times_as_they_are_written(cell, time_format, parts):
    frame = pd.DataFrame({"at": [cell], "y": [1]})
    stream = read(frame, time="at", calendar=["at"], time_format=time_format)
    assert tuple(next(iter(stream))[0].values()) == parts
    assert tuple(stream.recipe.apply({"at": cell}).values()) == parts


def test_excels_days_are_not_silently_taken_for_those_since_1970():
    frame = pd.DataFrame({"at": [45660], "x": [1], "y": [1]})
    with pytest.raises(InputError, match="time_format='excel'"):
        read(frame, calendar="at", time_format="d")
    assert not read(frame, time="at", time_format="d").warnings  # Only a calendar would be wrong.


def test_a_columns_case_matters_only_where_it_must(file):
    stream = read(file("When,Y,x\n2024-01-01,1,2\n"), "y", time="when")
    assert (stream.target, stream.recipe.time, list(stream)) == ("Y", "When", [({"x": 2.0}, 1)])
    with pytest.raises(InputError, match="unknown target column 'yy'"):
        read(file("Yy,YY,x\n1,1,2\n"), "yy")


def test_duckdb_reads_the_connections_own_tables():
    connection = pytest.importorskip("duckdb").connect()
    connection.execute("CREATE TABLE loans AS SELECT 1 a, 0 y; CREATE SCHEMA s2; USE s2")
    connection.execute("CREATE TABLE loans AS SELECT range % 7 a, 1 y FROM range(30000)")
    connection.execute("CREATE TEMP TABLE session_rows AS SELECT 5 a, 1 y")
    connection.register("shown", ROWS)
    rows = iter(read("SELECT * FROM loans", connection=connection))
    next(rows)
    assert column(read("SELECT * FROM session_rows", connection=connection), "a") == [5]
    assert column(read("SELECT * FROM shown", connection=connection), "n") == ROWS["n"].tolist()
    assert sum(y for _, y in rows) == 29_999


def test_a_server_side_cursor_and_a_result_of_sqlalchemy(postgresql):
    psycopg2, alchemy = pytest.importorskip("psycopg2"), pytest.importorskip("sqlalchemy")
    query, info = "SELECT n % 7 AS a, n % 2 AS y FROM generate_series(1, 2500) n", postgresql.info
    connection = psycopg2.connect(
        host=info.host, port=info.port, user=info.user, dbname=info.dbname
    )
    (cursor := connection.cursor("held")).execute(query)
    expected = [n % 7 for n in range(1, 2501)]
    assert column(read(cursor), "a") == expected
    with alchemy.create_engine(
        "postgresql+psycopg2://", creator=lambda: connection
    ).connect() as session:
        assert column(read(session.execute(alchemy.text(query))), "a") == expected
        assert column(read(session.execute(alchemy.text(query)).mappings()), "a") == expected
    connection.close()


def test_text_that_later_looks_like_numbers_stays_text(file):
    text = "code,y\n" + "a1,p\nb2,q\n" * 500 + "007,p\n1.50,q\n" * 500
    assert column(read(file(text)), "code")[-2:] == ["007", "1.50"]


def test_an_amount_that_may_be_in_thousands_is_refused(file):
    path = file("a;y\n139 €;p\n3.194 €;q\n")
    with pytest.raises(InputError, match=r"could be two numbers.*decimal=',' thousands='\.'"):
        read(path)
    assert column(read(path, thousands=".", decimal=","), "a") == [139, 3194]


@pytest.mark.filterwarnings("default::streamrules.DataWarning")
def test_a_card_notices_rows_in_another_form(cli):
    rows = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=900), "shop": ["a", "b"] * 450})
    prices = np.random.default_rng(0).integers(9, size=900)
    rows["price"], rows["y"] = [f"£{n}" for n in prices], prices > 4
    rows.to_csv("log.csv", index=False)
    cli("fit", "log.csv", "--time=at", "--history=shop", "--delay=0s", "--output=card.json")
    rows.replace("£4", "4 kr").to_csv("kr.csv", index=False)
    assert "in kr, but the model learned '£'" in cli.refuses("predict", "card.json", "kr.csv")
    rows.replace("£4", "4%").to_csv("percent.csv", index=False)
    assert "could be 8 or 0.08" in cli.refuses("predict", "card.json", "percent.csv")
    rows.assign(at=range(45000, 45900)).to_csv("days.csv", index=False)
    assert "learned from dates" in cli.refuses("validate", "card.json", "days.csv")
    rows.rename(columns=str.title).to_csv("case.csv", index=False)
    scored = [
        cli("predict", "card.json", name).splitlines()[1:] for name in ("case.csv", "log.csv")
    ]
    assert scored[0] == scored[1]
