"""Logs that are hard in one way each: wrong labels, many categories, sorted rows, heavy tails."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import roc_auc_score

import streamrules
from evaluators import prequential
from generators import SEA, Drift
from streamrules import DataWarning, Scorecard, ScorecardRegressor
from streamrules.learners.scorecard.lasting import extreme_groups
from tests.databases import DIALECTS, select
from tests.samples import fingerprint, rows_of


def numbers(n_rows, seed=0):
    draw = np.random.default_rng(seed)
    return draw, pd.DataFrame(draw.normal(size=(n_rows, 2)), columns=["a", "b"])


@pytest.fixture(scope="module")
def mislabelled():
    model, stream = Scorecard(), SEA(thresholds=[9], concept_length=6000, mislabel=0.1, seed=1)
    return (
        model,
        prequential(model, stream, warmup=1000),
        stream.take(200).to_frame().iloc[:, -4:-1],
    )


@pytest.fixture(scope="module")
def merchants():
    """A risky merchant that opens once thousands of others have been seen."""
    draw, X = numbers(14_000)
    is_new = (draw.random(len(X)) < 0.1) & (X.index >= 4000)
    others = np.char.add("m", draw.integers(9000, size=len(X)).astype(str))
    X["merchant"] = np.where(is_new, "new", others)
    y = pd.Series(draw.random(len(X)) < np.where(is_new, 0.64, 0.05))
    with pytest.warns(DataWarning):
        (model := Scorecard()).learn_many(X, y)
    return model, X, y


def claims(seed):
    draw, X = numbers(6000, seed)
    has_loss = draw.random(len(X)) < 0.06 * np.exp(0.5 * X.a)
    return X, has_loss * draw.lognormal(7 + 0.3 * X.b, 1.5)


def test_probabilities_allow_for_wrong_labels_and_the_card_says_so(mislabelled, tmp_path):
    model, result, X = mislabelled
    card, chances = model.rules(), model.predict_proba_many(X)
    assert result.log_loss < 0.39  # No model can beat 0.325; ignoring the noise gives over 0.6.
    assert chances.to_numpy().min() == pytest.approx(0.1, abs=0.04)
    assert f"Since {100 * card.combination.noise:.0f}% of labels look random" in " ".join(
        str(card).split()
    )
    card.save(tmp_path / "card.json")
    for rules in (card, streamrules.load_rules(tmp_path / "card.json")):
        assert rules.predict_proba_many(X).to_numpy() == pytest.approx(chances.to_numpy(), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sql_has_the_noise_the_groups_and_the_floor(mislabelled, merchants, dialect, request):
    (regressor := ScorecardRegressor()).learn_many(*claims(0))
    extreme = pd.DataFrame({"a": [-9.0, 0, 3], "b": [-9.0, 0, 3]})
    cases = [(mislabelled[0], mislabelled[2]), (merchants[0], merchants[1].tail(60))]
    for model, X in [*cases, (regressor, extreme)]:
        query = (card := model.rules()).to_sql("log", dialect, scores=True)
        selected = select(request, dialect, X.assign(n=range(len(X))), query).sort_values("n")
        said, expected = (
            (selected.probability_True, card.predict_proba_many(X)[True])
            if card.classes
            else (selected.prediction, card.predict_many(X))
        )
        assert said.astype(float).tolist() == pytest.approx(expected.tolist())


def test_late_labels_find_new_terms_after_a_drift():
    specs = [f"river:Agrawal:classification_function={n},perturbation=0.05" for n in (2, 6)]
    stream = Drift(specs, [5000], length=9000, seed=1)
    assert prequential(Scorecard(), stream, delay=500, warmup=7000).accuracy > 0.9


def test_a_category_that_comes_late_is_tested(merchants):
    model, X, _ = merchants
    for predictor in (model, model.freeze()):
        chances = predictor.predict_proba_many(X[X.merchant == "new"])[True]
        assert chances.mean() == pytest.approx(0.64, abs=0.1)
    assert "new" in str(model.freeze())


@pytest.mark.filterwarnings("ignore::streamrules.DataWarning")
def test_late_categories_are_alike_by_rows_in_blocks_and_from_a_file(merchants, tmp_path):
    _, X, y = merchants
    whole, resumed = Scorecard(), Scorecard()
    whole.learn_many(X[:7000], y[:7000])
    resumed.learn_many(X[:5000], y[:5000])
    resumed.save(tmp_path / "model")
    resumed = streamrules.load(tmp_path / "model")
    for x, label in rows_of(X[5000:7000], y[5000:7000]):
        resumed.learn_one(x, label)
    assert str(resumed.rules()) == str(whole.rules())
    assert fingerprint(resumed) == fingerprint(whole)


def test_groups_reach_the_rare_values_of_a_skewed_category():
    (draw, X), sizes = numbers(60_000), 1 / np.arange(1, 151)
    shop = draw.choice(150, len(X), p=sizes / sizes.sum())
    X["shop"], risk = np.char.add("s", shop.astype(str)), np.where(shop % 9 == 8, 0.04, 0.001)
    y = pd.Series(draw.random(len(X)) < risk)
    (model := Scorecard()).learn_many(X[:45_000], y[:45_000])
    chances = model.predict_proba_many(X[45_000:])[True]
    assert roc_auc_score(y[45_000:], chances) > roc_auc_score(y[45_000:], risk[45_000:]) - 0.07


@pytest.mark.reference
def test_a_group_is_the_categories_with_an_effect_and_not_the_lucky_ones():
    curvatures = np.full(200, 25.0)
    gradients = np.random.default_rng(0).normal(0, 5, 200)
    assert all(gain < 20 for gain, _ in extreme_groups(gradients, curvatures))
    gradients[[7, 70, 170]] += 60
    assert sorted(max(extreme_groups(gradients, curvatures), key=lambda group: group[0])[1]) == [
        7,
        70,
        170,
    ]


def test_batches_that_are_sorted_by_class_are_warned_of_and_the_past_is_kept():
    draw, X = numbers(45_000)
    y = pd.Series(draw.logistic(size=len(X)) < 2 * X.a)
    order = y.groupby(y.index // 15_000).apply(pd.Series.sort_values).index.get_level_values(1)
    with pytest.warns(DataWarning, match="long runs of one class"):
        (model := Scorecard()).learn_many(X.loc[order], y[order])
    chances = model.freeze().predict_proba_many(X)[True]
    assert chances.mean() == pytest.approx(y.mean(), abs=0.02)
    assert roc_auc_score(y, chances) > roc_auc_score(y, X.a) - 0.01


@pytest.mark.parametrize("seed", range(3))
def test_claims_add_up_to_their_total_and_none_is_negative(seed):
    X, losses = claims(seed)
    (model := ScorecardRegressor()).learn_many(X, losses)
    assert model.freeze().predict_many(X).sum() == pytest.approx(losses.sum(), rel=0.1)
    for predictor in (model, model.rules(), model.freeze()):
        assert predictor.predict_many(5 * X).min() >= 0


def test_an_absurd_claim_is_still_resisted():
    X, losses = claims(0)
    (model := ScorecardRegressor()).learn_many(X, losses.mask(X.index % 2500 == 999, 1e12))
    assert model.freeze().predict_many(X).sum() == pytest.approx(losses.sum(), rel=0.2)


def test_late_intervals_cover_a_slow_series():
    draw, X = numbers(20_000)
    level = lfilter([1], [1, -0.999], draw.normal(size=len(X))) * np.sqrt(1 - 0.999**2)
    stream = streamrules.read(X.assign(y=X.a + 2 * level + draw.normal(0, 0.3, len(X))))
    result = prequential(ScorecardRegressor(), stream, delay=400, warmup=2000)
    assert result.coverage == pytest.approx(0.9, abs=0.04)


@pytest.mark.filterwarnings("error::streamrules.DataWarning")
def test_wrong_labels_are_no_drift_and_a_frozen_card_allows_for_them_once():
    prequential(
        model := Scorecard(), SEA(thresholds=[9], concept_length=12_000, mislabel=0.05, seed=2)
    )
    later = SEA(thresholds=[9], concept_length=3000, mislabel=0.05, seed=9).to_frame()
    chances = model.freeze().predict_proba_many(later[["x1", "x2", "x3"]])
    right = chances.idxmax(axis=1) == later.iloc[:, -1]
    assert chances.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.03)


def test_a_few_claims_are_no_drift_and_their_intervals_hold_0():
    draw, X = numbers(9000, seed=5)
    y = (draw.random(len(X)) < 0.003 * np.exp(0.5 * X.a)) * draw.lognormal(7, 1, len(X))
    (model := ScorecardRegressor()).learn_many(X, y)
    assert model.freeze().population.rows == len(X)
    low, high = model.predict_interval_one(x := {"a": 2.0, "b": 0.0})
    assert low == 0 < model.predict_one(x) <= high
