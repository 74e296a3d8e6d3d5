"""The test-then-train loop, and the results that it leaves. A `Task` says how to score answers."""

import copy
import inspect
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Protocol

import numpy as np

from evaluators.designs import Procedure
from evaluators.findings import Checks, warning_findings
from evaluators.progress import progress_bar
from evaluators.results import Comparison, RegressionResult, Result, Setting
from evaluators.scoring.drifts import RuleSnapshots, StabilityWatch
from evaluators.scoring.watch import RuleWatch
from evaluators.supply import RowSupply
from streamrules.base.alarms import Listener
from streamrules.base.inspection import count_parts, count_rules, tell_horizon, uses_horizon
from streamrules.base.routes import BatchRunner
from streamrules.data.block import Answers, Block, Chunk, Estimates
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, recording, warn
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import Stopwatch
from streamrules.logs.schedule import Batch, Schedule, with_times
from streamrules.logs.timing import Times
from streamrules.measures.findings import Finding
from streamrules.readers.read import TableStream
from streamrules.streams.stream import Stream, drift_widths_of

_LONGEST_NAME = 300
OnAnswers = Callable[[Chunk, Mapping[str, Any]], None]


class Windows:
    """Finds where each window ends. They start at the first row after the warm-up.

    A span of time without rows has no window.
    """

    def __init__(self, length: int | timedelta, warmup: int) -> None:
        self._length = length
        self.n_rows = length if isinstance(length, int) else None  # None for windows of time
        self.warmup = warmup
        self._scale: TimeScale | None = None
        self._end_times: list[float] = []
        self._start: float | None = None
        self._latest = 0.0

    def ends(self, rows: Chunk, first_row: int) -> list[int]:
        """Return after how many of these rows each window closes."""
        if self.n_rows:
            closed = max(first_row - self.warmup, 0) // self.n_rows
            first_end = self.warmup + (closed + 1) * self.n_rows - first_row
            ends = list(range(first_end, len(rows) + 1, self.n_rows))
        if rows.stamps and (times := rows.stamps.times) is not None:
            self._scale = rows.stamps.scale
            if self.n_rows:
                self._end_times += [times[end - 1] for end in ends]
            else:
                ends = self._ends_in_time(times, max(self.warmup - first_row, 0))
            self._latest = times[-1]
        return ends

    def end_times(self, n_windows: int) -> object:
        """Return the time at which each window ended, or None if the stream has no times."""
        return self._scale and self._scale.shown([*self._end_times, self._latest][:n_windows])

    def _ends_in_time(self, times: Times, n_unscored: int) -> list[int]:
        assert self._scale is not None and isinstance(self._length, timedelta)
        if n_unscored >= len(times):
            return []
        if self._start is None:
            self._start = self._latest = times[n_unscored]
        span = self._scale.span(self._length)
        elapsed = np.append(self._latest, times[n_unscored:]) - self._start
        # A fraction such as 1 / 24 may fall just short of the boundary that it stands for.
        numbers = (elapsed if self._scale.dates else elapsed + span * 1e-9) // span
        changes = np.flatnonzero(np.diff(numbers))
        self._end_times += (self._start + (numbers[changes] + 1) * span).tolist()
        return [n_unscored + change for change in changes.tolist()]


class Scorer(Protocol):
    """Keeps one learner's measures. It begins each batch, and then scores its rows in ranges."""

    def begin(self, rows: Chunk, truth: Any, answers: Any) -> None: ...
    def score(self, start: int, stop: int) -> None: ...
    def close_window(self, row: int, rules: float, seconds: float, *, short: bool) -> None: ...
    def summary(self, has_probabilities: bool) -> dict[str, Any]: ...


class Task(Protocol):
    """What is predicted. `mark` finds a batch's truth and weights, once for all its scorers."""

    numeric: bool
    unlabelled: int

    def mark(self, batch: Batch, unscored: slice | Flags) -> tuple[object, Floats]: ...
    def scorer(self, metrics: object) -> Scorer: ...
    def traps(self) -> Iterable[Finding | None]: ...
    def outcome_order(self) -> Finding | None: ...


