"""Every learner and baseline works on ranges, by whichever route they reach it."""

import math
import pickle
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from river import compose, ensemble, evaluate, metrics, multiclass, preprocessing, tree

import streamrules
from evaluators import prequential
from generators import SEA, Discretized, Monotone
from streamrules import (
    CREA,
    IDRA,
    VFDR,
    BatchLearner,
    Discretizer,
    OnePage,
    Scorecard,
    ScorecardRegressor,
    rules_of,
)
from streamrules.monotone import EHSMC, MID, OLM, OSDL, MonotoneKNN
from tests.samples import as_frame

WARMUP = 300
STREAM = Monotone(n_features=3, n_classes=3, n_concepts=1, concept_length=1500, seed=1)
LEARNERS = {
    "IDRA": IDRA(warmup=WARMUP, check_every=200),
    "CREA": CREA(warmup=WARMUP),
    "VFDR": VFDR(grace_period=50),
    "Scorecard": Scorecard(),
    "monotone Scorecard": Scorecard(class_order=[0, 1, 2], monotonic_cst=1),
    "OLM": BatchLearner(OLM(), warmup=WARMUP),
    "OSDL": BatchLearner(OSDL(), warmup=WARMUP),
    "kNN": BatchLearner(MonotoneKNN(), warmup=WARMUP),
    "MID": BatchLearner(MID(), warmup=WARMUP),
    "EHSMC": BatchLearner(EHSMC(evaluations=1000, random_state=0), warmup=WARMUP),
}
BINS = {"bins": 4, "warmup": WARMUP}


def by_our_evaluator(model, stream):
    predictions = []

    def note(_rows, answers):
        predictions.extend(*(each.predictions for each in answers.values()))

    prequential(model, stream, on_answers=note)
    return predictions


def by_river(model, stream):
    steps = evaluate.iter_progressive_val_score(
        stream, model, metrics.Accuracy(), yield_predictions=True
    )
    return [step["Prediction"] for step in steps]


@pytest.mark.parametrize("name", LEARNERS)
def test_the_routes_agree_and_nothing_falls_to_chance(name):
    learner, truth = LEARNERS[name], np.array([y for _, y in STREAM])
    settings = {
        "raw": (learner, STREAM),
        "discretised": (learner, Discretized(STREAM, **BINS)),
        "pipeline": (Discretizer(**BINS) | learner, STREAM),
    }
    answers = {}
    for setting, (model, stream) in settings.items():
        answers[setting] = by_river(model.clone(), stream)
        assert by_our_evaluator(model.clone(), stream) == answers[setting]
        assert by_our_evaluator(model.clone(), list(stream)) == answers[setting]
        assert None not in answers[setting][1:]
        assert (answers[setting] == truth)[WARMUP:].mean() > 0.5  # Chance is a third.
    assert answers["pipeline"][WARMUP:] == answers["discretised"][WARMUP:]


@pytest.mark.parametrize("name", ["monotone Scorecard", "OLM", "OSDL"])
@pytest.mark.parametrize("as_text", [False, True])
def test_ranges_keep_their_order(name, as_text):
    # As text, "(10, 20]" would come before "(2, 10]".
    rows = [({n: 100 * v for n, v in x.items()}, y) for x, y in STREAM]
    rows = list(Discretized(rows, bins=20))
    if as_text:
        rows = [({n: str(v) for n, v in x.items()}, y) for x, y in rows]
    model = LEARNERS[name].clone()
    result = prequential(model, rows, warmup=WARMUP, class_order=[0, 1, 2])
    assert result.accuracy > 0.7
    frozen = rules_of(model) or model
    ladder = sorted({x["x1"] for x, _ in rows}, key=lambda text: float(text[1:].split(",")[0]))
    for x, _ in rows[:20]:
        grades = [frozen.predict_one(x | {"x1": cell}) for cell in ladder]
        assert grades == sorted(grades)


def test_the_nmi_of_ranges_is_that_of_their_ranks():
    rows = list(Discretized(Monotone(mislabel=0.2, seed=1).take(900), bins=5))
    ranks = [({n: cell.low for n, cell in x.items()}, y) for x, y in rows]
    ranks = [({n: max(low, -1) for n, low in x.items()}, y) for x, y in ranks]

    class Echo(streamrules.VFDR):
        def predict_one(self, x):
            return self.labels.pop(0)

    def nmi(stream):
        model = Echo()
        model.labels = [y for _, y in stream]
        return prequential(model, stream, class_order=range(4)).nmi

    assert nmi(rows) == nmi(ranks) > 0


