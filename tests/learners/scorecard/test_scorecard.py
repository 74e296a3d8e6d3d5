import math
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import compose, linear_model, metrics, pipeline, preprocessing

from evaluators import prequential
from generators import SEA
from streamrules import Scorecard, read
from tests.samples import messy_rows, trained


@pytest.mark.parametrize(
    ("scenario", "floor"),
    [
        ({}, 0.993),
        ({"noise": 0.1}, 0.954),
        ({"noise": 0.2}, 0.911),
        ({"mislabel": 0.05}, 0.928),
        ({"mislabel": 0.1}, 0.878),
        ({"noise": 0.1, "thresholds": (9, 15, 8, 14)}, 0.960),
    ],
)
@pytest.mark.slow
def test_accuracy_on_sea(scenario, floor):
    assert prequential(Scorecard(), SEA(seed=7, **scenario)).accuracy >= floor


@pytest.mark.parametrize(
    ("name", "floor"),
    [
        ("electricity", 0.935),
        ("weather", 0.793),
        ("bank", 0.910),
        ("adult", 0.850),
        ("insects", 0.797),
        ("covertype", 0.930),
    ],
)
@pytest.mark.slow
def test_accuracy_on_real_streams(data, name, floor):
    model = Scorecard()
    result = prequential(model, read(data / f"streams/{name}.csv.gz"), limit=100_000)
    assert result.accuracy >= floor
    assert result.windows["rules"].max() <= 32
    assert max(len(rule.conditions) for rule in model.rules()) <= 3


@pytest.mark.parametrize("n_classes", [2, 4])
def test_shuffled_labels_score_chance_with_few_terms(n_classes):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((30_000, 8)))
    frame["y"] = random.permutation((frame[0] * n_classes).astype(int))
    result = prequential(Scorecard(), read(frame))
    assert result.accuracy == pytest.approx(1 / n_classes, abs=0.01)
    assert result.windows["rules"].tail(10).mean() <= 6


def is_within(value, text):
    over, up_to = (re.search(rf"{word} ([-.\d]+)", text) for word in ("over", "up to"))
    return (not over or value > float(over[1])) and (not up_to or value <= float(up_to[1]))


def score_by_hand(card, x):
    """Do what a reader would, from the printed text alone."""
    base, *tables, _ = card.split("\n\n")
    total, applies = float(base.split()[-1]), False
    for feature, *lines in map(str.splitlines, tables):
        for text, points, *_ in (re.split(r"  +", line.strip()) for line in lines):
            if text.startswith("IF "):
                total += float(points) * eval(text[3:].replace("AND", "and"), {}, x)
            elif slope := re.fullmatch(r"and per (\S+) above (\S+)", text):
                total += applies * float(points) * (x[feature] - float(slope[2])) / float(slope[1])
            else:
                applies = text != "missing" and is_within(x[feature], text)
                total += applies * float(points)
    return total


def test_the_printed_card_is_the_whole_model():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"pay": random.normal(3e4, 9e3, 6000), "rate": random.random(6000) / 100})
    score = frame["pay"] / 5000 - 7 + 3 * ((frame["rate"] > 0.004) & (frame["pay"] < 33_000))
    model = Scorecard()
    model.learn_many(frame, score + random.logistic(size=6000) > 0)
    card = str(model.rules())
    assert "and per " in card
    assert " AND " in card
    for x in frame[:200].to_dict("records"):
        by_hand = 1 / (1 + math.exp(-score_by_hand(card, x)))
        assert by_hand == pytest.approx(model.predict_proba_one(x)[True], abs=0.01)


def test_an_explanation_adds_up():
    rows = messy_rows(900)
    model = trained(Scorecard(), rows)
    explanation = model.explain_one(rows[-1][0])
    powers = {c: math.exp(sum(reason.points[c] for reason in explanation)) for c in model.classes}
    expected = {label: power / sum(powers.values()) for label, power in powers.items()}
    assert model.predict_proba_one(rows[-1][0]) == pytest.approx(expected)
    assert all(rule.covers(rows[-1][0]) for rule in explanation.rules)


def test_late_classes_late_features_and_missingness_are_learned():
    rows = [({"a": t % 5}, "low" if t % 5 < 2 else "high") for t in range(1000)]
    rows += [
        ({"a": 1} if t % 2 else {"a": 1, "b": t % 7}, ["new", "low"][t % 2]) for t in range(3000)
    ]
    model = trained(Scorecard(), rows)
    assert [model.predict_one(x) for x in ({"a": 1, "b": 3}, {"a": 1})] == ["new", "low"]


def test_weights_count_but_their_scale_does_not():
    X, y = pd.DataFrame({"a": np.ones(4000)}), pd.Series([True, False] * 2000)
    shares = []
    for scale in (1, 2**20):
        model = Scorecard(steady=True)
        model.learn_many(X, y, w=np.where(y, 3, 1) * scale)
        shares.append(model.predict_proba_one({})[True])
    assert (
        shares[0] == shares[1] == pytest.approx(0.75, abs=0.05)
    )  # It takes a few labels for noise.


def test_huge_tiny_and_constant_values_do_no_harm():
    random, n = np.random.default_rng(0), 300_000
    a, b = random.random((2, n))
    wild = random.choice([1.7e308, -1.7e308, 5e-324, 0, 1], n)
    frame = pd.DataFrame({"huge": a * 1e200, "tiny": b * 1e-200, "one": 1.0, "wild": wild})
    frame.loc[random.random(n) < 0.001, "huge"] = 1e308
    model = Scorecard()
    windows = prequential(model, read(frame.assign(y=a + b > 1)), window=50_000).windows
    filters = model._state.card.filters
    assert np.isfinite(filters.weights).all()
    assert np.isfinite(filters.covariance).all()
    assert windows["accuracy"].iloc[-1] >= windows["accuracy"].iloc[0] - 0.005 > 0.97


@pytest.mark.slow
def test_a_frozen_card_matches_logistic_regression(data):
    frame = pd.read_csv(data / "streams/adult.csv.gz")
    X, y, n = frame.iloc[:, :-1], frame["income"] == ">50K", 2 * len(frame) // 3
    card = Scorecard(steady=True)
    card.learn_many(X[:n], y[:n])
    encoder = compose.make_column_transformer(
        (preprocessing.StandardScaler(), list(X.select_dtypes("number"))),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    rival = pipeline.make_pipeline(encoder, linear_model.LogisticRegression(max_iter=1000))
    by_card, by_rival = (
        card.predict_proba_many(X[n:])[True],
        rival.fit(X[:n], y[:n]).predict_proba(X[n:])[:, 1],
    )
    assert metrics.log_loss(y[n:], by_card) <= metrics.log_loss(y[n:], by_rival)
    assert metrics.roc_auc_score(y[n:], by_card) >= metrics.roc_auc_score(y[n:], by_rival)
