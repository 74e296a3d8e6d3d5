"""Rules that a user pins to a card stay on it."""

import pickle

import pandas as pd
import pytest

import streamrules
from streamrules import InputError, Scorecard
from streamrules.rules import Condition, Operator
from tests.samples import loans, trained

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
    for restored in (streamrules.load(tmp_path / "m.model"), pickle.loads(pickle.dumps(model))):
        assert (restored.pinned, restored.rules()) == (PINNED, model.rules())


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
