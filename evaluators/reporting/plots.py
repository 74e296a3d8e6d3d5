"""Plots of results, and the look that all figures share. No global setting is changed."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from scipy import special

from evaluators.reporting.options import FIGURE_SIZE
from evaluators.scoring.drifts import Span
from streamrules.drawing import COLOURS, GREY, add_legend, in_full, is_narrow, literal
from streamrules.errors import unknown

MARKERS = "os^DvPX*<>ph"
_MARKS_PER_CURVE = 6
_DWARFED = 10
_LANE = 0.035
"""The share of the axes' height that one learner's alarms take."""
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (2, 1)))
"""Curves differ in dashes too, for print in grey, and in markers if the dashes are too few."""
_TITLES = {
    "accuracy": "Windowed accuracy",
    "mae": "MAE",
    "nmi": "NMI",
    "auc": "AUC",
    "ks": "KS",
    "rmse": "RMSE",
    "r2": "R²",
    "size": "Rules or nodes",
    "n_alarms": "Alarms",
}
"""An axis has less room than a table, so it has shorter titles than `meanings` gives."""
_REFERENCES = {
    "accuracy": {"majority": "-", "no_change": ":"},
    "rmse": {"mean": "-", "no_change": ":"},
    "average_precision": {"positive_rate": "-"},
    "mean_probability": {"positive_rate": "-"},
}
"""For a measure, the columns that are drawn as its baselines, with their dashes."""
_LEVELS = {"auc": ("chance", 0.5), "r2": ("chance", 0.0), "coverage": ("aim", 0.9)}


def blank_axes(size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    """Return axes that are meant for a file, and need no display."""
    return Figure(figsize=size, dpi=160, layout="constrained").subplots()


def save(ax: Axes, path: Path | BinaryIO) -> None:
    """Write the figure that has these axes."""
    figure = ax.get_figure(root=True)
    assert figure is not None
    with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # Publishers refuse the default.
        figure.savefig(path)


def styles() -> Iterator[dict[str, Any]]:
    """Yield one look for a line after another."""
    for colour, dashes in zip(itertools.cycle(COLOURS), itertools.cycle(_DASHES)):
        yield {"color": colour, "linestyle": dashes, "linewidth": 1.6}


def styles_of(names: Iterable[str], ax: Axes) -> dict[str, dict[str, Any]]:
    """Return a look for each curve that tells it from the others, in grey too."""
    looks = dict(zip(names, styles(), strict=False))
    for place, (look, marker) in enumerate(zip(looks.values(), itertools.cycle(MARKERS))):
        look["linewidth"] = 1.0 if is_narrow(ax) else 1.6
        if len(looks) > len(_DASHES):
            look |= {"marker": marker, "markersize": 4 if is_narrow(ax) else 5}
            look |= {"markerfacecolor": "white" if place % 2 else look["color"], "mew": 0.8}
    return looks


def curves(
    windows: Mapping[str, pd.DataFrame],
    measure: str,
    drifts: Sequence[Span],
    ax: Axes,
    baselines: bool = False,
) -> Axes:
    """Draw a measure of each learner's windows along the stream, with the known drifts."""
    first = next(iter(windows.values()))
    if measure not in first:
        raise unknown("measure", measure, first.columns.drop(["row", "time"], errors="ignore"))
    along = "time" if "time" in first else "row"
    step = max(len(first) // _MARKS_PER_CURVE, 1)
    for place, (name, look) in enumerate(styles_of(windows, ax).items()):
        look = {"marker": "o" if len(first) == 1 else None, **look}
        # Markers take turns, so that those of curves which run together can all be seen.
        look["markevery"] = (place * step // len(windows), step)
        ax.plot(windows[name][along], windows[name][measure], label=literal(name), **look)
    for label, levels, dashes in _baselines(first, measure) if baselines else ():
        ax.plot(first[along], levels, dashes, color=GREY, lw=0.8, label=label, zorder=1)
    mark_drifts(ax, first, drifts)
    if along == "row":
        ax.set_xlim(left=0)
    mark_places(ax, first[along])
    mark_values(ax, measure)
    finish(ax, "Time" if along == "time" else "Rows", title_of(measure))
    return ax


def mark_drifts(ax: Axes, windows: pd.DataFrame, drifts: Sequence[Span]) -> None:
    """Draw a line at each abrupt drift, and a band over each gradual one."""
    for number, span in enumerate(drifts):
        label = "_drift" if number else "drift"  # The legend has it once.
        begin, middle, end = positions(ax, windows, span)
        if span.begin < span.end:
            ax.axvspan(begin, end, color="#E4E4E4", linewidth=0, label=label, zorder=0)
        else:
            ax.axvline(middle, color=GREY, linestyle="--", linewidth=0.8, label=label, zorder=0)


def _baselines(windows: pd.DataFrame, measure: str) -> Iterator[tuple[str, ArrayLike, str]]:
    """Yield the label, the levels and the dashes of each guess that knows no feature."""
    for column, dashes in _REFERENCES.get(measure, {}).items():
        yield column.replace("_", " "), windows[column], dashes
    if measure == "log_loss" and "positive_rate" in windows:
        rate = windows.positive_rate
        yield "chance", special.entr(rate) + special.entr(1 - rate), "-"
    elif measure in _LEVELS:
        label, level = _LEVELS[measure]
        yield label, np.full(len(windows), level), "-"


def mark_values(ax: Axes, measure: str) -> None:
    """Write the values of a measure on the y axis as percentages, or else in full.

    Sizes get a logarithmic scale if one curve would otherwise lie on the axis.
    """
    if measure in ("rules", "size"):
        curves = (line for line in ax.lines if line.get_transform() is ax.transData)
        peaks = pd.Series([pd.Series(np.asarray(line.get_ydata())).max() for line in curves])
        if peaks.max() > _DWARFED * max(peaks.min(), 1):
            ax.set_yscale("symlog", linthresh=1, linscale=0.4)  # It has room for 0.
            ax.set_ylim(0, 10 ** np.ceil(np.log10(peaks.max())) * 1.1)
    is_share = measure.endswith(("accuracy", "coverage"))
    ax.yaxis.set_major_formatter(PercentFormatter(1.0) if is_share else in_full)


def title_of(name: str) -> str:
    """Return the title of an axis that shows this measure or setting."""
    return _TITLES.get(name, literal(name).replace("_", " ").capitalize())


def positions(ax: Axes, windows: pd.DataFrame, rows: Sequence[int]) -> list[float]:
    """Return where some rows lie on the x axis, which may be one of time."""
    if "time" not in windows:
        return list(rows)
    return list(np.interp(rows, windows["row"], ax.convert_xunits(windows["time"])))


def mark_alarms(ax: Axes, windows: pd.DataFrame, alarms: Mapping[str, Sequence[int]]) -> None:
    """Draw each learner's alarms in a lane of its own below the curves, in the legend's order."""
    lanes = [(name, look) for name, look in styles_of(alarms, ax).items() if len(alarms[name])]
    if not lanes:
        return
    low, high = ax.get_ylim()
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    lane = min(_LANE, 0.35 / len(lanes))
    share = lane * (len(lanes) + 0.5)  # of the height, which is added below the curves
    scale = ax.yaxis.get_transform()
    bottom, top = scale.transform([low, high])
    ax.set_ylim(scale.inverted().transform([(bottom - share * top) / (1 - share)])[0], high)
    for place, (name, look) in enumerate(reversed(lanes), 1):
        if "marker" not in look and len(lanes) > 1:  # In grey, nothing else would tell whose.
            ax.text(0.01, place * lane, literal(name), transform=ax.transAxes, size=5, va="center")
        look = {"marker": "|", **look, "markersize": 3 if "marker" in look else 6, "linestyle": ""}
        rows = positions(ax, windows, alarms[name])
        look |= {"transform": ax.get_xaxis_transform(), "label": f"_alarms of {literal(name)}"}
        ax.plot(rows, np.full(len(rows), place * lane), **look)
    # On the right, where no tick's label can be in its way.
    ax.text(1.01, share / 2, "Alarms", transform=ax.transAxes, va="center", size=7, color=GREY)


def mark_places(ax: Axes, places: pd.Series) -> None:
    """Put ticks on an x axis of rows or of times."""
    if places.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        ax.xaxis.set_major_formatter(in_full)
        ax.locator_params(axis="x", nbins=4 if is_narrow(ax) else 6)


def lift(tenths: Mapping[str, pd.DataFrame], ax: Axes) -> Axes:
    """Draw each learner's lift by tenth of its ranking."""
    ax.axhline(1, color=GREY, linewidth=0.8)
    for (name, frame), style in zip(tenths.items(), styles(), strict=False):
        ax.plot(frame.index, frame["lift"], marker="o", label=literal(name), **style)
    ax.set_xticks(range(1, 11))
    finish(ax, "Tenth of the rows, from the highest probability", "Lift")
    return ax


def calibration(bins: Mapping[str, pd.DataFrame], ax: Axes) -> Axes:
    """Draw each learner's accuracy against its confidence."""
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for (name, frame), style in zip(bins.items(), styles(), strict=False):
        ax.plot(frame["confidence"], frame["accuracy"], marker="o", label=literal(name), **style)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1.0))
    finish(ax, "Confidence", "Accuracy")
    return ax


def finish(ax: Axes, x_title: str, y_title: str) -> None:
    """Give axes their titles, grid and legend."""
    ax.set(xlabel=x_title, ylabel=y_title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", color="#E6E6E6", linewidth=0.6)
    ax.set_axisbelow(True)
    if is_narrow(ax):
        ax.tick_params(labelsize=8)
        for axis in (ax.xaxis, ax.yaxis):
            axis.label.set_fontsize(8)
    add_legend(ax)
