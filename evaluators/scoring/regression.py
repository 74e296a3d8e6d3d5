"""The task of predicting a number, and one regressor's score."""

import math
from typing import Any, NamedTuple

import numpy as np

from evaluators.scoring.river_metrics import ExtraMetrics
from streamrules.data.block import Chunk, Estimates
from streamrules.errors import InputError, RowError
from streamrules.jit.arrays import Flags, Floats
from streamrules.logs.schedule import Batch
from streamrules.measures import formulas
from streamrules.measures.findings import Finding
from streamrules.measures.formulas import BASELINES
from streamrules.streams.targets import numbers_of


class Truth(NamedTuple):
    """What a batch's predictions are scored against."""

    targets: Floats
    weights: Floats  # 0 for a row that is not scored
    guesses: dict[str, Floats]  # of each baseline; NaN before the first label


class Regression:
    """Marks each batch with its targets and the baselines' guesses, and makes the tallies."""

    numeric = True

    def __init__(self) -> None:
        self._rows = self.unlabelled = 0
        # Of the labels that the baselines have learned:
        self._weight = self._total = 0.0
        self._latest = math.nan

    def mark(self, batch: Batch, unscored: slice | Flags) -> tuple[Truth, Floats]:
        targets = self._targets(batch.test)
        learned = targets if batch.train is batch.test else numbers_of(batch.train)
        weights = np.where(np.isnan(targets), 0.0, batch.test.row_weights())
        weights[unscored] = 0
        self._rows += len(targets)
        self.unlabelled += int(np.isnan(targets).sum())
        return Truth(targets, weights, self._guesses(batch, learned)), weights

    def scorer(self, metrics: object) -> "ErrorTally":
        return ErrorTally(metrics)

    def traps(self) -> list[Finding]:
        return []

    def outcome_order(self) -> None:
        return None

    def _targets(self, rows: Chunk) -> Floats:
        try:
            return numbers_of(rows)
        except RowError as error:
            number = self._rows + error.row + 1
            place = rows.stamps.place(error.row) if rows.stamps else f"row {number}"
            raise InputError(f"{place}: {error.cause}; for classes, use a classifier") from None

    def _guesses(self, batch: Batch, learned: Floats) -> dict[str, Floats]:
        weights = batch.train.row_weights()
        taught = ~np.isnan(learned) & (weights > 0)
        n_known = batch.due[taught].searchsorted(np.arange(len(batch.test)), "right")
        latest = np.append(self._latest, learned[taught])
        with np.errstate(all="ignore"):
            totals = np.append(self._total, (learned * weights)[taught]).cumsum()
            sizes = np.append(self._weight, weights[taught]).cumsum()
            means = totals / sizes
        self._total, self._weight, self._latest = totals[-1], sizes[-1], latest[-1]
        return {"mean": means[n_known], "no_change": latest[n_known]}


class ErrorTally:
    """Sums one regressor's errors, and the baselines' on the same rows.

    A row that is asked before any label has come is unanswered, whatever the learner says of it.
    """

    def __init__(self, metrics: object) -> None:
        self._extras = ExtraMetrics(metrics)
        self._origin = math.nan
        self._rows = self._unanswered = 0
        no_guesses = dict.fromkeys([formulas.MODEL, *BASELINES], none := np.zeros(0))
        self._sum_names = list(formulas.error_parts(none, no_guesses, 0, np.zeros((0, 2))))
        self._window = np.zeros(len(self._sum_names))
        self._closed: list[Floats] = []
        self._lines: list[dict[str, float]] = []

    def begin(self, rows: Chunk, truth: Truth, answers: Estimates) -> None:
        targets, scored = truth.targets, truth.weights > 0
        answered = scored & ~np.isnan(truth.guesses["no_change"]) & ~np.isnan(answers.values)
        self._rows += int(scored.sum())
        self._unanswered += int((scored & ~answered).sum())
        if math.isnan(self._origin) and answered.any():
            self._origin = targets[answered.argmax()]
        guesses = {formulas.MODEL: answers.values, **truth.guesses}
        parts = formulas.error_parts(targets, guesses, self._origin, answers.intervals)
        with np.errstate(all="ignore"):
            self._parts = np.where(answered, np.array([*parts.values()]) * truth.weights, 0.0)
        if self._extras.by_name:
            self._for_extras = np.column_stack([targets, answers.values, answered * truth.weights])

    def score(self, start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            self._window += self._parts[:, start:stop].sum(axis=1)
        if self._extras.by_name:
            self._extras.update_numbers(self._for_extras[start:stop])

    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None:
        self._lines.append({"row": row, "rules": rules, "seconds": seconds} | self._extras.values())
        self._closed.append(self._window)
        self._window = np.zeros_like(self._window)

    def summary(self, has_probabilities: bool) -> dict[str, Any]:
        """Return those fields of a `RegressionResult` that come from the answers."""
        table = np.array(self._closed)
        curves = formulas.errors_beside_baselines(dict(zip(self._sum_names, table.T, strict=True)))
        with np.errstate(all="ignore"):
            overall = dict(zip(self._sum_names, table.sum(axis=0), strict=True))
        measures = formulas.as_floats(formulas.errors_beside_baselines(overall))
        by_window = {name: curve.tolist() for name, curve in curves.items()}
        noted = {name: [line[name] for line in self._lines] for name in self._lines[0]}
        return {
            **{name: value for name, value in measures.items() if name not in BASELINES},
            "rows": self._rows,
            "unanswered": self._unanswered,
            "metrics": self._extras.values(),
            "baseline_measures": {
                name: formulas.as_floats(formulas.errors(overall, name)) for name in BASELINES
            },
            "lines": {"row": noted["row"]} | by_window | noted,
        }
