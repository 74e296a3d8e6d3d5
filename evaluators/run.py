"""`prequential` and `compare`: checking their arguments, and setting up the loop."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from evaluators.findings import Checks, warning_findings
from evaluators.loop import OnAnswers, Task, Windows, evaluate
from evaluators.progress import progress_bar
from evaluators.results import REGRESSION_MEASURES, Comparison, RegressionResult, Result, Setting
from evaluators.scoring.classification import Classification
from evaluators.scoring.drifts import DETECTION_MEASURES, RECOVERY_MEASURES, StabilityWatch
from evaluators.scoring.measures import HEADLINE, RARE_CLASS
from evaluators.scoring.ordinal import find_order, tell_order
from evaluators.scoring.regression import Regression
from evaluators.scoring.river_metrics import ExtraMetrics
from evaluators.supply import RowSupply, join, show_ahead
from streamrules import arguments, plugins
from streamrules.data.block import Block, Chunk
from streamrules.data.meaning import as_builtin
from streamrules.data.times import rows_or_duration
from streamrules.errors import InputError, listing, option, recording, unknown, warn
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule, with_times
from streamrules.ordinal import ordering
from streamrules.readers.read import TableStream
from streamrules.rules import Costs
from streamrules.streams import targets
from streamrules.streams.stream import Stream, drift_widths_of
from streamrules.wrappers.watched import Watched, restart_trap

Length = int | str | timedelta
_LONGEST_NAME = 300
_MEASURES = (
    *HEADLINE,
    *RARE_CLASS,
    *("cost", "mae", "nmi", "size", "memory", "mean_cumulative_accuracy", "cumulative_range"),
    *DETECTION_MEASURES,
    *RECOVERY_MEASURES,
    *REGRESSION_MEASURES,
    *("rules", "seconds", "unanswered"),
)
"""What a study may ask of `prequential`."""
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "window": functools.partial(rows_or_duration, minimum=1),
    "warmup": arguments.whole,
    "delay": rows_or_duration,
    "fading": functools.partial(arguments.number, low=0, high=1, above=True),
    "label_share": functools.partial(arguments.number, low=0, high=1),
    "seed": arguments.whole,
    "history": arguments.flag,
    "progress": arguments.flag,
}
_OPTIONAL_CHECKS: dict[str, Callable[[Any], object]] = {
    "limit": functools.partial(arguments.whole, "limit", minimum=1),
    "max_delay": functools.partial(arguments.whole, "max_delay", minimum=1),
    "metrics": ExtraMetrics,
    "costs": Costs.checked,
    "class_order": ordering.checked_class_order,
    "monotonic_cst": ordering.checked_directions,
    "otherwise": functools.partial(as_builtin, what="otherwise"),
    "positive": functools.partial(as_builtin, what="positive"),
}


def _check_settings(**settings: object) -> None:
    """Refuse a wrong argument of `compare`. A study does so before it runs any of its cells."""
    for name, value in settings.items():
        if name not in OPTIONS:
            raise unknown("key", name, OPTIONS)
        if name in _CHECKS:
            _CHECKS[name](name, value)
        elif name in _OPTIONAL_CHECKS and value is not None:
            _OPTIONAL_CHECKS[name](value)


@plugins.evaluator(_check_settings, _MEASURES)
def prequential(
    learner: Any,
    stream: Iterable[Any],
    *,
    window: Length = 1000,
    warmup: int = 0,
    delay: Length = 0,
    limit: int | None = None,
    metrics: Any = None,
    progress: bool = False,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Predict, score, then learn each row of a stream. This trains the learner that it is given.

    The arguments are those of `compare`. A classifier gets a `Result`, and a regressor a
    `RegressionResult`.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import IDRA
    >>> result = prequential(IDRA(), SEA(seed=1), warmup=600)
    >>> result.rows, round(result.accuracy, 2), round(result.baselines["majority"], 2)
    (59400, 0.92, 0.65)
    """
    for key in options.keys() - {*OPTIONS}:
        raise TypeError(f"prequential has no option {key!r}; a stream's options go to `read`")
    name = str(learner) if hasattr(learner, "_get_params") else type(learner).__name__
    options |= {key: value for key, value in locals().items() if key in OPTIONS}
    return compare({name: learner}, stream, **options)[name]


