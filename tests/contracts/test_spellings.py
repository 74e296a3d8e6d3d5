"""A value or a name in another case, padded or in another Unicode form, on every route."""

import sqlite3
import unicodedata

import numpy as np
import pandas as pd
import pytest
from river.tree import HoeffdingTreeClassifier

import streamrules
from evaluators import prequential
from streamrules import IDRA, VFDR, Discretizer, InputError, OnePage, Scorecard, fit_card, read
from streamrules.data.vocabulary import Meanings
from streamrules.rules import Condition, Operator, Points, Rule, RuleSet, Total
from streamrules.rules.population import Population, Spread
from streamrules.serving.answering import CardAnswers

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"channel": RANDOM.choice(["agency", "café", "direct"], 600)})
X["amount"] = RANDOM.integers(0, 100, 600).astype(float)
Y = pd.Series(np.where((X.channel != "direct") & (X.amount > 30), "yes", "no"))
SLIPS = [str.upper, str.title, " {} ".format, lambda text: unicodedata.normalize("NFD", text)]
LEARNERS = [lambda: IDRA(warmup=100), lambda: VFDR(grace_period=50), Scorecard, OnePage]


def untidy(cells):
    """Misspell all but the first 20 cells, which give each value its spelling."""
    return [
        cell if i < 20 else SLIPS[i % 4](cell) if i % 3 else cell for i, cell in enumerate(cells)
    ]


UNTIDY = X.assign(channel=untidy(X.channel))
SHOUTED = UNTIDY.rename(columns=str.upper)


def by_sql(rules, table, dialect="sqlite"):
    query = rules.to_sql("rows", dialect)
    if dialect == "duckdb":
        connection = pytest.importorskip("duckdb").connect()
        connection.register("rows", table.astype({"channel": object}))
        return connection.execute(query).df().prediction.tolist()
    table.to_sql("rows", connection := sqlite3.connect(":memory:"), index=False)
    predictions = pd.read_sql(query, connection).prediction.tolist()
    connection.close()
    return predictions


@pytest.mark.parametrize("make", LEARNERS)
def test_untidy_rows_give_the_clean_model_and_its_answers(make):
    clean, by_block, by_row = make(), make(), make()
    clean.learn_many(X, Y)
    by_block.learn_many(UNTIDY[:50], untidy(Y)[:50])
    by_block.learn_many(SHOUTED[50:], untidy(Y)[50:])
    rows = UNTIDY[:50].to_dict("records") + SHOUTED[50:].to_dict("records")
    for x, y in zip(rows, untidy(Y), strict=True):
        by_row.learn_one(x, y)
    assert by_block.rules() == by_row.rules() == clean.rules()
    expected = clean.predict_many(X).tolist()
    assert len(set(expected)) == 2
    for model in (clean, clean.rules()):
        assert model.predict_many(SHOUTED).tolist() == expected
        assert [model.predict_one(x) for x in rows[:100]] == expected[:100]
    assert by_sql(clean.rules(), UNTIDY) == expected


def test_a_card_is_fitted_and_read_whatever_the_case():
    card = fit_card(read(X.assign(y=Y), "y", positive="YES"))
    assert fit_card(read(UNTIDY.assign(y=untidy(Y)), "y", positive="yes")).rules == card.rules
    assert card.reasons_many(SHOUTED).equals(card.reasons_many(X))
    assert by_sql(card, UNTIDY, "duckdb") == card.predict_many(X).tolist()
    clean, slipped = {"channel": "direct", "amount": 50}, {"Channel": "Direct ", "Amount": 50}
    assert card.lines_for(slipped) == card.lines_for(clean)
    assert card.reasons(slipped, positive="NO") == card.reasons(clean, positive="no")
    service = CardAnswers(card)
    assert service.one({**clean, "channel": "DIRECT"}) == service.one(clean)


