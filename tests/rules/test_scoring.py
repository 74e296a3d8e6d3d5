"""A rule set's answers for a whole table."""

import warnings

import pandas as pd
import pytest

from streamrules import InputError, Scorecard
from tests.samples import EAGER_LEARNERS, as_frame, messy_rows, trained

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


def test_a_table_without_a_feature_is_refused(card, applicants):
    with pytest.raises(InputError, match="no column 'home'"):
        card.predict_many(applicants.drop(columns="home"))
    with pytest.raises(InputError, match="no column is a feature"):
        card.predict_many(applicants.to_numpy())


@pytest.mark.parametrize("frozen", [False, True])
def test_words_for_a_boolean_are_not_misread_in_silence(frozen):
    table = pd.DataFrame({"vip": [True, False, False] * 100})
    (model := Scorecard()).learn_many(table, table["vip"].map({True: "a", False: "b"}))
    model = model.freeze() if frozen else model
    with warnings.catch_warnings(action="error"):
        model.predict_many(pd.DataFrame({"vip": ["true", "0", "", None]}))
    with pytest.raises(InputError, match=r"'vip' was learned as true or false, not '[tf]'"):
        model.predict_many(pd.DataFrame({"vip": ["t", "f"]}))


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("typed", ["l'eau ", "L'eau", "l\N{RIGHT SINGLE QUOTATION MARK}eau"])
def test_a_category_that_is_nearly_a_known_one_is_that_one(frozen, typed):
    table = pd.DataFrame({"drink": ["l'eau", "tea", "tea"] * 100})
    (model := Scorecard()).learn_many(table, table["drink"] == "tea")
    model = model.freeze() if frozen else model
    assert list(model.predict_many(pd.DataFrame({"drink": ["tea", typed]}))) == [True, False]
