"""Test-then-train evaluation."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from evaluators.baselines import Baselines
from evaluators.batches import Batch, batches, join
from evaluators.contestant import Contestant
from evaluators.extras import ExtraMetrics
from evaluators.ordinal import OrdinalScore, find_order
from evaluators.progress import progress_bar
from evaluators.result import HEADLINE, Comparison, Result
from evaluators.tally import Tally
from streamrules.core import arguments, ordering
from streamrules.core.arrays import Records
from streamrules.core.backlog import Backlog
from streamrules.core.block import Answers
from streamrules.core.compiled import Stopwatch
from streamrules.core.errors import InputError, unknown
from streamrules.rules import Costs
from streamrules.wrappers.costs import CostSensitive, checked_costs

OnAnswers = Callable[[Batch, Mapping[str, Answers]], None]
_CHECKS: dict[str, Callable[[Any], object]] = {
    "metrics": ExtraMetrics,
    "costs": checked_costs,
    "class_order": ordering.checked_class_order,
    "monotonic_cst": ordering.checked_directions,
}


def prequential(
    learner: Any,
    stream: Iterable[Any],
    *,
    window: int = 1000,
    warmup: int = 0,
    delay: int = 0,
    limit: int | None = None,
    metrics: Any = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Predict, score, then learn each row of a stream. This trains the learner that it is given.

    The arguments are those of `compare`.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import IDRA
    >>> result = prequential(IDRA(), SEA(seed=1), warmup=600)
    >>> result.rows, round(result.accuracy, 2), round(result.baselines["majority"], 2)
    (59400, 0.92, 0.65)
    """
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
        **options,
    )[name]


def compare(
    learners: Mapping[str, Any],
    stream: Iterable[Any],
    *,
    window: int = 1000,
    warmup: int = 0,
    delay: int = 0,
    limit: int | None = None,
    metrics: Any = None,
    progress: bool = False,
    fading: float = 0.999,
    class_order: Iterable[Any] | None = None,
    monotonic_cst: Any = None,
    costs: Any = None,
    history: bool = False,
    on_answers: OnAnswers | None = None,
) -> Comparison:
    """Evaluate and train several learners in one pass over a stream.

    Having no answer counts as wrong. A row without a label is predicted, but neither scored nor
    learned. Row weights weigh the measures as well as the lessons.

    Parameters
    ----------
    learners
        River classifiers, by name.
    stream
        Any iterable of `(x, y)` or `(x, y, {"w": weight})`.
    window
        The number of rows behind each line of `Result.windows`.
    warmup
        This many leading rows are learned but not scored.
    delay
        A label is learned, by the baselines too, after this many further rows have been predicted,
        or when the stream ends. River's and MOA's delay is this plus one.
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
        Whether to keep snapshots of the rules, for `Result.changes` and the report.
    on_answers
        Called with each batch, an iterable of rows, and every learner's `Answers` to it, by name.

    Examples
    --------
    >>> from generators import SEA
    >>> from streamrules import CREA, IDRA
    >>> results = compare({"IDRA": IDRA(fading=0.7), "CREA": CREA()}, SEA(seed=1))
    >>> results["IDRA"].accuracy > results["CREA"].accuracy
    True
    """
    _check_learners(learners)
    _check_settings(window=window, warmup=warmup, delay=delay, limit=limit, fading=fading)
    order = find_order(learners, stream, class_order, monotonic_cst)
    prices = _find_costs(learners, costs)
    clock = Stopwatch()
    contestants = {
        name: Contestant(
            learner,
            Tally(window, float(fading), metrics if len(learners) == 1 else copy.deepcopy(metrics)),
            clock,
            order and OrdinalScore(order, window),
            history,
        )
        for name, learner in learners.items()
    }
    baselines = Baselines(window, delay)
    waiting: Backlog[Any] = Backlog(delay, join)
    total = min(filter(None, [limit, getattr(stream, "n_samples", None)]), default=None)
    row = 0
    with clock.running(), progress_bar(progress, total, "rows") as advance:
        for batch in batches(stream, limit):
            outcomes = baselines.mark(batch)
            if prices:
                checked_costs(prices, baselines.classes.by_code)
            outcomes["weight"][: max(warmup - row, 0)] = 0
            taught = waiting.push(batch)
            ends = _window_ends(row, len(batch), window, warmup)
            shares = zip(contestants.items(), _copies(outcomes, len(contestants)), strict=True)
            answers = {
                name: contestant.take(batch, taught, own, baselines.classes, ends)
                for (name, contestant), own in shares
            }
            if on_answers:
                on_answers(batch, answers)
            row += len(batch)
            advance(len(batch))
        if row <= warmup:
            raise InputError(f"nothing to score: {row:,} rows were read, and warmup is {warmup:,}")
        summaries = {name: each.finish(waiting.held()) for name, each in contestants.items()}
    for summary in summaries.values() if prices else ():
        summary["metrics"]["cost"] = summary["counts"].cost(prices)
    drifts = tuple(drift for drift in getattr(stream, "drifts", ()) if drift < row)
    widths = tuple(getattr(stream, "drift_widths", ()) or (0,) * len(drifts))[: len(drifts)]
    shared: dict[str, Any] = {
        "rows_read": row,
        "unlabelled": baselines.unlabelled,
        "drifts": drifts,
        "drift_widths": widths,
    }
    return Comparison({name: Result(name=name, **shared, **own) for name, own in summaries.items()})


def _check_settings(**settings: Any) -> None:
    known = list(inspect.signature(compare).parameters)[2:]
    for name, value in settings.items():
        if name not in known:
            raise unknown("key", name, known)
        if name in ("warmup", "delay"):
            arguments.whole(name, value)
        elif name == "window" or (name == "limit" and value is not None):
            arguments.whole(name, value, 1)
        elif name == "fading":
            arguments.number(name, value, 0, 1, above=True)
        elif name in ("history", "progress"):
            arguments.flag(name, value)
        elif name in _CHECKS and value is not None:
            _CHECKS[name](value)


# What an experiment uses to check its file before it runs anything.
vars(prequential).update(
    check_settings=_check_settings,
    measures=(
        *HEADLINE,
        "cost",
        "mae",
        "nmi",
        "rules",
        "seconds",
        "mean_cumulative_accuracy",
        "cumulative_range",
    ),
)


def _find_costs(learners: Mapping[str, Any], costs: Any) -> Costs | None:
    if costs is None:
        costs = next(
            (each.costs for each in learners.values() if type(each) is CostSensitive), None
        )
    return None if costs is None else checked_costs(costs)


def _check_learners(learners: Mapping[str, Any]) -> None:
    if not isinstance(learners, Mapping) or not learners:
        raise InputError("learners must be a dict from names to learners, with at least one")
    if len(set(map(id, learners.values()))) < len(learners):
        raise InputError("one learner appears under two names, and would learn each row twice")


def _copies(outcomes: Records, count: int) -> Iterator[Records]:
    """The last one is the original."""
    for _ in range(count - 1):
        yield outcomes.view(np.uint8).copy().view(outcomes.dtype)  # Ten times faster as bytes.
    yield outcomes


def _window_ends(row: int, size: int, window: int, warmup: int) -> range:
    """Return after how many rows of a batch each window closes. Windows follow the warm-up."""
    closed = max(row - warmup, 0) // window
    return range(warmup + (closed + 1) * window - row, size + 1, window)
