"""One learner's score, kept in memory that does not grow with the rows."""

import array
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evaluators.scoring import kernels
from evaluators.scoring.measures import LINE, Counts
from evaluators.scoring.ordinal import Order, OrdinalScore
from evaluators.scoring.river_metrics import ExtraMetrics
from evaluators.scoring.two_class import TwoClass, TwoClassScore
from streamrules.data.backlog import Backlog
from streamrules.data.block import Answers, Chunk
from streamrules.data.meaning import as_label
from streamrules.data.values import Label, display_order
from streamrules.data.vocabulary import Meanings
from streamrules.errors import unknown
from streamrules.jit.arrays import Floats, Records, enlarged
from streamrules.jit.compiling import direct
from streamrules.measures import ratio
from streamrules.rules import Costs


@dataclass(frozen=True)
class Settings:
    """What all the tallies of one comparison share."""

    true_classes: Meanings  # It grows along the stream.
    window: int | None  # None for windows of time, whose rows need not be kept.
    fading: float
    order: Order | None
    costs: Costs | None
    positive: Label


class Tally:
    """Takes answers a stretch at a time, and writes a line at the end of each window."""

    def __init__(self, settings: Settings, metrics: Any) -> None:
        self._settings, self._extras = settings, ExtraMetrics(metrics)
        self._ordinal = settings.order and OrdinalScore(settings.order, settings.window)
        self._two_class: TwoClassScore | None = TwoClassScore()
        self._focus = self._other = -1
        self._rows = self._unanswered = 0
        self._classes = Meanings()  # Decisions that are no class are among them.
        self._recent: Backlog[Records] = Backlog(settings.window or 0, np.concatenate)
        self._lines = array.array("d")
        self._overall, self._sums = np.zeros(len(kernels.SUMS)), np.zeros(len(kernels.SUMS))
        self._faded, self._margins = np.zeros(2), np.zeros((3, 0))
        self._totals = kernels.Totals(np.zeros((0, 1)), np.zeros((kernels.CALIBRATION_BINS, 3)))

    def begin(self, rows: Chunk, outcomes: Records, answers: Answers) -> None:
        """Take a batch, which `score` then works through. `outcomes` becomes this tally's own."""
        truths = [self._classes.add(label) for label in self._settings.true_classes]
        positions = [self._classes.add(label) for label in answers.classes]
        # River's metrics would take another spelling of a class for another class.
        answers = replace(answers, classes=tuple(self._classes.by_code[i] for i in positions))
        self._grow()
        columns = np.full(len(self._classes), -1)
        columns[positions] = np.arange(len(positions))
        replies = kernels.Replies(
            choices=np.require(answers.choices, np.int64, ["C", "W"]),
            probabilities=np.require(answers.probabilities, np.float64, ["C", "W"]),
            of_choice=np.array([-1, *positions], np.int64),
            of_truth=np.array(truths, np.int64),
            column_of=columns,
        )
        scored, unanswered = direct[kernels.mark_answers](self._totals, replies, outcomes)
        self._rows, self._unanswered = self._rows + scored, self._unanswered + unanswered
        self._choose_focus(truths)
        if self._two_class:
            column = int(columns[self._focus]) if self._focus >= 0 else -1
            direct[kernels.rank_answers](replies, outcomes, column)
        # NumPy's vectorised logarithm is several times faster than a compiled one.
        np.log(outcomes["likelihood"], out=outcomes["likelihood"])
        self._answers, self._outcomes = answers, outcomes
        self._recent.add(outcomes)
        if self._ordinal:
            self._ordinal.begin(rows, outcomes["weight"], answers)

    def score(self, start: int, stop: int) -> None:
        outcomes, answers = self._outcomes[start:stop], self._answers
        self._add(outcomes, self._faded)
        if self._ordinal:
            self._ordinal.score(start, stop)
        if self._extras.by_name:
            names = [*self._classes, None]
            truths = [names[code] for code in outcomes["truth"].tolist()]
            part = Answers(
                answers.classes, answers.choices[start:stop], answers.probabilities[start:stop]
            )
            self._extras.update(truths, outcomes["weight"].tolist(), part)

    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None:
        """Write a LINE. A short last window of rows reaches back, to be as long as the others."""
        self._overall += self._sums
        if reaches_back := bool(short and self._settings.window):
            self._clear_window(counted=True)
            for part in self._recent.held():
                self._add(part, np.zeros(2))
        overall = self._overall.tolist()
        running = (ratio(overall[1], overall[0]), ratio(*self._faded.tolist()))
        agreement = direct[kernels.agreement](self._margins)
        self._lines.extend([row, *self._sums.tolist(), *agreement, *running, rules, seconds])
        if self._extras.by_name:
            self._lines.extend(self._extras.values().values())
        if self._two_class:
            self._two_class.write_line(self._margins, self._focus, self._other)
        if self._ordinal:
            self._ordinal.close_window()
        self._clear_window(counted=not reaches_back)

    def summary(self, has_probabilities: bool) -> dict[str, Any]:
        """Return those fields of a `Result` that come from the answers."""
        names = [*LINE, *self._extras.by_name]
        columns = np.frombuffer(self._lines).reshape(-1, len(names)).T
        lines = dict(zip(names, columns, strict=True))
        sums = dict(zip(kernels.SUMS, self._overall.tolist(), strict=True))
        if not has_probabilities:
            sums["loss"], lines["loss"] = math.nan, np.full(columns.shape[1], math.nan)
        metrics, (confusion, calibration) = self._extras.values(), self._totals
        two_class = self._finish_two_class(has_probabilities)
        calibration = calibration * has_probabilities
        counts = Counts(tuple(self._classes), confusion, calibration, sums, lines, two_class)
        if self._ordinal:
            metrics |= self._ordinal.overall()
            lines |= {name: np.array(values) for name, values in self._ordinal.lines.items()}
        if self._settings.costs:
            metrics["cost"] = counts.cost(self._settings.costs)
        return {
            "rows": self._rows,
            "unanswered": self._unanswered,
            "auc": two_class.overall["auc"] if two_class else math.nan,
            "metrics": metrics,
            "counts": counts,
            "fixed_cost": counts.fixed_cost(costs) if (costs := self._settings.costs) else math.nan,
        }

    def _add(self, outcomes: Records, faded: Floats) -> None:
        direct[kernels.add_up](outcomes, self._margins, self._sums, self._settings.fading, faded)
        if self._two_class:
            self._two_class.add(outcomes, self._focus)

    def _choose_focus(self, truths: list[int]) -> None:
        if self._settings.positive is not None:
            self._focus = self._classes.get(as_label(self._settings.positive, self._classes), -1)
        elif len(truths) <= 2:
            self._focus, self._other = [*truths, -1, -1][:2]
        else:
            self._two_class = None

    def _finish_two_class(self, ranked: bool) -> TwoClass | None:
        stated, true_classes = self._settings.positive, self._settings.true_classes
        if stated is not None and self._focus < 0:
            if len(true_classes) < 2:  # One day's file may well lack it.
                return None
            raise unknown("positive class", stated, true_classes)
        if self._two_class is None or (stated is None and len(true_classes) < 2):
            return None
        confusion, labels, positive = self._totals.confusion, self._classes.by_code, self._focus
        margins = np.array([confusion.sum(1), confusion.sum(0)[:-1], confusion.diagonal()])
        if stated is None:  # The rarer class, or of two equal ones, "yes", True or 1.
            pair = [self._focus, self._other]
            last_first = [pair[i] for i in display_order([labels[code] for code in pair])[::-1]]
            positive = min(last_first, key=margins[kernels.TRUE].__getitem__)
        flip = positive != self._focus
        return self._two_class.finish(
            margins, self._focus, self._other, labels[positive], flip=flip, ranked=ranked
        )

    def _clear_window(self, counted: bool) -> None:
        self._sums.fill(0)
        self._margins.fill(0)
        if self._two_class:
            self._two_class.end_stretch(counted)

    def _grow(self) -> None:
        old, size = self._totals.confusion, len(self._classes)
        if size > len(old):
            answered, unanswered = enlarged(old[:, :-1], (size, size)), old[:, -1:]
            confusion = np.hstack([answered, enlarged(unanswered, (size, 1))])
            self._totals = self._totals._replace(confusion=confusion)
            self._margins = enlarged(self._margins, (3, size))
