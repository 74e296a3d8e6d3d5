"""`prequential` and `compare`: checking their arguments, and setting up the loop."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

from evaluators.designs import Procedure
from evaluators.loop import OnAnswers, Run, Task, Windows
from evaluators.results import REGRESSION_MEASURES, Comparison
from evaluators.scoring.classification import Classification, settle_costs
from evaluators.scoring.drifts import DETECTION_MEASURES, RECOVERY_MEASURES
from evaluators.scoring.measures import HEADLINE, RARE_CLASS
from evaluators.scoring.ordinal import settle_order
from evaluators.scoring.regression import Regression
from evaluators.scoring.river_metrics import ExtraMetrics
from evaluators.supply import RowSupply, join, show_ahead
from streamrules import arguments, plugins
from streamrules.data.meaning import as_builtin
from streamrules.data.times import rows_or_duration
from streamrules.errors import InputError, listing, option, unknown
from streamrules.logs.recipe import Recipe
from streamrules.logs.schedule import Schedule
from streamrules.ordinal import ordering
from streamrules.readers.options import ReadOptions
from streamrules.rules import Costs
from streamrules.streams import targets
from streamrules.wrappers.watched import Watched

Length = int | str | timedelta
MEASURES = (
    *HEADLINE,
    *RARE_CLASS,
    *("cost", "mae", "nmi", "size", "memory", "mean_cumulative_accuracy", "cumulative_range"),
    *DETECTION_MEASURES,
    *RECOVERY_MEASURES,
    *REGRESSION_MEASURES,
    *("rule_coverage", "rule_length", "rules", "seconds", "unanswered"),
)
"""What a study may ask of `prequential`."""
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "window": functools.partial(rows_or_duration, minimum=1),
    "warmup": arguments.whole,
    "delay": rows_or_duration,
    "fading": functools.partial(arguments.number, low=0, high=1, above=True),
    "label_share": functools.partial(arguments.number, low=0, high=1),
    "seed": arguments.whole,
    "history": lambda name, rows: isinstance(rows, bool) or arguments.whole(name, rows, 1),
    "progress": arguments.flag,
}
_OPTIONAL_CHECKS: dict[str, Callable[[Any], object]] = {
    "limit": functools.partial(arguments.whole, "limit", minimum=1),
    "max_delay": functools.partial(arguments.whole, "max_delay", minimum=1),
    "drifts": lambda rows: ReadOptions.from_keywords(drifts=rows),
    "metrics": ExtraMetrics,
    "costs": Costs.checked,
    "class_order": ordering.checked_class_order,
    "monotonic_cst": ordering.checked_directions,
    "otherwise": functools.partial(as_builtin, what="otherwise"),
    "positive": functools.partial(as_builtin, what="positive"),
}


def check_settings(**settings: object) -> None:
    """Refuse a wrong argument of `compare`. A study does so before it runs any of its cells."""
    for name, value in settings.items():
        if name not in OPTIONS:
            raise unknown("key", name, OPTIONS)
        if name in _CHECKS:
            _CHECKS[name](name, value)
        elif name in _OPTIONAL_CHECKS and value is not None:
            _OPTIONAL_CHECKS[name](value)


@plugins.evaluator(check_settings, MEASURES)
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
    for key in options.keys() - {*OPTIONS, "_design"}:
        raise TypeError(f"prequential has no option {key!r}; a stream's options go to `read`")
    name = str(learner) if hasattr(learner, "_get_params") else type(learner).__name__
    options |= {"window": window, "warmup": warmup, "delay": delay, "limit": limit}
    options |= {"metrics": metrics, "progress": progress, "seed": seed}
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
    history: bool | int = False,
    on_answers: OnAnswers | None = None,
    otherwise: Any = None,
    positive: Any = None,
    label_share: float = 1.0,
    seed: int = 0,
    max_delay: int | None = None,
    drifts: Iterable[int] | None = None,
    _design: Procedure | None = None,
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
        Whether to keep the rules' events and snapshots, and figures of stability. A number takes a
        snapshot every so many rows.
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
    drifts
        The number of rows before each known drift, in place of any that the stream states.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import CREA, IDRA
    >>> results = compare({"IDRA": IDRA(fading=0.7), "CREA": CREA()}, SEA(seed=1))
    >>> results["IDRA"].accuracy > results["CREA"].accuracy
    True
    """
    _check_learners(learners)
    check_settings(warmup=warmup, limit=limit, fading=fading, history=history)
    check_settings(label_share=label_share, seed=seed, max_delay=max_delay)
    if drifts is not None:
        drifts = ReadOptions.from_keywords(drifts=drifts).drifts
    design = _design or Procedure()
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
        withheld=design.withheld,
    )

    task: Task
    if numeric:
        for_classes = {"class_order": class_order, "costs": costs, "positive": recipe.positive}
        if given := [name for name, value in for_classes.items() if value is not None]:
            raise InputError(f"{option(given[0])} is for classes, but the target is a number")
        task = Regression()
    else:
        order = settle_order(learners.values(), stream, class_order, monotonic_cst)
        costs = settle_costs(learners.values(), costs)
        reach = None if design.n_before_test else windows.n_rows  # Each test stands alone.
        task = Classification(supply, schedule, costs, order, reach, float(fading))

    show_ahead(learners.values(), stream, limit)
    run = Run(learners, supply, schedule, task, windows, design)
    run.evaluate(metrics, history, on_answers, progress)
    return run.comparison(label_share, max_delay, drifts)


OPTIONS = tuple(name for name in inspect.signature(compare).parameters if name[0] != "_")[2:]


def _check_learners(learners: Mapping[str, object]) -> None:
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
