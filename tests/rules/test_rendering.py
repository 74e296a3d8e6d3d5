import numpy as np
import pandas as pd
import pytest

from streamrules.rules import Condition, Distribution, Operator, Rule, RuleSet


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
