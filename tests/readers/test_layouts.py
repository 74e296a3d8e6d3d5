"""A log gives its clean rows however it is laid out: titles, totals, capitals, several files."""

import gzip
import io
import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

from evaluators import experiment, prequential
from streamrules import IDRA, DataWarning, InputError, read

ROLES = {"target": "outcome", "id": "id", "time": "asked", "label_time": "label_time"}
FLAGS = [f"--{role.replace('_', '-')}={name}" for role, name in ROLES.items()]
TITLES = [
    [["Orders"]],
    [
        ["Orders, May 2024"],
        [],
        ["Exported by", "Ann"],
        ["Net; no tax, fees, refunds, or, a, b, c, d"],
    ],
]


def make_log(n_rows):
    rng = np.random.default_rng(1)
    asked = pd.date_range("2024-05-01", periods=n_rows, freq="h")
    amount = rng.integers(100, 9000, n_rows) / 100
    return pd.DataFrame(
        {
            "id": [f"o{row}" for row in range(n_rows)],
            "asked": asked.astype(str),
            "label_time": (asked + pd.Timedelta("5h")).astype(str),
            "shop": rng.choice(["north", "south", "Total"], n_rows),
            "amount": amount,
            "n_items": rng.integers(1, 6, n_rows),
            "outcome": np.where(amount + rng.normal(0, 15, n_rows) > 60, "returned", "kept"),
        }
    )


LOG = make_log(300)
ROWS = list(read(LOG[:40], **ROLES))


def shouted(frame):
    return frame.rename(columns=lambda name: name.replace("_", " ").upper())


def with_total(frame, **titles):
    sums = {"amount": round(frame["amount"].sum(), 2), "n_items": frame["n_items"].sum()}
    return pd.concat([frame, pd.DataFrame([sums | titles])])


def save(frame, path, title=(), separator=",", padded=False):
    """Write a table in the format of the path's suffix, with any title and an empty row."""
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
        return path
    body = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    rows = [*title, list(frame), *body[:2], [], *body[2:]]
    if path.suffix == ".xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
        return path
    rows = [row + [None] * (frame.shape[1] - len(row)) * padded for row in rows]
    lines = (separator.join("" if cell is None else str(cell) for cell in row) for row in rows)
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("title", TITLES)
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("padded", [False, True])
def test_a_title_and_notes_make_no_difference(tmp_path, title, separator, padded):
    path = save(LOG[:40], tmp_path / "log.csv", title, separator, padded)
    assert list(read(path, **ROLES)) == ROWS


def test_a_stated_separator_and_a_title_in_an_archive_and_on_standard_input(file, monkeypatch):
    content = b"sep=;\r\nOrders\r\nprice, net, in euros;y\r\n1;no\r\n2;yes\r\n"
    rows = [({"price, net, in euros": 1}, "no"), ({"price, net, in euros": 2}, "yes")]
    assert list(read(file(gzip.compress(content), "log.csv.gz"))) == rows
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert list(read("-")) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,y\nr1,1,no\nr2,2,yes\n", "line 2 has 3 cells"),
        ("a,y\nann,cook,no\nbob,cook,yes\ncy,nurse,no\n", "line 2 has 3 cells"),
        ("Orders\na,y\n" + "1,no\n" * 9 + "1,2,no\n", "line 12 has 3 cells"),
    ],
)
def test_a_row_of_data_never_passes_for_the_header(file, text, message):
    with pytest.raises(InputError, match=message):
        read(file(text))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
@pytest.mark.parametrize(
    "titles", [{"id": "Total"}, {"asked": "Grand total:"}, {"id": "Summe"}, {}]
)
def test_a_log_as_people_save_it_gives_the_clean_rows(tmp_path, suffix, titles):
    path = save(with_total(LOG[:40], **titles), tmp_path / f"log{suffix}", TITLES[1])
    with pytest.warns(DataWarning, match="is a row of totals, and is left out"):
        assert list(read(path, **{role: name.upper() for role, name in ROLES.items()})) == ROWS