@pytest.mark.parametrize(
    "around",
    [
        lambda learner: compose.Pipeline(Discretizer(), learner),
        lambda learner: compose.Select("x1", "x2", "x3") | Discretizer() | learner,
        lambda learner: Discretizer() | compose.Renamer({"x1": "a"}) | learner,
        lambda learner: Discretizer() | ensemble.BaggingClassifier(learner, 3, seed=1),
        lambda learner: Discretizer() | multiclass.OneVsRestClassifier(learner),
        lambda learner: Discretizer(warmup=900) | learner,
    ],
)
@pytest.mark.filterwarnings("error::streamrules.DataWarning")
def test_no_warm_up_is_spent_on_rows_without_ranges(around):
    stream = SEA(noise=0.1, seed=1).take(3000)
    bare, behind = (prequential(m, stream, warmup=900) for m in (CREA(), around(CREA())))
    assert behind.accuracy > bare.accuracy - 0.02 > 0.85


@pytest.mark.parametrize(
    "later",
    [
        preprocessing.OneHotEncoder() | CREA(),
        tree.HoeffdingTreeClassifier(nominal_attributes=["x1", "x2", "x3"]),
        tree.HoeffdingTreeClassifier(),
    ],
)
def test_rivers_steps_lose_no_rows_either(later):
    rows = list(SEA(noise=0.1, seed=1).take(1500))
    model = Discretizer() | later.clone()
    answers = by_river(model, rows[:300])
    answers += by_our_evaluator(pickle.loads(pickle.dumps(model)), rows[300:])
    assert None not in answers[1:]
    assert answers[600:] == by_river(later.clone(), Discretized(rows))[600:]


def test_a_model_of_ranges_refuses_a_raw_number():
    prequential(model := IDRA(warmup=50), Discretized(STREAM.take(99), bins=3))
    X, y = as_frame(list(STREAM.take(5)))
    for use in (
        model.predict_many,
        lambda X: model.learn_many(X, y),
        lambda X: model.predict_one(dict(X.iloc[0])),
    ):
        with pytest.raises(streamrules.InputError, match="learned as ranges"):
            use(X)


def test_a_table_or_a_file_can_be_discretised(tmp_path):
    X, y = as_frame(rows := list(STREAM.take(50)))
    X.assign(y=y).to_csv(path := tmp_path / "rows.csv", index=False)
    for source in (X.assign(y=y), path, str(path)):
        assert list(Discretized(source)) == list(Discretized(rows))


def test_small_tables_end_the_warm_up_as_rows_do():
    rows = list(SEA(seed=1).take(1000))
    by_tables, by_rows = Discretizer() | IDRA(), Discretizer() | IDRA()
    for start in range(0, 1000, 100):
        by_tables.learn_many(*as_frame(rows[start : start + 100]))
    for x, y in rows:
        by_rows.learn_one(x, y)
    assert rules_of(by_tables) == rules_of(by_rows)
    assert len(rules_of(by_rows)) > 20


@pytest.mark.parametrize("learner", [CREA(warmup=50), OnePage(warmup=50), ScorecardRegressor()])
def test_a_model_that_is_saved_while_it_waits_for_edges_goes_on(learner, tmp_path):
    is_numeric = isinstance(learner, ScorecardRegressor)
    rows = [(x, x["x1"] if is_numeric else y) for x, y in SEA(seed=1).take(200)]
    models = [Discretizer(bins=3, warmup=60) | learner.clone()]
    for number, (x, y) in enumerate(rows):
        if number == 55:
            streamrules.save(models[0], tmp_path / "model")
            models += [streamrules.load(tmp_path / "model"), pickle.loads(pickle.dumps(models[0]))]
        for model in models:
            model.learn_one(x, y)
    prequential(direct := learner.clone(), list(Discretized(rows, bins=3, warmup=60)))
    assert [rules_of(model) for model in models] == [direct.rules()] * 3


def test_a_trained_learner_keeps_its_past_behind_a_new_discretizer():
    model = VFDR()
    for _ in range(100):
        model.learn_one({"job": "cook"}, "old")
    pipeline = Discretizer(warmup=10) | model
    for age in range(25):
        pipeline.learn_one({"age": age}, "new")
    assert model.predict_proba_one({}) == pytest.approx({"old": 0.8, "new": 0.2})


