"""Curves of a version's measures, laid out for inline SVG.

matplotlib would hold up other requests for a second.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamrules import drawing
from streamrules.data.times import TimeScale
from streamrules.data.values import format_measure
from streamrules.measures.meanings import title
from streamrules.measures.outcomes import time_in_words

_GUESSES = {"majority": "Commonest class", "mean": "Mean so far", "no_change": "Latest label"}
_CHARTS = {
    "Accuracy": ("accuracy", "majority", "no_change"),
    "AUC": ("auc",),
    "Predicted and true rate": ("mean_probability", "positive_rate"),
    "Root mean squared error": ("rmse", "mean", "no_change"),
    "Coverage of the 90% intervals": ("coverage",),
}
_WIDTH, _HEIGHT = 360, 130
_Point = dict[str, float]


def charts_of(history: Sequence[_Point], scale: TimeScale) -> dict[str, dict[str, Any]]:
    """Return each chart that has at least two points, by its heading."""
    charts = {}
    for heading, (chief, *others) in _CHARTS.items():
        names = [chief, *(name for name in others if any(name in point for point in history))]
        points = [point for point in history if all(name in point for name in names)]
        if len(points) > 1:
            charts[heading] = _chart(points, names, scale)
    return charts


def _chart(points: list[_Point], names: list[str], scale: TimeScale) -> dict[str, Any]:
    def column(name: str, end: str = "") -> Any:
        return np.array([point.get(name + end, point.get(name, 0)) for point in points])

    places = column("time")
    if places.all() and places[0] < places[-1] and (np.diff(places) >= 0).all():
        ticks = np.linspace(places[0], places[-1], 3)
        labels = [time_in_words(tick, tick + np.ptp(places), scale) for tick in ticks]
    else:
        places = column("labels")
        labels = [f"{places[0]:,.0f}", "", f"{places[-1]:,.0f} outcomes"]
    values = np.array([column(name, end) for name in names for end in ("_low", "", "_high")])
    low, high, across = values.min(), values.max(), (places - places[0]) / np.ptp(places)

    def path(heights: Any) -> list[str]:
        up = (heights - low) / (high - low) if high > low else 0 * heights + 0.5
        points = zip(_WIDTH * across, _HEIGHT * (1 - up), strict=True)
        return [f"{x:.1f},{y:.1f}" for x, y in points]

    curves = [
        {
            "name": _GUESSES.get(name) or title(name),
            "colour": colour,
            "points": " ".join(path(column(name))),
            "band": " ".join(path(column(name, "_low")) + path(column(name, "_high"))[::-1]),
        }
        for name, colour in zip(names, drawing.COLOURS, strict=False)
    ]
    axes = {"low": format_measure(low), "high": format_measure(high), "labels": labels}
    return {"curves": curves, "width": _WIDTH, "height": _HEIGHT, **axes}
