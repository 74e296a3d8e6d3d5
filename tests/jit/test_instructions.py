"""The compiled building blocks, each against plain NumPy as its reference."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrules.jit import vectors
from streamrules.jit.bundle import Bundle, derived
from streamrules.jit.compiling import kernel
from streamrules.jit.instructions import shift_up
from streamrules.kernels.numeric import count_below, has_infinity

SEEDS = st.integers(0, 9999)


class Inner(Bundle):
    grid: np.ndarray
    step: int


class Outer(Bundle):
    inner: Inner
    values: np.ndarray

    @derived
    def spare(self):
        return np.zeros_like(self.values)


@kernel
def _use(outer):
    for i in range(len(outer.values)):
        outer.spare[i] = outer.values[i] + outer.inner.grid[i][-1] + outer.inner.grid[-1, i]
        outer.values[i] += outer.inner.step


@pytest.mark.reference
def test_a_kernel_sees_a_bundle_as_the_reference_does():
    grid, values = np.arange(12.0).reshape(4, 3).T, np.arange(3.0)
    values.flags.writeable = False
    outer = Outer(Inner(grid, -5), values)
    _use(outer)
    assert outer.spare.tolist() == (values + grid[:, -1] + grid[-1, :3]).tolist()
    assert outer.values.tolist() == [-5, -4, -3]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))])
def test_a_copy_of_a_bundle_has_its_own_addresses_and_no_scratch(duplicate):
    outer = Outer(Inner(np.ones((2, 2)), 1), np.zeros(2))
    _use(outer)
    twin = duplicate(outer)
    assert not twin.spare.any()
    _use(twin)
    assert (outer.values.tolist(), twin.values.tolist()) == ([1, 1], [2, 2])


@kernel
def _mix(a, b, out):
    x, y = vectors.load(a, 1), vectors.load(b, 0)
    vectors.store(out, 1, vectors.if_above(x, 0.5, vectors.square_root(x) / y, 2.0 - x * y + 1.0))
    return x[3]


@given(SEEDS)
@pytest.mark.reference
def test_lanes_agree_with_the_reference(seed):
    (a, b), out = np.random.default_rng(seed).random((2, 6)), np.zeros(6)
    x, y = a[1:5], b[:4]
    assert _mix(a, b, out) == a[4]
    assert out.tolist() == [0, *np.where(x > 0.5, np.sqrt(x) / y, 2 - x * y + 1), 0]


@kernel
def _insert(edges, lines, value):
    position = count_below(edges, value)
    shift_up(lines, position, len(lines) - 1)
    return position


@given(SEEDS, st.integers(1, 3), st.integers(-1, 20))
@pytest.mark.reference
def test_search_and_shift_agree_with_the_reference(seed, spans, value):
    edges = np.sort(np.random.default_rng(seed).integers(20, size=16 * spans)).astype(float)
    lines = np.arange(2.0 * len(edges) + 2).reshape(-1, 2)
    position = edges.searchsorted(value)
    expected = np.insert(lines, position, lines[position], axis=0)[:-1]
    assert _insert(edges, lines, float(value)) == position
    assert lines.tolist() == expected.tolist()


@given(st.lists(st.floats()))
@pytest.mark.reference
def test_has_infinity_agrees_with_the_reference(values):
    assert has_infinity(np.array(values, float)) == np.isinf(values).any()


def test_whoever_loses_a_race_for_a_derived_member_gets_the_winners():
    class Raced(Bundle):
        rivals: list

        @derived
        def spare(self):
            if self.rivals.pop():
                self.rivals.append(self.spare)
            return np.zeros(1)

    raced = Raced([False, True])
    assert raced.spare is raced.rivals[0]
