"""Rows per second beside River's learners, as ratios within one run.

Blocks: the whole `prequential` call, with encoding and scoring, and for SEA generation too.
Rows: `progressive_val_score` over a ready list, on both sides.
"""

from pathlib import Path

from common import best_seconds, parser, table
from river import base, evaluate, forest, metrics, tree

import streamrules
from evaluators import prequential
from generators import SEA

TREE = tree.HoeffdingTreeClassifier()
FOREST = forest.ARFClassifier(seed=1)
CONTESTS = [
    # ours, theirs, stream, least ratio for blocks, least ratio for rows
    (streamrules.IDRA(), TREE, "SEA", 10, 0.5),
    (streamrules.VFDR(), TREE, "SEA", 3, None),
    (streamrules.Scorecard(), FOREST, "SEA", 20, 6),
    (streamrules.Scorecard(), FOREST, "electricity", 20, 6),
]


def ratios(ours: base.Classifier, theirs: base.Classifier, name: str, data: Path) -> list[float]:
    stream = SEA(noise=0.1, seed=1) if name == "SEA" else streamrules.read(table(name, data))
    rows = list(stream)
    for warm_up in (stream.take(2000), rows[:2000]):  # Compiles, or loads the cache.
        prequential(ours.clone(), warm_up)
    rival, *own = best_seconds(
        lambda: evaluate.progressive_val_score(rows, theirs.clone(), metrics.Accuracy()),
        lambda: prequential(ours.clone(), stream),
        lambda: evaluate.progressive_val_score(rows, ours.clone(), metrics.Accuracy()),
        repeats=9 if theirs is TREE else 1,
    )
    return [len(rows) / rival, *(rival / seconds for seconds in own)]


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    for ours, theirs, name, block_target, row_target in CONTESTS:
        if name == "SEA" or data:
            rate, blocks, rows = ratios(ours, theirs, name, data)
            print(
                f"{ours} against {theirs} ({rate:,.0f} rows/s) on {name}: "
                f"blocks {blocks:.1f}x (target {block_target}), "
                f"rows {rows:.2f}x (target {row_target or 'none'})"
            )
