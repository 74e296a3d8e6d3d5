"""The task of predicting a number."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np

from evaluators.scoring.river_metrics import ExtraMetrics
from streamrules.data.block import Chunk, Estimates
from streamrules.errors import InputError, RowError
from streamrules.jit.arrays import Floats
from streamrules.logs.batch import Batch
from streamrules.logs.schedule import Schedule
from streamrules.measures import errors
from streamrules.streams.targets import numbers_of


class Truth(NamedTuple):
    targets: Floats
    weights: Floats  # 0 for a row that is not scored
    guesses: list[Floats]  # of each baseline; NaN before the first label


class Regression:
    """Marks each batch with its targets and the baselines' guesses, and makes the tallies."""

    numeric = True

    def __init__(self, n_learners: int, schedule: Schedule, metrics: Any) -> None:
        self._n_learners, self._schedule, self._metrics = n_learners, schedule, metrics
        self._weight = self._total = 0.0
        self._latest, self._rows, self._unlabelled = math.nan, 0, 0

    def mark(self, batch: Batch, n_unscored: int) -> list[Truth]:
        targets = self._targets(batch.test)
        learned = targets if batch.train is batch.test else numbers_of(batch.train)
        weights = np.where(np.isnan(targets), 0.0, batch.test.row_weights())
        weights[:n_unscored] = 0
        self._rows += len(targets)
        self._unlabelled += int(np.isnan(targets).sum())
        return [Truth(targets, weights, self._guesses(batch, learned))] * self._n_learners

    def scorer(self) -> "ErrorTally":
        return ErrorTally(self._metrics if self._n_learners == 1 else copy.deepcopy(self._metrics))

    def summary(self) -> dict[str, Any]:
        pending = self._schedule.pending
        return {"unlabelled": self._unlabelled - pending, "pending": pending, "findings": ()}

    def _targets(self, rows: Chunk) -> Floats:
        try:
            return numbers_of(rows)
        except RowError as error:
            place = (
                rows.events.place(error.row) if rows.events else f"row {self._rows + error.row + 1}"
            )
            raise InputError(f"{place}: {error.cause}; for classes, use a classifier") from None

    def _guesses(self, batch: Batch, learned: Floats) -> list[Floats]:
        weights = batch.train.row_weights()
        taught = ~np.isnan(learned) & (weights > 0)
        known = batch.due[taught].searchsorted(np.arange(len(batch.test)), "right")
        with np.errstate(all="ignore"):
            totals = np.append(self._total, (learned * weights)[taught]).cumsum()
            sizes = np.append(self._weight, weights[taught]).cumsum()
            latest, means = np.append(self._latest, learned[taught]), totals / sizes
        self._total, self._weight, self._latest = totals[-1], sizes[-1], latest[-1]
        return [means[known], latest[known]]


class ErrorTally:
    """Sums one regressor's errors, and the baselines' on the same rows.

    A row that is asked before any label has come is unanswered, whatever the learner says of it.
    """

    def __init__(self, metrics: Any) -> None:
        self._extras, self._origin = ExtraMetrics(metrics), math.nan
        self._window, self._overall = np.zeros((2, len(errors.SUMS)))
        self._rows = self._unanswered = 0
        self._lines: list[dict[str, float]] = []

    def begin(self, rows: Chunk, truth: Truth, answers: Estimates) -> None:
        scored = truth.weights > 0
        answered = scored & ~np.isnan(truth.guesses[-1]) & ~np.isnan(answers.values)
        self._rows += int(scored.sum())
        self._unanswered += int((scored & ~answered).sum())
        targets = truth.targets
        if math.isnan(self._origin) and answered.any():
            self._origin = targets[answered.argmax()]
        guesses = [answers.values, *truth.guesses]
        parts = errors.parts(targets, guesses, answers.intervals, self._origin)
        with np.errstate(all="ignore"):
            self._parts = np.where(answered, parts * truth.weights, 0.0)
        self._targets, self._values = targets, answers.values

    def score(self, start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            self._window += self._parts[:, start:stop].sum(axis=1)
        if self._extras.by_name:
            columns = (self._targets, self._values, self._parts[0])
            self._extras.update_numbers(*(column[start:stop].tolist() for column in columns))

    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None:
        baselines = {name: errors.of_guess(self._window, name)["rmse"] for name in errors.BASELINES}
        line = {"row": row, **errors.of_learner(self._window), **baselines, "rules": rules}
        self._lines.append({**line, "seconds": seconds, **self._extras.values()})
        with np.errstate(all="ignore"):
            self._overall += self._window
        self._window[:] = 0

    def summary(self, has_probabilities: bool) -> dict[str, Any]:
        return {
            **errors.of_learner(self._overall),
            "rows": self._rows,
            "unanswered": self._unanswered,
            "metrics": self._extras.values(),
            "baseline_measures": {
                name: errors.of_guess(self._overall, name) for name in errors.BASELINES
            },
            "lines": {name: [line[name] for line in self._lines] for name in self._lines[0]},
        }
