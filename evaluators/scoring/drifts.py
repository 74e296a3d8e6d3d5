"""What changes along a stream: the accuracy and alarms at known drifts, the rules and the inputs.

Alarms are scored as in Bifet, Read, Pfahringer, Holmes and Žliobaitė, "CD-MOA: Change Detection
Framework for Massive Online Analysis", 2013.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from streamrules.base.inspection import rules_of, schema_of
from streamrules.data.block import Answers, Block, Chunk, Estimates
from streamrules.data.meaning import position_of
from streamrules.data.values import Label
from streamrules.jit.arrays import Floats
from streamrules.measures.stability import SCORE, Figures, Stability, known_categories
from streamrules.pickling import picklable
from streamrules.rules import RuleSet
from streamrules.rules.changes import CHANGE_COLUMNS
from streamrules.rules.ensemble_rules import Rules

TOLERANCE = 0.01
"""A learner has recovered once a window's accuracy is within this of the level before."""
RECOVERY_MEASURES = ("drop", "rows_to_recover", "unrecovered")
DETECTION_MEASURES = ("n_alarms", "detection_delay", "missed_drifts", "false_alarms")
_WINDOWS_BEFORE = 3
MOST_SNAPSHOTS = 24


@picklable
class Span(NamedTuple):
    """The number of rows before a drift begins, before its middle, and before it ends."""

    begin: int
    middle: int
    end: int


@picklable
class Detection(NamedTuple):
    """How a detector's alarms match the known drifts."""

    delays: list[float]
    """For each drift, the rows from its beginning to its first alarm. NaN if it was missed."""
    false_alarms: int


