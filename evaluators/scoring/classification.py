"""The task of predicting a class: its baselines, and each learner's score in bounded memory."""

import array
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evaluators.findings import ClassOrder, OutcomeOrder
from evaluators.scoring import kernels
from evaluators.scoring.kernels import CodedLabels, LearnedLabels
from evaluators.scoring.measures import LINE, Counts, TwoClass, TwoClassScore, margins_of
from evaluators.scoring.ordinal import Order, OrdinalScore
from evaluators.scoring.river_metrics import ExtraMetrics
from evaluators.supply import RowSupply
from streamrules.base.blockwise import warning_of_counts
from streamrules.base.inspection import parts
from streamrules.data.block import Answers, Backlog, Chunk
from streamrules.data.meaning import as_label
from streamrules.data.schema import check_class_count
from streamrules.data.values import display_order
from streamrules.data.vocabulary import Meanings
from streamrules.errors import unknown
from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct
from streamrules.logs.schedule import Batch, Schedule
from streamrules.measures import formulas
from streamrules.measures.findings import Finding
from streamrules.measures.formulas import ratio
from streamrules.rules import Costs
from streamrules.streams.targets import CLASSIFICATION, look_measured, task_of_stream, wrong_task
from streamrules.wrappers.costs import CostSensitive


class Baselines:
    """Numbers the true classes, and guesses each label from the earlier ones alone."""

    def __init__(self, window: int | None, classes: Meanings) -> None:
        self.classes = classes
        self.codes = np.zeros(0, np.int64)  # The classes of the latest test rows.
        counts = np.zeros(len(self.classes))
        self._known = LearnedLabels(counts, counts.copy(), np.full(1, -1))
        self._labels_expire = window is not None  # In windows of time, none do.
        n_kept = (window or 1) - 1  # With the row being scored, these make up a window.
        self._recent_codes: Backlog[Ints] = Backlog(n_kept, np.concatenate)
        self._recent_weights: Backlog[Floats] = Backlog(n_kept, np.concatenate)

    def mark(self, batch: Batch) -> Records:
        """Return an outcome for each test row, with the fields of the baselines filled in."""
        test = self._numbered(batch.test)
        train = test if batch.train is batch.test else self._numbered(batch.train)
        codes, weights = train if self._labels_expire else (train.codes[:0], train.weights[:0])
        expired = CodedLabels(self._recent_codes.push(codes), self._recent_weights.push(weights))
        self.codes = test.codes
        outcomes = np.zeros(len(batch.test), kernels.OUTCOME)
        direct[kernels.mark_baselines](self._known, test, train, batch.due, expired, outcomes)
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


@dataclass
class Classification:
    """Marks each batch with its true classes and the baselines' guesses, and makes the tallies."""

    supply: RowSupply
    schedule: Schedule
    costs: Costs | None
    order: Order | None
    window: int | None  # None if windows never reach back, as those of time do not.
    fading: float
    numeric = False

    def __post_init__(self) -> None:
        self.positive = self.supply.recipe.positive
        self.unlabelled = 0
        self._baselines = Baselines(self.window, self.supply.class_vocabulary())
        self.true_classes = self._baselines.classes  # They grow along the stream.
        self._is_first_batch = True
        self._is_task_unknown = task_of_stream(self.supply.stream) is None
        self._class_order = ClassOrder()
        self._outcome_order = OutcomeOrder(self.schedule.timing, learns=True)
        self._warning_of_weights: str | None = None

    def mark(self, batch: Batch, unscored: slice | Flags) -> tuple[Records, Floats]:
        """Return the batch's outcomes and their weights, which are 0 for the `unscored`."""
        rows = batch.test
        if self._is_first_batch:
            self._check_first(rows)
        self.unlabelled += int(np.count_nonzero(rows.labels.codes < 0))
        outcomes = self._baselines.mark(batch)
        if self.costs:
            Costs.checked(self.costs, self.true_classes.by_code)
        self._class_order.observe(self._baselines.codes, len(self.true_classes), rows.stamps)
        self._outcome_order.observe(self._baselines.codes, rows.stamps)
        outcomes["weight"][unscored] = 0
        return outcomes, outcomes["weight"]

    def scorer(self, metrics: object) -> "Tally":
        return Tally(self, metrics)

    def traps(self) -> Iterator[Finding | None]:
        """Yield what is misleading about the labels and the weights."""
        yield self._class_order.finding()
        if self._warning_of_weights:
            yield Finding("weights", None, self._warning_of_weights)

    def outcome_order(self) -> Finding | None:
        """Say if one class's labels come sooner. A run waits for each, so its measures hold."""
        return self._outcome_order.finding(self.true_classes.by_code)

    def _check_first(self, rows: Chunk) -> None:
        if self._is_task_unknown and look_measured(y for _, y in rows.labels.first_rows()):
            raise wrong_task(CLASSIFICATION, "the learner")
        if rows.weights is not None:
            self._warning_of_weights = warning_of_counts(rows.weights)
        self._is_first_batch = False


