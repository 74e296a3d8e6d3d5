import numpy as np
import pandas as pd
import pytest
from river import checks

from evaluators import prequential
from streamrules import IDRA, VFDR, Block, CostSensitive, Discretizer, rules_of
from streamrules.streams.stream import Held


@pytest.mark.parametrize("params", list(Discretizer._unit_test_params()))
def test_river_checks(params):
    checks.check_estimator(Discretizer(**params))


def test_ranges_are_fixed_by_the_warmup_and_open_at_the_ends():
    discretizer = Discretizer(bins=2, binning="uniform", warmup=3)
    for value in (0, 1, 10, 1000):
        assert (discretizer.transform_one({"a": value})["a"] == "(-inf, inf)") == (value < 1000)
        discretizer.learn_one({"a": value})
    names = [discretizer.transform_one({"a": value})["a"] for value in (-9, 5, 5.1, None, True)]
    assert names == ["(-inf, 5]", "(-inf, 5]", "(5, inf)", None, True]


def untidy_rows(seed):
    random = np.random.default_rng(seed)
    for n in range(300):
        x = {"a": random.normal(), "b": "pq"[n % 2], "c": [1.5, "x", n % 7][n % 3], "d": n % 5}
        x = {name: value for name, value in x.items() if random.random() > 0.1}
        label = None if random.random() < 0.1 else x.get("a", 0) > 0
        yield x | ({"late": 1.0 * n} if n > 150 else {}), label, {"w": float(random.integers(3))}


@pytest.mark.parametrize("learner", [VFDR(grace_period=20), IDRA(warmup=60, check_every=20)])
@pytest.mark.parametrize(
    ("warmup", "size", "delay"), [(1, 300, 0), (40, 7, 0), (40, 64, 30), (999, 64, 0)]
)
@pytest.mark.parametrize("costs", [False, True])
def test_a_pipeline_goes_by_blocks_and_answers_as_by_rows(learner, warmup, size, delay, costs):
    rows, results = list(untidy_rows(size)), []
    blocks = Held(Block.of(rows[start : start + size]) for start in range(0, len(rows), size))
    for stream in (blocks, rows):
        last = learner.clone()
        last = CostSensitive(last, {True: {False: 3}, False: {True: 1}}) if costs else last
        model = Discretizer(bins=3, warmup=warmup) | last
        result = prequential(model, stream, delay=delay, window=25)
        results.append((result.route, result.windows.drop(columns="seconds"), rules_of(model)))
    (route, windows, rules), (other_route, other_windows, other_rules) = results
    assert (route, other_route) == ("blocks", "rows")
    pd.testing.assert_frame_equal(windows, other_windows)
    assert rules == other_rules
