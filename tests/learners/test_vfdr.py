import pickle
import random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluators import prequential
from generators import SEA
from streamrules import VFDR, InputError, read
from streamrules.learners.vfdr.expansion import bound
from tests.references.vfdr import Reference
from tests.samples import messy_rows, trained

SCENARIOS = [
    *({"noise": noise} for noise in (0, 0.1, 0.2)),
    *({"mislabel": share} for share in (0.05, 0.1)),
    {"noise": 0.1, "thresholds": (9, 15, 8, 14)},
]


@settings(max_examples=20)
@given(
    seed=st.integers(0, 999),
    combination=st.sampled_from(["ordered", "first_hit", "weighted_sum", "weighted_max"]),
    rule_prediction=st.sampled_from(["nb", "majority"]),
    adaptive=st.booleans(),
    tie_threshold=st.sampled_from([0.05, 0.6]),
)
@pytest.mark.reference
def test_agrees_with_the_reference(seed, combination, **options):
    options |= {"ordered": combination == "ordered", "grace_period": 25}
    options["combination"] = combination.replace("ordered", "first_hit")
    model, reference, draw = VFDR(**options), Reference(**options), random.Random(seed)
    for t in range(260):
        x = {"a": draw.randrange(20), "b": draw.randrange(9) / 4, "c": draw.choice("pqr"), "k": 1}
        y = draw.choice("XYZ") if draw.random() < 0.1 else "XY"[(x["a"] > 8) != (t > 150)]
        y = "Z" if x["c"] == "r" and x["b"] > 1 else y
        x = {name: value for name, value in x.items() if draw.random() > 0.05}
        assert model.predict_proba_one(x) == pytest.approx(reference.predict(x), abs=1e-9)
        assert model.rules().predict_proba_one(x) == pytest.approx(reference.predict(x), abs=1e-9)
        model.learn_one(x, y)
        reference.learn(x, y)
        assert model.n_rules == len(reference.rules)


def rival_rows(errors):
    """200 rows on which `a` is wrong 10 times in 100, and `b` as often as asked."""
    half = [({"a": i < 10, "b": i < errors}, False) for i in reversed(range(100))]
    return half + [({"a": not x["a"], "b": not x["b"]}, True) for x, _ in half]


@pytest.mark.reference
def test_worked_example():
    assert bound(VFDR()._criterion, 2, 200.0) == pytest.approx(0.18585, abs=1e-5)
    assert list(map(str, trained(VFDR(), rival_rows(20)).rules())) == ["IF a = False"]
    waiting = trained(VFDR(), rival_rows(10) * 13)
    assert trained(VFDR(), rival_rows(15)).n_rules == waiting.n_rules == 0
    assert trained(waiting, rival_rows(10)).n_rules == 1  # The tie threshold applies at 2,800.


def test_mcdiarmid_waits_longer():
    rows = [({"a": t % 2 == 0, "b": t % 3 == 0}, t % 2) for t in range(8000)]
    model = trained(VFDR(bound="mcdiarmid"), rows[:200])
    assert (trained(VFDR(), rows[:200]).n_rules, model.n_rules) == (1, 0)
    assert trained(model, rows[200:]).n_rules == 1


def test_limits_hold():
    model = VFDR(grace_period=1, tie_threshold=9, max_rules=1, max_conditions=1)
    assert [len(rule.conditions) for rule in trained(model, messy_rows(200)).rules()] == [1]
    model = VFDR(bound="mcdiarmid", grace_period=10**9)
    size = len(pickle.dumps(trained(model, SEA(seed=0).take(100))))
    prequential(model, SEA(seed=1))
    assert len(pickle.dumps(model)) == size


@pytest.mark.slow
def test_the_defaults_beat_moa_on_sea_and_adaptation_helps():
    plain = [prequential(VFDR(), SEA(seed=1, **scenario)).accuracy for scenario in SCENARIOS]
    assert fmean(plain) > fmean([0.951, 0.919, 0.885, 0.890, 0.841, 0.923])
    assert prequential(VFDR(adaptive=True), SEA(seed=1, **SCENARIOS[-1])).accuracy > plain[-1]


@pytest.mark.slow
def test_as_accurate_as_moa_with_its_settings(data):
    names = ["electricity", "weather", "bank", "adult", "insects", "covertype"]
    streams = [SEA(seed=1, **scenario) for scenario in SCENARIOS]
    streams += [read(data / f"streams/{name}.csv.gz").take(100_000) for name in names]
    moa = [92.7, 90.6, 87.3, 85.7, 80.0, 90.4, 73.3, 69.3, 89.2, 75.9, 43.6, 70.3]
    ours = [100 * prequential(VFDR(rule_prediction="majority"), s).accuracy for s in streams]
    leads = [a - b for a, b in zip(ours, moa, strict=True)]
    assert fmean(leads) >= -0.5
    assert min(leads) >= -3


def test_an_ordered_set_cannot_vote():
    with pytest.raises(InputError, match="ordered"):
        VFDR(ordered=True, combination="weighted_sum")


@pytest.mark.parametrize("scale", [1e-120, 1.0, 1e120])
def test_many_features_neither_overflow_nor_underflow(scale):
    draw = random.Random(0)

    def row(y):
        numbers = {f"n{i}": scale * draw.gauss(0.1 * y, 1) for i in range(30)}
        return numbers | {f"c{i}": f"v{draw.randrange(20)}" for i in range(120)}

    model = trained(VFDR(grace_period=999), [(row(t % 3), t % 3) for t in range(300)])
    for x in map(row, range(3)):
        assert model.predict_proba_one(x) == pytest.approx(model.rules().predict_proba_one(x))


def test_weights_of_very_different_sizes_leave_the_variances_sound():
    for seed in range(30):
        draw, model = random.Random(seed), VFDR()
        for t in range(8):
            model.learn_one({"a": draw.random()}, t % 2, 1e-17 if t < 4 else 1.0)
            x = {"a": 0.3}
            assert model.predict_proba_one(x) == pytest.approx(model.rules().predict_proba_one(x))
