import pytest

from streamrules import Scorecard
from tests.samples import loans


@pytest.fixture(scope="session")
def learner():
    (model := Scorecard()).learn_many(*loans())
    return model


@pytest.fixture(scope="session")
def card(learner):
    return learner.freeze()


@pytest.fixture(scope="session")
def applicants():
    """New rows, with unseen and missing values, and some exactly at round numbers."""
    X, _ = loans(300, seed=1)
    X.loc[::11, "job"], X.loc[::13, "home"], X.loc[::7, "debt"] = "monk", None, 2.0
    return X.assign(age=X.age.mask(X.index % 17 == 0))
