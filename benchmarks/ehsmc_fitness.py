"""EHSMC's compiled fitness against the plain NumPy reference, on 1,000 rows."""

import sys
from pathlib import Path

import numpy as np
from common import best_seconds

from generators import Monotone
from streamrules.monotone import EHSMC

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    from tests.references import monotone as reference

    block = next(Monotone(mislabel=0.1, seed=1).take(1000).blocks())
    X, y = np.column_stack(list(block.columns.values())), block.labels.codes
    X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
    boxes, fitness = EHSMC(evaluations=0).fit(X, y)._prepare(X, y)
    plain = boxes.lows, boxes.highs, boxes.grades
    full = reference.nmi(X, reference.predict(X, *plain)[0])
    selections = np.random.default_rng(0).random((50, len(boxes.grades))) < 0.2
    slow, fast = best_seconds(
        lambda: [reference.fitness(X, y, plain, selected, full) for selected in selections],
        lambda: fitness(selections),
    )
    print(f"compiled fitness: {slow / fast:.0f}x the reference (target 20)")
