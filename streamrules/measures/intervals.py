"""Intervals of 95% for a measure, by leaving out one stretch of time after another.

Rows that are close in time share their luck, so they are left out together. This is the grouped
jackknife, with Student's t, as in Kott, "The Delete-a-Group Jackknife", 2001.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from streamrules.jit.arrays import Floats, Ints

N_STRETCHES = 12
_LEAST_STRETCHES = 5


class Estimate(NamedTuple):
    """A measure, and what it would be without each stretch."""

    value: float
    without: Floats

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.without - other.without)

    def margin(self, level: float = 0.95) -> float:
        """Return half the width of an interval, or NaN if there are too few stretches."""
        if (n := len(own := self.without[np.isfinite(self.without)])) < 2:
            return math.nan
        return float(special.stdtrit(n - 1, 0.5 + level / 2) * math.sqrt((n - 1) * own.var()))

    def is_clear(self) -> bool:
        """Tell whether it differs from 0 by so much that it is safe to ask this of many."""
        return abs(self.value) > self.margin(0.998)

    def interval(self) -> tuple[float, float]:
        return self.value - self.margin(), self.value + self.margin()

    def share_interval(self, n_rows: float) -> tuple[float, float]:
        """Return the interval of a share, which stays from 0 to 1. `n_rows` is for either end."""
        share, margin = self.value, self.margin()
        if not 0 < share < 1:
            reach = 1 - 0.025 ** (1 / max(n_rows, 1))
            return max(share - reach, 0.0 * share), min(share + reach, 1.0 + 0.0 * share)
        step = margin / (share * (1 - share))
        low, high = special.expit(special.logit(share) + np.array([-step, step])).tolist()
        return low, high


def estimates(
    sums: Mapping[str, Any], measure: Callable[[Any], Mapping[str, Floats]]
) -> dict[str, Estimate]:
    """Measure sums whose first axis is the stretch: all together, and without each."""
    totals = {name: own.sum(axis=0, keepdims=True) for name, own in sums.items()}
    stacked = {name: np.concatenate([own, own - sums[name]]) for name, own in totals.items()}
    with np.errstate(all="ignore"):
        found = {
            name: np.where(np.isinf(own), np.nan, own) for name, own in measure(stacked).items()
        }
    return {name: Estimate(float(own[0]), own[1:]) for name, own in found.items()}


def mean_of(values: Any, weights: Any, stretches: Ints) -> Estimate:
    sums = {"sum": np.bincount(stretches, values * weights), "n": np.bincount(stretches, weights)}
    return estimates(sums, lambda own: {"mean": own["sum"] / own["n"]})["mean"]


def stretches_of(*units: Any, count: int = N_STRETCHES, least: int = _LEAST_STRETCHES) -> Ints:
    """Number rows by stretches of about equal size, none of which splits a unit, such as a day.

    Each of `units` is in order, and finer than the last. The first that gives enough is used.
    """
    rows = np.arange(len(units[0]))
    for unit in (*units, rows):
        starts = np.flatnonzero(np.append(True, unit[1:] != unit[:-1]))
        ends = np.append(starts[1:], len(rows))
        found = renumbered((starts + ends) * count // (2 * len(rows)))
        if found[-1] + 1 >= least:
            break
    return np.repeat(found, ends - starts)


def renumbered(stretches: Ints) -> Ints:
    """Number stretches from 0 again, once some have lost all their rows."""
    return np.append(0, (stretches[1:] != stretches[:-1]).cumsum())
