"""What any sound method must do, whatever its steps.

Rounding can decide between two terms of equal gain, after which two cards differ a little. So only
a change that rounds nothing is expected to keep the predictions exactly.
"""

import numpy as np
import pandas as pd
import pytest

from streamrules import Scorecard, ScorecardRegressor
from tests.samples import demand

ODD_UNITS = [(1e-9, 0), (2.54e7, 0), (1.8, 32), (-1, 0), (1, 1e4)]


def chances(X, y):
    """Return the chance of "bad" on each row, from the final card and from the frozen one."""
    (model := Scorecard()).learn_many(X, y)
    return np.array([card.predict_proba_many(X)["bad"] for card in (model, model.freeze())])


def estimates(X, y):
    """Return the final card's predictions, the frozen card's, and the middles of the intervals."""
    (model := ScorecardRegressor()).learn_many(X, y)
    X = X[:300]
    middles = [np.mean(model.predict_interval_one(x)) for x in X.to_dict("records")]
    return np.array([model.predict_many(X), model.freeze().predict_many(X), middles])


@pytest.mark.parametrize(("factor", "shift"), ODD_UNITS)
def test_the_true_chances_are_found_in_any_units_of_the_features(factor, shift):
    draw = np.random.default_rng(0)
    X = pd.DataFrame(draw.uniform(0, 1, (6000, 3)), columns=["slope", "step", "noise"])
    truth = 1 / (1 + np.exp(4 - 5 * X["slope"] - 3 * (X["step"] > 0.5))).to_numpy()
    y = np.where(draw.random(len(X)) < truth, "bad", "good")
    learning, frozen = abs(chances(X * factor + shift, y) - truth).mean(axis=1)
    assert learning < 0.035
    assert frozen < 0.025


@pytest.mark.parametrize(("factor", "shift"), ODD_UNITS)
def test_the_targets_units_move_the_predictions_far_less_than_its_noise(factor, shift):
    X, y = demand(3000)
    gaps = (estimates(X, y * factor + shift) - shift) / factor - estimates(X, y)
    assert abs(gaps).mean(axis=1).max() < 15 / 10


@pytest.mark.parametrize("factor", [2.0**-60, 2.0**60])
def test_a_target_times_a_power_of_two_keeps_the_predictions_exactly(factor):
    X, y = demand(3000)
    assert estimates(X, y * factor) / factor == pytest.approx(estimates(X, y), rel=1e-12)
