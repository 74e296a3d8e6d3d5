"""The tests of whether learners differ, against SciPy and the published tables."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evaluators import friedman
from evaluators.experiments.ranks import wilcoxon
from evaluators.reporting.plots import blank_axes


def test_ranks_agree_with_scipy_when_there_are_ties():
    scores = pd.DataFrame(np.random.default_rng(0).integers(4, size=(12, 4)), columns=list("abcd"))
    ranks = friedman(scores)
    assert (ranks.statistic, ranks.p_value) == pytest.approx(
        stats.friedmanchisquare(*scores.T.values)
    )
    assert ranks.control == scores.rank(axis=1).mean().idxmax()


def test_learners_may_be_numbered():
    assert friedman(pd.DataFrame([[1, 3, 2], [1, 3, 2]])).control == 1


@pytest.mark.parametrize(("learners", "q"), [(2, 1.960), (4, 2.569), (10, 3.164)])
def test_the_critical_difference_is_that_of_demsars_table(learners, q):
    ranks = friedman(pd.DataFrame(np.random.default_rng(0).random((14, learners))))
    expected = q * math.sqrt(learners * (learners + 1) / 84)
    assert ranks.critical_difference() == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("seed", range(8))
def test_bars_join_exactly_the_learners_that_are_not_told_apart(seed):
    scores = pd.DataFrame(np.random.default_rng(seed).normal(np.arange(6) * seed / 6, size=(15, 6)))
    ranks = friedman(scores)
    means, groups = stats.rankdata(-scores, axis=1).mean(axis=0), ranks.groups()
    differ = stats.friedmanchisquare(*scores.T.values).pvalue <= 0.05
    for a, b in itertools.combinations(range(6), 2):
        apart = differ and abs(means[a] - means[b]) >= ranks.critical_difference()
        assert apart != any({a, b} <= set(group) for group in groups)
    assert not any(set(a) <= set(b) for a, b in itertools.permutations(groups, 2))
    lines = ranks.plot(ax=blank_axes()).lines
    assert sum(line.get_linewidth() > 3 for line in lines) == len(groups)


def test_wilcoxon_with_holms_correction():
    scores = pd.DataFrame({"a": range(8), "b": [n * 1.5 + 1 for n in range(8)]}).astype(float)
    scores["c"] = scores["a"] + [0.1, -0.2, 0.3, 0.4, -0.5, 0.6, 0.7, 0]
    pairs = wilcoxon(scores, higher_is_better=False)
    assert pairs[["wins", "ties", "losses"]].to_numpy().tolist() == [
        [8, 0, 0],
        [5, 1, 2],
        [0, 0, 8],
    ]
    p = stats.wilcoxon(scores["a"][:7], scores["c"][:7]).pvalue
    assert pairs["holm_p"].tolist() == pytest.approx([3 * 2 / 256, p, 3 * 2 / 256])
