"""Rows per second of IDRA and VFDR on SEA, over those of River's Hoeffding tree in the same run.

Blocks: the whole `prequential` call, with generating, encoding and scoring.
Rows: `progressive_val_score` over a ready list, on both sides.
"""

import numpy as np
from common import timed_rounds
from river import evaluate, metrics, tree

import streamrules
from evaluators import prequential
from generators import SEA

STREAM = SEA(noise=0.1, seed=1)
ROWS = list(STREAM)
TARGETS = {streamrules.IDRA: ("10", "0.5"), streamrules.VFDR: ("3", "none")}


def by_rows(learner: type) -> object:
    return evaluate.progressive_val_score(ROWS, learner(), metrics.Accuracy())


def report(learner: type) -> None:
    blocks, rival, rows = timed_rounds(
        lambda: prequential(learner(), STREAM),
        lambda: by_rows(tree.HoeffdingTreeClassifier),
        lambda: by_rows(learner),
        repeats=16,
    )[1:].T  # The first round compiles.
    for route, seconds, target in zip(
        ("blocks", "rows"), (blocks, rows), TARGETS[learner], strict=True
    ):
        low, median, high = np.quantile(rival / seconds, [0.25, 0.5, 0.75])
        spread = f"quartiles {low:.2f} and {high:.2f}"
        print(f"{learner.__name__}, {route}: {median:.2f}x, {spread} (target {target})")


if __name__ == "__main__":
    for learner in TARGETS:
        report(learner)