@pytest.mark.parametrize("n_rows", [6, 999])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,{sum},\nAverage,2.5,\n",
        "Average,2.5,\n\nTotal,{sum},\nMax,4,\n",
        "Mean,2.5,\n",
        ",{sum},\nSource: the shop,,\n",
        "Total,{sum},\n\nSource: the shop\nPrinted by Ann, in May\n",
        "Total,{sum}\n",
        "Total,{count}\nEnd of report\n",
        "Total,{count},\n",
    ],
)
def test_totals_averages_and_their_notes_are_left_out(file, n_rows, footer):
    text = "shop,sales,y\n" + "a,1,no\nb,2.5,no\nb,4,yes\n" * (n_rows // 3)
    path = file(text + footer.format(sum=2.5 * n_rows, count=n_rows))
    with pytest.warns(DataWarning, match="totals, and is left out"):
        assert list(read(path)) == list(read(file(text, "clean.csv")))


@pytest.mark.parametrize("end", ["b,2\n", "Total,3\nb,2,no\n", "Total,9,no\nb,2\n"])
def test_a_row_that_was_cut_short_is_no_footer(file, end):
    with pytest.raises(InputError, match="has 2 cells where 3"):
        list(read(file("shop,sales,y\na,1,no\nb,2,yes\n" + end)))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_note_as_wide_as_the_header_is_not_taken_for_it(tmp_path, suffix):
    table = LOG[:20][["shop", "outcome"]]
    path = save(table, tmp_path / f"log{suffix}", [["Exported by", "Ann"]])
    with pytest.raises(InputError, match=r"'shop', 'outcome' looks like names.*skip="):
        read(path)
    assert list(read(path, skip=1)) == list(read(table))
    assert len(list(read(path, header=True))) == 21


def test_totals_are_known_with_a_decimal_comma(file):
    path = file("shop;amount;y\n" + "a;1.000,25;no\nb;2,5;yes\n" * 2 + "Total;2.005,5;\n")
    with pytest.warns(DataWarning, match="line 6 is a row of totals"):
        assert len(list(read(path, decimal=",", thousands="."))) == 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "rows",
    [
        "a,5,1,no\nb,7,0,yes\nTotal,9,1,no\n",
        "a,5,1,no\nb,7,0,yes\ntotal loss,9,,\n",
        "a,1,10,no\nb,2,20,yes\nc,3,30,no\n",
        "a,5,1,no\nb,7,2,yes\nTotal,12,3,no\nc,1,1,no\n",
        "good,5,1,no\npoor,7,3,yes\naverage,6,9,\n",
        "good,5,1,no\npoor,7,3,yes\naverage,6,2,no\n",
    ],
)
def test_a_real_row_is_never_taken_for_totals(file, rows):
    assert len(list(read(file("shop,a,b,y\n" + rows)))) == rows.count("\n")


def test_codes_for_missing_are_added_to_the_usual_ones(file):
    rows = read(file("a,y\n1,p\nNA,q\nnil,p\n"), missing=["nil"])
    assert [x for x, _ in rows] == [{"a": 1}, {}, {}]


def test_a_column_of_dates_is_first_offered_as_the_time():
    with pytest.warns(
        DataWarning, match="looks like a date; if it says when each row.*time='asked'"
    ):
        read(LOG[["asked", "outcome"]])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".xlsx"])
def test_files_are_one_log_in_natural_order(tmp_path, suffix):
    parts = {"2": LOG[:3], "9": shouted(LOG[3:20]), "10": LOG[20:40].iloc[:, ::-1], "11": LOG[:0]}
    paths = [save(part, tmp_path / f"day{n}{suffix}", TITLES[0]) for n, part in parts.items()][:3]
    (tmp_path / f"day11{suffix}").write_text("")
    (tmp_path / "README.md").write_text("Daily orders")
    for source in (tmp_path, str(tmp_path / f"day*{suffix}"), paths):
        stream = read(source, **ROLES)
        assert list(stream) == list(pickle.loads(pickle.dumps(stream))) == ROWS


def test_types_come_from_the_leading_rows_of_all_the_files(file):
    paths = [file("a,y\n1,p\n", "1.csv"), file("a,y\n" + "x,q\n" * 2500, "2.csv")]
    paths += [file("a,y\n", "3.csv"), file("Y,A\n" + "p,2\n" * 1200, "4.csv")]
    assert [x["a"] for x, _ in read(paths)] == ["1", *"x" * 2500, *"2" * 1200]


@pytest.mark.parametrize("n_rows", [5, 1100])
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("a,y\n1,p\noops,q\n", r"line 3 of \S+2.csv, column 'a'"),
        ("a,y\n1,p\n1,2,3\n", "2.csv: line 3 has 3 cells"),
        ("b,y\n1,p\n", "2.csv: it lacks the column 'a'"),
        ("a,b,y\n1,2,p\n", "2.csv: it has the column 'b'"),
    ],
)
def test_a_fault_is_named_by_its_file(file, tmp_path, n_rows, second, message):
    file("a,y\n" + "1,p\n" * n_rows, "1.csv"), file(second, "2.csv")
    with pytest.raises(InputError, match=message):
        list(read(tmp_path))


