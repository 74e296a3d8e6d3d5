"""The blend, the sample and the lasting member, each against its plain reference."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrules import Scorecard, ScorecardRegressor
from streamrules.learners.scorecard import candidates, constants, lasting, sample
from streamrules.learners.scorecard.lasting import LastingFit, Quadratic, Selection
from tests.learners.scorecard.test_monotone import DIRECTIONS, contrary_rows
from tests.learners.scorecard.test_stages import CLASSES, SEEDS, card_and_rows
from tests.references import lasting as reference
from tests.samples import demand, rows_of, trained

few = settings(max_examples=5)
pytestmark = pytest.mark.reference


def member_scores(card, weights, terms, used, model, x):
    row = np.array([model._schema.encode(x)])
    return weights[:, :, :used] @ reference.design(terms, used, row)[0]


@few
@given(SEEDS, CLASSES, st.sampled_from([0, 12]))
def test_the_blend_and_its_snapshots(seed, n_classes, horizon):
    model, rows = card_and_rows(seed, n_classes, horizon=horizon)
    state = model._state
    card, blend, used, past = state.card, state.blend, state.card.counters["used"][0], []
    for t, (x, y) in enumerate(rows):
        label, seen = model.classes.index(y), state.sample.seen.copy()
        past.append(card.filters.weights.copy())
        if horizon:
            older = blend.older
            scores = member_scores(card, older.weights, older.terms, older.used[0], model, x)
            if t >= 16:  # Between two thirds and four thirds of the horizon old.
                assert any(np.array_equal(older.weights, each) for each in past[-17:-8])
        else:
            scores = member_scores(card, card.filters.weights, card.terms, used, model, x)
        frequency = (seen[label] + 1) / (seen.sum() + 1)
        before = blend.shares, blend.covariance, card.counters["noise"][0]
        shares, covariance, noise = reference.blend_step(
            *before, scores, label, frequency, horizon > 0
        )
        model.learn_one(x, y)
        assert card.counters["noise"][0] == pytest.approx(noise)
        assert blend.covariance == pytest.approx(covariance, abs=1e-8)
        assert blend.shares == pytest.approx(shares, abs=1e-6)


def judged_scores(model, x):
    """Return the members' points and scores as the blend sees them: late, those of a snapshot."""
    card, older = model._state.card, model._state.blend.older
    now = card.filters.weights, card.terms, card.counters["used"][0]
    weights, terms, used = (older.weights, older.terms, older.used[0]) if model.horizon else now
    return weights[:, 0], member_scores(card, weights, terms, used, model, x)[:, 0]


@pytest.mark.parametrize(("horizon", "drift"), [(0, 1e-6), (12, 1e-7)])
def test_the_blend_of_ordered_classes(horizon, drift):
    rows = contrary_rows(1, 3, 240)
    model = Scorecard(monotonic_cst=DIRECTIONS, class_order=[0, 10, 20], horizon=horizon)
    state = trained(model, rows[:110])._state
    state.card.counters["next_search"], blend = 10**6, state.blend
    for x, y in rows[110:150]:
        points, scores = judged_scores(model, x)
        shares, covariance = reference.ordinal_blend_step(
            blend.shares, blend.covariance, scores[:, None] - points[:, 1:3], y // 10, drift
        )
        model.learn_one(x, y)
        assert blend.covariance == pytest.approx(covariance, abs=1e-8)
        assert blend.shares == pytest.approx(shares, abs=1e-6)


@pytest.mark.parametrize(("horizon", "drift"), [(0, 1e-6), (12, 2e-6)])
def test_the_blend_of_a_number(horizon, drift):
    rows = rows_of(*demand(160))
    model = trained(ScorecardRegressor(max_rules=6, horizon=horizon), rows[:130])
    state = model._state
    state.card.counters["next_search"] = 10**6
    blend, counters = state.blend, state.card.counters[0]
    for x, y in [*rows[130:], (rows[0][0], 1e5)]:
        scores, target = judged_scores(model, x)[1], (y - counters["centre"]) / counters["spread"]
        said = (blend.older if horizon else blend).shares @ scores
        errors = counters["blend_error"], (counters["fence_high"] - counters["fence_low"]) / 7
        shares, covariance, variance = reference.numeric_blend_step(
            blend.shares, blend.covariance, scores, target, *errors, drift
        )
        model.learn_one(x, y)
        assert blend.covariance == pytest.approx(covariance, abs=1e-8)
        assert blend.shares == pytest.approx(shares, abs=1e-6)
        assert counters["blend_error"] == pytest.approx(variance)
        assert state.card.recent.forecasts[counters["rows"] - 1] == pytest.approx(
            counters["centre"] + counters["spread"] * said
        )


