"""`prequential` and `compare`: checking their arguments, and setting up the loop."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from evaluators import recipes, tasks
from evaluators.chunks import chunks, join, show_ahead
from evaluators.findings.checks import Checks, of_warnings, said_of
from evaluators.loop import OnAnswers, Task, evaluate
from evaluators.reporting.progress import progress_bar
from evaluators.reporting.stability import StabilityWatch
from evaluators.results import setting
from evaluators.results.classification import Result
from evaluators.results.comparison import Comparison
from evaluators.results.regression import MEASURES, RegressionResult
from evaluators.scoring import detection, recovery
from evaluators.scoring.classification import Classification
from evaluators.scoring.measures import HEADLINE, RARE_CLASS
from evaluators.scoring.ordinal import find_order, tell_order
from evaluators.scoring.regression import Regression
from evaluators.scoring.river_metrics import ExtraMetrics
from evaluators.windows import Windows
from streamrules import arguments, plugins
from streamrules.data.block import Block, Chunk
from streamrules.data.durations import rows_or_duration
from streamrules.data.meaning import plain
from streamrules.errors import InputError, option, recording, unknown, warn
from streamrules.logs.handover import Handover
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule, with_times
from streamrules.ordinal import ordering
from streamrules.rules import Costs
from streamrules.streams.stream import Stream
from streamrules.streams.targets import REGRESSION, task_of_stream
from streamrules.wrappers.watched import Watched, restart_trap

Length = int | str | timedelta
_OCCASIONAL = (
    "cost",
    "mae",
    "nmi",
    "size",
    "memory",
    "mean_cumulative_accuracy",
    "cumulative_range",
    *detection.MEASURES,
    *recovery.MEASURES,
)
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
    "otherwise": functools.partial(plain, what="otherwise"),
    "positive": functools.partial(plain, what="positive"),
}


def _check_settings(**settings: Any) -> None:
    for name, value in settings.items():
        if name not in OPTIONS:
            raise unknown("key", name, OPTIONS)
        if name in _CHECKS:
            _CHECKS[name](name, value)
        elif name in _OPTIONAL_CHECKS and value is not None:
            _OPTIONAL_CHECKS[name](value)


@plugins.evaluator(
    _check_settings,
    (*HEADLINE, *RARE_CLASS, *_OCCASIONAL, *MEASURES, "rules", "seconds", "unanswered"),
)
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
    return compare(
        {name: learner},
        stream,
        window=window,
        warmup=warmup,
        delay=delay,
        limit=limit,
        metrics=metrics,
        progress=progress,
        seed=seed,
        **options,
    )[name]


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
    _check_settings(
        warmup=warmup,
        limit=limit,
        fading=fading,
        label_share=label_share,
        seed=seed,
        max_delay=max_delay,
    )
    length, earlier = rows_or_duration("window", window, 1), recipes.remembered(learners.values())
    handover = stream if isinstance(stream, Handover) else None
    stream = handover.stream if handover else stream
    stream = stream.following(earlier) if earlier and isinstance(stream, Stream) else stream
    stated = recipes.given(stream, Recipe(delay=delay, otherwise=otherwise, positive=positive))
    recipe, source = recipes.within_reach(earlier.overridden(stated), stated, chunks(stream, limit))
    counting = recipes.counting(recipe, learners.values(), label_share)
    if counting and isinstance(stream, Stream):
        source = filter(len, stream.counted(counting, limit))
    numeric = tasks.common_task(learners, stream) == REGRESSION
    schedule = Schedule(recipe.wait, join, recipe.otherwise, label_share, seed, numeric, handover)
    windows = Windows(length, warmup)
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
            surely_classes=task_of_stream(stream) is not None,
            window=length if isinstance(length, int) else None,
            fading=float(fading),
            order=order,
            positive=recipe.positive,
        )
    show_ahead(learners.values(), stream, limit)
    recipes.remember(learners.values(), stated)
    source = source if isinstance(length, int) else with_times(source, "window")
    total = min(filter(None, [limit, getattr(stream, "n_samples", None)]), default=None)
    watch = StabilityWatch(learners) if history else None
    checks = Checks(recipe, numeric) if recipe.target is not None else None  # It was read.
    with progress_bar(progress, total, "rows") as advance, recording() as said:

        def report(rows: Chunk, answers: Mapping[str, Any]) -> None:
            if on_answers:
                on_answers(rows, answers)
            if watch:
                watch(rows, answers)
            if checks and isinstance(rows, Block):
                checks.observe(rows)
            recipes.note_period(learners.values(), rows)
            advance(len(rows))

        summaries = evaluate(
            learners, source, schedule, task, windows=windows, history=history, on_answers=report
        )
    recipes.keep_history(learners.values(), counting)
    first = next(iter(summaries.values()))
    traps = [*(checks.traps() if checks else ()), *first["findings"]]
    for trap in traps:
        warn(trap.text)
    found = (
        *traps,
        *of_warnings({**said_of(stream), **said}),
        *(checks.shifts() if checks else ()),
    )
    shared: dict[str, Any] = {
        **_known_drifts(stream, first["rows_read"]),
        "max_delay": max_delay,
        "times": windows.end_times(
            len((first["lines"] if numeric else first["counts"].lines)["row"])
        ),
    }
    timing = {"delay": recipe.delay, "warmup": warmup, "otherwise": recipe.otherwise}
    about = setting.of_stream(stream, schedule, {**timing, "label_share": label_share % 1})
    for name, own in summaries.items():
        own["warnings"], own["findings"] = tuple(map(str, traps)), found
        if own["alarms"] and (text := restart_trap(learners[name])):
            warn(text)
            own["warnings"] += (text,)
        own["stability"] = watch and watch.table(name)
        own["setting"] = setting.Setting(setting.of_learner(learners[name]), about)
    kind = RegressionResult if numeric else Result
    return Comparison({name: kind(name=name, **shared, **own) for name, own in summaries.items()})


OPTIONS = tuple(inspect.signature(compare).parameters)[2:]


def _known_drifts(stream: Any, rows: int) -> dict[str, Any]:
    drifts = tuple(drift for drift in getattr(stream, "drifts", ()) if drift < rows)
    widths = tuple(getattr(stream, "drift_widths", ())) or (0,) * len(drifts)
    knows = getattr(stream, "knows_drifts", False)
    return {"drifts": drifts, "drift_widths": widths[: len(drifts)], "knows_drifts": knows}


def _refuse_for_numbers(**given: Any) -> None:
    for name in (name for name, value in given.items() if value is not None):
        raise InputError(f"{option(name)} is for classes, but the target is a number")


def _check_learners(learners: Mapping[str, Any]) -> None:
    if not isinstance(learners, Mapping) or not learners:
        raise InputError("learners must be a dict from names to learners, with at least one")
    if len(set(map(id, learners.values()))) < len(learners):
        raise InputError("one learner appears under two names, and would learn each row twice")
    held = [
        part
        for own in learners.values()
        if type(own) is Watched
        for part in (own.model, own.detector)
    ]
    if len(set(map(id, held))) < len(held):
        raise InputError("two learners share one model or detector; give each its own")
