"""Monotone nearest neighbours."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from streamrules import arguments
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.jit.compiling import inlined, kernel
from streamrules.monotone.base import Metric, MonotoneClassifier, squared_distance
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
        metric, grades = self._metric, np.empty(len(values), np.int64)
        voters = self._values, self._levels, self.monotonic_cst_, len(self.class_order_) - 1
        n_nearest, in_range = min(self.n_neighbors, len(self._levels)), self.neighbors == "in_range"
        nearest = np.empty((n_nearest, 2))
        _vote(values, *voters, metric.spans, metric.nominal, in_range, nearest, grades)
        return grades


@kernel
def _interval(query: Floats, rows: Floats, grades: Ints, ways: Ints, top: int) -> tuple[int, int]:
    """Return the lowest and highest grade that a query can have without a clash."""
    low, high = 0, top
    for row in range(len(rows)):
        is_below, is_above = dominance.compare(rows[row], query, ways)
        low = max(low, grades[row] * is_below)
        high = min(high, grades[row] if is_above else top)
    return low, high


@inlined
def _insert(nearest: Floats, distance: float, grade: int) -> None:
    """Put a row among the nearest, which are in order. The earlier row wins a tie."""
    place = len(nearest)
    while place > 0 and distance < nearest[place - 1, 0]:
        place -= 1
        if place + 1 < len(nearest):
            nearest[place + 1, 0], nearest[place + 1, 1] = nearest[place, 0], nearest[place, 1]
        nearest[place, 0], nearest[place, 1] = distance, grade


@kernel
def _vote(
    queries: Floats,
    rows: Floats,
    grades: Ints,
    ways: Ints,
    top: int,
    spans: Floats,
    nominal: Flags,
    in_range: bool,
    nearest: Floats,
    out: Ints,
) -> None:
    """Write each query's grade. `nearest` is room for each voter's distance and grade."""
    for query in range(len(queries)):
        low, high = _interval(queries[query], rows, grades, ways, top)
        for place in range(len(nearest)):
            nearest[place, 0], nearest[place, 1] = np.inf, -1
        for row in range(len(rows)):
            if low <= grades[row] <= high or not in_range:
                distance = squared_distance(queries[query], rows[row], spans, nominal)
                _insert(nearest, distance, grades[row])
        out[query], most = (low + high) // 2, 0
        for grade in range(low, high + 1):
            votes = 0
            for place in range(len(nearest)):
                votes += nearest[place, 1] == grade
            if votes > most:
                out[query], most = grade, votes


def _relabel(points: Floats, grades: Ints, weights: Ints, top: int) -> Ints:
    """Make the grades monotone, changing as little weight as possible."""
    fixed, mended = _heaviest_without_clash(points, grades, weights), grades.copy()
    rising = np.ones(points.shape[1], np.int64)
    for node in np.flatnonzero(~fixed):
        low, high = _interval(points[node], points[fixed], mended[fixed], rising, top)
        mended[node] = np.clip(grades[node], low, high)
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