def fitted(seed, n_classes):
    state = card_and_rows(seed, n_classes)[0]._state
    fit = LastingFit(state.card, sample.thinned(state, 10**6), spare=sum(constants.SHORTLIST))
    fit.score()
    return state, fit


@few
@given(SEEDS, CLASSES)
def test_the_quadratic_loss(seed, n_classes):
    state, fit = fitted(seed, n_classes)
    lasting.add_shortlist(fit, state.bins, constants.FREEZING)
    X = reference.design(fit.card.terms, fit.card.n_used, fit.card.recent.rows)
    points, loss = fit.points[:, : fit.card.n_used], fit.quadratic()
    g, h = reference.moments(X, points, fit.card.recent.labels)
    hessian = np.einsum("ri,rs,rj->sij", X, h, X) * (1 if n_classes == 2 else 1.6)
    assert loss.hessian == pytest.approx(hessian + np.diag(fit.ridges()))
    assert loss.target == pytest.approx(g.T @ X + np.einsum("sij,sj->si", hessian, points))


@few
@given(SEEDS, CLASSES)
def test_bands(seed, n_classes):
    state, fit = fitted(seed, n_classes)
    binned, recent = lasting._binned(fit, state.bins), fit.card.recent
    proposals = np.zeros((recent.rows.shape[1], candidates.SHAPES), candidates.CANDIDATE)
    candidates.propose(binned, np.zeros(len(fit.card.terms.info), candidates.CANDIDATE), proposals)
    g, h = (recent.moments[:, i : 2 * len(fit.points) : 2] for i in (0, 1))
    for column in np.flatnonzero(binned.bins.features["categorical"] == 0):
        thresholds = binned.bins.cuts[column, : binned.bins.features["bins"][column]]
        expected = reference.best_band_gain(g, h, recent.rows[:, column], thresholds)
        assert proposals["gain"][column, candidates.BAND] == pytest.approx(expected, abs=1e-9)


@given(SEEDS, st.integers(1, 3))
def test_gains_and_importances_are_those_of_refitting(seed, n_scores):
    draw = np.random.default_rng(seed)
    roots, target = draw.normal(size=(n_scores, 30, 7)), draw.normal(size=(n_scores, 7))
    hessian, chosen = roots.transpose(0, 2, 1) @ roots, [0, 2, 5]

    def selected(leans):
        free = np.zeros(7, [("sign", int), ("pinned", int)])
        return Selection(Quadratic(hessian, target, leans, np.zeros(7)), chosen, free, 0.0)

    selection = selected(np.zeros((n_scores, 1, 7)))
    whole = reference.worth(hessian, target, chosen)
    added = [reference.worth(hessian, target, sorted({*chosen, slot})) - whole for slot in range(7)]
    lost = [whole - reference.worth(hessian, target, rest) for rest in ([0, 5], [0, 2])]
    assert selection.gains() == pytest.approx(added, abs=1e-9)
    assert selection.importance[1:] == pytest.approx(lost)
    lumpy = selected(draw.normal(0, 99, (n_scores, 9, 7)))
    assert lumpy.gains().sum() < selection.gains().sum() / 9


def test_the_sample_keeps_the_lowest_draws_of_each_class(monkeypatch):
    monkeypatch.setattr(constants, "SAMPLE", 2000)
    rows = np.arange(4500)
    model = Scorecard(max_rules=1)
    model.learn_many(pd.DataFrame({"row": rows}), pd.Series(rows % 10 == 9))
    kept, labels, *_, rates = sample.thinned(model._state, 1000)
    draws = np.array([sample.draw(row + 1) for row in rows.tolist()])
    common = rows[rows % 10 != 9]
    assert sorted(kept[labels == 0, 0]) == sorted(common[np.argsort(draws[common])[:550]])
    assert kept[labels == 1, 0].tolist() == rows[9::10].tolist()
    assert rates == pytest.approx([550 / 4050, 1], rel=0.1)
    assert np.histogram(draws, 5)[0] == pytest.approx(900, rel=0.1)


def test_cuts_reach_the_tails_and_spread_beside_a_common_value():
    values = np.concatenate([np.zeros(3000), np.arange(1.0, 1001)])
    model = Scorecard()
    model.learn_one({"a": 1.0}, 1)
    candidates.place_cuts(model._state.bins, values[None], with_tails=True)
    thresholds = model._state.bins.cuts[0, : model._state.bins.features["bins"][0]]
    assert thresholds[0] == 0
    assert {4000 - np.searchsorted(values, cut, "right") for cut in thresholds} >= {16, 48}
    assert np.diff(thresholds).max() < 60
