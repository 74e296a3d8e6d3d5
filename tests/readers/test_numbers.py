"""Numbers as each country writes them give the clean file's result."""

import json

import numpy as np
import pandas as pd
import pytest

from evaluators import prequential
from streamrules import InputError, Scorecard, load, load_rules, read
from tests.databases import select
from tests.readers.test_exports import column

AMOUNTS = [139.12, 1440.5, -2.0, 1234567.25, 1440.0]
MARKS = [
    ("", ","),
    (",", "."),
    (".", ","),
    (" ", ","),
    ("\u202f", "."),
    ("'", "."),
    ("\u2019", ","),
]


def spelled(number, thousands=".", decimal=",", form="{}"):
    text = f"{number:,.2f}".removesuffix(".00")
    return form.format(text.translate({ord(","): thousands, ord("."): decimal}))


def semicolons(cells, other="1"):
    return "a;b;y\n" + "".join(f"{cell};{other};p\n" for cell in cells)


@pytest.mark.parametrize("form", ["{}", "{} €", "CHF {}", "{}%"])
@pytest.mark.parametrize(("thousands", "decimal"), MARKS)
def test_features_weights_and_targets_in_each_spelling(file, thousands, decimal, form):
    cells = [spelled(number, thousands, decimal, form) for number in AMOUNTS]
    frame = pd.DataFrame({"a": cells, "w": [cell.replace("-", "") for cell in cells], "y": cells})
    lines = frame.to_json(orient="records", lines=True)
    for source in (frame, file(frame.to_csv(index=False, sep=";")), file(lines, "rows.jsonl")):
        (block,) = read(source, weight="w", task="regression").blocks()
        assert block.columns["a"].tolist() == block.labels.tolist() == AMOUNTS
        assert block.weights.tolist() == np.abs(AMOUNTS).tolist()


@pytest.mark.parametrize("form", ["{}", "{} €"])
def test_a_spelled_target_is_a_number_to_predict(file, form):
    numbers = [n * 60.5 for n in range(99)]
    stream = read(file("a;y\n" + "".join(f"1;{spelled(n, form=form)}\n" for n in numbers)))
    assert (stream.known_task, [y for _, y in stream]) == ("regression", numbers)


@pytest.mark.parametrize(
    ("leading", "later", "numbers"),
    [
        ("1.440,5", "2.000", [1440.5, 2000]),
        ("7", "2,5", [7, 2.5]),
        ("7.5", "2,000", [7.5, 2000]),
        ("1 440", "2,5", [1440, 2.5]),
        ("1.125", "2.000", [1.125, 2]),
    ],
)
def test_a_spelling_holds_beyond_the_leading_rows(file, leading, later, numbers):
    assert column(read(file(semicolons([leading] * 1000 + [later]))), "a")[-2:] == numbers


@pytest.mark.parametrize(
    ("cells", "other", "message"),
    [
        (["1,440", "7"], "1", "line 2, column 'a': '1,440' could be two numbers"),
        (["1.440", "7"], "2,5", "line 2, column 'a': '1.440' could be two numbers"),
        (["7"] * 1000 + ["1.440"], "2,5", "line 1002, column 'a': '1.440' could be two numbers"),
        (["139 €", "3.194 €"], "1", "line 3, column 'a': '3.194 €' could be two numbers"),
        (["2,5", "2.5"], "1", "line 3, column 'a': '2.5' is not a number"),
        (["2,5"] * 1000 + ["2.5"], "1", "line 1002, column 'a': '2.5' is not a number"),
        (["7"] * 1000 + ["2.5"] * 40_000 + ["2,5"], "1", "'2,5' is not a number"),
    ],
)
def test_what_could_be_either_is_refused(file, cells, other, message):
    with pytest.raises(InputError, match=message):
        list(read(file(semicolons(cells, other))))


def test_the_options_settle_a_doubt_and_the_recipe_remembers(file):
    path = file(semicolons(["1,440"]))
    for options, number in (({"thousands": ","}, 1440), ({"decimal": ",", "thousands": "."}, 1.44)):
        stream = read(path, **options)
        assert column(stream, "a") == [stream.recipe.apply({"a": "1,440"})["a"]] == [number]


def test_measurements_that_are_stored_as_text_are_numbers(file):
    frame = pd.DataFrame({"a": [f"{n}.50" for n in range(1000)] + ["1,440.50"], "y": 1})
    path = file(frame.to_json(orient="records", lines=True), "rows.jsonl")
    assert column(read(path), "a")[-2:] == [999.5, 1440.5]


def test_a_first_row_of_spelled_numbers_is_no_header(file):
    with pytest.raises(InputError, match="header=False"):
        read(file("1,5;p\n2,5;q\n"))


def test_plain_numbers_leave_the_recipe_alone(file):
    assert read(file(semicolons(["$1.5", "$ 2"]))).recipe.spellings == ()


def test_a_card_scores_alike_in_any_form(cli, file, request):
    amounts = np.random.default_rng(0).integers(1, 6000, 600) / 2
    clean = pd.DataFrame({"a": amounts, "y": amounts > 1200})
    text = clean.assign(a=[spelled(number) for number in amounts])
    clean.to_csv("clean.csv", index=False)
    text.to_csv("text.csv", index=False, sep=";")
    cli("fit", "text.csv", "--output", "card.json")
    card = load_rules("card.json")
    expected = card.score_many(clean).tolist()
    assert len(set(expected)) > 1
    assert card.score_many(text).tolist() == expected
    for table in (clean, text):
        assert (
            select(request, "sqlite", table, card.to_sql("log", scores=True))["score"].tolist()
            == expected
        )
    file("a\n2.000\n7\n", "doubtful.csv")
    for name, scores in [
        ("clean.csv", expected),
        ("text.csv", expected),
        ("doubtful.csv", card.score_many(pd.DataFrame({"a": [2000, 7]})).tolist()),
    ]:
        cli("predict", "card.json", name, "--output", "scores.csv")
        assert pd.read_csv("scores.csv")["score"].tolist() == scores
    assert json.loads(card.to_json())["recipe"]["spellings"] == [["a", "1.234,5"]]


def test_a_model_reads_a_later_file_by_its_recipe(file):
    prequential(model := Scorecard(), read(file(semicolons(["1.440,5"]))))
    assert column(read(file(semicolons(["2.000"]))).read_for(model.recipe), "a") == [2000]


def test_prices_with_three_decimals_need_their_marks(file):
    path = file(semicolons(["$3.194", "$2.999"]))
    with pytest.raises(InputError, match=r"'\$3.194' could be two numbers.*thousands=','"):
        read(path)
    assert column(read(path, thousands=","), "a") == [3.194, 2.999]
    assert column(read(file(semicolons(["$3.194", "$2.99"]))), "a") == [3.194, 2.99]


def test_a_saved_model_gathers_the_spellings_of_its_files(cli, file):
    cli("run", file(semicolons(["1.440,5"] * 3)), "--save", "m")
    cli("run", file(semicolons(["7"] * 3, "2,5"), "later.csv"), "--resume", "m", "--save", "m")
    assert load("m").recipe.spelled == {"a": "1.234,5", "b": "1234,5"}