def compare(
    learners: Mapping[str, Any],
    stream: Iterable[Any],
    *,
    window: Length = 1000,
    warmup: int = 0,
    delay: Length = 0,
    limit: int | None = None,
    metrics: Any = None,
    progress: bool = False,
    fading: float = 0.999,
    class_order: Iterable[Any] | None = None,
    monotonic_cst: Any = None,
    costs: Any = None,
    history: bool = False,
    on_answers: OnAnswers | None = None,
    otherwise: Any = None,
    positive: Any = None,
    label_share: float = 1.0,
    seed: int = 0,
    max_delay: int | None = None,
) -> Comparison:
    """Evaluate and train several learners in one pass over a stream.

    Having no answer counts as wrong. A row without a label is predicted, but neither scored nor
    learned. Row weights weigh the measures as well as the learning.

    Parameters
    ----------
    learners
        River classifiers, or River regressors, by name.
    stream
        Any iterable of `(x, y)` or `(x, y, {"w": weight})`.
    window
        The rows behind each line of `Result.windows`: a number, or a duration such as `"7d"`.
    warmup
        This many leading rows are learned but not scored.
    delay
        A label is learned, by the baselines too, after this many further rows have been predicted,
        or when the stream ends. River's and MOA's delay is this plus one. A `timedelta`, or text
        such as `"12h"`, is time. A label with a `label_time` also waits for that. Like
        `otherwise` and `positive`, it is by default the stream's, or else the learners' own.
        `"0s"` says that there is none.
    limit
        The most rows to read, the warm-up included.
    metrics
        A River metric, or a list or dict of them. Several learners each get a copy.
    progress
        Whether to show a progress bar on a terminal.
    fading
        How much of its weight the past keeps at each row, in the fading accuracy.
    class_order, monotonic_cst
        With ordered classes, results have `mae` and `nmi` too. By default these are taken from the
        first learner that states them, or else the stream; features count as increasing.
    costs
        `costs[truth][decision]`. Results then have the total `cost` incurred. By default, those of
        the first `CostSensitive` learner.
    history
        Whether to keep snapshots of the rules, and figures of stability, for the report.
    on_answers
        Called with each batch, an iterable of rows, and every learner's `Answers` to it, by name.
    otherwise
        The label of a row whose own has not come within `delay`. Rows whose delay outlasts the
        stream are then `pending`, and are neither scored nor learned.
    positive
        The class that the two-class measures are about. By default it is the rarer of two.
    label_share, seed
        Only this random share of the labels is learned. All are scored.
    max_delay
        A detector's alarm is for a drift only within this many rows of the drift's end. By default
        it may come at any time before the next drift.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import CREA, IDRA
    >>> results = compare({"IDRA": IDRA(fading=0.7), "CREA": CREA()}, SEA(seed=1))
    >>> results["IDRA"].accuracy > results["CREA"].accuracy
    True
    """
    _check_learners(learners)
    _check_settings(warmup=warmup, limit=limit, fading=fading)
    _check_settings(label_share=label_share, seed=seed, max_delay=max_delay)
    windows = Windows(rows_or_duration("window", window, 1), warmup)
    timing = Recipe(delay=delay, otherwise=otherwise, positive=positive)
    supply = RowSupply(learners.values(), stream, timing, limit, label_share)
    recipe, stream = supply.recipe, supply.stream
    numeric = _common_task(learners, stream) == targets.REGRESSION
    schedule = Schedule(
        recipe.timing,
        join,
        label_share=label_share,
        seed=seed,
        numeric=numeric,
        handover=supply.handover,
    )

    task: Task
    if numeric:
        _refuse_for_numbers(class_order=class_order, costs=costs, positive=recipe.positive)
        task = Regression(len(learners), schedule, metrics)
    else:
        order = find_order(learners, stream, class_order, monotonic_cst)
        tell_order(learners.values(), order)
        task = Classification(
            learners,
            schedule,
            metrics,
            costs,
            surely_classes=targets.task_of_stream(stream) is not None,
            window=windows.length if isinstance(windows.length, int) else None,
            fading=float(fading),
            order=order,
            positive=recipe.positive,
        )

    show_ahead(learners.values(), stream, limit)
    run = _Run(learners, supply, schedule, task, windows)
    run.evaluate(history, on_answers, progress)
    return run.comparison(label_share, max_delay)


