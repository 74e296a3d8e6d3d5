"""Cutting numbers into ranges."""

import math

import numpy as np

from streamrules.core import arguments
from streamrules.core.arrays import Floats
from streamrules.core.numeric import roundest
from streamrules.core.schema import MAX_CATEGORIES
from streamrules.rules import Condition, Operator
from streamrules.rules.values import FeatureName

_UNIFORM_SLACK = 0.005
"""An equal-width edge may move by this share of a bin to land on a round number."""


def checked_bins(bins: int) -> int:
    return arguments.whole("bins", bins, 2, MAX_CATEGORIES)


def checked_binning(binning: str) -> str:
    return arguments.one_of("binning", binning, "quantile", "uniform")


def bin_edges(values: Floats, bins: int, binning: str) -> Floats:
    """Return rising edges: bin i holds `edges[i - 1] < value <= edges[i]`.

    The outer bins are open. With no more distinct values than bins, each has its own.
    """
    ordered = np.sort(values[~np.isnan(values)])
    distinct = np.unique(ordered)
    if len(distinct) <= bins:
        below = np.arange(len(distinct) - 1)
    elif binning == "uniform":
        return _equal_width_edges(float(distinct[0]), float(distinct[-1]), bins)
    else:
        quantiles = ordered[-(-np.arange(1, bins) * len(ordered) // bins) - 1]
        below = np.unique(np.minimum(distinct.searchsorted(quantiles), len(distinct) - 2))
    return np.array([roundest(distinct[i], distinct[i + 1]) for i in below], np.float64)


def _equal_width_edges(low: float, high: float, bins: int) -> Floats:
    slack = _UNIFORM_SLACK * (high / bins - low / bins)
    edges = [low * (1 - i / bins) + high * (i / bins) for i in range(1, bins)]
    return np.unique([roundest(edge - slack, edge + slack) for edge in edges])


def range_conditions(feature: FeatureName, edges: Floats, position: int) -> list[Condition]:
    """Describe one bin in the feature's own units. Infinite edges are padding."""
    conditions = []
    if position > 0:
        conditions.append(Condition(feature, Operator.ABOVE, float(edges[position - 1])))
    if position < len(edges) and math.isfinite(edges[position]):
        conditions.append(Condition(feature, Operator.AT_MOST, float(edges[position])))
    return conditions or [Condition(feature, Operator.PRESENT)]
