"""Whatever befalls an update, the model holds a whole number of rows and goes on working."""

import collections
import copy
import pickle
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

import streamrules
from streamrules import CREA, IDRA, VFDR, BatchLearner, CostSensitive, Discretizer, Scorecard
from streamrules.learners.vfdr import vfdr
from tests.samples import EAGER_LEARNERS, answers_by_row, as_frame, fingerprint, messy_rows, trained

SOURCE = str(Path(streamrules.__file__).parent)
ROWS = messy_rows(120)
COSTS = {"big": {"small": 5, "big": 0}, "small": {"big": 1}, "blue": {"small": 1, "big": 2}}
MODELS = {
    "crea": lambda: CREA(warmup=30, bins=3),
    "idra": lambda: IDRA(warmup=15, check_every=9, bins=3, max_rules=8, fading=0.9),
    "restarting": lambda: IDRA(warmup=8, check_every=3, restart_after=1, window=6, select="all"),
    "vfdr": lambda: VFDR(grace_period=8, tie_threshold=9, adaptive=True),
    "scorecard": lambda: Scorecard(max_rules=2),
    "ordered": lambda: Scorecard(class_order=["small", "blue", "big"], monotonic_cst={"size": 1}),
    "costs": lambda: CostSensitive(IDRA(warmup=15), COSTS),
}
READERS = (
    *("arguments.py", "arrays.py", "block.py", "bundle.py", "errors.py", "fitting.py"),
    *("induction.py", "inspection.py", "keys.py", "meaning.py", "selection.py", "shortlist.py"),
    *("float32.py", "tables.py", "__init__.py", "vectors.py", "names.py", "numerals.py"),
    *("alarms.py", "overrides.py", "ranges.py", "recipe.py", "routes.py", "values.py"),
)


def interrupted(action, model, point=None):
    """Raise KeyboardInterrupt at one point of our own code. Return the points that were passed.

    A point is a line, and which time it is run; the first, second and twentieth count.
    """
    visits, points = collections.Counter(), []
    watched = SOURCE if point is None else point[0][0]

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(watched):
            return None
        if event == "line":
            line = frame.f_code.co_filename, frame.f_lineno
            visits[line] += 1
            if (line, visits[line]) == point:
                raise KeyboardInterrupt
            if visits[line] in (1, 2, 20):
                points.append((line, visits[line]))
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action(model)
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(previous)
    return points


def some_of(points):
    """Leave out the modules that change no model. Their callers' lines are still tried."""
    return [(line, visit) for line, visit in points if not line[0].endswith(READERS)]


def teacher(route, rows):
    X, y = as_frame(rows)
    return (lambda m: m.learn_many(X, y)) if route == "blocks" else (lambda m: trained(m, rows))


@pytest.mark.slow
@pytest.mark.parametrize("route", ["blocks", "rows"])
@pytest.mark.parametrize("name", MODELS)
def test_an_exception_at_any_step_leaves_whole_rows(name, route):
    make, rows = MODELS[name], ROWS[:64]
    model, prefixes = make(), set()
    for x, y in ROWS[:65]:
        prefixes.add(fingerprint(model))
        model.learn_one(x, y)
    teach = teacher(route, rows)
    teach(make())  # Compiles.
    reached = set()
    for point in some_of(interrupted(teach, make())):
        model = make()
        interrupted(teach, model, point)
        model.predict_proba_one(ROWS[0][0])
        reached.add(fingerprint(model))
        assert reached <= prefixes, point
    assert len(reached) > 3


@pytest.mark.slow
@pytest.mark.parametrize("route", ["blocks", "rows"])
def test_an_interrupted_batch_learner_holds_whole_rows(route):
    def make():
        return BatchLearner(GaussianNB(), warmup=4, refit_every=2)

    def behaviour(model):
        return str(answers_by_row(model, rows))

    rows = [({"a": t % 3, f"b{t // 3}": "xyz"[t % 3]}, t % 2) for t in range(6)]
    prefixes, teach = [behaviour(trained(make(), rows[:n])) for n in range(7)], teacher(route, rows)
    for point in some_of(interrupted(teach, make())):
        model = make()
        interrupted(teach, model, point)
        assert behaviour(model) in prefixes, point