@dataclass
class Run:
    """One pass of some learners over their rows, and what is noticed besides their measures."""

    learners: Mapping[str, object]
    supply: RowSupply
    schedule: Schedule
    task: Task
    windows: Windows
    design: Procedure

    def evaluate(
        self, metrics: object, history: int, on_answers: OnAnswers | None, progress: bool
    ) -> None:
        """Take the learners through the rows."""
        supply, task, warmup = self.supply, self.task, self.windows.warmup
        self._stability = StabilityWatch(self.learners) if history else None
        was_read = supply.recipe.target is not None  # A generator's rows need no checking.
        self._checks = Checks(supply.recipe, task.numeric) if was_read else None
        supply.leave_recipe()
        chunks = supply.chunks if self.windows.n_rows else with_times(supply.chunks, "window")
        self._runs: dict[str, LearnerRun] = {}
        stopwatch, row, runs = Stopwatch(), 0, self._runs

        bar = progress_bar(progress, supply.n_rows, "rows")
        with bar as advance, recording() as self._warned, stopwatch.running():
            for name, learner in self.learners.items():
                scorer = task.scorer(metrics if len(self.learners) == 1 else copy.deepcopy(metrics))
                runner = BatchRunner(learner, task.numeric)
                runs[name] = LearnerRun(runner, scorer, stopwatch, history)
            for batch in self.schedule.batches(chunks):
                rows, ends = batch.test, self.windows.ends(batch.test, row)
                unscored = self.design.unscored(row, len(rows), warmup)
                truth, weights = task.mark(batch, self.schedule.unscored(rows, unscored))
                dealt = zip(runs, self.design.dealt(batch, len(runs)), strict=True)
                answers = {
                    name: runs[name].take(part, truth, weights, ends) for name, part in dealt
                }
                for observer in filter(None, [on_answers, self._stability]):
                    observer(rows, answers)
                if self._checks and isinstance(rows, Block):
                    self._checks.observe(rows)
                supply.note_period(rows)
                advance(len(rows))
                row += len(rows)
            self._finish(row)
        supply.leave_history()

    def _finish(self, n_rows: int) -> None:
        warmup, n_before_test = self.windows.warmup, self.design.n_before_test
        is_quiet_day = self.supply.handover and not n_rows  # Its outcomes may still count.
        if n_rows <= warmup + n_before_test and not is_quiet_day:
            cause = f"warmup is {warmup:,}"
            if n_before_test:
                cause = f"the first test comes after {warmup + n_before_test:,}"
            raise InputError(f"nothing to score: {n_rows:,} rows were read, and {cause}")
        late = [self.design.dealt(batch, len(self._runs)) for batch in self.schedule.finish()]
        self._summaries = {
            name: run.finish([dealt[place] for dealt in late], n_before_test)
            for place, (name, run) in enumerate(self._runs.items())
        }

    def comparison(
        self, label_share: float, max_delay: int | None, stated_drifts: tuple[int, ...] | None
    ) -> Comparison:
        """Warn of what makes the results misleading, and return them."""
        stream, checks = self.supply.stream, self._checks
        first = next(iter(self._summaries.values()))
        of_rows = list(checks.traps()) if checks else []
        of_labels = list(filter(None, self.task.traps()))
        traps = [*(checks.traps(sure=True) if checks and of_rows else ()), *of_labels]
        noted = filter(None, [*of_rows, *of_labels, self.task.outcome_order()])
        for trap in traps:
            warn(trap.text)
        shifts = checks.shifts() if checks else ()
        drifts, widths = getattr(stream, "drifts", ()), drift_widths_of(stream)
        if stated_drifts is not None:
            drifts, widths = stated_drifts, (0,) * len(stated_drifts)
        drifts = tuple(row for row in drifts if row < first["rows_read"])
        lines = first["lines"] if self.task.numeric else first["counts"].lines
        shared: dict[str, Any] = {
            "unlabelled": self.task.unlabelled - self.schedule.pending,
            "pending": self.schedule.pending,
            "drifts": drifts,
            "drift_widths": widths[: len(drifts)],
            "knows_drifts": stated_drifts is not None or getattr(stream, "knows_drifts", False),
            "max_delay": max_delay,
            "times": self.windows.end_times(len(lines["row"])),
            "findings": (*noted, *warning_findings(stream, self._warned), *shifts),
            "warnings": tuple(map(str, traps)),
        }
        about = self._describe_stream(label_share)

        results = {}
        for name, learner in self.learners.items():
            fields = self._summaries[name] | shared
            if warning := self._runs[name].listener.restart_trap():
                warn(warning)
                fields["warnings"] += (warning,)
            fields["stability"] = self._stability and self._stability.table(name)
            fields["setting"] = Setting(_describe_learner(learner), about)
            results[name] = (RegressionResult if self.task.numeric else Result)(name=name, **fields)
        return Comparison(results)

    def _describe_stream(self, label_share: float) -> dict[str, str]:
        stream, recipe = self.supply.stream, self.supply.recipe
        facts = {"Data": type(stream).__name__}
        if isinstance(stream, TableStream):
            facts = stream.facts()
        elif isinstance(stream, Stream):
            facts = {"Data": textwrap.shorten(repr(stream), _LONGEST_NAME)}
        is_late = self.schedule.has_label_times or recipe.timing.delay
        labels = f"Each was learned {'when it was due' if is_late else 'right after its row'}"
        options = {"delay": recipe.delay, "warmup": self.windows.warmup}
        options |= {"otherwise": recipe.otherwise, "label_share": label_share % 1}
        stated = [f"{name} {value}" for name, value in options.items() if value or value is False]
        return facts | {"Labels": f"{labels} ({', '.join(stated)})" if stated else labels}


