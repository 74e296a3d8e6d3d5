"""The task of predicting a class."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from evaluators.scoring.baselines import Baselines
from evaluators.scoring.ordinal import Order, OrdinalScore
from evaluators.scoring.tally import Tally
from streamrules.core.inspection import parts
from streamrules.core.training.schedule import Batch
from streamrules.jit.arrays import Records
from streamrules.wrappers.costs import CostSensitive, checked_costs


class Classification:
    """Marks each batch with its true classes and the baselines' guesses, and makes the tallies."""

    def __init__(
        self,
        learners: Mapping[str, Any],
        window: int,
        fading: float,
        metrics: Any,
        order: Order | None,
        costs: Any,
    ) -> None:
        if costs is None:
            wrappers = (part for learner in learners.values() for part in parts(learner))
            costs = next((w.costs for w in wrappers if issubclass(type(w), CostSensitive)), None)
        self._costs = None if costs is None else checked_costs(costs)
        self._window, self._fading, self._metrics, self._order = window, fading, metrics, order
        self._baselines, self._n_learners = Baselines(window), len(learners)

    def mark(self, batch: Batch, n_unscored: int) -> list[Records]:
        outcomes = self._baselines.mark(batch)
        if self._costs:
            checked_costs(self._costs, self._baselines.classes.by_code)
        outcomes["weight"][:n_unscored] = 0
        raw = outcomes.view(np.uint8)  # Bytes are copied ten times as fast as records.
        return [outcomes, *(raw.copy().view(outcomes.dtype) for _ in range(1, self._n_learners))]

    def scorer(self) -> Tally:
        metrics = self._metrics if self._n_learners == 1 else copy.deepcopy(self._metrics)
        ordinal = self._order and OrdinalScore(self._order, self._window)
        classes = self._baselines.classes
        return Tally(classes, self._window, float(self._fading), metrics, ordinal, self._costs)

    def summary(self) -> dict[str, Any]:
        return {"unlabelled": self._baselines.unlabelled}
