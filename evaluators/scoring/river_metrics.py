"""River metrics that the user asks for on top of ours."""

from collections import UserList
from collections.abc import Iterable, Mapping
from typing import Any

from evaluators.scoring.measures import DETAILS, HEADLINE, LINE
from streamrules.data.block import Answers
from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats

_RESERVED = {
    *(*LINE, *HEADLINE, *DETAILS, "name", "cost", "mae", "nmi", "rmse", "r2", "coverage"),
    *("per_class", "calibration", "recovery", "confusion"),
} - {"g_mean"}
"""A metric may have the name of a rare-class measure, and then takes its place in the tables."""


class ExtraMetrics:
    """Updates River metrics as River does: a row with no answer is passed over."""

    def __init__(self, metrics: object) -> None:
        self.by_name = _named(metrics)
        # Metrics may share a confusion matrix, which must hear of each row only once.
        owners = {id(getattr(metric, "cm", metric)): metric for metric in self.by_name.values()}
        rolling = [metric for metric in self.by_name.values() if hasattr(metric, "window_size")]
        self._updated = list({id(each): each for each in [*owners.values(), *rolling]}.values())

    def update(self, truths: list[Label], weights: list[float], answers: Answers) -> None:
        """Show the metrics a classifier's answers to some rows."""
        rows = zip(truths, weights, answers.predictions, answers.probabilities, strict=True)
        for truth, weight, prediction, shares in rows:
            if weight == 0 or prediction is None:
                continue
            probabilities = dict(zip(answers.classes, shares.tolist(), strict=True))
            for metric in self._updated:
                answer = prediction if getattr(metric, "requires_labels", True) else probabilities
                metric.update(truth, answer, *(() if weight == 1 else (weight,)))

    def update_numbers(self, rows: Floats) -> None:
        """Show the metrics a regressor's answers, given as [row, (truth, guess, weight)]."""
        for truth, guess, weight in rows.tolist():
            for metric in self._updated if weight else ():
                metric.update(truth, guess, *(() if weight == 1 else (weight,)))

    def values(self) -> dict[str, float]:
        """Return each metric's value so far."""
        return {name: float(metric.get()) for name, metric in self.by_name.items()}


def directions_of(metrics: object) -> dict[str, bool]:
    """Tell for each metric, by its name in the tables, whether bigger is better."""
    named = _named(metrics).items()
    return {name: bool(getattr(metric, "bigger_is_better", True)) for name, metric in named}


def _named(metrics: object) -> dict[str, Any]:
    if isinstance(metrics, Mapping):
        if taken := [name for name in metrics if name in _RESERVED]:
            advice = "give that metric another name"
            raise InputError(f"{taken[0]!r} names a built-in measure; {advice}")
        return {str(name): _checked(metric) for name, metric in metrics.items()}
    named: dict[str, Any] = {}
    for metric in _flattened(metrics):
        name = type(metric).__name__
        if hasattr(metric, "window_size") and hasattr(metric, "obj"):
            name += type(metric.obj).__name__
        named[f"{name}_{len(named) + 1}" if name in named else name] = metric
    return named


def _flattened(metrics: object) -> Iterable[Any]:
    if isinstance(metrics, list | tuple | UserList):  # River joins metrics in a UserList.
        return [metric for member in metrics for metric in _flattened(member)]
    return [] if metrics is None else [_checked(metrics)]


def _checked(metric: object) -> Any:
    if isinstance(metric, type) or not (hasattr(metric, "update") and hasattr(metric, "get")):
        raise InputError(f"metrics must be River metrics, such as metrics.F1(), not {metric!r}")
    return metric
