"""What could be read in two ways is refused, and the option that the message names settles it."""

import pandas as pd
import pytest

from evaluators import prequential
from streamrules import IDRA, InputError, load, read
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.settling import Expected
from tests.readers.test_exports import column

NUMBERS = [*range(30), 3, 3, 3, 3, 3]
LOG = pd.DataFrame({"a": [1, 2, 2] * 9, "b": [5, 5, 7] * 9, "w": 2.5, "y": ["p", "q", "q"] * 9})


def csv_of(cells):
    return "a,y\n" + "".join(f"{cell},p\n" for cell in cells)


@pytest.mark.parametrize(
    ("name", "form", "doubt"),
    [("a.csv", "{:03}", "has leading zeros"), ("a.jsonl", "{}", "is a number stored as text")],
)
def test_numbers_that_may_be_codes(file, name, form, doubt):
    frame = pd.DataFrame({"a": map(form.format, NUMBERS), "y": "p"})
    lines = frame.to_json(orient="records", lines=True)
    path = file(csv_of(frame["a"]) if name == "a.csv" else lines, name)
    with pytest.raises(InputError, match=rf"column 'a'.*{doubt}.*numeric=\['a'\].*nominal="):
        read(path)
    assert column(read(path, nominal="A"), "a") == frame["a"].tolist()
    assert column(stream := read(path, numeric="A"), "a") == NUMBERS
    assert column(TableStream(path, ReadOptions(), Expected(recipe=stream.recipe)), "a") == NUMBERS


def test_whole_numbers_are_numbers_where_even_fractions_are_text():
    frame = pd.DataFrame({"a": NUMBERS, "b": [n + 0.5 for n in NUMBERS], "y": "p"})
    assert list(read(frame.astype(str))) == list(read(frame))


@pytest.mark.parametrize("n_rows", [2, 1200])
def test_a_label_that_nearly_is_another(file, n_rows):
    path = file(csv_of([1] * n_rows) + "1,p.\n")
    with pytest.raises(InputError, match=rf"line {n_rows + 2}.*'p\.'.*nominal=\['y'\]"):
        list(read(path))
    assert {y for _, y in read(path, nominal="y")} == {"p", "p."}


def test_numbers_among_much_text(file):
    words = ["unknown", "refused", "ask"]
    path = file(csv_of([*NUMBERS, *words * 5]))
    with pytest.raises(InputError, match=r"'unknown' is not a number.*missing=.*nominal="):
        read(path)
    assert column(read(path, missing=words), "a") == NUMBERS + [None] * 15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cells", [["2", "3", "4", "5more"] * 9, [f"{n}{end}" for n in NUMBERS for end in ("", "B")] * 2]
)
def test_grades_and_codes_need_no_option(file, cells):
    assert column(read(file(csv_of(cells))), "a") == cells


@pytest.mark.filterwarnings("error")
def test_a_currency_suits_a_model_of_plain_numbers_but_a_percentage_may_not(file):
    def for_model(cells, **options):
        given = ReadOptions.from_keywords(**options)
        return column(TableStream(file(csv_of(cells)), given, Expected.of(model)), "a")

    prequential(model := IDRA(), read(LOG[["a", "y"]]))
    assert for_model(["$8", "9"]) == for_model(["8%", "9%"], numeric="a") == [8, 9]
    for cells, message in [(["8%"], r"numeric=\['a'\]"), (["$8", "€9"], "in one unit")]:
        with pytest.raises(InputError, match=message):
            for_model(cells)


@pytest.mark.parametrize("name", ["b", "w"])
def test_a_model_is_resumed_without_a_column_only_if_that_is_dropped(cli, name):
    LOG.to_csv("first.csv", index=False)
    for day in (2, 3):
        LOG[day * 5 :][:5].assign(a=day + 1).drop(columns=name).to_csv(f"{day}.csv", index=False)
    cli("run", "first.csv", "--weight=w", "--learner=idra", "--save=m")
    assert f"--drop {name}" in cli.refuses("run", "2.csv", "--resume=m", "--save=m")
    assert cli("run", "2.csv", "--resume=m", "--save=m", f"--drop={name}").startswith("5 rows")
    assert load("m").recipe.drop == (name,)
    assert cli("run", "3.csv", "--resume=m").startswith("5 rows")


def test_a_trained_learner_needs_its_features_unless_rows_are_sparse(file):
    prequential(model := IDRA(), read(LOG))
    with pytest.raises(InputError, match="needs the missing column 'b'"):
        prequential(model, read(LOG.drop(columns="b")))
    for stream in (read(LOG, drop="b"), read(file('{"a": 1, "y": "p"}', "a.jsonl"))):
        assert prequential(model, stream).rows == len(list(stream))


@pytest.mark.parametrize("given_to_read", [True, False])
def test_outcomes_that_match_no_row_are_refused_before_any_is_learned(given_to_read):
    rows = pd.DataFrame({"id": range(9), "at": pd.date_range("2024-01-01", periods=9), "a": 1})
    outcomes = pd.DataFrame({"id": ["A1", "A2"], "y": "paid"})
    timing = {"delay": "1d", "otherwise": "unpaid"}
    stream = read(rows, id="id", time="at", outcomes=outcomes, **timing if given_to_read else {})
    with pytest.raises(InputError, match=r"no outcome .* has the id of a row.*'A1'"):
        prequential(model := IDRA(), stream, **timing)
    assert not model.classes


@pytest.mark.parametrize("sort", [False, True])
def test_a_day_without_rows_is_an_empty_stream_for_a_model_that_learns(file, sort):
    prequential(model := IDRA(), read(LOG.assign(at=range(27)), "y", time="at"))
    stream = TableStream(file("a,b,w,y,at\n"), ReadOptions(sort=sort), Expected.of(model))
    assert (stream.n_samples, list(stream)) == (0, [])


def test_a_few_counts_are_numbers_where_all_numbers_are_text():
    table = pd.DataFrame({"items": ["1", "2"] * 15, "price": [f"{n}.5" for n in range(30)]})
    assert next(iter(read(table.assign(y="no"))))[0] == {"items": 1.0, "price": 0.5}
    assert next(iter(read(table.assign(price=0.5, y="no"))))[0]["items"] == "1"
