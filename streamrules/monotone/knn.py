"""Monotone nearest neighbours."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from streamrules import arguments
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.monotone.base import Metric, MonotoneClassifier
from streamrules.ordinal import dominance
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting


@dataclass(kw_only=True, eq=False, repr=False)
class MonotoneKNN(MonotoneClassifier):
    """Nearest neighbours on training rows that are first relabelled to be monotone.

    As few labels as possible are changed. A prediction never clashes with the relabelled rows,
    but two predictions can clash with each other.

    Parameters
    ----------
    n_neighbors
        The number of voters.
    neighbors
        Voters are the nearest rows among those whose label would be monotone (`"in_range"`), or
        such rows among the nearest (`"out_range"`).
    monotonic_cst, class_order
        The direction of each feature, and the classes from the lowest. See docs/monotone.md.

    Attributes
    ----------
    labels_
        The training labels after relabelling.

    References
    ----------
    Duivesteijn and Feelders, "Nearest Neighbour Classification with Monotonicity Constraints",
    2008.

    Examples
    --------
    >>> MonotoneKNN().fit([[1], [2], [3], [4], [5]], [0, 1, 1, 1, 0]).labels_.tolist()
    [0, 1, 1, 1, 1]
    """

    n_neighbors: int = 3
    neighbors: str = "in_range"
    monotonic_cst: DirectionsSetting = None
    class_order: OrderSetting = None

    def check_settings(self) -> None:
        arguments.whole("n_neighbors", self.n_neighbors, 1)
        arguments.one_of("neighbors", self.neighbors, "in_range", "out_range")

    def _fit(self, values: Floats, grades: Ints) -> None:
        first, nodes = dominance.merge_duplicates(np.column_stack([values, grades]))
        weights, top = np.bincount(nodes), len(self.class_order_) - 1
        mended = _relabel(self._oriented(values[first]), grades[first], weights, top)[nodes]
        self.labels_ = self.class_order_[mended]
        # Of identical rows, only the first few can ever be among the nearest.
        voters = pd.Series(nodes).groupby(nodes).head(self.n_neighbors).index.to_numpy()
        self._values, self._levels = values[voters], mended[voters]
        self._metric = Metric(values, self._scales)

    def _grades(self, values: Floats) -> Ints:
        return dominance.in_slices(self._vote, values, len(self._values))

    def _vote(self, queries: Floats) -> Ints:
        levels, top = self._levels, len(self.class_order_) - 1
        low, high = _interval(self._oriented(queries), self._oriented(self._values), levels, top)
        allowed = (low[:, None] <= levels) & (levels <= high[:, None])
        distances = np.minimum(self._metric.between(queries, self._values), 1e300)
        if self.neighbors == "in_range":
            distances[~allowed] = np.inf
        votes, rows = np.zeros((len(queries), top + 1)), np.arange(len(queries))
        for _ in range(min(self.n_neighbors, len(levels))):
            nearest = distances.argmin(axis=1)
            votes[rows, levels[nearest]] += allowed[rows, nearest]
            distances[rows, nearest], allowed[rows, nearest] = np.inf, False
        return np.where(votes.any(axis=1), votes.argmax(axis=1), (low + high) // 2)


def _interval(queries: Floats, points: Floats, grades: Ints, top: int) -> tuple[Ints, Ints]:
    """Return the lowest and highest grade that each query can have without a clash."""
    low = np.where(dominance.below(points, queries).T, grades, 0).max(axis=1, initial=0)
    high = np.where(dominance.below(queries, points), grades, top).min(axis=1, initial=top)
    return low, high


def _relabel(points: Floats, grades: Ints, weights: Ints, top: int) -> Ints:
    """Make the grades monotone, changing as little weight as possible."""
    fixed, mended = _heaviest_without_clash(points, grades, weights), grades.copy()
    for node in np.flatnonzero(~fixed):
        low, high = _interval(points[[node]], points[fixed], mended[fixed], top)
        mended[node] = np.clip(grades[node], low[0], high[0])
        fixed[node] = True  # Clamped independently, two changed nodes could clash.
    return mended


def _heaviest_without_clash(points: Floats, grades: Ints, weights: Ints) -> Flags:
    """Choose the heaviest set of rows of which no two clash.

    Clashing is a partial order, so this is an antichain, which a minimum cut yields.
    """
    n = len(points)
    source, sink = 2 * n, 2 * n + 1
    starts, clashing = dominance.pairs_below(points, grades)
    nodes = np.arange(n, dtype=np.int32)
    tails = [np.repeat(nodes, np.diff(starts)), np.full(n, source, np.int32), nodes + n]
    heads = [clashing + n, nodes, np.full(n, sink, np.int32)]
    unlimited = np.full(len(clashing), weights.sum() + 1)
    capacities = np.concatenate([unlimited, weights, weights], dtype="i4")
    edges = np.concatenate(tails), np.concatenate(heads)
    network = sparse.csr_array((capacities, edges), shape=(sink + 1, sink + 1))
    residual = (network - csgraph.maximum_flow(network, source, sink).flow) > 0
    reached = np.zeros(sink + 1, np.bool_)
    reached[csgraph.breadth_first_order(residual, source, return_predecessors=False)] = True
    return reached[:n] & ~reached[n:source]
