"""Periodic holdout and folds against plain loops, and drifts that the caller states."""

import json
import pickle

import numpy as np
import pytest
from river import base, drift, linear_model, naive_bayes

from evaluators import experiment, periodic_holdout, prequential, prequential_folds
from evaluators.reporting import plots
from generators import SEA, Bookings
from streamrules import VFDR, InputError, Watched

STREAM = SEA(thresholds=[9, 15], concept_length=700, seed=1)
ROWS = list(STREAM)
NUMBERED = [({"n": n}, n % 2) for n in range(3000)]


class Notebook(base.Classifier):
    """Notes the rows that it learns, and the copies that are made of it."""

    copies = None

    def __init__(self):
        self.learned = []

    def __deepcopy__(self, _):
        self.copies.append(Notebook())
        return self.copies[-1]

    def learn_one(self, x, y):
        self.learned.append(x["n"])

    def predict_one(self, x):
        return 0


def lessons(scheme, rows=NUMBERED, folds=4, **options):
    """Return how often each fold learned each row."""
    notebook = Notebook()
    notebook.copies = []
    prequential_folds(notebook, rows, folds, scheme, seed=1, **options)
    assert not notebook.learned
    return np.array([np.bincount(c.learned, minlength=len(rows)) for c in notebook.copies])


@pytest.mark.parametrize(("stream", "route"), [(STREAM, "blocks"), (ROWS, "rows")])
@pytest.mark.parametrize(("limit", "warmup", "delay"), [(1400, 0, 0), (1150, 30, 0), (900, 0, 7)])
def test_a_periodic_holdout_is_its_definition(stream, route, limit, warmup, delay):
    model, tests, waiting = VFDR(), {}, {}
    for row, (x, y) in enumerate(ROWS[:limit]):
        period, place = divmod(row - warmup, 300)
        if period >= 0 and place >= 200:
            tests.setdefault(period, []).append(model.predict_one(x) == y)
        else:
            waiting[row + delay] = x, y
        if row in waiting:
            model.learn_one(*waiting.pop(row))
    options = {"limit": limit, "warmup": warmup, "delay": delay, "class_order": [False, True]}
    result = periodic_holdout(learner := VFDR(), stream, 200, 100, **options)
    hits = np.concatenate(list(tests.values()))
    assert (result.route, result.rows, result.accuracy) == (route, len(hits), hits.mean())
    assert result.windows["accuracy"].tolist() == [np.mean(test) for test in tests.values()]
    assert result.windows["mae"].tolist() == pytest.approx(list(1 - result.windows["accuracy"]))
    assert result.windows["row"].tolist() == [min(warmup + 300 * (n + 1), limit) for n in tests]
    assert str(learner.rules()) == str(model.rules())


def test_the_schemes_deal_the_rows_as_the_paper_says():
    cross, split, bootstrap = map(lessons, ("cross", "split", "bootstrap"))
    assert cross.max() == 1 and {*cross.sum(axis=0)} == {3} and {*split.sum(axis=0)} == {1}
    assert split.mean(axis=1) == pytest.approx(0.25, abs=0.03)
    shares = np.bincount(bootstrap.ravel())[:3] / bootstrap.size
    assert shares == pytest.approx(np.exp(-1) * np.array([1, 1, 0.5]), abs=0.02)
    assert abs(np.corrcoef(bootstrap)[0, 1]) < 0.06
    assert (lessons("cross", delay=50) == cross).all()


@pytest.mark.parametrize("scheme", ["cross", "split", "bootstrap"])
def test_each_fold_tests_on_every_row_and_learns_its_own(scheme):
    expected = []
    for repeats in lessons(scheme, NUMBERED[: len(ROWS)], folds=3):
        model, hits = VFDR(), []
        for (x, y), times in zip(ROWS, repeats, strict=True):
            hits.append(model.predict_one(x) == y)
            for _ in range(times):
                model.learn_one(x, y)
        expected.append(hits)
    for stream, route in [(STREAM, "blocks"), (ROWS, "rows")]:
        folds = prequential_folds(VFDR(), stream, 3, scheme, seed=1, window=700)
        assert folds.table()["accuracy"].tolist() == np.mean(expected, axis=1).tolist()
        assert (folds.route, folds.accuracy) == (route, pytest.approx(np.mean(expected)))
        by_window = np.reshape(expected, (3, 2, 700)).mean(axis=(0, 2))
        assert folds.windows["accuracy"].tolist() == pytest.approx(by_window)


def test_folds_print_plot_and_pickle():
    folds = pickle.loads(pickle.dumps(prequential_folds(VFDR(), STREAM, 2, seed=1, window=100)))
    assert f"{folds.accuracy:.4f}" in repr(folds).split("(mean)")[1]
    curve = folds.plot(ax=plots.blank_axes()).lines[0]
    assert list(curve.get_ydata()) == folds.windows["accuracy"].tolist()
    assert folds.recovery["drift"].tolist() == [700]


def test_regressors_and_logs_are_taken_too():
    rows = [({"a": n % 3}, 2.0 * (n % 3)) for n in range(600)]
    assert periodic_holdout(linear_model.LinearRegression(), rows, 250, 50).r2 > 0.9
    assert prequential_folds(linear_model.LinearRegression(), rows, 2, seed=1).r2 > 0.5
    log = Bookings(length=2000, seed=1)
    assert periodic_holdout(VFDR(), log, 400, 100).rows == 400
    assert len(prequential_folds(VFDR(), log, 2, window="7d").windows["time"]) > 1


def test_mistakes_are_refused():
    with pytest.raises(InputError, match="first test comes after 2,000"):
        periodic_holdout(VFDR(), STREAM, every=2000)
    with pytest.raises(InputError, match="set every and size"):
        periodic_holdout(VFDR(), STREAM, window=10)
    with pytest.raises(InputError, match="bootstrap"):
        prequential_folds(VFDR(), STREAM, scheme="bootstrapped")
    with pytest.raises(InputError, match="drifts"):
        prequential(VFDR(), ROWS, drifts=[0.5])


@pytest.mark.parametrize(
    "evaluator",
    [
        {"name": "periodic_holdout", "every": 100, "size": 100},
        {"name": "prequential_folds", "folds": 2, "window": 200},
    ],
)
def test_a_study_names_them_and_keeps_their_curves(evaluator):
    stream = {"name": "sea:thresholds=[9]", "limit": 1000, "delay": 1, "drifts": [600]}
    plan = {"evaluator": evaluator, "learners": {"v": "vfdr"}, "streams": {"s": stream}}
    study = experiment(plan)
    assert study.table("accuracy").iloc[0, 0] > 0.8
    assert study.curves["row"].tolist() == [200, 400, 600, 800, 1000]
    assert study.table("drop").iloc[0, 0] >= 0


def test_drifts_can_be_stated_for_any_stream(cli):
    def run(stream, **options):
        learner = Watched(naive_bayes.GaussianNB(), drift.ADWIN())
        return prequential(learner, stream, window=100, **options)

    stated, known = run(ROWS, drifts=[9999, 700]), run(STREAM)
    assert stated.drifts == (700,) and stated.recovery.equals(known.recovery)
    assert run(STREAM, drifts=[]).false_alarms == len(known.alarms) > 0
    printed = cli("run", "river:Phishing", "--learner", "vfdr", "--drifts", "500", "--json")
    assert json.loads(printed)["learners"][0]["recovery"][0]["drift"] == 500