def test_files_that_are_not_one_log_are_refused(file, tmp_path):
    paths = [file("a,y\n1,p\n", "1.csv"), file('{"a": 1, "y": "p"}', "2.jsonl")]
    for source, options, message in [
        (tmp_path, {}, "differ in format"),
        (tmp_path / "*.tsv", {}, "no file matches"),
        (paths[:1] * 2, {}, "named twice"),
        (paths, {"skip_lines": [2]}, "a row of every file"),
    ]:
        with pytest.raises(InputError, match=message):
            read(source, **options)


def test_an_outcome_in_capitals_is_found_in_a_long_file_of_json_lines(tmp_path):
    path = save(shouted(log := make_log(1001)), tmp_path / "log.jsonl")
    assert [y for _, y in read(path, **ROLES)] == log["outcome"].tolist()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_every_command_takes_later_files_in_capitals_and_in_parts(cli, tmp_path, suffix):
    save(LOG[:200], tmp_path / "first.csv")
    cli("fit", "first.csv", *FLAGS, "--history=shop", "--output=card.json")
    cli("run", "first.csv", *FLAGS, "--learner=idra", "--continues", "--save=model")
    later, known = LOG[200:], ["id", "label_time", "outcome"]
    tables = {"past": LOG[:200], "later": later, "outcomes": later[known]}
    tables["rows"] = later.drop(columns=known[1:])
    for name, table in tables.items():
        save(table, tmp_path / f"{name}.csv")
        (tmp_path / name).mkdir()
        save(shouted(table[:30]), tmp_path / name / f"9{suffix}")
        save(table[30:], tmp_path / name / f"10{suffix}")

    def results(ending):
        past, later, outcomes, rows = (name + ending for name in tables)
        scored = cli("predict", "card.json", rows, f"--past={past}", f"--outcomes={outcomes}")
        validation = json.loads(cli("validate", "card.json", later, f"--past={past}", "--json"))
        cli("run", later, "--resume=model", "--predictions=predictions.csv")
        predictions = (tmp_path / "predictions.csv").read_text()
        return scored.splitlines()[1:], validation["auc"], predictions

    assert results(".csv") == results("") == results(f"/*{suffix}")
    assert cli("predict", "model", "rows").startswith("ID,ASKED,SHOP,AMOUNT,N ITEMS,prediction")


def test_the_command_line_guards_the_files_of_a_pattern(cli, file):
    file("a,y\n1,p\n", "1.csv"), file("a,y\n2,q\n", "2.csv")
    assert "in quotes" in cli.refuses("run", "1.csv", "2.csv")
    assert "uses that file" in cli.refuses("run", "*.csv", "--predictions=2.csv")


def test_a_model_knows_its_features_in_a_stream_that_was_read_without_it():
    def scored(later):
        model = IDRA(warmup=50)
        prequential(model, read(LOG[:200], **ROLES))
        prequential(model, read(later))
        return str(model.rules()), list(model.schema.names)

    assert scored(shouted(LOG[200:])) == scored(LOG[200:])


def test_a_model_is_not_resumed_on_labels_that_have_lost_their_times(cli, tmp_path):
    save(LOG[:50], tmp_path / "first.csv")
    save(LOG[50:80].drop(columns="label_time"), tmp_path / "later.csv")
    cli("run", "first.csv", *FLAGS, "--learner=idra", "--continues", "--save=model")
    assert "--delay" in cli.refuses("run", "later.csv", "--resume=model")
    cli("run", "later.csv", "--resume=model", "--delay=5h")


def test_a_study_reads_several_files(file):
    file("a,y\n" + "1,p\n" * 20, "1.csv"), file("a,y\n" + "2,q\n" * 30, "2.csv")
    streams = 'pattern = { file = "*.csv" }\nlisted = { file = ["1.csv", "2.csv"] }'
    path = file(f'seeds = [1]\n[learners]\nidra = "idra"\n[streams]\n{streams}', "study.toml")
    curves = experiment(path, output=path.with_name("out")).curves
    assert curves.groupby("stream")["row"].max().tolist() == [50, 50]
