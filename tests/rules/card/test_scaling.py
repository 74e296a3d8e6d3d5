"""Cards in whole points."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from streamrules import InputError, Scorecard
from tests.samples import loans, messy_rows, trained


@pytest.mark.parametrize("positive", [None, "good"])
def test_whole_points_keep_the_odds_and_the_ranking(card, positive):
    (X, y), whole = loans(20_000, seed=2), card.scaled(500, 10, 40, positive)
    assert all(
        type(rule.outcome.points[0]) is int and not rule.slope for rule in (*whole, whole.fallback)
    )
    scores, risk = whole.score_many(X), card.predict_proba_many(X)[positive or "bad"]
    expected = 500 + 40 * np.log2((1 - risk) / risk / 10)
    assert scores.dtype.kind == "i"
    assert abs(scores - expected).mean() < 4
    assert whole.predict_proba_many(X)[positive or "bad"].tolist() == pytest.approx(
        risk.tolist(), abs=0.05
    )
    truth = y == (positive or "bad")
    assert roc_auc_score(truth, risk) - roc_auc_score(truth, -scores) < 0.001


def test_whole_points_need_two_classes():
    with pytest.raises(InputError, match="this card has 3"):
        trained(Scorecard(), messy_rows(200)).freeze().scaled()


def test_a_monotone_card_stays_so_in_whole_points():
    (model := Scorecard(monotonic_cst={"age": -1}, class_order=["good", "bad"])).learn_many(
        *loans()
    )
    ages = pd.DataFrame(
        {"age": range(100), "job": "pilot", "home": "own", "debt": 1.0, "noise": 0.0}
    )
    scores = model.freeze().scaled().score_many(ages)
    assert scores.is_monotonic_increasing
    assert scores.nunique() > 3
