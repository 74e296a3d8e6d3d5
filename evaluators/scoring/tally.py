"""One learner's score, kept in memory that does not grow with the rows."""

import array
import math
from typing import Any

import numpy as np

from evaluators.chunks import Chunk
from evaluators.scoring import kernels
from evaluators.scoring.measures import LINE, Counts, area_under_curve, ratio
from evaluators.scoring.ordinal import OrdinalScore
from evaluators.scoring.river_metrics import ExtraMetrics
from streamrules.core.backlog import Backlog
from streamrules.core.block import Answers
from streamrules.core.schema import Vocabulary
from streamrules.jit.arrays import Records, enlarged
from streamrules.jit.compiling import direct
from streamrules.rules import Costs


class Tally:
    """Takes answers a stretch at a time, and writes a line at the end of each window."""

    def __init__(
        self,
        true_classes: Vocabulary,
        window: int,
        fading: float,
        metrics: Any,
        ordinal: OrdinalScore | None,
        costs: Costs | None,
    ) -> None:
        self._true_classes, self._ordinal, self._costs = true_classes, ordinal, costs
        self.rows = 0
        self.unanswered = 0
        self.extras = ExtraMetrics(metrics)
        self._fading = fading
        self._classes = Vocabulary()  # Decisions that are no class are among them.
        self._recent: Backlog[Records] = Backlog(window, np.concatenate)
        self._lines = array.array("d")
        self._overall = np.zeros(len(kernels.SUMS))
        self._sums = np.zeros(len(kernels.SUMS))
        self._faded = np.zeros(2)
        self._margins = np.zeros((2, 0))
        self._totals = kernels.Totals(
            confusion=np.zeros((0, 1)),
            ranking=np.zeros((2, kernels.AUC_BINS)),
            calibration=np.zeros((kernels.CALIBRATION_BINS, 3)),
        )

    def begin(self, rows: Chunk, outcomes: Records, answers: Answers) -> None:
        """Take a batch, which `score` then works through. `outcomes` becomes this tally's own."""
        truths = [self._classes.add(label) for label in self._true_classes]
        positions = [self._classes.add(label) for label in answers.classes]
        self._grow()
        columns = np.full(len(self._classes), -1)
        columns[positions] = np.arange(len(positions))
        self._answers = answers
        replies = kernels.Replies(
            choices=np.require(answers.choices, np.int64, ["C", "W"]),
            probabilities=np.require(answers.probabilities, np.float64, ["C", "W"]),
            of_choice=np.array([-1, *positions], np.int64),
            of_truth=np.array(truths, np.int64),
            column_of=columns,
        )
        self._outcomes = outcomes
        scored, unanswered = direct[kernels.mark_answers](self._totals, replies, self._outcomes)
        self.rows += scored
        self.unanswered += unanswered
        # NumPy's vectorised logarithm is several times faster than a compiled one.
        self._outcomes["likelihood"] = np.log(self._outcomes["likelihood"])
        self._recent.add(self._outcomes)
        if self._ordinal:
            self._ordinal.begin(rows, outcomes["weight"], answers)

    def score(self, start: int, stop: int) -> None:
        outcomes, answers = self._outcomes[start:stop], self._answers
        direct[kernels.fade](outcomes, self._fading, self._faded)
        direct[kernels.add_up](outcomes, self._margins, self._sums)
        if self._ordinal:
            self._ordinal.score(start, stop)
        if self.extras.by_name:
            truths = [self._classes.by_code[code] for code in outcomes["truth"].tolist()]
            part = Answers(
                answers.classes, answers.choices[start:stop], answers.probabilities[start:stop]
            )
            self.extras.update(truths, outcomes["weight"].tolist(), part)

    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None:
        """Write a LINE. A short last window reaches back, to cover as many rows as the others."""
        self._overall += self._sums
        if short:
            self._clear_window()
            for part in self._recent.held():
                direct[kernels.add_up](part, self._margins, self._sums)
        sums, overall = self._sums.tolist(), self._overall.tolist()
        truths, choices = self._margins.tolist()
        chance = sum(ratio(truth, sums[0]) * n for truth, n in zip(truths, choices, strict=True))
        running = (ratio(overall[1], overall[0]), ratio(*self._faded.tolist()))
        self._lines.extend([row, *sums, chance, *running, rules, seconds])
        self._lines.extend(self.extras.values().values())
        if self._ordinal:
            self._ordinal.close_window()
        self._clear_window()

    def summary(self, has_probabilities: bool) -> dict[str, Any]:
        """Return those fields of a `Result` that come from the answers."""
        names = [*LINE, *self.extras.by_name]
        columns = np.frombuffer(self._lines).reshape(-1, len(names)).T
        lines = dict(zip(names, columns, strict=True))
        sums = dict(zip(kernels.SUMS, self._overall.tolist(), strict=True))
        if not has_probabilities:
            sums["loss"], lines["loss"] = math.nan, np.full(columns.shape[1], math.nan)
        ranked = has_probabilities and len(self._true_classes) == 2
        calibration, metrics = self._totals.calibration * has_probabilities, self.extras.values()
        counts = Counts(tuple(self._classes), self._totals.confusion, calibration, sums, lines)
        if self._ordinal:
            metrics |= self._ordinal.overall()
            lines |= {name: np.array(values) for name, values in self._ordinal.lines.items()}
        if self._costs:
            metrics["cost"] = counts.cost(self._costs)
        return {
            "rows": self.rows,
            "unanswered": self.unanswered,
            "auc": area_under_curve(self._totals.ranking) if ranked else math.nan,
            "metrics": metrics,
            "counts": counts,
        }

    def _clear_window(self) -> None:
        self._sums.fill(0)
        self._margins.fill(0)

    def _grow(self) -> None:
        old, size = self._totals.confusion, len(self._classes)
        if size > len(old):
            answered, unanswered = enlarged(old[:, :-1], (size, size)), old[:, -1:]
            confusion = np.hstack([answered, enlarged(unanswered, (size, 1))])
            self._totals = self._totals._replace(confusion=confusion)
            self._margins = enlarged(self._margins, (2, size))
