"""What every rule learner promises."""

import copy
import math
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks, evaluate, metrics

import streamrules
from evaluators import prequential
from streamrules import DataWarning, InputError
from tests.samples import EAGER_LEARNERS, answers_by_row, as_frame, messy_rows, trained

LEARNERS = [type(make()) for make in EAGER_LEARNERS.values()]


@pytest.fixture(params=EAGER_LEARNERS)
def make(request):
    return EAGER_LEARNERS[request.param]


@pytest.mark.parametrize(
    "model",
    [
        learner(**params)
        for learner in dict.fromkeys(LEARNERS)
        for params in learner._unit_test_params()
    ],
    ids=str,
)
@pytest.mark.slow
def test_river_checks(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@given(seed=st.integers(0, 999), size=st.integers(1, 300))
def test_blocks_of_any_size_equal_rows(make, seed, size):
    rows = messy_rows(240, seed)
    by_row, by_block = make(), make()
    expected = answers_by_row(by_row, rows)
    X, y = as_frame(rows)
    for start in range(0, len(rows), size):
        answers = by_block.predict_then_learn(X[start : start + size], y[start : start + size])
        for got, wanted in zip(answers.probabilities, expected[start:], strict=False):
            assert got.tolist() == [wanted.get(label, 0.0) for label in answers.classes]
    assert by_block.rules() == by_row.rules()


@pytest.mark.parametrize("delay", [0, 1, 48, 5000])
def test_routes_agree_with_weights_and_delay(make, delay):
    rows = [(x, y, {"w": t % 4 / 2}) for t, (x, y) in enumerate(messy_rows(1500))]
    X, y = as_frame(rows)
    weights = [row[2]["w"] for row in rows]
    models = make(), make(), make()
    by_row = prequential(models[0], rows, delay=delay, window=70)
    stream = streamrules.read(X.assign(w=weights, y=y), weight="w")
    by_block = prequential(models[1], stream, delay=delay, window=70)
    guesses = models[2].predict_then_learn(X, y, weights, delay=delay).predictions
    assert (by_row.route, by_block.route) == ("rows", "blocks")
    pd.testing.assert_frame_equal(*(r.windows.drop(columns="seconds") for r in (by_row, by_block)))
    assert np.average(y == pd.Series(guesses), weights=weights) == pytest.approx(by_row.accuracy)
    assert models[0].rules() == models[1].rules() == models[2].rules()


def test_progressive_val_score_agrees(make):
    rows = messy_rows(600)
    score = evaluate.progressive_val_score(rows, make(), metrics.Accuracy())
    # River does not score the first row, which has no answer.
    assert score.get() * 599 == pytest.approx(prequential(make(), rows).accuracy * 600)


def test_rule_set_and_explanations_predict_as_the_learner_does(make):
    model = make()
    for t, (x, y) in enumerate(messy_rows(900)):
        if t % 5 == 0:
            rules, explanation = model.rules(), model.explain_one(x)
            assert len(rules) == model.n_rules
            assert rules.predict_proba_one(x) == pytest.approx(model.predict_proba_one(x))
            assert rules.predict_one(x) == explanation.prediction == model.predict_one(x)
            assert str(explanation) == str(rules.explain_one(x))
            assert model.reasons_one(x) == [str(reason) for reason in explanation]
        model.learn_one(x, y)
    assert len(model.to_frame()) == model.n_rules > 0


def test_order_of_keys_and_spelling_of_missing_do_not_matter(make):
    rows = messy_rows(400)
    tidy = [({k: v for k, v in reversed(x.items()) if not pd.isna(v)}, y) for x, y in rows]
    assert answers_by_row(make(), rows) == answers_by_row(make(), tidy)


def test_asking_changes_neither_model_nor_row(make):
    model = trained(make(), messy_rows(300))
    before = pickle.dumps(model)
    x = {"size": None, "colour": "never seen", "unheard of": 3}
    original = copy.deepcopy(x)
    assert sum(model.predict_proba_one(x).values()) == pytest.approx(1)
    assert "Prediction" in model.debug_one(x)
    table = pd.DataFrame([dict.fromkeys(model.schema.names) | x])
    assert list(model.predict_proba_many(table)) == list(model.classes)
    assert pickle.dumps(model) == before
    model.learn_one(x, "big")
    assert x == original


@pytest.mark.parametrize(
    ("x", "y", "w", "message"),
    [
        ({"new": 1, "colour": "new", "size": "tall"}, "new", 1, "'size' must be a number"),
        ({"new": 1, "size": math.inf}, "new", 1, "'size' is infinite"),
        ({"new": [1, 2]}, "new", 1, "'new'"),
        ({"new": 1}, None, 1, "without a label"),
        ({"new": 1}, math.nan, 1, "without a label"),
        ({"new": 1}, "new", -1, "weight"),
        ({"new": 1}, "new", math.nan, "weight"),
    ],
)
def test_a_refused_row_or_block_changes_nothing(make, x, y, w, message):
    model = trained(make(), messy_rows(100))
    before = pickle.dumps(model)
    with pytest.raises(InputError, match=message):
        model.learn_one(x, y, w)
    with pytest.raises(InputError, match=message):
        model.learn_many(*as_frame([({"size": 1.0}, "other"), (x, y)]), w=[1, w])
    assert pickle.dumps(model) == before


def test_empty_model_and_first_examples(make):
    model = make()
    assert (model.predict_one({"a": 1}), model.predict_proba_one({"a": 1})) == (None, {})
    assert model.predict_many(pd.DataFrame({"a": [1]})).tolist() == [None]
    assert "nothing has been learned" in str(model.rules())
    for _ in range(3):
        model.learn_one({"a": 1}, 50)
        assert model.predict_proba_one({"a": 1}) == {50: 1.0}


def test_a_column_that_is_always_missing_is_never_mentioned(make):
    draw = random.Random(0)
    rows = [({"a": (a := draw.random()), "void": math.nan}, a > 0.5) for _ in range(1000)]
    model = trained(make(), rows)
    assert "void" not in str(model.rules())
    assert np.mean([model.predict_one(x) == y for x, y in rows]) > 0.65


def test_categories_that_keep_coming_are_pooled(make):
    draw = random.Random(0)
    rows = [({name: f"v{draw.randrange(2 + t // 2)}" for name in "abc"}, 0) for t in range(5000)]
    rows = [(x, x["a"] == "v0") for x, _ in rows]
    by_block = make()
    with pytest.warns(DataWarning, match="more than 1,000 categories"):
        by_block.learn_many(*as_frame(rows))
    rules = trained(make(), rows).rules()
    assert rules == by_block.rules()
    assert {c.value for r in rules for c in r.conditions} <= {
        v for x, _ in rows for v in x.values()
    }


def test_numbers_marked_as_nominal_are_codes(make):
    model = make().clone({"nominal_attributes": ["zone"]})
    trained(model, [({"zone": float(t % 4 % 3)}, t % 4 % 3 == 0) for t in range(600)])
    assert any("zone = " in str(rule) for rule in model.rules())
    assert model.predict_one({"zone": np.int64(0)}) is True


@pytest.mark.parametrize("row", [10, 500])
def test_a_pickled_model_continues_exactly(make, row):
    rows = messy_rows(1000)
    model = trained(make(), rows[:row])
    restored = pickle.loads(pickle.dumps(model))
    assert answers_by_row(restored, rows[row:]) == answers_by_row(model, rows[row:])


def test_too_many_classes_are_refused(make):
    with pytest.raises(InputError, match="more than 1,000 classes"):
        make().learn_many(pd.DataFrame({"a": range(1001)}), pd.Series(range(1001)))


def test_an_infinity_in_a_familiar_row_is_refused(make):
    model = trained(make(), [({"a": t % 5, "b": t % 3}, t % 2) for t in range(100)])
    before, x = pickle.dumps(model), {"a": 1.0, "b": -math.inf}
    calls = [model.predict_one, model.predict_proba_one, model.explain_one]
    for call in [*calls, lambda x: model.learn_one(x, 1)]:
        with pytest.raises(InputError, match="'b' is infinite"):
            call(x)
    assert pickle.dumps(model) == before
