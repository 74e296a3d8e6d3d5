"""Each stage of the one-page fit, against a plain version or a library's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from sklearn.linear_model import LogisticRegression

from streamrules.learners.page import lines
from streamrules.learners.page.bins import bins_of
from streamrules.learners.page.search import Objective, PooledRows, recent_base
from streamrules.rules.design import FeatureDesign
from tests.references import page as reference

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(1, 8))
def test_the_best_runs_are_the_best_of_all(seed, count):
    profits = np.random.default_rng(seed).normal(size=(count, count + 1))
    total, ends = lines.best_runs(count, lambda start, stop: profits[start, stop])
    assert total == pytest.approx(sum(profits[run] for run in zip([0, *ends], ends, strict=False)))
    every = [sum(profits[run] for run in runs) for runs in reference.partitions(count)]
    assert total == pytest.approx(max(every))


@given(SEEDS)
def test_pooling_is_the_isotonic_regression_of_each_beginning(seed):
    random = np.random.default_rng(seed)
    gradients, curvatures = random.normal(size=9), random.uniform(1, 5, 9)
    for n, (fit, edges) in list(
        enumerate(lines.isotonic_prefixes(list(gradients), list(curvatures)))
    )[1:]:
        expected = isotonic_regression(gradients[:n] / curvatures[:n], weights=curvatures[:n])
        assert edges == expected.blocks.tolist()
        assert fit == pytest.approx(curvatures[:n] @ expected.x**2)


@given(SEEDS, st.sampled_from([0, 1, -1]))
def test_ranges_have_an_allowed_shape_and_are_about_the_best(seed, direction):
    random = np.random.default_rng(seed)
    curvatures = random.uniform(300, 900, 7)
    effects = 0.3 * np.sin(np.arange(7) * 0.6 + random.uniform(0, 7)) + random.normal(0, 0.05, 7)
    gradients = curvatures * (effects - np.average(effects, weights=curvatures))
    best = reference.best_ranges(list(gradients), list(curvatures), 3.0, direction)
    sums, masses = np.append(gradients, 0), np.append(curvatures, 0)
    ranges = lines.best_ranges(sums, masses, lines.Pricing(3.0, 0.0), direction)
    if ranges is None:
        assert best <= 0.5
        return
    turns = np.count_nonzero(np.diff(ranges.steps))
    assert turns <= (not direction) and -direction not in ranges.steps
    pairs = zip(ranges.sums(sums), ranges.sums(masses), strict=True)
    total = sum(reference.worth([g], [h]) for g, h in pairs) - 3.0 * (ranges.n_printed + turns)
    assert best - 0.5 <= total <= best + 1e-9


@given(SEEDS)
def test_the_joint_fit_is_a_ridge_logistic_regression(seed):
    random = np.random.default_rng(seed)
    codes, periods = random.integers(3, size=400), np.arange(400) // 200
    y, w = (random.random(400) < 0.2 + 0.2 * codes).astype(float), random.uniform(0.5, 2, 400)
    pooled = PooledRows(Objective(y, w, periods, logistic=True), [codes])
    assert len(pooled.rows) == 6
    on_lines = [codes[pooled.rows] == line for line in range(3)]
    fitted, totals = pooled.fit(on_lines, np.full(3, 3.0), np.zeros(6))
    X = np.column_stack([np.eye(2)[periods], np.eye(3)[codes]])
    expected = LogisticRegression(C=1 / 3, tol=1e-9).fit(X, y, w)
    assert fitted[1:] == pytest.approx(expected.coef_[0], abs=1e-3)
    assert totals == pytest.approx(expected.decision_function(X), abs=1e-3)


def test_the_base_leans_to_the_latest_period():
    assert recent_base(np.array([1.0, 0.0, 17.0])) == pytest.approx(17)


@given(SEEDS, st.sampled_from([1e-6, 1.0, 37.0, 1e9]))
def test_cuts_are_round_and_leave_no_bin_empty(seed, size):
    random = np.random.default_rng(seed)
    column = size * random.lognormal(size=2000) * (random.random(2000) < 0.7)
    binned = bins_of("x", column, None, FeatureDesign(special=()))
    assert binned.cuts[0] == 0 and 10 <= len(binned.cuts) <= 25
    assert all(cut == float(f"{cut:.3g}") for cut in binned.cuts)
    assert np.bincount(binned.codes).min() > 0


def test_thirds_get_cuts_that_a_person_would_write():
    assert bins_of("x", np.array([0, 1 / 3, 2 / 3, 1]), None, FeatureDesign()).cuts == (0, 0.5, 0.8)
