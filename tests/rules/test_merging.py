"""Neighbouring rules are joined, and no prediction changes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evaluators import prequential
from generators import SEA
from streamrules import CREA, IDRA, CostSensitive
from streamrules.rules import (
    Condition,
    Distribution,
    Operator,
    Rule,
    RuleSet,
)
from tests.samples import as_frame, messy_rows, trained


@given(st.sampled_from([CREA, IDRA]), st.integers(0, 1000), st.integers(2, 5), st.booleans())
def test_merging_changes_no_prediction(learner, seed, bins, priced):
    model = trained(learner(warmup=120, bins=bins), messy_rows(300, seed=seed))
    costs = {a: {b: 1 + 3 * (a == "big") for b in model.classes if b != a} for a in model.classes}
    rules = (CostSensitive(model, costs) if priced else model).rules()
    X, _ = as_frame(messy_rows(300, seed=seed + 1))
    X = X.mask(np.random.default_rng(seed).random(X.shape) < 0.1)
    X.loc[::9, "colour"] = "never seen"
    assert rules.merged().predict_many(X).tolist() == rules.predict_many(X).tolist()
    assert len(rules.merged()) <= len(rules) == model.n_rules


def test_idra_prints_under_a_quarter_of_its_rules(cli):
    prequential(model := IDRA(), SEA(noise=0.1, seed=1))
    assert 0 < str(model.rules()).count("IF ") <= model.n_rules / 4
    assert "streamrules rules m.model" in cli(
        "run", "sea", "--learner", "idra", "--save", "m.model"
    )


def test_rules_that_overlap_are_left_as_they_are():
    def rule(cut, share):
        return Rule((Condition("a", Operator.ABOVE, cut),), Distribution((share, 1 - share)), 0.5)

    rules = RuleSet(
        (rule(2.0, 0.9), rule(1.0, 0.1), rule(0.0, 0.9)),
        Rule((), Distribution((0.9, 0.1))),
        ("x", "y"),
    )
    assert rules.merged() is rules
