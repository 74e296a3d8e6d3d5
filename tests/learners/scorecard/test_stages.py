"""Each stage of Scorecard against its plain reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrules import Scorecard
from streamrules.learners.scorecard import candidates, describing, search
from streamrules.learners.scorecard.candidates import SHAPES
from streamrules.learners.scorecard.constants import CUTS, MISSING_BIN, RULE, SLOPE, SPEEDS
from tests.references import scorecard as reference
from tests.samples import messy_rows, trained

few = settings(max_examples=8)
SEEDS, CLASSES = st.integers(0, 999), st.sampled_from([2, 3])


def card_and_rows(seed, n_classes, **options):
    """Return a trained card, and rows that it can learn before its next search."""
    rows = [(x, y if n_classes == 3 else y == "big") for x, y in messy_rows(330, seed)]
    model = trained(Scorecard(max_rules=6, **options), rows[:300])
    model._state.card.counters["next_search"] = 10**6
    return model, rows[300:]


def plain_filters(card):
    used = card.counters["used"][0]
    return [
        reference.Filter(speed, w[:, :used], p[:used, :used], info["loss"], info["noise"])
        for speed, info, w, p in zip(SPEEDS, *card.filters.fields().values(), strict=False)
    ]


def plain_values(model, x):
    card = model._state.card
    phi = np.eye(card.counters["used"][0])[0]
    for term, rule in zip(
        describing.describe_terms(card, model._schema, []), model.rules(), strict=True
    ):
        phi[term.slot] = reference.term_value(rule, x)
    return phi


def assert_same(card, filters):
    for got, expected in zip(plain_filters(card), filters, strict=True):
        assert got.weights == pytest.approx(expected.weights, abs=1e-8)
        assert got.covariance == pytest.approx(expected.covariance, abs=1e-8)
        assert (got.loss, got.noise) == pytest.approx((expected.loss, expected.noise))


@few
@given(SEEDS, CLASSES)
@pytest.mark.reference
def test_terms_and_filters_agree_with_the_reference(seed, n_classes):
    model, rows = card_and_rows(seed, n_classes)
    card = model._state.card
    filters = plain_filters(card)
    for t, (x, y) in enumerate(rows):
        phi, weight = plain_values(model, x), 0.5 + t % 3
        model.learn_one(x, y, weight)
        assert card.recent.covered[300 + t, : len(phi)].tolist() == (phi != 0).tolist()
        for each in filters:
            each.drift(card.terms.info["kind"][: len(phi)] == RULE)
            label, seen = model.classes.index(y), model._state.sample.seen
            each.learn(
                phi, label, weight / card.counters["mean_weight"][0], seen[label] / seen.sum()
            )
        assert reference.follow_leader(filters) == card.counters["leader"][0]
        assert_same(card, filters)


@few
@given(SEEDS, CLASSES)
@pytest.mark.reference
def test_search_agrees_with_the_reference(seed, n_classes):
    model, rows = card_and_rows(seed, n_classes)
    state = trained(model, rows)._state.window
    card, bins = state.card, state.bins
    candidates.refresh_bins(state)
    proposals = np.zeros(len(card.terms.info), candidates.CANDIDATE)
    candidates.propose(state, proposals, np.zeros((0, SHAPES), candidates.CANDIDATE))
    values, used = card.recent.rows[:330], card.counters["used"][0]
    n_scores = card.filters.weights.shape[1]
    g, h = (card.recent.moments[:330, i : 2 * n_scores : 2] for i in (0, 1))
    terms = describing.describe_terms(card, model._schema, [])
    lengths = {term.slot: len(term.conditions) for term in terms}
    for parent in range(used):
        if card.terms.info["kind"][parent] == SLOPE or lengths.get(parent) == 3:
            assert proposals["gain"][parent] == 0
            continue
        covered = card.recent.covered[:330, parent]
        assert proposals["gain"][parent] == pytest.approx(
            reference.best_split_gain(
                g[covered], h[covered], values[covered], bins.cuts, bins.features["categorical"]
            ),
            abs=1e-9,
        )
        trial = card.trial
        gain = search.assess(state, proposals[parent:])
        _, low, high, _, _, column, _ = proposals[parent].item()
        cells = values[covered, column]
        phi = np.isnan(cells) if np.isnan(low) else (low < cells) & (cells <= high)
        mean, step, expected = reference.trial(g[covered], h[covered], phi.astype(float))
        assert (trial.means, trial.steps) == (pytest.approx(mean), pytest.approx(step))
        repeats = (
            ((trial.values[:330] != 0) == card.recent.covered[:330, :used].T).all(axis=1).any()
        )
        assert gain == pytest.approx(0 if repeats else expected)


@few
@given(SEEDS, CLASSES)
@pytest.mark.reference
def test_adding_and_dropping_agree_with_the_reference(seed, n_classes):
    model, _ = card_and_rows(seed, n_classes)
    state, card = model._state.window, model._state.card
    filters, last = plain_filters(card), card.counters["used"][0] - 1
    kept = [0, last, *range(2, last)][:last]
    search.drop(card, 1)
    for each in filters:
        weights, covariance = each.without(1)
        each.weights, each.covariance = weights[:, kept], covariance[np.ix_(kept, kept)]
    assert_same(card, filters)

    size = model._schema.names["size"]
    candidate = np.array([(0, 5, np.inf, RULE, 0, size, 0)], candidates.CANDIDATE)
    trial = card.trial
    search.adopt(card, last, 0, search.assess(state, candidate))
    points = np.clip(0.7 * trial.steps, -2, 2)
    spread = np.minimum(2, 8 / trial.information + 0.1).mean()
    direction = np.eye(last + 1)[last] - trial.means.mean() * np.eye(last + 1)[0]
    for each in filters:
        each.weights = np.column_stack([each.weights, points])
        each.weights[:, 0] -= trial.means * points
        each.covariance = np.pad(each.covariance, (0, 1)) + spread * np.outer(direction, direction)
    assert_same(card, filters)


@few
@given(SEEDS)
@pytest.mark.reference
def test_bins_agree_with_the_reference(seed):
    model = card_and_rows(seed, 2)[0]
    card, bins = model._state.card, model._state.bins
    card.counters["next_cut"] = 0
    candidates.refresh_bins(model._state.window)
    for column, values in enumerate(card.recent.rows[:300].T):
        thresholds, present = bins.cuts[column, :CUTS], values[~np.isnan(values)]
        codes = np.where(np.isnan(values), MISSING_BIN, np.searchsorted(thresholds, values))
        assert bins.codes[:300, column].tolist() == codes.tolist()
        if len(set(present)) > len(thresholds):
            shares = [(present <= cut).mean() for cut in thresholds]
            assert shares == pytest.approx(np.arange(1, 32) / 32, abs=0.04)
        else:
            assert len(set(codes) - {MISSING_BIN}) == len(set(present))