def test_an_interrupted_discretizer_holds_whole_rows():
    def teach(model, n=5):
        for x, _ in ROWS[:n]:
            model.learn_one(x)
        return model

    prefixes = {fingerprint(teach(Discretizer(warmup=4, bins=2), n)) for n in range(6)}
    for point in interrupted(teach, Discretizer(warmup=4, bins=2)):
        model = Discretizer(warmup=4, bins=2)
        interrupted(teach, model, point)
        assert fingerprint(model) in prefixes, point


@pytest.mark.parametrize("name", ["crea", "idra"])
def test_a_warning_that_is_raised_comes_after_the_update(name):
    model = MODELS[name]()
    with warnings.catch_warnings(action="error"), pytest.raises(Warning, match="constant"):
        model.learn_many(pd.DataFrame({"a": [0, 1] * 50, "b": 1}), [0, 1] * 50)
    assert model.predict_one({"a": 1, "b": 1}) == 1
    model.learn_one({"a": 1, "b": 1}, 1)
    assert model.n_rules == 2


def test_vfdr_answers_while_memory_is_short_and_catches_up_afterwards(monkeypatch):
    def no_memory(*_):
        raise MemoryError

    rows, model = [({"a": t % 9}, t % 9 > 3) for t in range(90)], MODELS["vfdr"]()
    trained(model, rows[:7])
    with monkeypatch.context() as patch:
        patch.setattr(vfdr, "resized", no_memory)
        with pytest.raises(MemoryError):
            model.learn_one(*rows[7])
        assert (model.predict_one({"a": 8}), model.n_rules) == (True, 0)
    assert fingerprint(trained(model, rows[8:])) == fingerprint(trained(MODELS["vfdr"](), rows))


@pytest.mark.parametrize("name", MODELS)
def test_a_copy_is_independent(name):
    model = trained(MODELS[name](), ROWS[:10])
    twin = copy.copy(model)
    assert answers_by_row(twin, ROWS[10:]) == answers_by_row(model, ROWS[10:])


@pytest.mark.parametrize("name", EAGER_LEARNERS)
def test_threads_take_turns(name):
    def work(seed):
        rows = messy_rows(600, seed)
        for start in range(0, 600, 60):
            answers_by_row(model, rows[start : start + 30])
            model.learn_many(*as_frame(rows[start + 30 : start + 60]))
            pickle.loads(pickle.dumps(model)).rules()
        finished.append(seed)

    model, finished, interval = EAGER_LEARNERS[name](), [], sys.getswitchinterval()
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(3)]
    sys.setswitchinterval(1e-5)
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    sys.setswitchinterval(interval)
    assert len(finished) == 3
    assert model.rules().predict_proba_one({}) == pytest.approx(model.predict_proba_one({}))


def test_an_argument_changes_fully_or_is_refused_by_name():
    model = Scorecard(max_rules=2)
    model.max_rules = 64
    assert fingerprint(trained(model, ROWS)) == fingerprint(trained(Scorecard(max_rules=64), ROWS))
    for change in (
        lambda: setattr(model, "max_rules", 99),
        lambda: model.clone({"max_rules": 99}, True),
    ):
        with pytest.raises(streamrules.InputError, match="max_rules cannot change"):
            change()
    assert model.max_rules == 64


@pytest.mark.parametrize(("name", "limit"), [("idra", 1), ("idra", 64), ("vfdr", 1), ("vfdr", 64)])
def test_a_limit_that_may_change_is_kept(name, limit):
    model = trained(MODELS[name](), ROWS)
    before, model.max_rules = model.n_rules, limit
    assert trained(model, messy_rows(900, 1)).n_rules <= max(limit, before * (name == "vfdr"))
    with pytest.raises(streamrules.InputError, match="max_rules must be"):
        model.max_rules = np.nan


def test_the_arguments_of_wrappers_change_fully_or_are_refused():
    priced = trained(MODELS["costs"](), ROWS)
    priced.costs = {truth: {"call": 1, "skip": 0} for truth in COSTS}
    assert priced.predict_one({}) == copy.copy(priced).predict_one({}) == "skip"
    batch, discretizer = BatchLearner(GaussianNB()), Discretizer()
    batch.warmup = 20
    assert trained(batch, ROWS[:20]).estimator_ is not None
    discretizer.learn_one({"a": 1})
    for model in (batch, discretizer):
        with pytest.raises(streamrules.InputError, match="warmup cannot change"):
            model.warmup = 5
