"""The units of a numeric target, and its prediction intervals."""

import numpy as np
import pandas as pd
import pytest

from streamrules import ScorecardRegressor
from streamrules.learners.scorecard import numeric
from tests.references import numeric as reference
from tests.references.lasting import design
from tests.samples import rows_of, trained


def fanning(n, seed=0):
    """A target that rises with a feature, and whose noise rises with it."""
    draw = np.random.default_rng(seed)
    size = draw.uniform(1, 10, n)
    return pd.DataFrame({"size": size}), 100 + size * draw.normal(10, 1, n)


def in_target_units(state, weights, rows):
    """Return what each member predicts, as [row, member]."""
    counters = state.card.counters[0]
    X = design(state.card.terms, counters["used"], rows)
    return counters["centre"] + counters["spread"] * X @ weights[:, 0, : counters["used"]].T


@pytest.mark.reference
@pytest.mark.parametrize("n", [2, 6, 30, 2000])
def test_the_scale_is_that_of_the_winsorised_targets(n):
    targets = np.random.default_rng(n).standard_cauchy(n).round(1)
    assert numeric.summarise(targets) == pytest.approx(reference.scale(targets))


@pytest.mark.reference
@pytest.mark.parametrize(
    ("factor", "shift", "renews", "forgets"),
    [
        (1.8, 1.5, False, False),
        (3, 0, True, False),
        (1 / 3, 0, True, False),
        (1, 3, True, False),
        (7, 0, True, True),
    ],
)
def test_new_units_suit_the_targets_and_keep_the_predictions(factor, shift, renews, forgets):
    old = trained(ScorecardRegressor(max_rules=4), rows_of(*fanning(120)))._state
    before, targets = old.card.counters[0].copy(), old.card.recent.targets[:120]
    mean, deviation, *_ = reference.scale(targets)
    targets[:] = before["centre"] + before["spread"] * (
        shift + factor * (targets - mean) / deviation
    )
    rows = old.card.recent.rows[:120]
    said = in_target_units(old, old.card.filters.weights, rows)

    new = numeric.with_fresh_units(old)
    after, (mean, deviation, low, high) = new.card.counters[0], reference.scale(targets)
    assert (after["centre"], after["spread"]) == pytest.approx(
        (mean, deviation) if renews else (before["centre"], before["spread"])
    )
    assert in_target_units(new, new.card.filters.weights, rows) == pytest.approx(said)
    assert (after["sample_start"] > 0) == forgets
    if not forgets:
        assert after["blend_error"] * after["spread"] ** 2 == pytest.approx(
            before["blend_error"] * before["spread"] ** 2
        )
    edges = np.array([low, low, high, high]) + (high - low) * np.array([-3.01, -2.99, 2.99, 3.01])
    assert numeric.within_fence(new.card, edges).tolist() == [False, True, True, False]
    assert numeric.with_fresh_units(new) is new


@pytest.mark.reference
def test_intervals_agree_with_the_reference():
    (X, y), model, said = fanning(240), ScorecardRegressor(max_rules=4), []
    for x, target in rows_of(X, y):
        said.append(model.predict_one(x))
        model.learn_one(x, target)
    numeric.calibrate_intervals(model._state)
    for x in ({"size": 1}, {"size": 5}, {"size": 10}):
        for level in (0.5, 0.9):
            expected = reference.interval(
                np.array(said[120:]), y[120:], model.predict_one(x), level
            )
            assert model.predict_interval_one(x, level) == pytest.approx(expected)


def test_intervals_cover_their_share_where_noise_is_small_and_where_it_is_large():
    (model := ScorecardRegressor()).learn_many(*fanning(4000))
    X, y = fanning(3000, seed=1)
    low, high = np.transpose([model.predict_interval_one(x) for x in X.to_dict("records")])
    covered = pd.Series((low <= y) & (y <= high)).groupby(pd.qcut(X["size"], 3)).mean()
    assert covered.tolist() == pytest.approx([0.9] * 3, abs=0.04)
