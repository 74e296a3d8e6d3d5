import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrules.jit.compiling import kernel
from streamrules.kernels.conditions import CONDITION
from streamrules.learners.vfdr import arrays


@kernel
def _covering(index, row, out):
    return arrays.list_covering(index, row, out)


@given(st.integers(0, 9999), st.integers(1, 40))
@pytest.mark.reference
def test_coverage_agrees_with_the_reference(seed, n_rules):
    draw = np.random.default_rng(seed)
    ranges = [(-np.inf, 1), (-np.inf, 2), (0, np.inf), (1, np.inf), (0.5, 1)]
    tests = np.zeros((n_rules + 3, 3), CONDITION)
    tests["column"] = draw.integers(5, size=tests.shape)
    tests["low"], tests["high"] = np.moveaxis(draw.choice(ranges, tests.shape), -1, 0)
    sizes, out = draw.integers(4, size=n_rules), np.zeros(n_rules, np.int64)
    index = arrays.empty_coverage(tests, 5)
    arrays.index_rules(index, tests, sizes.astype([("size", "i8")]), n_rules)
    for row in draw.choice([0, 1, 2, 3, np.nan], (20, 5)):
        expected = [
            rule
            for rule, size in enumerate(sizes)
            if size and all(low < row[c] <= high for c, low, high in tests[rule, :size].tolist())
        ]
        assert out[: _covering(index, row, out)].tolist() == expected
