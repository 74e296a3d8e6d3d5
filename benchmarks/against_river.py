"""Our learners' time on SEA, over that of River's Hoeffding tree in the same run.

By rows: River's `progressive_val_score` over a ready list, on both sides, with any fit.
By blocks: the whole `prequential` call, with generating, encoding and scoring.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from common import timed_rounds
from river import evaluate, metrics, tree

from evaluators import prequential
from generators import SEA
from streamrules import CREA, IDRA, VFDR, BatchLearner, Discretizer, RuleTableLearner, monotone
from streamrules.rules import Condition, Operator
from streamrules.rules.table import RuleTable

STREAM = SEA(noise=0.1, seed=1)
ROWS = list(STREAM)
Job = Callable[[], object]


class FiftyRules(RuleTableLearner):
    """Adds 50 overlapping rules of two conditions at its first revision, and then does nothing."""

    def revise(self, table: RuleTable, X: object, y: object) -> None:
        if len(table):
            return
        for low, high in np.random.default_rng(1).uniform(0, 10, (50, 2)):
            above = Condition("x1", Operator.ABOVE, low)
            table.add([above, Condition("x2", Operator.AT_MOST, high)])


def by_rows(learner: object) -> Job:
    return lambda: evaluate.progressive_val_score(ROWS, learner.clone(), metrics.Accuracy())


def by_blocks(learner: object) -> Job:
    return lambda: prequential(learner.clone(), STREAM)


def report(title: str, job: Job, rival: Job, target: str, repeats: int = 12) -> None:
    ours, theirs = timed_rounds(job, rival, repeats=repeats)[1:].T  # The first round compiles.
    low, median, high = np.quantile(ours / theirs, [0.25, 0.5, 0.75])
    print(
        f"{title}: {median:.2f} (quartiles {low:.2f} and {high:.2f}, target {target}); "
        f"{1e6 * np.median(ours) / len(ROWS):.2f} microseconds a row"
    )


if __name__ == "__main__":
    against_tree = partial(report, rival=by_rows(tree.HoeffdingTreeClassifier()))
    against_tree("IDRA by blocks", by_blocks(IDRA()), target="0.1")
    against_tree("VFDR by blocks", by_blocks(VFDR()), target="0.33")
    against_tree("A table of 50 rules by blocks", by_blocks(FiftyRules()), target="0.5")
    for learner, target in ((IDRA(), "1.3"), (CREA(), "1.3"), (VFDR(), "none")):
        against_tree(f"{learner} by rows", by_rows(learner), target=target)
    for name in monotone.__all__:
        baseline = BatchLearner(getattr(monotone, name)())
        against_tree(f"{name} by rows", by_rows(baseline), target="20", repeats=4)
    for learner in (VFDR(), IDRA()):
        pipeline = Discretizer() | learner
        report(f"{pipeline} over {learner}", by_rows(pipeline), by_rows(learner), target="2")
