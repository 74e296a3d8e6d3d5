"""A card with late labels, a rare class, and no further learning."""

import numpy as np
import pandas as pd
import pytest

from evaluators import prequential
from generators import SEA, Bookings
from streamrules import CostSensitive, Discretizer, Scorecard, read
from streamrules.data.block import Block
from streamrules.streams.stream import Held
from tests.learners.scorecard.test_monotone import DIRECTIONS, contrary_rows
from tests.references.scorecard import is_monotone
from tests.samples import as_frame, fingerprint, messy_rows, trained


def horizon_of(card):
    return card._state.card.counters["horizon"].item()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "delay", "auc", "log_loss"),
    [("late", 0, 0.705, 0.515), ("very_late", "12h", 0.755, 0.134)],
)
def test_flights(data, target, delay, auc, log_loss):
    others = {"id", "minutes_late", "very_late", "late"} - {target}
    log = read(
        data / "logs/flights.csv.gz", target, time="scheduled", label_time="landed", drop=others
    )
    result = prequential(Scorecard(), log, delay=delay, warmup=65_469)
    assert result.auc >= auc
    assert result.log_loss <= log_loss
    assert result.windows["rules"].max() <= 32


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "delay"), [(0.001, 0), (0.002, 500), (0.01, 0), (0.01, 500)])
def test_the_mean_probability_of_a_rare_class_is_right(rate, delay):
    draw, n = np.random.default_rng(delay), round(150 / rate)
    frame = pd.DataFrame(draw.random((n, 3))).assign(y=draw.random(n) < rate)
    result = prequential(Scorecard(), read(frame), delay=delay, warmup=n // 10)
    assert result.mean_probability == pytest.approx(result.positive_rate, rel=0.25)


def test_the_evaluator_tells_a_card_its_horizon_wherever_it_is():
    inner, stated, stream = Scorecard(), Scorecard(horizon=7), SEA(concept_length=30, seed=1)
    for model in (Discretizer() | inner, stated):
        prequential(model, stream, delay=40, label_share=0.5)
    assert (horizon_of(inner), horizon_of(stated)) == (20, 7)
    prequential(Discretizer() | inner, stream)
    assert horizon_of(inner) == 0


def test_a_log_gives_the_same_card_however_it_is_chunked():
    log, cards = Block.join(list(Bookings(length=3000, seed=1).blocks())), []
    for size in (77, 3000):
        chunks = Held(log[start : start + size] for start in range(0, 3000, size))
        cards.append(Scorecard())
        prequential(cards[-1], chunks, delay="1d")
    assert fingerprint(cards[0]) == fingerprint(cards[1])
    assert 144 < horizon_of(cards[0]) < 144 * 21


def test_freezing_finds_bands_and_hinges_and_leaves_the_model_alone():
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"a": draw.integers(20, size=9000), "b": draw.uniform(0, 8, 9000), "c": 1.0})
    score = 2 * X["a"].between(8, 11) + np.maximum(X["b"] - 4, 0) - 2
    model = Scorecard()
    model.learn_many(X, score + draw.logistic(size=9000) > 0)
    before, card = fingerprint(model), model.freeze()
    assert fingerprint(model) == before
    assert "IF 7 < a <= 11" in map(str, card)
    assert any(rule.slope and 2.5 < rule.slope.low < 5.5 for rule in card)
    given = [card.predict_proba_one(x)[True] for x in X[:300].to_dict("records")]
    assert np.abs(given - 1 / (1 + np.exp(-score[:300]))).mean() < 0.02
    assert len(card) <= 6


@pytest.mark.parametrize("n_rows", [0, 1, 5, 400])
def test_any_card_can_be_frozen(n_rows):
    model = trained(Scorecard(max_rules=3), messy_rows(400)[:n_rows])
    assert set(model.freeze().predict_proba_one({})) == set(model.classes)
    assert len(model.freeze()) <= 3
    costs = {truth: {"call": 1, "skip": 0} for truth in ("big", "small", "blue")}
    assert CostSensitive(model, costs).freeze().predict_one({}) == ("skip" if n_rows else None)


@pytest.mark.parametrize("seed", range(3))
def test_a_late_or_frozen_ordered_card_is_monotone(seed):
    model = Scorecard(monotonic_cst=DIRECTIONS, class_order=[0, 10, 20, 30], horizon=50)
    X, y = as_frame(contrary_rows(seed, 4, 3000))
    for start in range(0, 3000, 100):
        model.learn_many(X[start : start + 100], y[start : start + 100])
        assert is_monotone(model.rules(), DIRECTIONS)
    assert len(model.freeze()) > 0
    assert is_monotone(model.freeze(), DIRECTIONS)


@pytest.mark.slow
def test_after_an_abrupt_drift_a_frozen_card_has_the_new_concept():
    model = Scorecard()
    prequential(model, SEA(thresholds=(7, 14), concept_length=20_000, seed=1), delay=300)
    card, later = model.freeze(), SEA(thresholds=[14], concept_length=1000, seed=2)
    assert np.mean([card.predict_one(x) == y for x, y in later]) > 0.97


@pytest.mark.slow
def test_memory_is_bounded():
    model = Scorecard()
    prequential(model, SEA(thresholds=[9], concept_length=300_000, noise=0.2, seed=1))
    assert len(model._state.sample.rows) < 45_000
