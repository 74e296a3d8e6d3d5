"""Figures. Nothing here changes matplotlib's global settings."""

import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy import special

from streamrules.drawing import COLOURS, GREY, literal
from streamrules.errors import unknown

SIZE = (7.5, 3.8)
_LETTERS_PER_INCH = 14
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 1)))
"""Curves differ in dashes too, for print in grey."""
_TITLES = {
    "accuracy": "Windowed accuracy",
    "mae": "MAE",
    "nmi": "NMI",
    "auc": "AUC",
    "ks": "KS",
    "rmse": "RMSE",
    "r2": "R²",
    "size": "Rules or nodes",
}
_REFERENCES = {
    "accuracy": {"majority": "-", "no_change": ":"},
    "rmse": {"mean": "-", "no_change": ":"},
    "average_precision": {"positive_rate": "-"},
    "mean_probability": {"positive_rate": "-"},
}


def blank_axes(size: tuple[float, float] = SIZE) -> Axes:
    """Return axes that are meant for a file, and need no display."""
    return Figure(figsize=size, dpi=160, layout="constrained").subplots()


def save(ax: Axes, path: Path | BinaryIO) -> None:
    figure = ax.get_figure(root=True)
    assert figure is not None
    with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # Publishers refuse the default.
        figure.savefig(path)


def styles() -> Iterator[dict[str, Any]]:
    for colour, dashes in zip(itertools.cycle(COLOURS), itertools.cycle(_DASHES)):
        yield {"color": colour, "linestyle": dashes, "linewidth": 1.6}


def curves(
    windows: Mapping[str, pd.DataFrame],
    measure: str,
    drifts: Sequence[int],
    ax: Axes | None,
    baselines: bool = False,
) -> Axes:
    first = next(iter(windows.values()))
    if measure not in first:
        raise unknown("measure", measure, first.columns.drop(["row", "time"], errors="ignore"))
    ax, along = ax or shown_axes(), "time" if "time" in first else "row"
    marker = "o" if len(first) == 1 else None
    for (name, frame), style in zip(windows.items(), styles(), strict=False):
        ax.plot(frame[along], frame[measure], label=literal(name), marker=marker, **style)
    references = _REFERENCES.get(measure, {}) if baselines else {}
    for name, dashes in references.items():
        label = name.replace("_", " ")
        ax.plot(first[along], first[name], dashes, color=GREY, lw=0.8, label=label, zorder=1)
    if baselines and (chance := _chance(first, measure)) is not None:
        ax.plot(
            first[along],
            chance,
            color=GREY,
            lw=0.8,
            label="aim" if measure == "coverage" else "chance",
            zorder=1,
        )
    places = (
        np.interp(drifts, first["row"], ax.convert_xunits(first[along]))
        if along == "time"
        else drifts
    )
    for position, place in enumerate(places):
        label = "_drift" if position else "drift"
        ax.axvline(place, color=GREY, linestyle="--", linewidth=0.8, label=label, zorder=0)
    if along == "row":
        ax.set_xlim(left=0)
    mark_places(ax, first[along])
    ax.yaxis.set_major_formatter(in_full)
    if measure.endswith(("accuracy", "coverage")):
        ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    title = _TITLES.get(measure, measure.replace("_", " ").capitalize())
    finish(ax, "Time" if along == "time" else "Rows", title)
    return ax


def _chance(windows: pd.DataFrame, measure: str) -> Any:
    """Return what a guess that knows only each window's true rate would score."""
    if measure == "log_loss" and "positive_rate" in windows:
        return special.entr(windows.positive_rate) + special.entr(1 - windows.positive_rate)
    level = {"auc": 0.5, "r2": 0.0, "coverage": 0.9}.get(measure)
    return None if level is None else np.full(len(windows), level)


def in_full(number: float, _: Any = None) -> str:
    """Write a tick without a power of ten, which a reader would have to look for."""
    return (
        f"{float(f'{number:.10g}'):,.12f}".rstrip("0").rstrip(".")
        if abs(number) < 1e15
        else f"{number:g}"
    )


def mark_places(ax: Axes, places: pd.Series) -> None:
    if places.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_formatter(in_full)
        ax.locator_params(axis="x", nbins=6)


def lift(tenths: Mapping[str, pd.DataFrame], ax: Axes | None) -> Axes:
    ax = ax or shown_axes()
    ax.axhline(1, color=GREY, linewidth=0.8)
    for (name, frame), style in zip(tenths.items(), styles(), strict=False):
        ax.plot(frame.index, frame["lift"], marker="o", label=literal(name), **style)
    ax.set_xticks(range(1, 11))
    finish(ax, "Tenth of the rows, from the highest probability", "Lift")
    return ax


def shown_axes(size: tuple[float, float] = SIZE) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").subplots()


def calibration(bins: Mapping[str, pd.DataFrame], ax: Axes) -> Axes:
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for (name, frame), style in zip(bins.items(), styles(), strict=False):
        ax.plot(frame["confidence"], frame["accuracy"], marker="o", label=literal(name), **style)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))
    finish(ax, "Confidence", "Accuracy")
    return ax


def finish(ax: Axes, x_title: str, y_title: str) -> None:
    ax.set(xlabel=x_title, ylabel=y_title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="#E6E6E6", linewidth=0.6)
    ax.set_axisbelow(True)
    handles, labels = ax.get_legend_handles_labels()
    room = int(ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi * _LETTERS_PER_INCH)
    labels = [textwrap.fill(own, max(room - 6, 10), drop_whitespace=False) for own in labels]
    widest = max((len(line) for own in labels for line in own.splitlines()), default=0)
    columns = max(1, min(5, room // (widest + 6)))
    style: Any = {"frameon": False, "fontsize": 9, "columnspacing": 1.0, "borderaxespad": 0.2}
    ax.legend(handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, **style)
