"""Kernels for the measures of a ranking, from a histogram of one class's probability.

That class is "in focus". Which class is the rarer is known only at the end, so measures that depend
on it are worked out for the class in focus and for the rest. Rows in one bin count as tied.
"""

import math

import numpy as np

from evaluators.scoring.kernels import RANK_BINS
from streamrules.jit.arrays import Floats, Ints, Records
from streamrules.jit.bundle import Bundle
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.instructions import lowest_bit

FIGURES = ("auc", "ks", "brier", "mean", "ap_focus", "ap_rest", "top_focus", "top_rest", "share")
TOP_SHARE = 0.1
_REST, _FOCUS, _PROBABILITY, _SQUARED_ERROR = range(4)
_BITS = 32


class Histogram(Bundle):
    weights: Floats  # [bin, (rest, focus)]
    used: Ints  # a bit for each bin that has rows, so that a short window is quick to go through
    sums: Floats

    @classmethod
    def empty(cls) -> "Histogram":
        return cls(np.zeros((RANK_BINS, 2)), np.zeros(RANK_BINS // _BITS, np.int64), np.zeros(4))


@kernel
def add_rows(histogram: Histogram, outcomes: Records, focus: int) -> None:
    """Count the rows that are scored and have an answer."""
    whole = hits = probability = squared_error = 0.0
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        if outcome["choice"] >= 0:
            weight, rank = outcome["weight"], np.int64(outcome["rank"])
            hit = int(outcome["truth"] == focus)
            histogram.weights[rank, hit] += weight
            histogram.used[rank // _BITS] |= 1 << rank % _BITS
            whole, hits = whole + weight, hits + weight * hit
            probability += weight * outcome["probability"]
            squared_error += weight * (outcome["probability"] - hit) ** 2
    histogram.sums[_REST] += whole - hits
    histogram.sums[_FOCUS] += hits
    histogram.sums[_PROBABILITY] += probability
    histogram.sums[_SQUARED_ERROR] += squared_error


@inlined
def _overlap(start: float, size: float, end: float) -> float:
    """Return the share of a bin that lies before `end`."""
    return 1.0 if start + size <= end else 0.0 if start >= end else (end - start) / size


@kernel
def measure(histogram: Histogram) -> tuple[float, ...]:
    """Return the FIGURES. `top` is the precision in the tenth of the rows that rank highest."""
    n_rest, n_focus = histogram.sums[_REST], histogram.sums[_FOCUS]
    whole, top = n_rest + n_focus, TOP_SHARE * (n_rest + n_focus)
    rest_below = focus_below = np.float64(0)  # Then 0 / 0 is NaN, compiled or not.
    wins = gap = ap_focus = ap_rest = top_focus = top_rest = 0.0
    for word in range(len(histogram.used)):
        bits = histogram.used[word]
        while bits:
            rank, bits = word * _BITS + lowest_bit(bits), bits & (bits - 1)
            rest, focus = histogram.weights[rank, _REST], histogram.weights[rank, _FOCUS]
            below, size = rest_below + focus_below, rest + focus
            wins += focus * (rest_below + rest / 2)
            ap_focus += focus * (n_focus - focus_below) / max(whole - below, size)
            ap_rest += rest * (rest_below + rest) / (below + size)
            top_focus += focus * (1 - _overlap(below, size, whole - top))
            top_rest += rest * _overlap(below, size, top)
            rest_below, focus_below = rest_below + rest, focus_below + focus
            gap = max(gap, abs(rest_below * n_focus - focus_below * n_rest))
    pairs = n_rest * n_focus if rest_below > 0 and focus_below > 0 else math.nan
    return (
        wins / pairs,
        gap / pairs,
        histogram.sums[_SQUARED_ERROR] / whole,
        histogram.sums[_PROBABILITY] / whole,
        ap_focus / focus_below,
        ap_rest / rest_below,
        top_focus / top,
        top_rest / top,
        n_focus / whole,
    )


@kernel
def move(source: Histogram, target: Histogram, share: float) -> None:
    """Empty one histogram into another, or with a share of 0, just empty it."""
    for word in range(len(source.used)):
        bits = source.used[word]
        target.used[word] |= bits if share else 0
        source.used[word] = 0
        while bits:
            rank, bits = word * _BITS + lowest_bit(bits), bits & (bits - 1)
            for side in range(2):
                target.weights[rank, side] += share * source.weights[rank, side]
                source.weights[rank, side] = 0.0
    for i in range(len(source.sums)):
        target.sums[i] += share * source.sums[i]
        source.sums[i] = 0.0
