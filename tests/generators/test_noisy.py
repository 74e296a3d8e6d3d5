"""Noise in the features."""

import numpy as np
import pandas as pd
import pytest

from generators import SEA, Noisy
from streamrules import InputError, read

STREAM = SEA(thresholds=[9, 15], concept_length=2500, seed=1)


def test_numbers_get_a_share_of_their_deviation_and_the_rest_stays():
    noisy = Noisy(STREAM, 0.2, seed=1)
    clean, shifted = STREAM.to_frame(), noisy.to_frame()
    errors = shifted.filter(like="x") - clean.filter(like="x")
    assert errors.std().tolist() == pytest.approx([0.2 * 10 / 12**0.5] * 3, rel=0.05)
    assert abs(errors.x1.corr(errors.x2)) < 0.05 and abs(errors.x1.mean()) < 0.03
    assert shifted.iloc[:, -1].equals(clean.iloc[:, -1]) and noisy.drifts == (2500,)
    assert list(noisy) == list(Noisy(list(STREAM), 0.2, seed=1)) != list(Noisy(STREAM, 0.2, seed=2))
    assert list(Noisy(STREAM, 0)) == list(STREAM)


def test_the_deviation_is_of_all_the_rows_so_far():
    rows = [({"a": float(n >= 2000)}, 0) for n in range(4000)]
    values = [x["a"] for x, _ in Noisy(rows, 1, seed=1)]
    assert np.std(values[2000:]) == pytest.approx(0.5, rel=0.05)


def test_categories_are_redrawn_and_gaps_stay():
    rows = [({"job": "abcd"[n % 4], "age": n % 50} if n % 5 else {}, 0) for n in range(5000)]
    pairs = [(x, new) for (x, _), (new, _) in zip(rows, Noisy(rows, 0.4, seed=1), strict=True)]
    assert all(x.keys() == new.keys() for x, new in pairs)
    assert np.mean([x["job"] != new["job"] for x, new in pairs if x]) == pytest.approx(
        0.3, abs=0.02
    )
    assert all(x["age"] != new["age"] for x, new in pairs if x)


def test_codes_and_booleans_are_categories():
    table = pd.DataFrame({"zip": [10, 20] * 50, "new": [True, False] * 50, "y": [0, 1] * 50})
    rows = [x for x, _ in Noisy(read(table, "y", nominal=["zip"]), 0.5, seed=1)]
    assert len({x["zip"] for x in rows}) == 2 and {x["new"] for x in rows} == {True, False}
    with pytest.raises(InputError, match="share"):
        Noisy(STREAM, 10)
