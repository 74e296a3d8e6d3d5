"""Forgetting the past, sharing the lines, and moving a frozen card's cuts."""

import numpy as np
import pandas as pd
import pytest

from streamrules import Scorecard, ScorecardRegressor
from streamrules.learners.scorecard import freezing, maintenance, sample
from streamrules.learners.scorecard.constants import RULE
from streamrules.sklearn import CardClassifier
from tests.references import upkeep as reference
from tests.references.lasting import design
from tests.samples import trained


def state_of(learner, lasting_share, **options):
    state = trained(learner(**options), [({"a": t}, t % 2) for t in range(10)])._state
    state.card.recent.labels[:] = np.arange(2000) % len(state.sample.seen)  # Or they are a run.
    state.card.recent.targets[:] = 1.0  # A window of zeros would be no evidence.
    state.blend.shares[:] = 1.1 * np.array([1 - lasting_share, 0, 0, lasting_share])
    return state


@pytest.mark.reference
@pytest.mark.parametrize(("learner", "patience"), [(Scorecard, 3), (ScorecardRegressor, 1)])
@pytest.mark.parametrize("lasting_share", [0.14, 0.16])
def test_the_past_is_forgotten_when_the_reference_says(learner, patience, lasting_share):
    outcomes = set()
    for seed in range(12):
        losses = 0.3 * np.random.default_rng(seed).lognormal(0.05, 0.3, 12).cumprod()
        state, forgotten = state_of(learner, lasting_share), None
        for window, loss in enumerate(losses):
            state.card.counters[["rows", "loss_sum", "loss_weight"]] = (
                2000 * (window + 2),
                7 * loss,
                7,
            )
            state = maintenance.reviewed(state)
            if start := state.card.counters["sample_start"][0]:
                assert start == 2000 * (window + 1)
                forgotten = window
                break
        outcomes.add(expected := reference.first_forgetting(losses, patience))
        assert forgotten == (expected if lasting_share < 0.15 else None)
    assert len(outcomes) > 2


@pytest.mark.reference
@pytest.mark.parametrize("horizon", [0, 50])
@pytest.mark.parametrize("lasting_share", [0.14, 0.16, 0.9])
@pytest.mark.parametrize(("rows", "start"), [(400, 0), (4000, 1000), (200_000, 0)])
def test_lines_and_refits_are_those_of_the_reference(
    monkeypatch, horizon, lasting_share, rows, start
):
    state, lines = state_of(Scorecard, lasting_share, horizon=horizon), []
    monkeypatch.setattr(maintenance.lasting, "refit", lambda _s, _n, most, _e: lines.append(most))
    monkeypatch.setattr(maintenance, "search", lambda _w, _n, most: lines.append(most))
    state.card.counters[["rows", "sample_start", "next_refit"]] = rows, start, rows
    for _ in range(2):
        maintenance.revise(state, 32)
    lasting, current = reference.lines(32, lasting_share, horizon, rows - start)
    assert lines == [lasting, current, current]
    assert state.card.counters["next_refit"] == reference.next_refit(rows, rows - start, horizon)


@pytest.mark.reference
@pytest.mark.parametrize("cut", [2.0, 4.3, 7.0])
@pytest.mark.parametrize("end", ["low", "high"])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_cut_moves_to_the_roundest_of_the_best_places(seed, end, cut):
    draw, model = np.random.default_rng(seed), Scorecard(max_rules=2)
    model._state.card.counters["next_search"] = 10**6
    model._state = sample.with_free_rows(model._state)
    values = draw.uniform(0, 10, 100).round(2)
    labels = (values > 4.37) ^ (draw.random(100) < 0.15)
    values[draw.random(100) < 0.05] = np.nan
    trained(model, [({"a": a}, y) for a, y in zip(values.tolist(), labels.tolist(), strict=True)])
    card = model._state.card
    card.terms.info[["kind", "size"]][1], card.counters["used"] = (RULE, 1), 2
    card.terms.tests[1, 0] = 0, -np.inf, np.inf
    signs = np.where(labels == model.classes[1], 1, -1)
    points = np.array([-0.4, 0.8]) * (1 if (end == "low") == model.classes[1] else -1)
    card.filters.weights[-1, 0, :2] = points

    def loss_at(place):
        card.terms.tests[1, 0][end] = place
        return np.logaddexp(0, -signs * (design(card.terms, 2, values[:, None]) @ points)).sum()

    low, high = reference.cuts_to_choose_from(values, loss_at, cut)
    card.terms.tests[1, 0][end] = cut
    freezing._polish(model._state)
    moved = float(card.terms.tests[1, 0][end])
    assert low <= moved + 1e-6 < high
    assert round(moved, reference.decimals_needed(low, high)) == pytest.approx(moved)


def test_a_frozen_card_finds_a_cut_that_lies_between_its_bins():
    draw = np.random.default_rng(0)
    X = pd.DataFrame({"a": draw.uniform(0, 1000, 5000)})
    card = CardClassifier(max_rules=1).fit(X, (X.a > 437) ^ (draw.random(5000) < 0.05)).rules()
    assert [test.value for rule in card for test in rule.conditions] == [pytest.approx(437, abs=1)]
