"""Tables and a chart, from a frame that has a row for each learner on each stream."""

from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from contest.contenders import TARGETS
from evaluators.reporting import plots

_TABLES = {
    "accuracy": ("Accuracy, %", ".1f"),
    "rate": ("Rows per second, without reading or compilation", ",.0f"),
    "reading": ("Seconds to read the file", ".2f"),
    "whole": ("Seconds for the whole command", ".1f"),
    "megabytes": ("Peak memory, MB", ",.0f"),
    "parts": ("Rules or nodes", ",.0f"),
    "kilobytes": ("Serialised model, kB", ",.0f"),
}
_SIDES = ("streamrules", "MOA", "River")
_BY_ROWS = " by rows"


def by_stream(figures: pd.DataFrame, measure: str) -> pd.DataFrame:
    return figures.pivot_table(measure, "learner", "stream", sort=False)


def mean(figures: pd.DataFrame, measure: str) -> pd.Series:
    """Arithmetic for accuracy and for counts, which may be 0. Otherwise geometric."""
    table = by_stream(figures, measure)
    return table.mean(axis=1) if measure in ("accuracy", "parts") else table.apply(gmean, axis=1)


def tables(figures: pd.DataFrame) -> str:
    parts = []
    for measure, (title, style) in _TABLES.items():
        table = by_stream(figures, measure).assign(mean=mean(figures, measure))
        parts += [title, table.to_string(float_format=f"{{:{style}}}".format), ""]
    rates = by_stream(figures, "rate")
    ratios = {
        f"{ours} / {theirs} (target {target or 'none'})": rates.loc[ours] / rates.loc[theirs]
        for ours, theirs, target in TARGETS
        if {ours, theirs} <= set(rates.index)
    }
    if ratios:
        table = pd.DataFrame(ratios).T
        table["mean"] = table.apply(gmean, axis=1)
        parts += ["Ratios of rows per second", table.to_string(float_format="{:.1f}".format)]
    if {"IDRA", "MOA rules"} <= set(rates.index):
        seconds = by_stream(figures, "reading")
        speeds = seconds.loc["MOA rules"] / seconds.loc["IDRA"]
        parts += ["", f"Speed of reading ARFF, over MOA's (target 1): {gmean(speeds):.1f}"]
        parts += [speeds.to_string(float_format="{:.1f}".format)]
    return "\n".join(parts)


def chart(figures: pd.DataFrame, path: Path) -> None:
    """Draw accuracy against speed. A line joins a learner's two routes."""
    points = pd.DataFrame({measure: mean(figures, measure) for measure in ("rate", "accuracy")})
    points = points.drop("MOA rules, no log", errors="ignore")
    by_rows = points[points.index.str.endswith(_BY_ROWS)]
    points = points.drop(by_rows.index)
    sides = points.index.str.extract("^(MOA|River)", expand=False).fillna(_SIDES[0])
    ax = plots.blank_axes((7.5, 4.5))
    colours = [style["color"] for _, style in zip(_SIDES, plots.styles(), strict=False)]
    for name, (rate, accuracy) in by_rows.iterrows():
        in_blocks = points["rate"].get(str(name).removesuffix(_BY_ROWS), rate)
        ax.plot([rate, in_blocks], [accuracy] * 2, color=colours[0], linewidth=0.6, zorder=0)
    ax.scatter(*by_rows.T.to_numpy(), c="white", edgecolors=colours[0], label="streamrules by rows")
    for side, marker, colour in zip(_SIDES, "os^", colours, strict=True):
        side_points = points[sides == side]
        ax.scatter(
            side_points["rate"],
            side_points["accuracy"],
            color=colour,
            marker=marker,
            label=side,
        )
        for name, point in side_points.iterrows():
            offset = (0, -12 if side == "River" or name == "MOA patches" else 6)
            ax.annotate(name, tuple(point), offset, textcoords="offset points", size=8, ha="center")
    ax.set_xscale("log")
    ax.margins(0.1)
    plots.finish(ax, "Rows per second, geometric mean", "Mean accuracy, %")
    plots.save(ax, path)
