"""The features that cost a row the most points."""

import io

import numpy as np
import pandas as pd
import pytest

import streamrules
from streamrules import CostSensitive, Scorecard


@pytest.mark.parametrize("whole", [False, True])
def test_a_reason_is_what_the_best_value_would_gain(card, applicants, whole):
    rules = card.scaled() if whole else card
    grid = {
        "age": np.arange(0, 100.0),
        "debt": np.arange(-1, 30, 0.05),
        "home": ["own", "rent"],
        "job": ["clerk", "cook", "nurse", "pilot"],
    }
    table = rules.reasons_many(applicants[:25], 3)
    for number, x in enumerate(applicants[:25].to_dict("records")):
        score = rules.score_many(pd.DataFrame([x]))[0]
        gains = {
            f: rules.score_many(pd.DataFrame({**x, f: v})).max() - score for f, v in grid.items()
        }
        reasons = rules.reasons(x, n=9)
        assert all(cost > 0 for _, cost in reasons)
        assert dict.fromkeys(grid, 0) | dict(reasons) == pytest.approx(gains, abs=0.02)
        assert [cost for _, cost in reasons] == sorted(dict(reasons).values(), reverse=True)
        assert table.filter(regex=r"\d$").iloc[number].dropna().tolist() == [
            f for f, _ in reasons[:3]
        ]


def test_among_several_classes_reasons_are_for_the_predicted_one():
    X = pd.DataFrame({"job": ["cook", "nurse", "pilot"] * 200, "other": [1.0, 2.0] * 300})
    (model := Scorecard()).learn_many(X, X.job)
    assert [feature for feature, _ in model.freeze().reasons({"job": "cook", "other": 1.0})] == [
        "job"
    ]


def test_from_a_model_to_a_card_to_reasons(cli, learner, applicants):
    CostSensitive(learner, {"bad": {"good": 5}, "good": {"bad": 1}}).save("m.model")
    applicants.to_csv("new.csv", index=False)
    assert "50 to 1 against bad" in cli(
        "freeze", "m.model", "--output", "c.json", "--scale", "600,50,20"
    )
    card = streamrules.load_rules("c.json")
    out = pd.read_csv(io.StringIO(cli("predict", "c.json", "new.csv", "--reasons", 2, "--explain")))
    assert out["score"].tolist() == card.score_many(applicants).tolist()
    assert (out["prediction"] == "bad").tolist() == (out["P(bad)"] > 1 / 6).tolist()
    first = card.reasons(applicants.iloc[1].to_dict(), 1)[0]
    assert (out["reason_1"][1], out["reason_1_points"][1]) == first
    assert "reason_2" in cli("predict", "m.model", "new.csv", "--reasons", 2)
    assert "three numbers" in cli.refuses(
        "freeze", "m.model", "--output", "c.json", "--scale", "600"
    )
    assert "no longer learns" in cli.refuses("live", "c.json")
