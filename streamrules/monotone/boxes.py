"""EHSMC's hyperrectangles."""

from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.monotone.base import Metric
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
        sides = (self.highs - self.lows) / metric.spans
        sides[sides == 0] = 1
        for feature, table in self.members.items():
            sides[:, feature] = table.sum(axis=1) / (table.shape[1] - 1)
        return np.asarray(sides.prod(axis=1))

    def distances(self, values: Floats, metric: Metric) -> Floats:
        """Return the squared distance of each row from each box, or -1 if it is inside."""
        total = np.zeros((len(values), len(self.grades)))
        for j, column in enumerate(values.T):
            if j in self.members:
                total += ~self.members[j].T[column.astype(np.int64)]
            elif np.isfinite(metric.spans[j]):
                cells = column[:, None]
                gaps = cells - np.minimum(np.maximum(cells, self.lows[:, j]), self.highs[:, j])
                total += (gaps / metric.spans[j]) ** 2
        return np.where(total == 0, -1.0, total.round(12))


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
            for j, table in members.items():
                table[row, values[near, j].astype(np.int64)] = True
    distinct, _ = dominance.merge_duplicates(
        np.column_stack([lows, highs, *members.values(), grades])
    )
    boxes = Boxes(lows, highs, members, grades).take(distinct)
    return boxes.take(np.argsort(boxes.volumes(metric), kind="stable"))
