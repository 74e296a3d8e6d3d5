"""The card for a number."""

import copy
import math
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
from river import checks, evaluate, metrics
from sklearn.utils.estimator_checks import check_estimator

import streamrules
from evaluators import prequential
from streamrules import BoostingRegressor, InputError, ScorecardRegressor
from streamrules.learners.scorecard import constants as c
from streamrules.sklearn import CardRegressor
from tests.references.regression import kalman_step
from tests.samples import demand, rows_of, trained

X, y = demand()
ROWS = rows_of(X, y)


@pytest.fixture(scope="module")
def model():
    (model := ScorecardRegressor()).learn_many(X, y)
    return model


def rmse(predictions, targets):
    return float(np.sqrt(np.mean((np.asarray(predictions) - targets) ** 2)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner", [ScorecardRegressor(), BoostingRegressor(warmup=100, refit_every=1000)]
)
def test_river_checks(learner):
    checks.check_estimator(learner)


@pytest.mark.slow
def test_scikit_learns_checks():
    check_estimator(CardRegressor())


@pytest.mark.reference
def test_the_filters_take_the_steps_of_the_reference():
    model = trained(ScorecardRegressor(), ROWS[:46])
    for x, target in ROWS[46:56]:
        card = copy.deepcopy(model._state.card)
        model.learn_one(x, target)
        counters, used = card.counters[0], int(card.counters["used"][0])
        after = model._state.card
        features = np.array(
            [
                1.0,
                *(
                    _value(card, slot, after.recent.rows[counters["rows"]])
                    for slot in range(1, used)
                ),
            ]
        )
        for f, speed in enumerate(c.NUMBER_SPEEDS):
            covariance = card.filters.covariance[f, :used, :used] + np.diag(
                [speed.base_drift] + [speed.term_drift] * (used - 1)
            )
            standard = (target - counters["centre"]) / counters["spread"]
            start = card.filters.weights[f, 0, :used], covariance, card.filters.info["noise"][f]
            usual_range = (counters["fence_high"] - counters["fence_low"]) / (1 + 2 * c.FENCE)
            settings = c.ERROR_CLIP, c.ERROR_RATE, usual_range
            expected = kalman_step(*start, features, standard, 1.0, *settings)
            assert after.filters.weights[f, 0, :used] == pytest.approx(expected[0])
            assert after.filters.covariance[f, :used, :used] == pytest.approx(expected[1])
            assert after.filters.info["noise"][f] == pytest.approx(expected[2])


def _value(card, slot, row):
    term = card.terms.info[slot]
    tests, value = card.terms.tests[slot, : term["size"]].tolist(), 1.0
    if term["scale"]:
        column, low, high = tests.pop(0)
        value = np.nan_to_num((np.clip(row[column], low, high) - term["centre"]) * term["scale"])
    return value * all(low < row[column] <= high for column, low, high in tests)


def test_the_card_is_in_the_targets_own_units(model):
    new, truth = demand(2000, seed=1)
    for card in (model.freeze(), CardRegressor().fit(X, y).rules()):
        assert rmse(card.predict_many(new), truth) < 17
        rush, quiet = ({"hour": hour, "day": "working", "temp": 10} for hour in (8, 14))
        assert (card.predict_one(quiet), card.predict_one(rush)) == pytest.approx((190, 500), abs=8)
        assert card.reasons(quiet)[0] == ("hour", pytest.approx(310, abs=12))
        assert any(rule.slope and rule.conditions for rule in card)
        assert "The total is the prediction" in str(card).splitlines()[-1]


def test_rows_blocks_rules_files_and_sql_agree(model, tmp_path):
    new, _ = demand(300, seed=1)
    expected = model.predict_many(new).tolist()
    half = trained(ScorecardRegressor(), ROWS[:1500])
    half.save(tmp_path / "m.model")
    for restored in (streamrules.load(tmp_path / "m.model"), pickle.loads(pickle.dumps(half))):
        assert trained(restored, ROWS[1500:]).predict_many(new).tolist() == expected
    model.rules().save(tmp_path / "card.json")
    rules = streamrules.load_rules(tmp_path / "card.json")
    new.to_sql("rows", connection := sqlite3.connect(":memory:"), index=False)
    for predictions in (
        rules.predict_many(new),
        [model.explain_one(x).prediction for x in new.to_dict("records")],
        pd.read_sql(rules.to_sql("rows"), connection)["prediction"],
    ):
        assert list(predictions) == pytest.approx(expected)


def test_rivers_evaluator_takes_it():
    assert evaluate.progressive_val_score(ROWS, ScorecardRegressor(), metrics.MAE()).get() < 20


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_their_share(model, level):
    ends = [
        (*model.predict_interval_one(x, level), target) for x, target in rows_of(*demand(2000, 1))
    ]
    assert np.mean([low <= target <= high for low, high, target in ends]) == pytest.approx(
        level, abs=0.05
    )
    assert ScorecardRegressor().predict_interval_one({}) == (-math.inf, math.inf)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_feature_never_turns(direction):
    model = ScorecardRegressor(monotonic_cst={"hour": direction, "temp": direction})
    for start in range(0, 3000, 300):
        model.learn_many(X[start : start + 300], y[start : start + 300])
        for card in (model, model.freeze()) if start == 2700 else (model,):
            for x in X[:8].to_dict("records"):
                for name in ("hour", "temp"):
                    line = card.predict_many(pd.DataFrame({**x, name: range(-1, 32)}))
                    assert (direction * np.diff(line) >= -1e-9).all()


def test_weights_decide_what_counts():
    (model := ScorecardRegressor()).learn_many(
        pd.DataFrame({"a": [1.0] * 2000}), [0.0, 10.0] * 1000, [1, 3] * 1000
    )
    assert model.freeze().predict_one({"a": 1}) == pytest.approx(7.5, abs=0.01)
    assert model.predict_one({"a": 1}) == pytest.approx(7.5, abs=0.6)


BIG_X, BIG_Y = demand(9000, seed=2)
ROW = np.arange(9000)
WILD = {
    "huge first": (np.where(ROW == 0, 1e300, BIG_Y), 1),
    "huge later": (np.where(ROW == 3000, -1e300, BIG_Y), 1),
    "one in a thousand": (np.where(ROW % 1000 == 500, 1e6, BIG_Y), 1),
    "constant at first": (np.where(ROW < 3000, 7.0, BIG_Y), 1),
    "a thousand times": (np.where(ROW < 3000, BIG_Y, 1000 * BIG_Y), 1000),
    "a thousandth": (np.where(ROW < 3000, BIG_Y, BIG_Y / 1000), 0.001),
    "all huge": (BIG_Y * 1e300, 1e300),
    "all tiny": (BIG_Y * 1e-300, 1e-300),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", WILD)
def test_it_recovers_from_wild_targets(name):
    (targets, scale), model = WILD[name], ScorecardRegressor()
    assert np.isfinite(model.predict_then_learn(BIG_X, targets).values).all()
    for card in (model, model.freeze()):
        assert rmse(card.predict_many(X) / scale, y) < 24
    assert "nan" not in str(model.rules())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["claims", "counts", "skewed"])
def test_a_target_that_is_mostly_small_keeps_its_mean(kind):
    draw, risky = np.random.default_rng(0), np.arange(20_000) % 2 == 0
    targets = {
        "claims": draw.binomial(1, 0.02 + 0.04 * risky) * draw.gamma(2, 1000, len(risky)),
        "counts": draw.poisson(0.02 + 0.04 * risky).astype(float),
        "skewed": draw.lognormal(1.0 * risky, 1.5),
    }[kind]
    table, model = pd.DataFrame({"risky": risky}), ScorecardRegressor()
    said = model.predict_then_learn(table, targets).values
    assert said[5000:].mean() == pytest.approx(targets[5000:].mean(), rel=0.08)
    assert model.freeze().predict_one({"risky": True}) == pytest.approx(
        targets[risky].mean(), rel=0.08
    )


@pytest.mark.parametrize("value", [0.0, -3.5, 1e300])
def test_a_constant_target_is_predicted_exactly(value):
    (model := ScorecardRegressor()).learn_many(X[:900], [value] * 900)
    assert (model.predict_one({"hour": 1}), model.n_rules) == (value, 0)
    assert model.freeze().predict_one({"hour": 1}) == value


@pytest.mark.parametrize("target", ["many", True, math.inf, None])
def test_a_target_that_is_no_number_changes_nothing(target):
    model = trained(ScorecardRegressor(), ROWS[:5])
    before = pickle.dumps(model)
    for learn in (
        lambda: model.learn_one({"new": 1}, target),
        lambda: model.learn_many(X[:2], [2.5, target]),
    ):
        with pytest.raises(InputError, match=r"target|label"):
            learn()
    assert pickle.dumps(model) == before


def test_late_labels_set_the_horizon_and_keep_the_coverage():
    result = prequential(
        model := ScorecardRegressor(), streamrules.read(X.assign(y=y)), delay=200, warmup=1000
    )
    assert model._state.card.counters["horizon"][0] == 200
    assert result.coverage == pytest.approx(0.9, abs=0.03)
