import collections

import pandas as pd
import pytest
from river.datasets import synth

from generators import SEA, Imbalance, imbalance
from streamrules import InputError, read

ROWS = [({"n": n}, "aabbbc"[n % 6]) for n in range(6000)]


@pytest.mark.parametrize(
    ("shares", "counts"),
    [
        ({"a": 0.5, "b": 0.4, "c": 0.1}, {"a": 2000, "b": 1600, "c": 400}),
        ([0.5, 0.5, 0], {"a": 2000, "b": 2000}),
        ({"c": 0.5}, {"a": 400, "b": 600, "c": 1000}),
    ],
)
def test_it_keeps_the_most_rows_that_have_the_shares_in_their_order(shares, counts):
    rows = list(Imbalance(ROWS, shares, seed=1))
    assert collections.Counter(y for _, y in rows) == pytest.approx(
        counts, rel=0.1 * ("b" not in shares and "c" in shares)
    )
    numbers = [x["n"] for x, _ in rows]
    assert rows == [ROWS[n] for n in sorted(set(numbers))]


def test_the_seed_alone_decides_the_rows():
    frame = pd.DataFrame({**x, "y": y} for x, y in ROWS)
    first, as_table, other = (
        list(Imbalance(source, {"a": 0.1}, seed=seed))
        for source, seed in [(ROWS, 1), (read(frame), 1), (ROWS, 2)]
    )
    assert first == as_table != other


def test_a_drift_moves_to_the_row_that_it_now_falls_on():
    stream = Imbalance(SEA(thresholds=(8, 12), concept_length=3000, seed=1), {False: 0.05}, seed=1)
    rows, (drift,) = list(stream), stream.drifts
    assert all(y == (x["x1"] + x["x2"] > (8 if n < drift else 12)) for n, (x, y) in enumerate(rows))


@pytest.mark.parametrize(
    ("stream", "shares", "message"),
    [
        (ROWS, {"a": 0.9, "b": 0.2}, "at most 1, not to 1.1"),
        (ROWS, {"a": 0.5, "b": 0.5}, "also has 'c'"),
        (ROWS, {"z": 0.5}, "no row of the class 'z'"),
        (ROWS, {"a": 0.1, "b": 0.1, "c": 0.1}, "no other class"),
        (ROWS, [0.5, 0.5], "starts with the classes 'a', 'b', 'c'"),
        (ROWS, 0.5, "must be a dict"),
        (synth.Sine(), {7: 0.5}, "no row of the class 7 for 4,000 rows"),
        (synth.Friedman(), [1], "target is a number"),
    ],
)
def test_mistakes(stream, shares, message, monkeypatch):
    monkeypatch.setattr(imbalance, "PATIENCE", 4000)
    with pytest.raises(InputError, match=message):
        list(Imbalance(stream, shares))