def test_a_card_keeps_apart_a_value_that_only_its_population_has():
    lines = [Rule((Condition("channel", Operator.EQUALS, v),), Points((1.0,))) for v in "ab"]
    population = Population(3, (), (Spread("channel", ("a", "A", "b"), (0.4, 0.3, 0.3)),))
    card = RuleSet(tuple(lines), Rule((), Points((0.0,))), (), Total(), population=population)
    table = pd.DataFrame({"channel": ["a", "A", "a ", "B"]})
    assert card.predict_many(table).tolist() == by_sql(card, table) == [1, 0, 0, 1]
    assert [card.predict_one(x) for x in table.to_dict("records")] == [1, 0, 0, 1]


@pytest.mark.parametrize("how", ["nominal_attributes", "recipe", "stored"])
def test_codes_and_stored_twins_stay_apart(how, tmp_path):
    model = Scorecard(nominal_attributes=["channel"] if how == "nominal_attributes" else None)
    if how == "recipe":
        model.recipe = streamrules.Recipe(nominal=("channel",))
    model.learn_one({"channel": "a"}, 1)
    if how == "stored":  # As an earlier release learned them.
        model.schema.categories[0] = Meanings(["a", "A"])
    table = pd.DataFrame({"channel": ["a", "A", "b", "c"] * 100})
    model.learn_many(table, [1, 0, 0, 0] * 100)
    model.save(tmp_path / "m.model")
    model.freeze().save(tmp_path / "card.json")
    card = streamrules.load_rules(tmp_path / "card.json")
    for predictor in (streamrules.load(tmp_path / "m.model"), model.rules(), card):
        assert predictor.predict_many(table[:4]).tolist() == [1, 0, 0, 0]
        assert predictor.predict_one({"channel": "a "}) == 0
    assert by_sql(card, table[:4]) == [1, 0, 0, 0]


@pytest.mark.filterwarnings("ignore:.*taken for one")
def test_rivers_learners_get_one_spelling_from_read():
    clean, slipped = read(X.assign(y=Y)), read(UNTIDY.assign(y=untidy(Y)))
    assert list(slipped) == list(clean)
    tree = HoeffdingTreeClassifier(nominal_attributes=["channel"])
    results = [prequential(tree.clone(), rows) for rows in (clean, slipped)]
    assert results[0].accuracy == results[1].accuracy
    codes = read(UNTIDY.assign(y=Y), nominal=["channel"])
    assert [x["channel"] for x, _ in codes] == UNTIDY.channel.tolist()


@pytest.mark.filterwarnings("ignore:.*taken for one")
def test_declared_twins_are_learned_and_scored_apart(file):
    text = "@attribute x {a,A}\n@attribute y {b,B}\n@data\n" + "a,b\nA,B\nA,B\n" * 20
    result = prequential(model := IDRA(warmup=9), read(file(text, "twins.arff")))
    assert 0.8 < result.accuracy < 1
    assert [model.rules().predict_one({"x": cell}) for cell in "aA"] == ["b", "B"]


def test_a_stored_models_twin_classes_are_scored_apart():
    (model := Scorecard(class_order=["a", "A"])).learn_one({"x": 1}, "a")
    assert prequential(model, [({"x": 1}, "A")]).accuracy == 0


@pytest.mark.parametrize(
    "model",
    [
        Scorecard(monotonic_cst={"ammount": 1}, class_order=["no", "yes"]),
        Scorecard(pinned=[[["Amount", ">", 5]]]),
        IDRA(features=["amont"]),
        Discretizer(edges={"amounts": [5]}) | IDRA(),
    ],
)
def test_a_misspelt_feature_in_an_argument_is_refused(model):
    with pytest.raises(InputError, match="did you mean 'amount'"):
        prequential(model, read(X.assign(y=Y)))


def test_a_named_feature_may_come_later():
    IDRA(features=["amount", "amount2", "colour"]).learn_many(X.assign(amount1=1)[:9], Y[:9])


def test_a_continuous_target_is_refused_by_a_classifier():
    with pytest.raises(InputError, match="y looks continuous; use a regressor"):
        IDRA().learn_many(X, X.amount / 7)
