"""Every route to a measure gives the same number."""

import math

import numpy as np
import pytest
from sklearn import metrics

from evaluators import prequential
from streamrules.measures import formulas, meanings
from streamrules.measures.scored import Scored, stretches_of
from streamrules.serving.watching.performance import Window


class Echo:
    """Answers with the chance that a row brings."""

    def learn_one(self, x, y, w=1.0):
        pass

    def predict_proba_one(self, x):
        return {0: 1 - x["chance"], 1: x["chance"]}

    def predict_one(self, x):
        return int(x["chance"] > 0.5)


def tied_rows():
    random = np.random.default_rng(0)
    chances = random.integers(1, 20, 600) / 41 * 1.5
    return chances, (random.random(600) < chances).astype(int), random.uniform(0.1, 3, 600)


@pytest.mark.parametrize("first_label", [0, 1])  # The kernels follow the class that came first.
def test_a_run_and_a_validation_agree_on_weighted_rows_with_ties(first_label):
    chances, truths, weights = tied_rows()
    truths[0] = first_label
    rows = zip(chances.tolist(), truths.tolist(), weights.tolist(), strict=True)
    run = prequential(Echo(), [({"chance": p}, y, {"w": w}) for p, y, w in rows])
    scored = Scored(truths.astype(float), chances, weights, stretches_of(np.arange(600)))
    estimates = scored.class_measures(truths, (chances > 0.5) * 1, np.c_[1 - chances, chances], 1)

    assert run.positive == 1
    for name in estimates.keys() - {"gini", "kappa_t", "kappa_m"}:  # Baselines learn in a run.
        assert getattr(run, name) == pytest.approx(estimates[name].value), name
    assert run.windows.kappa.item() == pytest.approx(run.kappa)
    assert run.windows.g_mean.item() == pytest.approx(run.g_mean)
    assert run.auc == pytest.approx(metrics.roc_auc_score(truths, chances, sample_weight=weights))


def test_the_auc_of_a_service_and_of_a_leak_is_the_usual_one():
    chances, truths, _ = tied_rows()
    window = Window(np.arange(600.0), truths.astype(float), chances, numeric=False, positive=1)
    expected = pytest.approx(metrics.roc_auc_score(truths, chances))
    assert window.values()["auc"] == expected
    assert formulas.auc(chances, truths > 0) == expected


def test_chances_that_are_all_zero_promise_no_auc():
    assert Window(*np.zeros((3, 9)), numeric=False, positive=1).promised() == {}


def test_an_interval_that_is_not_known_is_blank():
    assert meanings.interval_text(math.nan, math.nan) == ""
    assert meanings.interval_text(0.25, 0.5) == "0.250 to 0.500"
