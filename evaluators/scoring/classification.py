"""The task of predicting a class."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from evaluators import tasks
from evaluators.findings import Finding
from evaluators.findings.order import ClassOrder, OutcomeOrder
from evaluators.scoring.kernels import OUTCOME, Known, Labels, mark_baselines
from evaluators.scoring.tally import Settings, Tally
from streamrules.base.blockwise import warning_of_counts
from streamrules.base.inspection import parts
from streamrules.data.backlog import Backlog
from streamrules.data.block import Chunk
from streamrules.data.schema import check_class_count
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct
from streamrules.logs.batch import Batch
from streamrules.logs.schedule import Schedule, due_times
from streamrules.rules import Costs
from streamrules.streams.targets import CLASSIFICATION, look_measured
from streamrules.wrappers.costs import CostSensitive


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


class Classification:
    """Marks each batch with its true classes and the baselines' guesses, and makes the tallies."""

    numeric = False

    def __init__(
        self,
        learners: Mapping[str, Any],
        schedule: Schedule,
        metrics: Any,
        costs: Any,
        surely_classes: bool,
        **settings: Any,
    ) -> None:
        if costs is None:
            wrappers = (part for learner in learners.values() for part in parts(learner))
            costs = next((w.costs for w in wrappers if issubclass(type(w), CostSensitive)), None)
        self._baselines = Baselines(settings["window"])
        prices = None if costs is None else Costs.checked(costs)
        self._settings = Settings(self._baselines.classes, costs=prices, **settings)
        self._schedule, self._metrics, self._n_learners = schedule, metrics, len(learners)
        self._class_order, self._outcome_order = ClassOrder(), OutcomeOrder()
        self._first, self._surely_classes = True, surely_classes
        self._warning_of_weights: str | None = None

    def mark(self, batch: Batch, n_unscored: int) -> list[Records]:
        if (
            self._first
            and not self._surely_classes
            and look_measured(y for _, y in batch.test.labels.first_rows())
        ):
            raise tasks.mismatch(CLASSIFICATION, "the learner")
        outcomes, classes = self._baselines.mark(batch), self._baselines.classes
        if self._settings.costs:
            Costs.checked(self._settings.costs, classes.by_code)
        self._class_order.observe(self._baselines.codes, len(classes))
        if (events := batch.test.events) and events.times is not None:
            self._class_order.timed = True
            if events.label_times is not None:
                due = due_times(events, self._schedule.delay)
                self._outcome_order.observe(self._baselines.codes, events, due)
        if self._first and batch.test.weights is not None:
            self._warning_of_weights = warning_of_counts(batch.test.weights)
        self._first = False
        outcomes["weight"][:n_unscored] = 0
        raw = outcomes.view(np.uint8)  # Bytes are copied ten times as fast as records.
        return [outcomes, *(raw.copy().view(outcomes.dtype) for _ in range(1, self._n_learners))]

    def scorer(self) -> Tally:
        metrics = self._metrics if self._n_learners == 1 else copy.deepcopy(self._metrics)
        return Tally(self._settings, metrics)

    def summary(self) -> dict[str, Any]:
        classes, schedule = self._baselines.classes.by_code, self._schedule
        found = [self._class_order.finding(), self._outcome_order.finding(classes, schedule.rows)]
        if self._warning_of_weights:
            found.append(Finding("weights", None, self._warning_of_weights))
        return {
            "unlabelled": self._baselines.unlabelled - schedule.pending,
            "pending": schedule.pending,
            "findings": tuple(filter(None, found)),
        }
