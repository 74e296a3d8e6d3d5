"""The task of predicting a class, and its majority and no-change baselines."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from evaluators.findings.order import ClassOrder, OutcomeOrder
from evaluators.scoring.kernels import OUTCOME, CodedLabels, LearnedLabels, mark_baselines
from evaluators.scoring.ordinal import Order
from evaluators.scoring.tally import Tally, TallyOptions
from streamrules.base.blockwise import warning_of_counts
from streamrules.base.inspection import parts
from streamrules.data.backlog import Backlog
from streamrules.data.block import Chunk
from streamrules.data.schema import check_class_count
from streamrules.data.values import Label
from streamrules.data.vocabulary import Meanings
from streamrules.jit.arrays import Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct
from streamrules.logs.batch import Batch
from streamrules.logs.schedule import Schedule
from streamrules.measures.findings import Finding
from streamrules.rules import Costs
from streamrules.streams.targets import CLASSIFICATION, look_measured, wrong_task
from streamrules.wrappers.costs import CostSensitive


class Baselines:
    """Numbers the true classes, and guesses each label from the earlier ones alone."""

    def __init__(self, window: int | None) -> None:
        self.classes = Meanings()
        self.unlabelled = 0
        self.codes = np.zeros(0, np.int64)  # The classes of the latest test rows.
        self._known = LearnedLabels(np.zeros(0), np.zeros(0), np.full(1, -1))
        self._labels_expire = window is not None  # In windows of time, none do.
        n_kept = (window or 1) - 1  # With the row being scored, these make up a window.
        self._recent_codes: Backlog[Ints] = Backlog(n_kept, np.concatenate)
        self._recent_weights: Backlog[Floats] = Backlog(n_kept, np.concatenate)

    def mark(self, batch: Batch) -> Records:
        """Return an outcome for each test row, with the fields of the baselines filled in."""
        self.unlabelled += int(np.count_nonzero(batch.test.labels.codes < 0))
        test = self._numbered(batch.test)
        train = test if batch.train is batch.test else self._numbered(batch.train)
        codes, weights = train if self._labels_expire else (train.codes[:0], train.weights[:0])
        expired = CodedLabels(self._recent_codes.push(codes), self._recent_weights.push(weights))
        self.codes = test.codes
        outcomes = np.zeros(len(batch.test), OUTCOME)
        direct[mark_baselines](self._known, test, train, batch.due, expired, outcomes)
        return outcomes

    def _numbered(self, rows: Chunk) -> CodedLabels:
        labels = rows.labels
        if not all(label in self.classes for label in labels.values):
            for _, label in labels.first_rows():
                self.classes.add(label)
            check_class_count(len(self.classes))
            counts, recent, last = self._known
            shape = (len(self.classes),)
            self._known = LearnedLabels(enlarged(counts, shape), enlarged(recent, shape), last)
        codes = labels.mapped([self.classes.get(y, -1) for y in labels.values], -1, np.int64)
        weights = np.require(rows.row_weights(), np.float64, ["C", "W"])
        if rows.weights is not None:
            codes[weights == 0] = -1
        return CodedLabels(codes, weights)


class Classification:
    """Marks each batch with its true classes and the baselines' guesses, and makes the tallies.

    Unless the labels are `surely_classes`, a first batch that looks like measurements is refused.
    """

    numeric = False

    def __init__(
        self,
        learners: Mapping[str, object],
        schedule: Schedule,
        metrics: object,
        costs: object,
        *,
        surely_classes: bool,
        window: int | None,
        fading: float,
        order: Order | None,
        positive: Label,
    ) -> None:
        if costs is None:
            wrappers = (part for learner in learners.values() for part in parts(learner))
            costs = next((w.costs for w in wrappers if issubclass(type(w), CostSensitive)), None)
        self._baselines = Baselines(window)
        costs = None if costs is None else Costs.checked(costs)
        self._options = TallyOptions(
            self._baselines.classes, window, fading, order, costs, positive
        )
        self._schedule = schedule
        self._metrics = metrics
        self._n_learners = len(learners)
        self._surely_classes = surely_classes
        self._is_first_batch = True
        self._class_order = ClassOrder()
        self._outcome_order = OutcomeOrder()
        self._warning_of_weights: str | None = None

    def mark(self, batch: Batch, n_unscored: int) -> list[Records]:
        """Return a copy of the batch's outcomes for each learner."""
        if self._is_first_batch:
            self._check_first(batch.test)
        outcomes = self._baselines.mark(batch)
        classes, codes = self._baselines.classes, self._baselines.codes
        if self._options.costs:
            Costs.checked(self._options.costs, classes.by_code)
        self._class_order.observe(codes, len(classes))
        if (events := batch.test.events) and events.times is not None:
            self._class_order.timed = True
            if events.label_times is not None:
                self._outcome_order.observe(codes, events, self._schedule.timing.due_times(events))
        outcomes["weight"][:n_unscored] = 0
        raw = outcomes.view(np.uint8)  # Bytes are copied ten times as fast as records.
        return [outcomes, *(raw.copy().view(outcomes.dtype) for _ in range(1, self._n_learners))]

    def scorer(self) -> Tally:
        """Return a new tally for one learner."""
        metrics = self._metrics if self._n_learners == 1 else copy.deepcopy(self._metrics)
        return Tally(self._options, metrics)

    def summary(self) -> dict[str, Any]:
        """Return those fields of a `Result` that all the learners share."""
        classes, schedule = self._baselines.classes.by_code, self._schedule
        findings = [
            self._class_order.finding(),
            self._outcome_order.finding(classes, schedule.timing.rows),
            Finding("weights", None, text) if (text := self._warning_of_weights) else None,
        ]
        return {
            "unlabelled": self._baselines.unlabelled - schedule.pending,
            "pending": schedule.pending,
            "findings": tuple(filter(None, findings)),
        }

    def _check_first(self, rows: Chunk) -> None:
        if not self._surely_classes and look_measured(y for _, y in rows.labels.first_rows()):
            raise wrong_task(CLASSIFICATION, "the learner")
        if rows.weights is not None:
            self._warning_of_weights = warning_of_counts(rows.weights)
        self._is_first_batch = False