OPTIONS = tuple(inspect.signature(compare).parameters)[2:]


@dataclass
class _Run:
    """One pass of some learners over their rows, and what is noticed besides their measures."""

    learners: Mapping[str, Any]
    supply: RowSupply
    schedule: Schedule
    task: Task
    windows: Windows

    def evaluate(self, history: bool, on_answers: OnAnswers | None, progress: bool) -> None:
        """Take the learners through the rows."""
        supply = self.supply
        self._stability = StabilityWatch(self.learners) if history else None
        was_read = supply.recipe.target is not None  # A generator's rows need no checking.
        self._checks = Checks(supply.recipe, self.task.numeric) if was_read else None

        def observe(rows: Chunk, answers: Mapping[str, Any]) -> None:
            for observer in filter(None, [on_answers, self._stability]):
                observer(rows, answers)
            if self._checks and isinstance(rows, Block):
                self._checks.observe(rows)
            supply.note_period(rows)
            advance(len(rows))

        supply.leave_recipe()
        by_rows = isinstance(self.windows.length, int)
        chunks = supply.chunks if by_rows else with_times(supply.chunks, "window")
        loop = functools.partial(evaluate, self.learners, chunks, self.schedule, self.task)
        with progress_bar(progress, supply.n_rows, "rows") as advance, recording() as self._warned:
            self._summaries = loop(windows=self.windows, history=history, on_answers=observe)
        supply.leave_history()

    def comparison(self, label_share: float, max_delay: int | None) -> Comparison:
        """Warn of what makes the results misleading, and return them."""
        stream, checks = self.supply.stream, self._checks
        first = next(iter(self._summaries.values()))
        traps = [*(checks.traps() if checks else ()), *first["findings"]]
        for trap in traps:
            warn(trap.text)
        shifts = checks.shifts() if checks else ()
        drifts = tuple(row for row in getattr(stream, "drifts", ()) if row < first["rows_read"])
        lines = first["lines"] if self.task.numeric else first["counts"].lines
        shared: dict[str, Any] = {
            "drifts": drifts,
            "drift_widths": drift_widths_of(stream)[: len(drifts)],
            "knows_drifts": getattr(stream, "knows_drifts", False),
            "max_delay": max_delay,
            "times": self.windows.end_times(len(lines["row"])),
            "findings": (*traps, *warning_findings(stream, self._warned), *shifts),
            "warnings": tuple(map(str, traps)),
        }
        about = self._describe_stream(label_share)

        results = {}
        for name, learner in self.learners.items():
            fields = self._summaries[name] | shared
            if fields["alarms"] and (warning := restart_trap(learner)):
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


def _check_learners(learners: Mapping[str, Any]) -> None:
    if not isinstance(learners, Mapping) or not learners:
        raise InputError("learners must be a dict from names to learners, with at least one")
    if len(set(map(id, learners.values()))) < len(learners):
        raise InputError("one learner appears under two names, and would learn each row twice")
    watched = [learner for learner in learners.values() if type(learner) is Watched]
    parts = [part for learner in watched for part in (learner.model, learner.detector)]
    if len(set(map(id, parts))) < len(parts):
        raise InputError("two learners share one model or detector; give each its own")


def _common_task(learners: Mapping[str, object], stream: object) -> str:
    """Return the task of the learners and the stream, or say which of them does not fit."""
    names_by_task: dict[str, list[str]] = {}
    for name, learner in learners.items():
        if task := targets.task_of_learner(learner):
            names_by_task.setdefault(task, []).append(name)
    if len(names_by_task) > 1:
        kinds = (f"{listing(names)} for {task}" for task, names in names_by_task.items())
        raise InputError(f"learners of two kinds cannot be compared: {' and '.join(kinds)}")
    stream_task = targets.task_of_stream(stream)
    task = next(iter(names_by_task), stream_task or targets.CLASSIFICATION)
    if stream_task not in (None, task):
        raise targets.wrong_task(task, repr(names_by_task[task][0]))
    return task


def _refuse_for_numbers(**given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InputError(f"{option(name)} is for classes, but the target is a number")
