"""The task of predicting a class."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from evaluators import tasks
from evaluators.findings import Finding
from evaluators.findings.order import ClassOrder, OutcomeOrder
from evaluators.scoring.baselines import Baselines
from evaluators.scoring.tally import Settings, Tally
from streamrules.base.blockwise import warning_of_counts
from streamrules.base.inspection import parts
from streamrules.jit.arrays import Records
from streamrules.logs.batch import Batch
from streamrules.logs.schedule import Schedule, due_times
from streamrules.rules import Costs
from streamrules.streams.targets import CLASSIFICATION, look_measured
from streamrules.wrappers.costs import CostSensitive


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
