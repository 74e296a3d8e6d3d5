"""Whole points, reasons, pinned rules, and scoring a table."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import streamrules
from streamrules import CostSensitive, DataWarning, InputError, Scorecard
from streamrules.rules import Condition, Operator
from tests.samples import EAGER_LEARNERS, as_frame, loans, messy_rows, trained

ORDERED = {"ordered": lambda: Scorecard(class_order=["small", "blue", "big"])}


@pytest.mark.parametrize("name", [*EAGER_LEARNERS, *ORDERED])
def test_a_table_gets_the_answers_of_the_model(name):
    model = trained({**EAGER_LEARNERS, **ORDERED}[name](), messy_rows(600))
    X = as_frame(messy_rows(200, seed=1))[0].set_axis(range(5, 205))
    rules = model.rules()
    pd.testing.assert_frame_equal(rules.predict_proba_many(X), model.predict_proba_many(X))
    assert rules.predict_many(X).to_dict() == {
        i: rules.predict_one(x) for i, x in X.to_dict("index").items()
    }


def test_a_table_without_a_feature_is_warned_of(card, applicants):
    with pytest.warns(DataWarning, match="no column 'home'"):
        card.predict_many(applicants.drop(columns="home"))
    with pytest.raises(InputError, match="no column is a feature"):
        card.predict_many(applicants.to_numpy())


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


def test_whole_points_need_two_classes():
    with pytest.raises(InputError, match="this card has 3"):
        trained(Scorecard(), messy_rows(200)).freeze().scaled()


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
        own = rules.score_many(pd.DataFrame([x]))[0]
        gains = {
            f: rules.score_many(pd.DataFrame({**x, f: v})).max() - own for f, v in grid.items()
        }
        found = rules.reasons(x, n=9)
        assert all(cost > 0 for _, cost in found)
        assert dict.fromkeys(grid, 0) | dict(found) == pytest.approx(gains, abs=0.02)
        assert [cost for _, cost in found] == sorted(dict(found).values(), reverse=True)
        assert table.filter(regex=r"\d$").iloc[number].dropna().tolist() == [
            f for f, _ in found[:3]
        ]


def test_among_several_classes_reasons_are_for_the_predicted_one():
    X = pd.DataFrame({"job": ["cook", "nurse", "pilot"] * 200, "other": [1.0, 2.0] * 300})
    (model := Scorecard()).learn_many(X, X.job)
    assert [feature for feature, _ in model.freeze().reasons({"job": "cook", "other": 1.0})] == [
        "job"
    ]


PINNED = [
    [Condition("noise", Operator.ABOVE, 0.3)],
    [Condition("job", Operator.EQUALS, "cook"), Condition("age", Operator.AT_LEAST, 18)],
    [Condition("job", Operator.EQUALS, "monk")],
]


def test_pinned_rules_stay_and_get_learned_points(tmp_path):
    (X, y), model = loans(), Scorecard(pinned=PINNED, max_rules=7)
    for start in range(0, len(X), 500):
        model.learn_many(X[start : start + 500], y[start : start + 500])
        assert set(map(tuple, PINNED)) <= {rule.conditions for rule in model.rules()}
        assert model.n_rules == len(model.rules()) <= 7
    points = {rule.conditions: rule.outcome.points[0] for rule in model.freeze()}
    assert [points[tuple(rule)] for rule in PINNED] == pytest.approx([0, -0.7, 0], abs=0.3)
    pd.testing.assert_frame_equal(model.rules().predict_proba_many(X), model.predict_proba_many(X))
    model.save(tmp_path / "m.model")
    for twin in (streamrules.load(tmp_path / "m.model"), pickle.loads(pickle.dumps(model))):
        assert (twin.pinned, twin.rules()) == (PINNED, model.rules())


def test_a_pinned_category_that_comes_late_is_the_same_by_rows_and_by_blocks():
    X, y = loans(900)
    X.loc[700:, "job"] = "monk"
    (by_block := Scorecard(pinned=PINNED)).learn_many(X, y)
    assert (
        trained(Scorecard(pinned=PINNED), zip(X.to_dict("records"), y, strict=True)).rules()
        == by_block.rules()
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pinned": PINNED[0]}, "list of rules"),
        ({"pinned": [[["age", "<", 3]]]}, "one of '<='"),
        ({"pinned": [[["age", ">", "old"]]]}, "needs a finite number"),
        ({"pinned": PINNED, "max_rules": 2}, "max_rules is 2"),
        ({"pinned": [[["job", ">", 1]]]}, "it is a category"),
        (
            {"pinned": [[["age", "=", 30]]], "monotonic_cst": {"age": 1}},
            "would break monotonic_cst",
        ),
    ],
)
def test_a_pin_that_cannot_hold_is_refused(settings, words):
    with pytest.raises(InputError, match=words):
        Scorecard(**settings).learn_many(*loans(50))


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


def test_a_card_of_a_stream_that_has_drifted_says_so():
    x = np.random.default_rng(0).random(30_000)
    (model := Scorecard()).learn_many(
        pd.DataFrame({"x": x}), (x > 0.5) == (np.arange(len(x)) < 15_000)
    )
    with pytest.warns(DataWarning, match="the stream has drifted"):
        model.freeze()


@pytest.mark.parametrize("frozen", [False, True])
def test_words_for_a_boolean_are_not_misread_in_silence(frozen):
    table = pd.DataFrame({"vip": [True, False, False] * 100})
    (model := Scorecard()).learn_many(table, table["vip"].map({True: "a", False: "b"}))
    model = model.freeze() if frozen else model
    with warnings.catch_warnings(action="error"):
        model.predict_many(pd.DataFrame({"vip": ["true", "0", "", None]}))
    with pytest.warns(DataWarning, match="'vip' got '[tf]', which is not taken for a boolean"):
        model.predict_many(pd.DataFrame({"vip": ["t", "f"]}))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("typed", ["l'eau ", "L'eau", "l\N{RIGHT SINGLE QUOTATION MARK}eau"])
def test_a_category_that_is_nearly_a_known_one_is_warned_of(frozen, typed):
    table = pd.DataFrame({"drink": ["l'eau", "tea", "tea"] * 100})
    (model := Scorecard()).learn_many(table, table["drink"] == "tea")
    model = model.freeze() if frozen else model
    with pytest.warns(DataWarning, match="not taken for the .l'eau. that it knows"):
        model.predict_many(pd.DataFrame({"drink": ["tea", typed]}))
