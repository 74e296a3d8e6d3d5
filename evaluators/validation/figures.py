"""The plots of a validation, each with what a model that knows no feature would do."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from evaluators.reporting import plots
from streamrules import drawing
from streamrules.drawing import COLOURS, GREY

_SIZE = (4.6, 2.9)
_BASELINE: Any = {"color": GREY, "linewidth": 0.9, "linestyle": "--", "zorder": 1}


def of(result: Any, true: str, predicted: str) -> dict[str, tuple[str, str, str]]:
    """Return each figure's heading, caption and picture, by name."""
    found = {
        "bands": (
            "Predicted and true, by band",
            "The points should lie on the dashed line.",
            _bands(result, true, predicted),
        ),
        "rates": (
            f"{true} over time",
            "The shade is its 95% interval.",
            _rates(result, true, predicted),
        ),
    }
    if result.positive is not None and not np.isnan(result.auc):
        found["gains"] = (
            "Cases caught",
            "The further above the dashed line, the better.",
            _gains(result),
        )
        found["auc"] = ("AUC over time", "The shade is its 95% interval.", _auc(result))
    return {
        n: (heading, caption, drawing.svg(ax.figure)) for n, (heading, caption, ax) in found.items()
    }


def _bands(result: Any, true: str, predicted: str) -> Axes:
    ax, bands = plots.blank_axes(_SIZE), result.bands
    ends = np.quantile(bands[["predicted_rate", "true_rate"]], [0, 1])
    ax.plot(bands.predicted_rate, bands.true_rate, "o-", color=COLOURS[0], label="this card")
    ax.plot(ends, ends, label="as predicted", **_BASELINE)
    return _finished(ax, result, predicted, true, ax.xaxis, ax.yaxis)


def _gains(result: Any) -> Axes:
    ax, own = plots.blank_axes(_SIZE), result.cutoffs.dropna(subset="cutoff")
    ax.plot([0, *own.flagged], [0, *own.recall], color=COLOURS[0], label="this card")
    ax.plot([0, 1], [0, 1], label="at random", **_BASELINE)
    return _finished(ax, result, "Share of the rows flagged", "Cases caught", ax.xaxis, ax.yaxis)


def _rates(result: Any, true: str, predicted: str) -> Axes:
    ax, along = _over_time(result.periods, "true_rate", true)
    ax.plot(
        along,
        result.periods.predicted_rate,
        "s--",
        color=COLOURS[1],
        markersize=4,
        label=predicted.lower(),
    )
    return _finished(ax, result, "", true, ax.yaxis)


def _auc(result: Any) -> Axes:
    ax, _ = _over_time(result.periods, "auc", "this card")
    ax.axhline(0.5, label="at random", **_BASELINE)
    return _finished(ax, result, "", "AUC")


def _over_time(periods: Any, name: str, label: str) -> tuple[Axes, Any]:
    ax, along = plots.blank_axes(_SIZE), periods.start + (periods.end - periods.start) / 2
    ax.plot(along, periods[name], "o-", color=COLOURS[0], markersize=4, label=label.lower())
    ax.fill_between(
        along,
        periods[f"{name}_low"],
        periods[f"{name}_high"],
        color=COLOURS[0],
        alpha=0.15,
        linewidth=0,
    )
    plots.mark_places(ax, along)
    return ax, along


def _finished(ax: Axes, result: Any, x_title: str, y_title: str, *of_rates: Any) -> Axes:
    for axis in of_rates:
        axis.set_major_formatter(
            PercentFormatter(1.0) if result.summary.card.classes else plots.in_full
        )
    ax.locator_params(axis="both" if ax.xaxis in of_rates else "y", nbins=5)
    plots.finish(ax, x_title, y_title)
    return ax
