"""The side of scoring that depends on the stream alone."""

import numpy as np

from evaluators.batches import Batch
from evaluators.kernels import OUTCOME, Known, Labels, mark_baselines
from streamrules.core.arrays import Floats, Ints, Records, enlarged
from streamrules.core.backlog import Backlog
from streamrules.core.compiled import direct
from streamrules.core.schema import Vocabulary, check_class_count


class Baselines:
    """Numbers the true classes, and guesses each label from the earlier ones alone."""

    def __init__(self, window: int, delay: int) -> None:
        self.classes = Vocabulary()
        self.unlabelled = 0
        self._known = Known(np.zeros(0), np.zeros(0), np.full(1, -1))
        self._backlogs: list[tuple[Backlog[Ints], Backlog[Floats]]] = [
            (Backlog(lag, np.concatenate), Backlog(lag, np.concatenate))
            for lag in (delay, window + delay)
        ]

    def mark(self, batch: Batch) -> Records:
        """Return an outcome for each row, with the fields of the baselines filled in."""
        labels = batch.labels
        if not all(label in self.classes for label in labels.values):
            for _, label in labels.first_rows():
                self.classes.add(label)
            check_class_count(len(self.classes))
            counts, recent = (enlarged(a, (len(self.classes),)) for a in self._known[:2])
            self._known = Known(counts, recent, self._known.last)
        self.unlabelled += int(np.count_nonzero(labels.codes < 0))
        codes = labels.mapped([self.classes.get(y, -1) for y in labels.values], -1, np.int64)
        weights = np.require(batch.row_weights(), np.float64, ["C", "W"])
        if batch.weights is not None:
            codes[weights == 0] = -1
        taught, expired = (
            Labels(late_codes.push(codes), late_weights.push(weights))
            for late_codes, late_weights in self._backlogs
        )
        outcomes = np.zeros(len(batch), OUTCOME)
        direct[mark_baselines](self._known, Labels(codes, weights), taught, expired, outcomes)
        return outcomes
