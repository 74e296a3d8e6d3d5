"""The test-then-train loop. It knows nothing of classes: a `Task` says how answers are scored."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Protocol

import numpy as np

from evaluators.scoring.drifts import RuleSnapshots
from streamrules.base.inspection import count_parts, count_rules, tell_horizon, uses_horizon
from streamrules.base.routes import Route
from streamrules.data.block import Chunk
from streamrules.data.times import TimeScale
from streamrules.errors import InputError
from streamrules.jit.compiling import Stopwatch
from streamrules.logs.schedule import Batch, Schedule
from streamrules.logs.timing import Times


class Windows:
    """Finds where each window ends. They start at the first row after the warm-up.

    A span of time without rows has no window.
    """

    def __init__(self, length: int | timedelta, warmup: int) -> None:
        self.length = length
        self.warmup = warmup
        self._scale: TimeScale | None = None
        self._end_times: list[float] = []
        self._start: float | None = None
        self._latest = 0.0

    def ends(self, rows: Chunk, first_row: int) -> list[int]:
        """Return after how many of these rows each window closes."""
        times = rows.events.times if rows.events else None
        if isinstance(self.length, int):
            closed = max(first_row - self.warmup, 0) // self.length
            first_end = self.warmup + (closed + 1) * self.length - first_row
            ends = list(range(first_end, len(rows) + 1, self.length))
        if rows.events is None or times is None:
            return ends
        self._scale = rows.events.scale
        if isinstance(self.length, int):
            self._end_times += [times[end - 1] for end in ends]
        else:
            ends = self._ends_in_time(times, max(self.warmup - first_row, 0))
        self._latest = times[-1]
        return ends

    def end_times(self, n_windows: int) -> Any:
        """Return the time at which each window ended, or None if the stream has no times."""
        return self._scale and self._scale.shown([*self._end_times, self._latest][:n_windows])

    def _ends_in_time(self, times: Times, n_unscored: int) -> list[int]:
        assert self._scale is not None and isinstance(self.length, timedelta)
        if n_unscored >= len(times):
            return []
        if self._start is None:
            self._start = self._latest = times[n_unscored]
        span = self._scale.span(self.length)
        elapsed = np.append(self._latest, times[n_unscored:]) - self._start
        # A fraction such as 1 / 24 may fall just short of the boundary that it stands for.
        numbers = (elapsed if self._scale.dates else elapsed + span * 1e-9) // span
        changes = np.flatnonzero(np.diff(numbers))
        self._end_times += (self._start + (numbers[changes] + 1) * span).tolist()
        return [n_unscored + change for change in changes.tolist()]


OnAnswers = Callable[[Chunk, Mapping[str, Any]], None]


class Scorer(Protocol):
    """Keeps one learner's measures. It begins each batch, and then scores its rows in ranges."""

    def begin(self, rows: Chunk, truth: Any, answers: Any) -> None: ...
    def score(self, start: int, stop: int) -> None: ...
    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None: ...
    def summary(self, has_probabilities: bool) -> dict[str, Any]: ...


class Task(Protocol):
    """What is predicted. `mark` finds the truth of a batch, once for all of its scorers."""

    numeric: bool

    def mark(self, batch: Batch, n_unscored: int) -> Iterable[Any]: ...
    def scorer(self) -> Scorer: ...
    def summary(self) -> dict[str, Any]: ...


