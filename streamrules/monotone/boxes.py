"""EHSMC's hyperrectangles, and the fitness of a selection of them.

For the fitness, identical rows are merged. Each has its boxes in order of preference, so a
prediction is the first selected one. The rows above it are listed, so counting clashes compares no
features.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.jit.compiling import inlined, kernel
from streamrules.monotone.base import Metric, rounded
from streamrules.ordinal import dominance
from streamrules.pickling import picklable


@picklable
class Boxes(NamedTuple):
    """Closed ranges in the features' own units, and for each nominal feature a set of values."""

    lows: Floats
    highs: Floats
    members: dict[int, Flags]  # feature -> [box, category]; the last, for unseen ones, is False
    grades: Ints

    def take(self, chosen: Ints) -> "Boxes":
        members = {feature: table[chosen] for feature, table in self.members.items()}
        return Boxes(self.lows[chosen], self.highs[chosen], members, self.grades[chosen])

    def volumes(self, metric: Metric) -> Floats:
        """Return each box's share of the space. A side of no length does not count."""
        sides = (self.highs - self.lows) / metric.spans
        sides[sides == 0] = 1
        for feature, table in self.members.items():
            sides[:, feature] = table.sum(axis=1) / (table.shape[1] - 1)
        return np.asarray(sides.prod(axis=1))

    def distances(self, values: Floats, metric: Metric) -> Floats:
        """Return the squared distance of each row from each box, or -1 if it is inside."""
        totals = np.zeros((len(values), len(self.grades)))
        for feature, is_member in self.members.items():
            totals += ~is_member.T[values[:, feature].astype(np.int64)]
        _add_distances(values, self.lows, self.highs, metric.spans, metric.nominal, totals)
        return totals


@kernel
def _add_distances(
    rows: Floats, lows: Floats, highs: Floats, spans: Floats, nominal: Flags, totals: Floats
) -> None:
    """Complete the squared distances, which hold the part of the nominal features."""
    for row in range(len(rows)):
        for box in range(len(lows)):
            total = totals[row, box]
            for feature in range(len(spans)):
                value = rows[row, feature]
                gap = value - min(max(value, lows[box, feature]), highs[box, feature])
                total += 0.0 if nominal[feature] else (gap / spans[feature]) ** 2
            totals[row, box] = rounded(total) if total else -1.0


def initial_boxes(values: Floats, grades: Ints, metric: Metric, sizes: dict[int, int]) -> Boxes:
    """Box each row with the rows of its class that are nearer than any of another.

    The boxes come smallest first, so that the first of the nearest boxes is the one that decides.
    `sizes` has the number of categories of each nominal feature.
    """
    lows, highs = np.empty_like(values), np.empty_like(values)
    members = {j: np.zeros((len(values), size + 1), np.bool_) for j, size in sizes.items()}
    for part in dominance.slices(len(values), len(values)):
        distances = metric.between(values[part], values)
        for row, distance in enumerate(distances, part.start):
            near = distance < distance[grades != grades[row]].min(initial=np.inf)
            near[row] = True
            lows[row], highs[row] = values[near].min(axis=0), values[near].max(axis=0)
            for j, is_member in members.items():
                is_member[row, values[near, j].astype(np.int64)] = True
    table = np.column_stack([lows, highs, *members.values(), grades])
    distinct, _ = dominance.merge_duplicates(table)
    boxes = Boxes(lows, highs, members, grades).take(distinct)
    return boxes.take(np.argsort(boxes.volumes(metric), kind="stable"))


class _RankedRows(NamedTuple):
    """The distinct training rows, each with its boxes in order and the rows above it."""

    preferences: NDArray[np.uint16]  # [row, rank]; dominance.MAX_ROWS keeps the boxes this few
    n_covering: Ints  # how many of the leading preferences cover the row
    counts: Floats  # [row, class]
    weights: Ints  # how often the row occurs
    starts: Ints  # where each row's part of `above` begins
    above: NDArray[np.uint16]
    box_grades: Ints
    predicted: Ints  # scratch


@inlined
def _predict(rows: _RankedRows, selected: Flags, out: Floats) -> None:
    for row in range(len(rows.weights)):
        rank = 0
        while not selected[rows.preferences[row, rank]]:
            rank += 1
        rows.predicted[row] = rows.box_grades[rows.preferences[row, rank]]
        out[0] += rows.counts[row, rows.predicted[row]]
        out[1] += rows.weights[row] * (rank < rows.n_covering[row])


@inlined
def _clashes(rows: _RankedRows) -> int:
    total = 0
    for row in range(len(rows.weights)):
        grade, lower = rows.predicted[row], 0
        if grade > 0:
            above = rows.above[rows.starts[row] : rows.starts[row + 1]]
            for i in range(len(above)):
                lower += rows.weights[above[i]] * (rows.predicted[above[i]] < grade)
        total += rows.weights[row] * lower
    return total


@kernel
def _count(rows: _RankedRows, selections: Flags, out: Floats) -> None:
    """Count the rows right, the rows covered and the clashing pairs. No selection is empty."""
    for i in range(len(selections)):
        _predict(rows, selections[i], out[i])
        out[i, 2] = _clashes(rows)


class Fitness:
    """The paper's fitness, for many selections at once."""

    def __init__(
        self,
        boxes: Boxes,
        metric: Metric,
        values: Floats,
        points: Floats,
        counts: Floats,
        shares: tuple[float, float, float],
    ) -> None:
        """`values` are distinct rows, `points` those oriented, and `shares` alpha, beta, lambda."""
        starts, rows_above = dominance.pairs_below(points)
        preferences = np.empty((len(values), len(boxes.grades)), np.uint16)
        n_covering = np.empty(len(values), np.int64)
        for part in dominance.slices(len(values), len(boxes.grades)):
            distances = boxes.distances(values[part], metric)
            preferences[part] = distances.argsort(axis=1, kind="stable")
            n_covering[part] = (distances < 0).sum(axis=1)
        weights = counts.sum(axis=1).astype(np.int64)
        above, scratch = rows_above.astype(np.uint16), weights.copy()
        self._rows = _RankedRows(
            preferences, n_covering, counts, weights, starts, above, boxes.grades, scratch
        )
        self._shares = shares
        self._full_clashes = self._counts(np.ones((1, len(boxes.grades)), np.bool_))[0, 2]

    def _counts(self, selections: Flags) -> Floats:
        out = np.zeros((len(selections), 3))
        _count(self._rows, selections, out)
        return out

    def __call__(self, selections: Flags) -> Floats:
        alpha, beta, lambda_ = self._shares
        usable = selections.any(axis=1)
        n_rows = self._rows.weights.sum()
        right, covered, clashes = self._counts(selections[usable]).T
        reduction = 1 - selections[usable].mean(axis=1)
        quality = beta * (alpha * right / n_rows + (1 - alpha) * reduction)
        quality += (1 - beta) * covered / n_rows
        order = (self._full_clashes - clashes) / max(self._full_clashes, 1)
        fitness = np.full(len(selections), -np.inf)
        fitness[usable] = (1 - lambda_) * 100 * quality + lambda_ * 50 * order
        return fitness
