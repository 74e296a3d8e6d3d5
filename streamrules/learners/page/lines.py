"""One feature's lines, and the dynamic programme that finds them.

A line whose rows have the gradient G and the curvature H is worth G² / 2(H + ridge).
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c


class Lines(NamedTuple):
    """The line of each bin. Ranges come in rising order, and "anything else" comes first.

    If missing values have a line to themselves, it is the last.
    """

    of_bin: Ints
    ridges: Floats
    n_printed: int
    steps: tuple[int, ...] = ()  # From each range to the next: 1 if the points rise, or -1.

    def sums(self, by_bin: Floats) -> Floats:
        return np.bincount(self.of_bin, by_bin, len(self.ridges)).astype(float)

    def with_missing_apart(self) -> "Lines":
        of_bin = np.append(self.of_bin[:-1], len(self.ridges))
        return Lines(of_bin, np.append(self.ridges, c.RIDGE), self.n_printed + 1, self.steps)


class Market(NamedTuple):
    """What a line costs, and the least curvature that it must hold."""

    price: float
    least: float

    def profit(self, gradient: float, curvature: float, ridge: float = c.RIDGE) -> float:
        # A few rows that hold much of a rare class have little curvature until they get points.
        if curvature < self.least and abs(gradient) < self.least:
            return -math.inf
        return gradient * gradient / (2 * (curvature + ridge)) - self.price


def best_runs(count: int, profit: Callable[[int, int], float]) -> tuple[float, list[int]]:
    """Cut so many items into runs, given the profit of each `[start:stop]`. Return their ends."""
    totals, starts = [0.0], [0]
    for stop in range(1, count + 1):
        best, start = max((totals[own] + profit(own, stop), -own) for own in range(stop))
        totals.append(best)
        starts.append(-start)
    ends = [count]
    while starts[ends[0]]:
        ends.insert(0, starts[ends[0]])
    return totals[-1], ends


def running(values: Sequence[float] | Floats) -> list[float]:
    return [0.0, *np.cumsum(values).tolist()]