def evaluate(
    learners: Mapping[str, Any],
    chunks: Iterable[Chunk],
    schedule: Schedule,
    task: Task,
    *,
    windows: Windows,
    history: bool,
    on_answers: OnAnswers,
) -> dict[str, dict[str, Any]]:
    """Take the learners through the stream, and return the fields of each one's result."""
    stopwatch, row, warmup = Stopwatch(), 0, windows.warmup
    runs = {
        name: LearnerRun(Route(learner, task.numeric), task.scorer(), stopwatch, history)
        for name, learner in learners.items()
    }
    with stopwatch.running():
        for batch in schedule.batches(chunks):
            rows, ends = batch.test, windows.ends(batch.test, row)
            pairs = zip(runs.items(), task.mark(batch, max(warmup - row, 0)), strict=True)
            on_answers(rows, {name: run.take(batch, truth, ends) for (name, run), truth in pairs})
            row += len(rows)
        if row <= warmup:
            raise InputError(f"nothing to score: {row:,} rows were read, and warmup is {warmup:,}")
        late, shared = schedule.finish(), {**task.summary(), "rows_read": row}
        return {name: run.finish(late) | shared for name, run in runs.items()}


class LearnerRun:
    """Runs one learner, times it, and closes its windows."""

    def __init__(self, route: Route, scorer: Scorer, stopwatch: Stopwatch, history: bool) -> None:
        self._route, self._scorer, self._stopwatch = route, scorer, stopwatch
        self._snapshots = RuleSnapshots(route.learner) if history else None
        self._seconds = self._seconds_reported = 0.0
        self._row = self._row_reported = 0
        self._by_block = False
        self._sizes: dict[int, int | None] = {}

    def take(self, batch: Batch, truth: Any, ends: list[int]) -> Any:
        """Answer and score a batch. Windows close after each number of its rows in `ends`."""
        times: list[float] = []  # When the batch had been encoded, and when each window ended.
        rule_counts: list[float] = []

        def pause() -> None:
            times.append(self._stopwatch.now())
            if len(times) == 1:
                return
            row = self._row + ends[len(rule_counts)]
            rule_counts.append(self._n_rules(row))
            if self._snapshots:
                with self._stopwatch.stopped():
                    self._snapshots.at_window_end(row)

        tell_horizon(self._route.learner, batch.horizon)
        self._by_block = self._route.by_block(batch)
        with contextlib.nullcontext() if self._by_block else self._route.listener.listening():
            started = self._stopwatch.now()
            answers = self._route.run_batch(batch, [0, *ends], pause)
            finished = self._stopwatch.now()
        ready, size, start = times[0], len(batch.test), 0
        self._scorer.begin(batch.test, truth, answers)
        for end, time, rules in zip(ends, times[1:], rule_counts, strict=True):
            self._scorer.score(start, end)
            # The batch was encoded all at once; each window bears its share of that.
            spent = time - ready + (ready - started) * end / size
            self._close_window(self._row + end, self._seconds + spent, rules)
            start = end
        self._scorer.score(start, size)
        self._seconds += finished - started
        self._row += size
        return answers

    def finish(self, late: list[Batch]) -> dict[str, Any]:
        """Close the last window, learn the labels still on their way, and sum up."""
        if self._row > self._row_reported:
            self._close_window(self._row, self._seconds, self._n_rules(self._row), short=True)
        started = self._stopwatch.now()
        for batch in late:
            self._route.run_batch(batch)
        self._seconds += self._stopwatch.now() - started
        return {
            **self._scorer.summary(self._route.has_probabilities),
            "seconds": self._seconds,
            "rules": count_rules(self._route.learner),
            "sizes": self._sizes,
            "history": self._snapshots.finish(self._row) if self._snapshots else {},
            "route": "blocks" if self._by_block else "rows",
            "alarms": self._route.listener.alarms or [],
            "has_detector": self._route.listener.alarms is not None,
            "told_horizon": uses_horizon(self._route.learner),
        }

    def _close_window(self, row: int, seconds: float, rules: float, short: bool = False) -> None:
        self._scorer.close_window(row, rules, seconds - self._seconds_reported, short=short)
        self._row_reported, self._seconds_reported = row, seconds

    def _n_rules(self, row: int) -> float:
        """Count the rules. Of a model that has none, note its size instead."""
        if (count := count_rules(self._route.learner)) is not None:
            return count
        with self._stopwatch.stopped():
            self._sizes[row] = count_parts(self._route.learner)
        return math.nan