def _describe_learner(learner: object) -> str:
    """Name a learner with the arguments that differ from its defaults."""
    changed = []
    for name, parameter in inspect.signature(type(learner)).parameters.items():
        argument = getattr(learner, name, parameter.default)
        if repr(argument) != repr(parameter.default):
            changed.append(f"{name}={argument!s}")
    return f"{type(learner).__name__}({', '.join(changed)})"


class LearnerRun:
    """Runs one learner, times it, and closes its windows."""

    def __init__(
        self, runner: BatchRunner, scorer: Scorer, stopwatch: Stopwatch, history: int
    ) -> None:
        self._runner, self._scorer, self._stopwatch = runner, scorer, stopwatch
        self._watch = RuleWatch(runner.learner, stopwatch, bool(history))
        self.listener = Listener(runner.learner, self._watch)
        every = None if history is True else history
        self._snapshots = RuleSnapshots(runner.learner, every) if history else None
        self._seconds = self._seconds_reported = 0.0
        self._row = self._row_reported = 0
        self._by_block = False
        self._sizes: dict[int, int | None] = {}

    def take(
        self, batch: Batch, truth: object, weights: Floats, ends: list[int]
    ) -> Answers | Estimates:
        """Answer and score a batch. Windows close after each number of its rows in `ends`."""
        times: list[float] = []  # When the batch had been encoded, and when each window ended.
        rule_counts: list[float] = []
        snapshots, size = self._snapshots, len(batch.test)
        looks = snapshots.stops(self._row, size, ends) if snapshots else ()
        stops = sorted([*((n, "window") for n in [0, *ends]), *((n, "look") for n in looks)])
        coming = iter(stops)

        def pause() -> None:
            n_answered, purpose = next(coming)
            row = self._row + n_answered
            if purpose == "window":
                times.append(self._stopwatch.now())
            with self._stopwatch.stopped():
                if snapshots and purpose == "look":
                    snapshots.take(row)
                    self._watch.look(row)
                elif len(times) > 1:
                    rule_counts.append(self._n_rules(row))

        self._watch.begin(batch.test, self._row)
        tell_horizon(self._runner.learner, batch.horizon)
        self._by_block = self._runner.by_block(batch)
        with self.listener.listening(self._row, to_detectors=not self._by_block):
            started = self._stopwatch.now()
            pauses = [n_answered for n_answered, _ in stops]
            answers: Answers | Estimates = self._runner.run_batch(batch, pauses, pause)
            finished = self._stopwatch.now()
        ready, start = times[0], 0
        self._watch.score(weights, ends)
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

    def finish(self, late: list[Batch], n_before_test: int) -> dict[str, Any]:
        """Close the last window, learn the labels still on their way, and sum up."""
        if self._row > self._row_reported + n_before_test or not self._row:
            self._close_window(self._row, self._seconds, self._n_rules(self._row), short=True)
        alarms, started = list(self.listener.alarms), self._stopwatch.now()
        with self.listener.listening(self._row, to_detectors=False):
            for batch in late:
                self._runner.run_batch(batch)
        self._seconds += self._stopwatch.now() - started
        return {
            **self._scorer.summary(self._runner.has_probabilities),
            **self._watch.summary(self._row),
            "rows_read": self._row,
            "seconds": self._seconds,
            "rules": count_rules(self._runner.learner),
            "sizes": self._sizes,
            "history": self._snapshots.finish(self._row) if self._snapshots else {},
            "route": "blocks" if self._by_block else "rows",
            "alarms": alarms,  # Those after the last answer are no use.
            "has_detector": self.listener.has_detector,
            "told_horizon": uses_horizon(self._runner.learner),
        }

    def _close_window(self, row: int, seconds: float, rules: float, short: bool = False) -> None:
        self._scorer.close_window(row, rules, seconds - self._seconds_reported, short=short)
        self._row_reported, self._seconds_reported = row, seconds

    def _n_rules(self, row: int) -> float:
        """Count the rules and note their length. Of a model that has none, note its size."""
        count = count_rules(self._runner.learner)
        self._watch.note_length(count or 0)
        if count is not None:
            return count
        self._sizes[row] = count_parts(self._runner.learner)
        return math.nan
