"""Single cells and labels: the right meaning, or a message."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamrules
from streamrules import IDRA, VFDR, CostSensitive, DataWarning, InputError, Scorecard, read
from streamrules.data.float32 import as_written, cut_reaching
from streamrules.kernels.numeric import cut_between
from streamrules.rules import Condition, Operator

X = pd.DataFrame({"age": [20.0, 70.0] * 20, "agent": ["007", "012"] * 20})
Y = pd.Series(["no", "yes"] * 20)


@pytest.fixture
def model():
    (model := IDRA(warmup=20)).learn_many(X, Y)
    return model


def live(cli, monkeypatch, *messages):
    text = "".join(json.dumps(message) + "\n" for message in messages)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    cli("live", "m.model", "--learner", "idra")
    return streamrules.load("m.model")


@pytest.mark.parametrize(("first", "then"), [("1 2 other", "1 2"), ("1 2", "other 1 2.0")])
def test_a_resumed_model_keeps_its_classes(cli, file, first, then):
    for labels, start in ((first, ["--learner", "idra"]), (then, ["--resume", "m.model"])):
        path = file("x,y\n" + "".join(f"x{y[0]},{y}\n" for y in labels.split()) * 400)
        result = json.loads(cli("run", path, *start, "--save", "m.model", "--json"))
    assert sorted(map(str, streamrules.load("m.model").classes)) == ["1", "2", "other"]
    assert result["learners"][0]["accuracy"] > 0.6


def test_live_takes_a_label_as_a_number_or_as_text(cli, monkeypatch):
    labels = [1, "1", 1.0, "2", 2]
    assert live(cli, monkeypatch, *({"x": {"a": 1}, "y": y} for y in labels)).classes == (1, "2")


@pytest.mark.parametrize("gap", ["", " ", "NA", "?", None])
def test_a_first_row_with_a_gap_does_not_make_a_category(cli, monkeypatch, gap):
    model = live(cli, monkeypatch, *({"x": {"age": age}, "y": 1} for age in (gap, 31, gap)))
    assert model.schema.numeric_names() == ("age",)


@pytest.mark.filterwarnings("default")
def test_live_says_when_a_number_comes_as_text(cli, monkeypatch):
    live(cli, monkeypatch, {"x": {"age": "31"}, "y": 1})
    assert "'age' came as the text '31'" in cli.err


def test_numbers_after_a_word_for_a_gap_are_refused():
    (model := IDRA()).learn_one({"age": "NA"}, 1)
    with pytest.raises(InputError, match="first value was the text 'NA'"):
        model.learn_one({"age": 31}, 1)


def test_numbers_stored_as_text_are_refused_unless_they_are_codes():
    with pytest.raises(InputError, match="'age' holds numbers stored as text"):
        IDRA().learn_many(pd.DataFrame({"age": [f"{n}.5" for n in range(40)]}), Y)
    shops = pd.DataFrame({"shop": list(map(str, range(40)))})
    with pytest.raises(InputError, match="'shop' holds numbers stored as text"):
        IDRA().learn_many(shops, Y)
    IDRA().learn_many(shops.astype("category"), Y)
    IDRA().learn_many("0" + shops, Y)


def test_a_fraction_after_words_is_refused_unless_they_are_codes():
    for model in (coded := IDRA(nominal_attributes=["age"]), plain := IDRA()):
        model.learn_one({"age": "unknown"}, 1)
    coded.learn_one({"age": 31.5}, 1)
    with pytest.raises(InputError, match=r"31\.5 among text such as 'unknown'"):
        plain.learn_one({"age": 31.5}, 1)


def test_a_value_that_nearly_matches_is_warned_of(model):
    with pytest.warns(DataWarning, match="the '007' that it knows"):
        model.predict_one({"agent": "0 07"})


def test_a_code_that_has_lost_digits_is_refused(model):
    model.learn_one({"agent": str(2**62 + 1)}, "yes")
    with pytest.raises(InputError, match="lost digits"):
        model.predict_one({"agent": 2.0**62})


def test_two_spellings_in_one_file_are_warned_of(file):
    with pytest.warns(DataWarning, match="'250' and '250.0' are taken for one"):
        read(file("code,y\n250,a\n250.0,b\n"), nominal=["code"])


def test_text_that_is_no_number_is_refused_by_a_model_and_its_rules(model):
    rules = streamrules.RuleSet(
        (streamrules.rules.Rule((Condition("age", Operator.ABOVE, 1.0),), None),), classes=(1,)
    )
    for predictor in (model, rules):
        with pytest.raises(InputError, match="feature 'age' must be a number"):
            predictor.predict_one({"age": "old"})


def test_a_category_column_gives_one_model_by_read_and_by_learn_many():
    table = pd.DataFrame({"shop": pd.Categorical([10, 20, 30, 20] * 10), "y": Y})
    by_table, by_read = IDRA(warmup=20), IDRA(warmup=20)
    by_table.learn_many(table[["shop"]], table.y)
    for x, y in read(table):
        by_read.learn_one(x, y)
    assert by_table.rules() == by_read.rules()
    assert str(by_table.rules()[0]) == "IF shop = 20"


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.parquet"])
def test_predict_keeps_every_digit_beside_a_null(cli, model, name):
    table = pd.DataFrame({"id": pd.array([2**62 + 1, None], "Int64"), "age": 20.0, "agent": "007"})
    if name == "rows.parquet":
        pytest.importorskip("pyarrow")
        table.to_parquet(name)
    else:
        table.astype(object).to_json(name, orient="records", lines=True)
    model.save("m.model")
    assert cli("predict", "m.model", name).splitlines()[1].startswith(f"{2**62 + 1},")


def test_long_labels_keep_every_digit(file):
    labels = [2**62 + 1, 2**62 + 2]
    assert [y for _, y in read(file("x,y\na,{}\nb,{}\n".format(*labels)))] == labels


def test_labels_and_weights_are_paired_by_index():
    rows, labels = X.set_axis(range(100, 140)), Y.set_axis(range(100, 140))
    weights = (labels == "yes") + 1.0
    straight, turned = IDRA(warmup=20), IDRA(warmup=20)
    straight.learn_many(rows, labels, weights)
    turned.learn_many(rows, labels[::-1], weights[::-1])
    assert turned.rules() == straight.rules()
    with pytest.raises(InputError, match=r"y has the index of X in another order; give y.loc"):
        IDRA().learn_many(X, Y[::-1])


@pytest.mark.parametrize("priced", [False, True])
def test_a_table_without_the_features_is_refused(model, priced):
    model = CostSensitive(model, {"no": {"yes": 1}, "yes": {"no": 1}}) if priced else model
    with pytest.raises(InputError, match="learned 'age', 'agent', but the columns are 0, 1"):
        model.predict_many(X.to_numpy())
    assert list(model.predict_many(X.rename(columns={"age": "Age "}))) == list(Y)


def test_resuming_on_other_columns_is_refused(cli, file, model):
    model.save("m.model")
    assert "no column is a feature" in cli.refuses(
        "run", file("a,y\n1,no\n"), "--resume", "m.model"
    )


@pytest.mark.parametrize(
    "amount", ["$170", "₹170", "R$ 170", "170 kr", "USD 170", "170 zł", "Rs. 170", "170円"]
)
def test_amounts_of_money_are_read_alike(file, amount):
    stream = read(file(f"price,y\n{amount},a\n{amount.replace('7', '8')},b\n"))
    assert [x["price"] for x, _ in stream] == [170, 180]


def test_codes_that_hold_numbers_stay_categories(file):
    cells = ["B52", "Room 12", "12 months", "R2"]
    assert [x["a"] for x, _ in read(file("a,y\n" + "".join(f"{c},1\n" for c in cells)))] == cells


@given(st.floats(2**-30, 2**22, width=32))
def test_a_float32_is_written_as_numpy_writes_it(single):
    assert np.float32(as_written(single)) == single
    assert len(repr(as_written(single))) <= len(repr(float(str(np.float32(single)))))


@pytest.mark.reference
@given(
    st.integers(-9999, 9999), st.integers(1, 50), st.sampled_from([10, 100, 10_000]), st.booleans()
)
def test_a_cut_parts_two_values_however_they_are_held(low, gap, scale, single):
    decimals = [low / scale, (low + gap) / scale]
    singles = np.float32(decimals).tolist()
    cut = cut_between(*(singles if single else decimals))
    test = Condition("x", Operator.AT_MOST, cut_reaching(cut))
    assert test.value == round(test.value, 4)
    for pair in (decimals, singles):
        assert (
            [value <= cut for value in pair]
            == [test.holds({"x": v}) for v in pair]
            == [True, False]
        )


@pytest.mark.parametrize("learner", [Scorecard, IDRA, VFDR])
def test_a_model_that_grew_wide_is_the_same_by_rows_by_blocks_and_from_a_file(learner, tmp_path):
    rows = [
        ({"a": float(i % 7), f"key{i // 8}": "x" if i % 16 < 8 else 1.0}, i % 7 > 2)
        for i in range(900)
    ]
    by_row, by_block = learner(), learner()
    for x, y in rows:
        by_row.learn_one(x, y)
        if "key100" in x:
            by_row.save(tmp_path / "m.model")
            by_row = streamrules.load(tmp_path / "m.model")
    by_block.learn_many(pd.DataFrame([x for x, _ in rows]), [y for _, y in rows])
    assert by_row.rules() == by_block.rules()
    assert [by_row.predict_one(x) for x, _ in rows[:7]] == [y for _, y in rows[:7]]


def test_a_model_taught_both_spellings_of_a_float32_never_cuts_between_them():
    doses = pd.DataFrame({"dose": [0.1, float(np.float32(0.1)), 0.3] * 20})
    (model := IDRA(warmup=30)).learn_many(doses, [*"aab"] * 20)
    assert [str(rule) for rule in model.rules()] == ["IF dose <= 0.1", "IF dose > 0.1"]


def test_a_code_that_has_lost_its_leading_zeros_is_refused():
    model, y = Scorecard(), X.agent == "007"
    model.learn_many(pd.concat([X[["agent"]]] * 20), pd.concat([y] * 20))
    for answerer in (model, model.rules()):
        with pytest.raises(InputError, match="got 7, where it has had '007'"):
            answerer.predict_one({"agent": 7})
        with pytest.raises(InputError, match="got '7', where it has had '007'"):
            answerer.predict_many(pd.DataFrame({"agent": ["7"]}))
    with pytest.raises(InputError, match="leading zeros"):
        model.learn_one({"agent": "7"}, True)
