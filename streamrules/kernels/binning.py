"""Cutting numbers into ranges."""

import math

import numpy as np

from streamrules import arguments
from streamrules.data.float32 import cut_reaching, reach
from streamrules.data.schema import MAX_CATEGORIES
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import direct, kernel
from streamrules.kernels.numeric import cut_between, roundest
from streamrules.rules import Condition, Operator

_UNIFORM_SLACK = 0.005
"""An equal-width edge may move by this share of a bin to land on a round number."""


def checked_bins(bins: int) -> int:
    """Check the argument `bins`."""
    return arguments.whole("bins", bins, 2, MAX_CATEGORIES)


def checked_binning(binning: str) -> str:
    """Check the argument `binning`."""
    return arguments.one_of("binning", binning, "quantile", "uniform")


def bin_edges(values: Floats, bins: int, binning: str) -> Floats:
    """Return rising edges: bin i holds `edges[i - 1] < value <= edges[i]`.

    The outer bins are open. With no more distinct values than bins, each has its own.
    """
    ordered, edges = np.sort(values[~np.isnan(values)]), np.empty(bins)
    rises = np.flatnonzero(ordered[1:] > ordered[:-1])
    if len(rises) < bins:
        pairs = ordered[rises].tolist(), ordered[rises + 1].tolist()
        return np.unique(np.fromiter(map(cut_between, *pairs), float))
    if binning == "uniform":
        return _equal_width_edges(float(ordered[0]), float(ordered[-1]), bins)
    return np.unique(edges[: direct[_quantile_edges](ordered, edges)])


@kernel
def _quantile_edges(ordered: Floats, edges: Floats) -> int:
    """Cut after each quantile's value, or before it if it is the largest. Return the count."""
    largest = len(ordered) - 1
    while ordered[largest - 1] == ordered[largest]:
        largest -= 1
    count = above = 0
    for quantile in range(1, len(edges)):
        last = min(-(-quantile * len(ordered) // len(edges)), largest) - 1
        if last >= above:
            above = last + 1
            while ordered[above] == ordered[last]:
                above += 1
            edges[count] = cut_between(ordered[last], ordered[above])
            count += 1
    return count


def _equal_width_edges(low: float, high: float, bins: int) -> Floats:
    slack = _UNIFORM_SLACK * (high / bins - low / bins)
    edges = [low * (1 - i / bins) + high * (i / bins) for i in range(1, bins)]
    return np.unique([reach(roundest(edge - slack, edge + slack)) for edge in edges])


def range_conditions(feature: FeatureName, edges: Floats, position: int) -> list[Condition]:
    """Describe one bin in the feature's own units. Infinite edges are padding."""
    conditions = []
    if position > 0:
        conditions.append(
            Condition(feature, Operator.ABOVE, cut_reaching(float(edges[position - 1])))
        )
    if position < len(edges) and math.isfinite(edges[position]):
        conditions.append(
            Condition(feature, Operator.AT_MOST, cut_reaching(float(edges[position])))
        )
    return conditions or [Condition(feature, Operator.PRESENT)]