@pytest.mark.parametrize("estimator", [OLM(), MID(), EHSMC(evaluations=500, random_state=0)])
@pytest.mark.parametrize("discretised", [False, True])
def test_a_baselines_rules_are_in_own_units_and_answer_as_it_does(estimator, discretised, tmp_path):
    random, rows = np.random.default_rng(0), []
    for x, y in STREAM.take(700):
        x = {"income": 1e5 * x["x1"], "age": 80 * x["x2"], "job": "ab"[int(x["x3"] > 0.5)]}
        rows.append(({n: v for n, v in x.items() if random.random() > 0.05}, "lmh"[y]))
    rows[-1][0]["job"] = "unseen"
    stream = list(Discretized(rows, bins=14, warmup=WARMUP)) if discretised else rows
    model = BatchLearner(estimator, warmup=WARMUP)
    result = prequential(model, stream, class_order=["l", "m", "h"], history=True, window=100)
    result.report(tmp_path / "report.html")
    rules = rules_of(model)
    assert result.rules == len(rules) > 2
    assert max(c.value for rule in rules for c in rule.conditions if c.feature == "income") > 1e4
    assert "income" in (tmp_path / "report.html").read_text()

    rules.save(tmp_path / "rules.json")
    expected = [model.predict_one(x) for x, _ in stream]
    for source in (rows, stream):
        assert [rules.predict_one(x) for x, _ in source] == expected
    X = pd.DataFrame(x for x, _ in rows)
    assert streamrules.load_rules(tmp_path / "rules.json").predict_many(X).tolist() == expected
    if not isinstance(estimator, EHSMC):
        with closing(sqlite3.connect(":memory:")) as database:
            X.to_sql("t", database)
            assert pd.read_sql(rules.to_sql("t"), database)["prediction"].tolist() == expected


def test_neighbouring_ranges_are_printed_as_one():
    rows = list(Discretized(STREAM, bins=5))
    prequential(model := IDRA(warmup=WARMUP), rows)
    assert "< x1 <= " in str(model.rules())
    merged, X = model.rules().merged(), as_frame(rows)[0]
    assert merged.predict_many(X).tolist() == model.predict_many(X).tolist()


def test_a_baseline_without_rules_has_none():
    prequential(model := BatchLearner(OSDL(), warmup=50), STREAM.take(100))
    assert rules_of(model) is None


def test_an_estimator_orders_a_table_of_ranges():
    X, y = as_frame(list(Discretized(STREAM, bins=12)))
    model = OSDL().fit(X[:100], y[:100])
    assert model.monotonic_cst_.tolist() == [1, 1, 1]
    assert model.score(X, y) > 0.7


def test_a_discretised_stream_keeps_what_is_known_and_ignores_the_labels():
    source = Monotone(concept_length=400, transition=50, seed=1)
    stream = Discretized(source, bins=3)
    assert (stream.drifts, stream.drift_widths) == (source.drifts, source.drift_widths)
    assert stream.class_order == source.class_order
    rows = list(stream)
    assert rows == list(stream) == list(pickle.loads(pickle.dumps(stream)))
    for (x, y), (raw, label) in zip(rows, source, strict=True):
        assert y == label
        assert all(x[name].low < raw[name] <= x[name].high for name in raw)
    unlabelled = Discretized(iter([(x, None) for x, _ in source]), bins=3)
    assert [x for x, _ in unlabelled] == [x for x, _ in rows]


def test_given_edges_need_no_warm_up():
    discretizer = Discretizer(edges={"a": [-math.inf, 2, 10]}, bins=2, warmup=2)
    cells = [discretizer.transform_one({"a": value})["a"] for value in (11, 2.5, 2)]
    assert cells == ["(10, inf)", "(2, 10]", "(-inf, 2]"]
    assert sorted(cells) == cells[::-1]
    for value in (4.5, 5.5):
        discretizer.learn_one({"a": value, "b": value})
    assert discretizer.edges_ == {"a": [2, 10], "b": [5]}
    with pytest.raises(streamrules.InputError, match="rising"):
        Discretizer(edges={"a": [3, 1]})
    with pytest.raises(streamrules.InputError, match="x1"):
        list(Discretized(STREAM, edges={"X1": [0.5]}))