def spans_of(drifts: Sequence[int], widths: Sequence[int]) -> list[Span]:
    """Return in order the spans of drifts that have these middles and widths."""
    pairs = zip(drifts, widths, strict=True)
    return sorted(Span(row - width // 2, row, row + width // 2) for row, width in pairs)


def recovery_frame(windows: pd.DataFrame, spans: Sequence[Span]) -> pd.DataFrame:
    """Return for each drift the accuracy or R² before it, the drop, and the rows to recover."""
    ends, accuracy = windows["row"], windows["r2" if "r2" in windows else "accuracy"]
    starts = ends.shift(fill_value=0)
    lines = []
    for i, (span, following) in enumerate(zip(spans, _next_beginnings(spans), strict=False)):
        previous = spans[i - 1].end if i else 0
        before = accuracy[(ends <= span.begin) & (ends > previous)].tail(_WINDOWS_BEFORE).mean()
        after = (ends > span.begin) & (ends <= following)
        back = ends[after & (starts >= span.end) & (accuracy >= before - TOLERANCE)].min()
        lowest = accuracy[after & ~(ends > back)].min()
        rows = 0 if lowest >= before - TOLERANCE else back - span.begin
        lines.append([span.middle, before, lowest, max(before - lowest, 0.0), rows])
    return pd.DataFrame(lines, columns=["drift", "before", "lowest", "drop", "rows_to_recover"])


def mean_recovery(recovery: pd.DataFrame, spans: Sequence[Span], rows: int) -> dict[str, float]:
    """Average over the drifts. Never to recover counts as all the rows up to the next drift."""
    if not (measured := recovery["drop"].notna()).any():
        return {}
    until_next = pd.Series([*(span.begin for span in spans), rows]).diff().shift(-1).iloc[:-1]
    needed = recovery["rows_to_recover"][measured]
    return {
        "drop": float(recovery["drop"].mean()),
        "rows_to_recover": float(needed.fillna(until_next).mean()),
        "unrecovered": float(needed.isna().sum()),
    }


def detect(alarms: Sequence[int], spans: Sequence[Span], max_delay: int | None) -> Detection:
    """Match alarms with drifts. With a `max_delay`, a second alarm within it is not false."""
    delays: list[float] = []
    true_alarms: set[int] = set()
    for span, following in zip(spans, _next_beginnings(spans), strict=False):
        last = following if max_delay is None else min(following, span.end + max_delay)
        timely = [row for row in alarms if span.begin < row <= last]
        delays.append(timely[0] - span.begin if timely else math.nan)
        true_alarms.update(timely[:1] if max_delay is None else timely)
    return Detection(delays, len(alarms) - len(true_alarms))


def _next_beginnings(spans: Sequence[Span]) -> list[float]:
    return [*(span.begin for span in spans[1:]), math.inf]


class RuleSnapshots:
    """Takes evenly spaced snapshots of rules, `every` so many rows or else at the windows' ends.

    When there are too many of the latter, every second one goes.
    """

    def __init__(self, learner: object, every: int | None) -> None:
        self._learner, self._every = learner, every
        self._snapshots: list[tuple[int, Rules | None]] = []
        self._windows = 0
        self._stride = 1

    def stops(self, first_row: int, n_rows: int, window_ends: list[int]) -> Sequence[int]:
        """Return after how many of a batch's rows `take` is to be called."""
        if self._every is None:
            return window_ends
        return range(self._every - first_row % self._every, n_rows + 1, self._every)

    def take(self, row: int) -> None:
        """Take a snapshot, if it is this stop's turn."""
        self._windows += 1
        if self._windows % self._stride == 0:
            self._snapshots.append((row, rules_of(self._learner)))
        if len(self._snapshots) == MOST_SNAPSHOTS and self._every is None:
            self._snapshots = self._snapshots[1::2]
            self._stride *= 2

    def finish(self, row: int) -> dict[int, Rules]:
        """Take a last snapshot, and return them all by row."""
        snapshots = [*self._snapshots, (row, rules_of(self._learner))]
        return {row: rules for row, rules in snapshots if rules is not None}


def changes_along(history: dict[int, Rules]) -> pd.DataFrame:
    """List each change of the rules, with the rows between which it happened."""
    columns = ["after_row", "by_row", *CHANGE_COLUMNS]
    if not history:
        return pd.DataFrame(columns=columns)
    steps: Iterable[Any] = itertools.pairwise([(0, RuleSet()), *history.items()])
    frames: list[pd.DataFrame] = [
        new.changes_since(old).assign(after_row=start, by_row=end)
        for (start, old), (end, new) in steps
    ]
    table = pd.concat(frames, ignore_index=True)
    return table[[*columns, *table.columns.difference(columns)]]


class StabilityWatch:
    """Compares the last rows with the first: their features, and each learner's scores."""

    def __init__(self, learners: Mapping[str, object]) -> None:
        self._learners = learners
        self._features = Stability()
        self._scores = {name: Stability() for name in learners}
        self._scored_classes: dict[str, Label] = {}

    def __call__(self, rows: Chunk, answers: Mapping[str, Answers | Estimates]) -> None:
        """Take in a batch, and each learner's answers to it."""
        block = rows if isinstance(rows, Block) else Block.of(list(rows))
        schema = next(filter(None, map(schema_of, self._learners.values())), None)
        self._features.observe(block.columns, len(block), known_categories(schema))
        for learner in answers:
            scores = self._scores_of(learner, answers[learner])
            scores = scores[~np.isnan(scores)]
            self._scores[learner].observe({SCORE: scores}, len(scores), {})

    def table(self, learner: str) -> pd.DataFrame:
        """Return a line per feature, least stable first. It is empty under 2,000 rows."""
        figures = self._features.figures() | self._scores[learner].figures()
        names = pd.Index(list(figures), name="feature", dtype=object)
        table = pd.DataFrame(list(figures.values()), names, Figures._fields)
        return table.drop(columns="change").sort_values("psi", ascending=False)

    def _scores_of(self, learner: str, answers: Answers | Estimates) -> Floats:
        """Return each prediction, or each probability of the first class that the learner knew."""
        if isinstance(answers, Estimates):
            return answers.values
        if answers.classes:
            self._scored_classes.setdefault(learner, answers.classes[0])
        if (column := position_of(self._scored_classes.get(learner), answers.classes)) is None:
            return np.zeros(0)
        return answers.probabilities[answers.choices >= 0, column]
