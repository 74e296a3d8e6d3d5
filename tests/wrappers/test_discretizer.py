import pytest
from river import checks

from streamrules import Discretizer


@pytest.mark.parametrize("params", list(Discretizer._unit_test_params()))
def test_river_checks(params):
    checks.check_estimator(Discretizer(**params))


def test_ranges_are_fixed_by_the_warmup_and_open_at_the_ends():
    discretizer = Discretizer(bins=2, binning="uniform", warmup=3)
    for value in (0, 1, 10, 1000):
        assert bool(discretizer.transform_one({"a": value})) == (value == 1000)
        discretizer.learn_one({"a": value})
    names = [discretizer.transform_one({"a": value})["a"] for value in (-9, 5, 5.1, None, True)]
    assert names == ["(-inf, 5]", "(-inf, 5]", "(5, inf)", None, True]
