"""Finding slopes and hinges, and moving a slope with its feature."""

import numpy as np
import pandas as pd
import pytest

from streamrules import Scorecard
from streamrules.learners.scorecard import candidates, lasting, sample, search
from streamrules.learners.scorecard.constants import SLOPE
from streamrules.learners.scorecard.lasting import LastingFit
from tests.references import slopes as reference
from tests.references.lasting import design


def untrained_state(seed, n_classes, **options):
    """Return a card that holds 200 rows, with ties and gaps, but has never searched them."""
    draw, model = np.random.default_rng(seed), Scorecard(max_rules=4, **options)
    model._state.card.counters["next_search"] = 10**6
    for t in range(200):
        x = {"a": round(draw.uniform(0, 10), 1), "b": draw.lognormal(), "constant": 1.0}
        score = max(x["a"] - 4, 0) - min(x["b"], 2) + draw.normal()
        x["b"] = None if t % 10 == 9 else x["b"]
        model.learn_one(x, int(np.clip(score, 0, n_classes - 1)))
    return model._state


@pytest.mark.reference
@pytest.mark.parametrize(
    ("seed", "n_classes", "directions"),
    [(0, 2, None), (1, 3, None), (2, 2, {"a": 1, "b": 1}), (3, 2, {"a": 1, "b": -1})],
)
def test_the_gains_of_slopes_and_hinges(seed, n_classes, directions):
    state = untrained_state(seed, n_classes, monotonic_cst=directions)
    fit = LastingFit(state.card, sample.thinned(state, 10**6), spare=0)
    fit.score()
    binned, recent = lasting._binned(fit, state.bins), fit.card.recent
    proposals = np.zeros((recent.rows.shape[1], candidates.SHAPES), candidates.CANDIDATE)
    candidates.propose(binned, np.zeros(len(fit.card.terms.info), candidates.CANDIDATE), proposals)
    g, h = (recent.moments[:, i : 2 * len(fit.points) : 2] for i in (0, 1))
    for column in (0, 1):
        _, direction, n_cuts, low, high, centre, _ = binned.bins.features[column].item()
        thresholds = binned.bins.cuts[column, :n_cuts]
        values, knots = (
            reference.binned(recent.rows[:, column], thresholds, low, high),
            reference.knots(thresholds, low, high),
        )
        ranges = [(low, high)], [(low, k) for k in knots], [(k, high) for k in knots]
        for best, tried in zip(
            proposals[column, candidates.WHOLE_SLOPE : candidates.BAND], ranges, strict=True
        ):
            gains = [reference.slope_gain(g, h, values, *e, centre, direction) for e in tried]
            assert best["gain"] == pytest.approx(max(gains), rel=1e-5)
            if max(gains):
                assert (best["low"], best["high"]) == pytest.approx(tried[np.argmax(gains)])
    assert proposals["gain"][:2, candidates.WHOLE_SLOPE :].max() > 1
    assert not proposals["gain"][2, candidates.WHOLE_SLOPE :].any()


def with_slope(low, high, lasting=0):
    """Return a window whose only term is a slope over this range of a, which lies in 0 to 10."""
    window, draw = untrained_state(0, 2).window, np.random.default_rng(0)
    candidates.refresh_bins(window)
    card, roots = window.card, draw.normal(size=(3, 2, 5))
    card.terms.info[["kind", "size", "lasting"]][1] = SLOPE, 1, lasting
    card.terms.info[["centre", "scale"]][1] = (low + high) / 2, 3 / (high - low)
    card.terms.tests[1, 0], card.counters["used"] = (0, low, high), 2
    card.filters.weights[:, :, :2] = draw.normal(size=(4, 1, 2))
    card.filters.covariance[:, :2, :2] = roots @ roots.transpose(0, 2, 1)
    return window


@pytest.mark.reference
@pytest.mark.parametrize("ends", [(-4, 6), (0, 9), (-10, 10)])
def test_a_moved_slope_mimics_the_old_one_by_least_squares(ends):
    card = (window := with_slope(*ends)).card
    old, points = design(card.terms, 2, card.recent.rows[:200]), card.filters.weights.copy()
    covariance = card.filters.covariance[:, :2, :2].copy()
    search.follow_features(window)
    new = design(card.terms, 2, card.recent.rows[:200])
    assert card.terms.tests[1, 0].item() == pytest.approx((0, 0, 10), abs=0.2)
    intercept, factor, missed = reference.mimicking(old[:, 1], new[:, 1])
    change = np.array([[1, intercept], [0, factor]])
    assert card.filters.weights[:, :, :2] == pytest.approx(points[:, :, :2] @ change.T)
    assert card.filters.covariance[:, :2, :2] == pytest.approx(
        change @ covariance @ change.T + np.diag([0, 4 * missed])
    )
    assert card.recent.covered[:200, 1].tolist() == (new[:, 1] != 0).tolist()


@pytest.mark.reference
@pytest.mark.parametrize(("low", "high", "lasting"), [(0, 9.7, 0), (-3, 12, 0), (-4, 6, 1)])
def test_a_slope_that_still_fits_or_is_lasting_stays(low, high, lasting):
    search.follow_features(window := with_slope(low, high, lasting))
    assert window.card.terms.tests[1, 0].item() == (0, low, high)


def test_a_slope_follows_a_feature_that_creeps():
    draw, level, model = np.random.default_rng(0), np.linspace(0, 30, 20_000), Scorecard()
    offset = draw.uniform(-5, 5, len(level))
    model.learn_many(pd.DataFrame({"a": level + offset}), offset > draw.logistic(size=len(level)))
    ranges = [(rule.slope.low, rule.slope.high) for rule in model.rules() if rule.slope]
    assert ranges == [pytest.approx((21, 33), abs=2)]
