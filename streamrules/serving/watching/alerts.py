"""Deciding what a model's owner must be told, in plain words.

Each limit lies several deviations beyond what chance does, so a steady stream raises nothing.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamrules.errors import listing
from streamrules.measures.stability import Figures
from streamrules.serving.watching.performance import WINDOW, Performance
from streamrules.values import Label

SHIFTED = 0.25
_CHANGED_SHARE = 0.15
_DEVIATIONS = 5.0
_WORSE = 1.5


class Alert(NamedTuple):
    kind: str
    feature: str
    text: str


def of_features(figures: Mapping[Any, Figures], rows: int) -> Iterator[Alert]:
    lately = f"of the last {rows:,} rows"
    for name, own in figures.items():
        if own.missing > own.missing_before + _CHANGED_SHARE:
            text = (
                f"has been missing in {own.missing:.0%} {lately}; it was {own.missing_before:.0%}"
            )
            yield Alert("missing", str(name), f"`{name}` {text}")
        elif own.unseen > own.unseen_before + _CHANGED_SHARE:
            text = f"has had a category that the model has never seen in {own.unseen:.0%} {lately}"
            yield Alert("unseen", str(name), f"`{name}` {text}")
        elif own.psi > SHIFTED:
            yield Alert("shifted", str(name), f"`{name}` {_shifted(own, rows)}")


def of_score(figures: Figures, rows: int) -> Iterator[Alert]:
    if figures.psi > SHIFTED:
        yield Alert("score", "", f"The score {_shifted(figures, rows)}")


def _shifted(figures: Figures, rows: int) -> str:
    return (
        f"has shifted: over the last {rows:,} rows its stability index is {figures.psi:.2f}, "
        f"and above {SHIFTED} is a clear change"
    )


def of_new_classes(came_at: Mapping[Label, int], n_labels: int) -> Iterator[Alert]:
    if new := [label for label, count in came_at.items() if n_labels - count < WINDOW]:
        text = f"The model has learned a new class: {listing(new)}. If that is a slip, restore it"
        yield Alert("class", "", f"{text} from a copy and serve it with --no-new-classes")


def of_full_room(most: int) -> Alert:
    text = f"More than {most:,} rows have come within one delay"
    return Alert("full", "", f"{text}, so some will never be learned; raise --max-waiting")


def of_performance(performance: Performance, now: Mapping[str, float]) -> Iterator[Alert]:
    if now.get("rows", 0) < WINDOW or performance.labels < 2 * WINDOW:  # A new model may err.
        return
    lately = f"Over the last {WINDOW:,} labels"
    if "positive_rate" in now:
        said, rate = now["mean_probability"], now["positive_rate"]
        if abs(said - rate) > _DEVIATIONS * math.sqrt(max(said, rate, 0.005) / WINDOW):
            gave = f"the model gave `{performance.positive}` {said:.1%} on average"
            yield Alert("calibration", "", f"{lately} {gave}, but its true rate was {rate:.1%}")
    if now.get("rmse", 0) > _WORSE * (usual := performance.usual("rmse")) and now.get(
        "mae", 0
    ) > _WORSE * performance.usual("mae"):
        yield Alert(
            "stale", "", f"{lately} the error has been {now['rmse']:.4g}; it was {usual:.4g}"
        )
    positives = now.get("positive_rate", 0) * WINDOW
    for measure, n_rows in (("auc", positives), ("accuracy", WINDOW)):
        usual, margin = performance.usual(measure), _DEVIATIONS * 0.4 / math.sqrt(max(n_rows, 1))
        if now.get(measure, 1) < usual - max(margin, 0.1):
            text = f"{measure.replace('auc', 'AUC')} has been {now[measure]:.2f}"
            yield Alert("stale", "", f"{lately} the {text}; it was {usual:.2f}")
            return
