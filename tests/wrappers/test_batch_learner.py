import json
import math

import numpy as np
import pandas as pd
import pytest
from river import checks
from sklearn.tree import DecisionTreeClassifier

from evaluators import compare, prequential
from generators import SEA, Monotone
from streamrules import BatchLearner, Boosting, Scorecard, read
from streamrules.monotone import OSDL
from tests.references.monotone import nmi
from tests.samples import as_frame, messy_rows


def test_river_checks():
    (params,) = BatchLearner._unit_test_params()
    checks.check_estimator(BatchLearner(**params))


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(random_state=0), OSDL(class_order=["small", "blue", "big"])],
)
def test_blocks_equal_rows(estimator, delay):
    rows, model = messy_rows(300), BatchLearner(estimator, warmup=40, refit_every=70, history=90)
    X, y = as_frame(rows)
    results = [
        prequential(model.clone(), s, delay=delay, window=50) for s in (rows, read(X.assign(y=y)))
    ]
    pd.testing.assert_frame_equal(*(r.windows.drop(columns="seconds") for r in results))
    assert results[1].route == "blocks"
    assert results[1].kappa > 0.1


def test_offline_learners_decay_where_stream_learners_recover():
    learners = {
        "once": BatchLearner(OSDL()),
        "refitted": BatchLearner(OSDL(), refit_every=1000),
        "card": Scorecard(monotonic_cst=1),
    }
    results = compare(learners, Monotone(n_concepts=2, concept_length=4000, seed=1))
    once, refitted, card = (result.windows["mae"] for result in results.values())
    assert once.iloc[-1] > 2 * once[3]
    assert refitted.iloc[-1] < 1.5 * refitted[3]
    assert card.iloc[-1] < once[3]
    assert results["once"].windows["nmi"][1:].max() == 0


def test_mae_and_nmi_of_a_window():
    rows = list(Monotone(mislabel=0.3, seed=1).take(900))
    model = BatchLearner(DecisionTreeClassifier(random_state=0))
    result = prequential(model, rows, window=300, class_order=range(4))
    X, y = as_frame(rows[600:])
    predicted = model.predict_many(X).to_numpy()
    assert result.windows["mae"][2] == pytest.approx(np.abs(predicted - y).mean())
    assert result.windows["nmi"][2] == pytest.approx(nmi(X.to_numpy(), predicted))


def test_the_generator_is_monotone_but_for_its_wrong_labels():
    (X, y), (noisy_X, noisy_y) = (
        as_frame(list(Monotone(n_concepts=1, concept_length=800, mislabel=share, seed=2)))
        for share in (0, 0.1)
    )
    assert nmi(X.to_numpy(), y.to_numpy()) == 0
    assert X.equals(noisy_X)
    assert (y - noisy_y).abs().value_counts().to_dict() == {0: 720, 1: 80}


def test_all_five_have_names(cli):
    names = ["olm", "osdl", "knn", "mid", "ehsmc:evaluations=500"]
    printed = cli("run", "sea:seed=1", "--limit=3000", "--json", *(f"--learner={n}" for n in names))
    assert min(learner["accuracy"] for learner in json.loads(printed)["learners"]) > 0.75


def test_a_constrained_feature_may_be_missing_from_a_whole_fit():
    model = BatchLearner(OSDL(monotonic_cst={"a": 1, "b": 1}), warmup=10)
    for t in range(10):
        model.learn_one({"a": t, "b": None}, int(t > 4))
    assert model.predict_one({"a": 9, "b": 1}) == 1


def test_directions_that_a_learner_finds_itself_give_no_nmi():
    rows = [({"a": t % 9}, int(t % 9 < 4)) for t in range(90)]
    unstated, stated = (
        prequential(
            BatchLearner(OSDL(monotonic_cst=way, class_order=[0, 1]), warmup=9), rows, warmup=9
        )
        for way in ("auto", -1)
    )
    assert math.isnan(unstated.nmi)
    assert (stated.nmi, stated.mae) == (0, unstated.mae)


def test_boosting_gets_blocks_even_from_a_stream_of_rows():
    stream = SEA(concept_length=150, seed=1)
    of_rows, of_blocks = (prequential(Boosting(), rows, delay=7) for rows in (list(stream), stream))
    assert of_rows.route == "blocks"
    # The two streams are cut into different batches, so the sums round differently.
    assert of_rows.log_loss == pytest.approx(of_blocks.log_loss, rel=1e-12)