def settle_costs(learners: Iterable[object], costs: object) -> Costs | None:
    """Check the costs that are given, or else take those of the first `CostSensitive` learner."""
    if costs is None:
        members = (part for learner in learners for part in parts(learner))
        wrappers = (part for part in members if issubclass(type(part), CostSensitive))
        costs = next((wrapper.costs for wrapper in wrappers), None)
    return None if costs is None else Costs.checked(costs)


class Tally:
    """Takes answers a stretch at a time, and writes a line at the end of each window."""

    def __init__(self, task: Classification, metrics: object) -> None:
        self._task = task
        self._extras = ExtraMetrics(metrics)
        self._ordinal = task.order and OrdinalScore(task.order, task.window)
        self._two_class: TwoClassScore | None = TwoClassScore()  # Until a third class comes.
        self._rows = self._unanswered = 0
        self._classes = task.supply.class_vocabulary()  # Decisions that are no class join them.
        calibration = np.zeros((formulas.CALIBRATION_BINS, 3))
        self._counts = kernels.AnswerCounts(np.zeros((0, 1)), calibration)
        self._overall = np.zeros(len(kernels.SUMS))
        self._faded = np.zeros(2)
        self._lines = array.array("d")
        # Of the current window:
        self._sums = np.zeros(len(kernels.SUMS))
        self._margins = np.zeros((3, 0))
        self._recent: Backlog[Records] = Backlog(task.window or 0, np.concatenate)

    def begin(self, rows: Chunk, outcomes: Records, answers: Answers) -> None:
        """Take a batch, which `score` then works through. This fills in its `outcomes`."""
        if self._task.supply.n_learners > 1:  # Bytes are copied ten times as fast as records.
            outcomes = outcomes.view(np.uint8).copy().view(outcomes.dtype)
        truth_codes = [self._classes.add(label) for label in self._task.true_classes]
        answer_codes = [self._classes.add(label) for label in answers.classes]
        self._make_room_for_classes()
        columns = np.full(len(self._classes), -1)
        columns[answer_codes] = np.arange(len(answer_codes))
        coded = kernels.CodedAnswers(
            choices=np.require(answers.choices, np.int64, ["C", "W"]),
            probabilities=np.require(answers.probabilities, np.float64, ["C", "W"]),
            choice_codes=np.array([-1, *answer_codes], np.int64),
            truth_codes=np.array(truth_codes, np.int64),
            columns=columns,
        )
        n_scored, n_unanswered = direct[kernels.mark_answers](self._counts, coded, outcomes)
        self._rows += n_scored
        self._unanswered += n_unanswered
        self._choose_focus(truth_codes)
        if self._two_class:
            focus = self._two_class.focus
            direct[kernels.rank_answers](coded, outcomes, int(columns[focus]) if focus >= 0 else -1)
        # NumPy's vectorised logarithm is several times faster than a compiled one.
        np.log(outcomes["likelihood"], out=outcomes["likelihood"])
        # River's metrics would take another spelling of a class for another class.
        spellings = tuple(self._classes.by_code[code] for code in answer_codes)
        self._answers = replace(answers, classes=spellings)
        self._outcomes = outcomes
        self._recent.add(outcomes)
        if self._ordinal:
            self._ordinal.begin(rows, outcomes["weight"], self._answers)

    def score(self, start: int, stop: int) -> None:
        outcomes, answers = self._outcomes[start:stop], self._answers
        self._add(outcomes, self._faded)
        if self._ordinal:
            self._ordinal.score(start, stop)
        if self._extras.by_name:
            labels = [*self._classes, None]
            truths = [labels[code] for code in outcomes["truth"].tolist()]
            rows = slice(start, stop)
            part = Answers(answers.classes, answers.choices[rows], answers.probabilities[rows])
            self._extras.update(truths, outcomes["weight"].tolist(), part)

    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None:
        """Write a LINE. A short last window of rows reaches back, to be as long as the others."""
        self._overall += self._sums
        reaches_back = bool(short and self._task.window)
        if reaches_back:
            self._refill_window()
        weight, right, *_ = self._overall.tolist()
        accuracies = ratio(right, weight), ratio(*self._faded.tolist())
        agreement = direct[kernels.agreement](self._margins)
        self._lines.extend([row, *self._sums.tolist(), *agreement, *accuracies, rules, seconds])
        if self._extras.by_name:
            self._lines.extend(self._extras.values().values())
        if self._two_class:
            self._two_class.close_window(self._margins, is_new=not reaches_back)
        if self._ordinal:
            self._ordinal.close_window()
        self._sums.fill(0)
        self._margins.fill(0)

    def summary(self, has_probabilities: bool) -> dict[str, Any]:
        """Return those fields of a `Result` that come from the answers."""
        names = [*LINE, *self._extras.by_name]
        columns = np.frombuffer(self._lines).reshape(-1, len(names)).T
        lines = dict(zip(names, columns, strict=True))
        sums = dict(zip(kernels.SUMS, self._overall.tolist(), strict=True))
        if not has_probabilities:
            sums["loss"] = math.nan
            lines["loss"] = np.full(columns.shape[1], math.nan)
        metrics = self._extras.values()
        if self._ordinal:
            metrics |= self._ordinal.overall()
            lines |= {name: np.array(values) for name, values in self._ordinal.lines.items()}
        two_class = self._finish_two_class(has_probabilities)
        confusion, calibration = self._counts
        calibration = calibration * has_probabilities
        counts = Counts(tuple(self._classes), confusion, calibration, sums, lines, two_class)
        if costs := self._task.costs:
            metrics["cost"] = counts.cost(costs)
        return {
            "rows": self._rows,
            "unanswered": self._unanswered,
            "auc": two_class.overall["auc"] if two_class else math.nan,
            "metrics": metrics,
            "counts": counts,
            "fixed_cost": counts.fixed_cost(costs) if costs else math.nan,
        }

    def _add(self, outcomes: Records, faded: Floats) -> None:
        direct[kernels.add_up](outcomes, self._margins, self._sums, self._task.fading, faded)
        if self._two_class:
            self._two_class.add(outcomes)

    def _refill_window(self) -> None:
        """Put a whole window of the latest rows in the place of those since the last one."""
        self._sums.fill(0)
        self._margins.fill(0)
        if self._two_class:
            self._two_class.clear_window()
        for outcomes in self._recent.held():
            self._add(outcomes, faded=np.zeros(2))

    def _choose_focus(self, truth_codes: list[int]) -> None:
        if self._two_class is None:
            return
        if (stated := self._task.positive) is not None:
            self._two_class.focus = self._classes.get(as_label(stated, self._classes), -1)
        elif len(truth_codes) <= 2:
            self._two_class.focus, self._two_class.other = [*truth_codes, -1, -1][:2]
        else:
            self._two_class = None

    def _finish_two_class(self, has_probabilities: bool) -> TwoClass | None:
        score, stated = self._two_class, self._task.positive
        has_two = len(self._task.true_classes) >= 2
        if score is None or (stated is None and not has_two):
            return None
        if score.focus < 0:
            if has_two:
                raise unknown("positive class", stated, self._task.true_classes)
            return None  # One day's file may well lack it.
        margins, labels = margins_of(self._counts.confusion), self._classes.by_code
        positive = score.focus
        if stated is None:  # The rarer class, or of two equal ones, "yes", True or 1.
            pair = [score.focus, score.other]
            last_first = [pair[i] for i in display_order([labels[code] for code in pair])[::-1]]
            positive = min(last_first, key=lambda code: margins[formulas.TRUE, code])
        return score.finish(margins, positive, labels[positive], ranks=has_probabilities)

    def _make_room_for_classes(self) -> None:
        old, size = self._counts.confusion, len(self._classes)
        if size > len(old):
            answered = enlarged(old[:, :-1], (size, size))
            unanswered = enlarged(old[:, -1:], (size, 1))
            self._counts = self._counts._replace(confusion=np.hstack([answered, unanswered]))
            self._margins = enlarged(self._margins, (3, size))
