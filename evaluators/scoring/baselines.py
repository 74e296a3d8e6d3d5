"""The majority and no-change baselines, which depend on the stream alone."""

import numpy as np

from evaluators.scoring.kernels import OUTCOME, Known, Labels, mark_baselines
from streamrules.data.backlog import Backlog
from streamrules.data.block import Chunk
from streamrules.data.schema import check_class_count
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct
from streamrules.logs.batch import Batch


class Baselines:
    """Numbers the true classes, and guesses each label from the earlier ones alone."""

    def __init__(self, window: int | None) -> None:
        self.classes = Meanings()
        self.unlabelled = 0
        self._known = Known(np.zeros(0), np.zeros(0), np.full(1, -1))
        self.codes = np.zeros(0, np.int64)  # The classes of the latest test rows.
        # With the row being scored, these make up a window. For windows of time none expire.
        self._expiring, kept = window is not None, (window or 1) - 1
        self._recent_codes: Backlog[Ints] = Backlog(kept, np.concatenate)
        self._recent_weights: Backlog[Floats] = Backlog(kept, np.concatenate)

    def mark(self, batch: Batch) -> Records:
        """Return an outcome for each test row, with the fields of the baselines filled in."""
        self.unlabelled += int(np.count_nonzero(batch.test.labels.codes < 0))
        test = self._numbered(batch.test)
        train = test if batch.train is batch.test else self._numbered(batch.train)
        codes, weights = train if self._expiring else (train.codes[:0], train.weights[:0])
        expired = Labels(self._recent_codes.push(codes), self._recent_weights.push(weights))
        self.codes = test.codes
        outcomes = np.zeros(len(batch.test), OUTCOME)
        direct[mark_baselines](self._known, test, train, batch.due, expired, outcomes)
        return outcomes

    def _numbered(self, rows: Chunk) -> Labels:
        labels = rows.labels
        if not all(label in self.classes for label in labels.values):
            for _, label in labels.first_rows():
                self.classes.add(label)
            check_class_count(len(self.classes))
            counts, recent = (enlarged(a, (len(self.classes),)) for a in self._known[:2])
            self._known = Known(counts, recent, self._known.last)
        codes = labels.mapped([self.classes.get(y, -1) for y in labels.values], -1, np.int64)
        weights = np.require(rows.row_weights(), np.float64, ["C", "W"])
        if rows.weights is not None:
            codes[weights == 0] = -1
        return Labels(codes, weights)
