"""Rules and rule sets as data."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest

from evaluators import prequential
from generators import SEA
from streamrules import IDRA, VFDR, InputError
from streamrules.rules import (
    Condition,
    Distribution,
    Operator,
    Rule,
    RuleSet,
)
from tests.samples import messy_rows, trained


def test_a_range_is_one_phrase_and_thresholds_are_exact():
    conditions = (
        Condition("pay", Operator.ABOVE, 0.1 + 0.2),
        Condition("job", Operator.EQUALS, "a\nb"),
        Condition("pay", Operator.AT_MOST, 1500.0),
        Condition("age", Operator.MISSING),
    )
    assert str(Rule(conditions, Distribution((1.0,)))) == (
        r"IF 0.30000000000000004 < pay <= 1500 AND job = 'a\nb' AND age is missing"
    )


@pytest.mark.parametrize("x", [{}, {"a": None}, {"a": np.nan}, {"a": pd.NA}])
def test_a_missing_value_fails_every_test_but_one(x):
    assert [op for op in Operator if Condition("a", op, 1).holds(x)] == [Operator.MISSING]


def test_table_and_shortened_text():
    rule = Rule((Condition("a", Operator.EQUALS, True),), Distribution((0.75, 0.25)), 0.5)
    rules = RuleSet((rule, rule), Rule((), Distribution((0.5, 0.5))), ("yes", "no"))
    assert rules.to_frame().iloc[0].to_dict() == {
        "rule": "IF a = True",
        "support": 0.5,
        "prediction": "yes",
        "P(no)": 0.25,
        "P(yes)": 0.75,
    }
    assert rules.to_text(1).splitlines()[1:] == ["... and 1 more", "OTHERWISE yes 50%, no 50%"]
    assert rules.predict_one({}) == "yes"


def test_changes_between_rule_sets():
    def rule_set(**shares):
        rules = [
            Rule((Condition(n, Operator.MISSING),), Distribution((p, 1 - p)))
            for n, p in shares.items()
        ]
        return RuleSet(tuple(rules), classes=("yes", "no"))

    changes = rule_set(b=0.1, c=0.8, d=0.9).changes_since(rule_set(a=0.9, b=0.9, c=0.9))
    assert changes.iloc[:, :4].to_numpy().tolist() == [
        ["went", "IF a is missing", "yes", None],
        ["changed", "IF b is missing", "yes", "no"],
        ["came", "IF d is missing", None, "yes"],
    ]


def test_the_json_keeps_its_keys():
    rule = Rule((Condition("age", Operator.ABOVE, 60.0),), Distribution((0.2, 0.8)), 0.1)
    document = json.loads(RuleSet((rule,), rule, ("no", "yes")).to_json())
    line = {
        "text": "IF age > 60",
        "conditions": [{"feature": "age", "operator": ">", "value": 60.0}],
        "outcome": {"type": "Distribution", "probabilities": [0.2, 0.8]},
        "support": 0.1,
    }
    assert document == {
        "format": "streamrules rules",
        "version": 1,
        "rules": [line],
        "fallback": line,
        "classes": ["no", "yes"],
        "combination": {"type": "FirstHit"},
        "costs": None,
        "numeric": [],
        "population": None,
    }


def test_only_a_card_has_points():
    rules = trained(IDRA(warmup=20), messy_rows(50)).rules()
    for use in (rules.by_feature, rules.scaled, lambda: rules.reasons({})):
        with pytest.raises(InputError, match="needs a card of points"):
            use()


def test_vfdr_shows_its_widest_rules_first():
    prequential(model := VFDR(), SEA(noise=0.1, seed=1))
    shown = [float(share) for share in re.findall(r"support ([\d.]+)%", model.rules().to_text(3))]
    assert shown == sorted(shown, reverse=True)
    assert math.isclose(shown[0], 100 * max(rule.support for rule in model.rules()), abs_tol=0.06)
