import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from streamrules import DataWarning, InputError
from streamrules.sklearn import CardClassifier
from tests.samples import loans

X, y = loans(3000)


@pytest.mark.parametrize("estimator", [CardClassifier()])
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_in_a_pipeline_a_grid_search_and_cross_validation():
    search = GridSearchCV(CardClassifier(), {"max_rules": [1, 8]}, scoring="roc_auc", cv=2).fit(
        X, y
    )
    assert search.best_params_ == {"max_rules": 8}
    assert len(search.best_estimator_.rules()) <= 8
    pipeline = make_pipeline(SimpleImputer(), CardClassifier())
    assert cross_val_score(pipeline, X[["age", "debt"]], y, scoring="roc_auc", cv=2).min() > 0.6


def test_its_rules_give_its_answers():
    model = CardClassifier().fit(X, y)
    assert model.predict_proba(X) == pytest.approx(
        model.rules().predict_proba_many(X)[model.classes_].to_numpy()
    )
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx((y == "bad").mean(), abs=0.003)


def test_counts_as_weights_equal_the_rows_written_out():
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    rows = X.index.repeat(counts)
    weighted, repeated = (
        CardClassifier().fit(X, y, counts),
        CardClassifier().fit(X.loc[rows], y[rows]),
    )
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X))


def test_other_weights_are_relative():
    weights = np.where(y == "bad", 3e-6, 1e-6)
    share = np.average(CardClassifier().fit(X, y, weights).predict_proba(X)[:, 0], weights=weights)
    assert share == pytest.approx(np.average(y == "bad", weights=weights), abs=0.005)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_monotone_feature_never_turns(direction):
    model = CardClassifier(monotonic_cst={"age": direction}).fit(X, y)
    for x in X[:30].to_dict("records"):
        shares = model.predict_proba(pd.DataFrame({**x, "age": range(100)}))[:, 1]
        assert (direction * np.diff(shares) >= -1e-12).all()
    assert ("age" in model.rules().features()) or direction == -1
    with pytest.raises(InputError, match="names 'agee'"):
        CardClassifier(monotonic_cst={"agee": 1}).fit(X, y)


@pytest.mark.parametrize("condition", [("Age", ">", 50), ("home", "=", "castle")])
def test_a_pinned_rule_that_no_row_meets_is_warned_of(condition):
    with pytest.warns(DataWarning, match=f"the pinned {condition[0]}.* gets no points"):
        CardClassifier(pinned=[[condition]]).fit(*loans(300))


@pytest.mark.parametrize("lines", [None, 10])
def test_a_nominal_column_is_given_by_position_or_by_name(lines):
    X = np.arange(600).reshape(-1, 1) % 6
    model = CardClassifier(nominal_attributes=[0], lines=lines).fit(X, X[:, 0] % 2)
    assert model.rules().features()
    assert not model.rules().numeric_features()
    with pytest.raises(InputError, match="nominal_attributes 'shpo'; did you mean 'shop'"):
        CardClassifier(nominal_attributes=["shpo"]).fit(
            pd.DataFrame({"shop": X[:, 0]}), X[:, 0] % 2
        )


@pytest.mark.parametrize("classes", [["", "a"], ["1", "1.0"], ["a", "A"], ["true", "True", " "]])
def test_classes_are_those_of_scikit_learn(classes):
    X = np.arange(600).reshape(-1, 1) % len(classes)
    model = CardClassifier().fit(X, y := np.array(classes)[X[:, 0]])
    assert model.predict(X).tolist() == y.tolist()
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
    assert model.classes_[model.predict_proba(X).argmax(axis=1)].tolist() == y.tolist()
