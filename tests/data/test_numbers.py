import itertools
import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrules.data.block import Backlog
from streamrules.kernels.binning import bin_edges, range_conditions
from streamrules.kernels.numeric import roundest

FINITE = st.floats(allow_nan=False, allow_infinity=False)


@given(FINITE, FINITE)
def test_roundest_stays_in_range(a, b):
    low, high = sorted([a, b])
    assert low <= roundest(low, high) < high or low == high


@given(st.integers(1, 99_999), st.integers(1, 3000))
def test_roundest_is_the_multiple_of_the_largest_power_of_ten(start, length):
    candidates = [Decimal(n).scaleb(-3).normalize() for n in range(start, start + length)]
    expected = max(candidates, key=lambda number: number.as_tuple().exponent)
    assert roundest(start / 1000, (start + length) / 1000) == float(expected)


@given(st.lists(FINITE, min_size=1), st.integers(2, 6), st.sampled_from(["quantile", "uniform"]))
def test_each_value_meets_the_conditions_of_one_bin(values, bins, binning):
    edges = bin_edges(np.array([*values, np.nan]), bins, binning)
    assert len(edges) < bins
    ranges = [range_conditions("v", edges, position) for position in range(len(edges) + 1)]
    for value in values:
        assert sum(all(c.holds({"v": value}) for c in conditions) for conditions in ranges) == 1


@pytest.mark.parametrize(
    ("values", "binning", "edges"),
    [
        ([1, 2, 3, 4, 5, 6, 7, 800], "quantile", [2, 4, 6]),
        ([0, 2, 3, 4, 5, 6, 7, 800], "uniform", [200, 400, 600]),
        ([1, 1, 1, 1, 1, 1, 2, 9], "uniform", [1, 2]),
    ],
)
def test_bin_edges(values, binning, edges):
    assert bin_edges(np.array(values, float), 4, binning).tolist() == edges


@given(st.integers(0, 12), st.lists(st.integers(0, 9)))
def test_a_backlog_releases_rows_late_and_in_order(size, lengths):
    backlog, numbers, released = Backlog(size, np.concatenate), itertools.count(), []
    for pushed, length in zip(itertools.accumulate(lengths), lengths, strict=True):
        released += backlog.push(np.fromiter(numbers, int, length)).tolist()
        assert released == list(range(max(pushed - size, 0)))


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(2, 8))
@pytest.mark.reference
def test_quantile_edges_agree_with_the_reference(values, bins):
    distinct = sorted(set(values))
    lasts = distinct[:-1]
    if len(distinct) > bins:
        ordered = sorted(values)
        quantiles = (ordered[math.ceil(i * len(values) / bins) - 1] for i in range(1, bins))
        lasts = sorted({min(value, distinct[-2]) for value in quantiles})
    edges = bin_edges(np.array(values, float), bins, "quantile")
    assert [max(value for value in values if value <= edge) for edge in edges] == lasts
