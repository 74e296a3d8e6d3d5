"""The bounded sample of a stream's labelled rows."""

import numpy as np
import pytest

from streamrules.data.block import Block, Categorical
from streamrules.streams.sampling import Sampler

N_ROWS = 20_000


def numbered(codes):
    labels = Categorical(codes.astype(np.int64), tuple(f"c{i}" for i in range(codes.max() + 1)))
    return Block({"n": np.arange(float(len(codes)))}, labels)


def sampled(whole, block_size, most_rows=1000, numeric=False, **bounds):
    sampler = Sampler(most_rows, numeric, **bounds)
    for start in range(0, len(whole), block_size):
        sampler.add(whole[start : start + block_size])
    return sampler.sample()


@pytest.mark.parametrize("block_size", [70, 1000, N_ROWS])
@pytest.mark.parametrize(
    ("n_common", "most_rows", "sizes"), [(1, 1000, [200, 800]), (3, 1001, [200, 267, 267, 267])]
)
def test_it_is_bounded_keeps_the_rare_class_and_ignores_chunking(
    block_size, n_common, most_rows, sizes
):
    numbers = np.arange(N_ROWS)
    whole = numbered(np.where(numbers % 100 == 0, 0, 1 + numbers % n_common))
    sample = sampled(whole, block_size, most_rows)
    assert np.bincount(sample.classes).tolist() == sizes
    assert sample.block.labels.tolist().count("c0") == 200
    assert sample.stands_for.sum() == pytest.approx(sample.n_rows) == N_ROWS
    assert list(sample.block) == list(sampled(whole, N_ROWS, most_rows).block)


def test_wide_rows_are_fewer():
    assert len(sampled(numbered(np.arange(N_ROWS) % 2), 500, most_cells=300).block) == 300


@pytest.mark.parametrize("numeric", [False, True])
def test_rows_without_labels_are_left_out(numeric):
    whole = numbered(np.arange(600) % 3 - 1)
    sample = sampled(whole, 100, numeric=numeric)
    assert (len(sample.block), sample.n_rows, sample.classes.max()) == (400, 400, not numeric)
    assert sampled(whole[:1], 1, numeric=numeric) is None


def test_more_classes_than_places_keep_a_row_each():
    assert len(sampled(numbered(np.arange(3000) % 300), 100, most_rows=50).block) == 300
