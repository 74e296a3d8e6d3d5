"""A study's figures, and the files that it writes for people. docs/experiments.md lists them."""

from __future__ import annotations

import contextlib
import itertools
import re
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from evaluators.experiments.presentation import Presentation, curve_name, if_enough, latex_table
from evaluators.reporting import plots
from evaluators.reporting.options import figure_size
from evaluators.scoring.drifts import Span
from streamrules.data.tables import to_csv
from streamrules.drawing import GREY, in_full, is_narrow, literal
from streamrules.errors import InputError
from streamrules.files import write_text

if TYPE_CHECKING:
    from evaluators.experiments.cell import Record
    from evaluators.experiments.ranks import Ranks
    from evaluators.experiments.study import Study

_GENERATED = (
    "figures/curve-*.png",
    *(f"paper/{kind}-*.*" for kind in ("table", "ranks", "curve", "size", "grid", "wilcoxon")),
)
_LOGARITHMIC = 20
"""A grid whose values span this ratio is drawn on a logarithmic axis."""
_LINE = 0.24
"""The height of a line of the critical-difference diagram, in inches."""


def write(study: Study, presentation: Presentation, grid_keys: list[str], folder: Path) -> None:
    """Write all the files. `grid_keys` are those of the evaluator's grid."""
    settings = study.settings or {"": study}
    _write_csv_files(study, settings, folder)
    notes = "".join(f"\nwarning: {text}\n" for text in study.warnings)
    write_text(folder / "tables.txt", f"{study}\n{notes}")
    write_text(folder / "rules.txt", "\n".join(map(_rules_section, study.rules.to_dict("records"))))
    for name in ("figures", "paper"):
        (folder / name).mkdir(exist_ok=True)
    for stale in [path for pattern in _GENERATED for path in folder.glob(pattern)]:
        stale.unlink()
    endings = [f"-{_slug(name)}" if name else "" for name in settings]
    if len(set(endings)) < len(endings):
        endings = [f"-{number}{ending}" for number, ending in enumerate(endings, 1)]
    for ending, part in zip(endings, settings.values(), strict=True):
        _write_comparisons(part, presentation, folder / "paper", ending)
        _draw_curves(part, presentation, folder, ending)
    told = study.learners["told_horizon"].map({True: "yes", False: "no"}).fillna("unknown")
    write_text(folder / "paper" / "learners.tex", latex_table(told.reset_index()))
    for key in grid_keys:
        for measure in presentation.shown(study.results):
            with contextlib.suppress(InputError):  # None of the learners to draw has this measure.
                ax = study.plot_grid(measure, key, ax=_axes(presentation))
                plots.save(ax, folder / "paper" / f"grid-{_slug(measure)}-{_slug(key)}.pdf")


def _rules_section(cell: Mapping[Hashable, object]) -> str:
    setting = f", {cell['setting']}" if "setting" in cell else ""
    heading = f"{cell['learner']} on {cell['stream']}{setting}, seed {cell['seed']}"
    return f"{heading}\n{'=' * len(heading)}\n{cell['text']}\n"


def _write_csv_files(study: Study, settings: Mapping[str, Study], folder: Path) -> None:
    keys = [key for key in ("measure", "setting", "stream", "learner") if key in study.results]
    summary = study.results.groupby(keys, sort=False)["value"].agg(["mean", "std", "count"])
    all_ranks, all_pairs = [], []
    for name, part in settings.items():
        setting = {"setting": name} if name else {}
        if ranks := if_enough(part.ranks):
            all_ranks.append(ranks.table.reset_index(names="learner").assign(**setting))
        if (pairs := if_enough(part.wilcoxon)) is not None:
            all_pairs.append(pairs.assign(**setting))
    names = ("results", "curves", "recovery", "failures", "provenance", "alarms")
    tables = {name: getattr(study, name) for name in names} | {
        "summary": summary.reset_index(),
        "learners": study.learners.reset_index(),
        "ranks": pd.concat(all_ranks or [pd.DataFrame()]),
        "wilcoxon": pd.concat(all_pairs or [pd.DataFrame()]),
    }
    for name, table in tables.items():
        write_text(folder / f"{name}.csv", to_csv(table))


def _write_comparisons(study: Study, presentation: Presentation, paper: Path, ending: str) -> None:
    """Write one setting's LaTeX tables, its diagram of ranks, and its plot of size and time."""
    names = {measure: f"{_slug(measure)}{ending}" for measure in presentation.shown(study.results)}
    for measure, name in names.items():
        write_text(paper / f"table-{name}.tex", study.to_latex(measure))
    leading = next(iter(names.values()), None)
    if (pairs := if_enough(study.wilcoxon)) is not None:
        write_text(paper / f"wilcoxon-{leading}.tex", latex_table(pairs))
    if ranks := if_enough(study.ranks):
        ax = ranks.plot(ax=plots.blank_axes(diagram_size(len(ranks.table), presentation.width)))
        for suffix in ("pdf", "svg"):
            plots.save(ax, paper / f"ranks-{leading}.{suffix}")
    if {"size", "seconds"} <= set(study.measures):
        plots.save(study.plot_size(ax=_axes(presentation)), paper / f"size-time{ending}.pdf")


def _draw_curves(study: Study, presentation: Presentation, folder: Path, ending: str) -> None:
    if presentation.plotted(study.curves) not in study.curves:
        return
    for number, stream in enumerate(study.curves["stream"].unique(), 1):
        with contextlib.suppress(InputError):  # None of the learners to draw has finished there.
            ax = study.plot(stream, ax=_axes(presentation))
            name = f"curve-{number}-{_slug(stream)}{ending}"
            plots.save(ax, folder / "figures" / f"{name}.png")
            plots.save(ax, folder / "paper" / f"{name}.pdf")


def _axes(presentation: Presentation) -> Axes:
    return plots.blank_axes(figure_size(presentation.width))


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:80]


def curves(
    windows: pd.DataFrame, measure: str, records: Sequence[Record], ax: Axes, bands: bool
) -> Axes:
    """Draw each learner's mean over the seeds, in a band of one standard deviation.

    `records` are those of the stream's cells. The alarms of all their seeds are drawn together.
    """
    if "setting" in windows:
        windows = windows.assign(learner=[*map(curve_name, windows["learner"], windows["setting"])])
    by_learner = windows.drop(columns="time", errors="ignore").groupby("learner", sort=False)
    by_row = {str(name): lines.select_dtypes("number").groupby("row") for name, lines in by_learner}
    means = {name: rows.mean().reset_index() for name, rows in by_row.items()}
    if "time" in windows and len(times := windows.groupby("row")["time"].first().dropna()):
        if isinstance(times.iloc[0], str):
            times = pd.to_datetime(times, format="ISO8601")
        means = {name: mean.assign(time=mean["row"].map(times)) for name, mean in means.items()}
    ax = plots.curves(means, measure, _mean_spans(records), ax)
    for (name, mean), style in zip(means.items(), plots.styles(), strict=False):
        if bands and windows["seed"].nunique() > 1:
            spread = by_row[name][measure].std().reset_index(drop=True)
            _band(ax, mean.get("time", mean["row"]), mean[measure], spread, style["color"])
    if measure == "size":
        ax.set_yscale("symlog", linthresh=1)
        ax.set_ylim(bottom=0)
    alarms: dict[str, list[int]] = {name: [] for name in means}
    for record in records:
        if (name := curve_name(record["learner"], record.get("setting"))) in alarms:
            alarms[name] += record.get("alarms", ())
    plots.mark_alarms(ax, next(iter(means.values())), alarms)
    return ax


def _mean_spans(records: Sequence[Record]) -> list[Span]:
    """Return where one stream drifts. Thinning moves that a little with the seed."""
    by_cell = [
        record.get("spans") or [(row,) * 3 for row in record.get("recovery", {}).get("drift", ())]
        for record in records
    ]
    most = max(map(len, by_cell), default=0)
    means = np.mean([spans for spans in by_cell if len(spans) == most], axis=0) if most else ()
    return [Span(*(round(row) for row in span)) for span in means]


def _band(ax: Axes, along: pd.Series, middle: pd.Series, spread: pd.Series, colour: str) -> None:
    ax.fill_between(along, middle - spread, middle + spread, color=colour, alpha=0.15, linewidth=0)


def against_grid(
    points: pd.DataFrame, key: str, measure: str, learners: Sequence[str], ax: Axes, bands: bool
) -> Axes:
    """Draw each `curve`'s `mean` and `std` at each `point`, spaced as numbers if they are."""
    words = points["point"].unique()
    places = pd.to_numeric(pd.Series(words, words), errors="coerce")
    if places.isna().any():
        places[:] = range(len(words))
    points = points.assign(place=points["point"].map(places))
    names = list(points["curve"].unique())
    # A learner keeps its look even if another lacks this measure.
    looks = plots.styles_of(learners if {*names} <= {*learners} else names, ax)
    for name in names:
        curve = points[points["curve"] == name].sort_values("place")
        look = {"marker": "o", "markersize": 3, **looks[name]}
        ax.plot(curve["place"], curve["mean"], label=literal(name), **look)
        if bands:
            _band(ax, curve["place"], curve["mean"], curve["std"], look["color"])
    if places.min() > 0 and places.max() >= _LOGARITHMIC * places.min():
        ax.set_xscale("log")
        ax.minorticks_off()
    ax.set_xticks(places, [literal(word) for word in words])
    plots.mark_values(ax, measure)
    plots.finish(ax, plots.title_of(key), plots.title_of(measure).replace("Windowed a", "A"))
    return ax


def size_against_time(sizes: pd.DataFrame, seconds: pd.DataFrame, title: str, ax: Axes) -> Axes:
    """Draw a point for each learner on each stream."""
    for name, marker, style in zip(sizes, itertools.cycle(plots.MARKERS), plots.styles()):
        look: dict[str, Any] = {"color": style["color"], "marker": marker, "alpha": 0.8, "s": 24}
        if sizes[name].notna().any():
            ax.scatter(seconds[name], sizes[name].clip(lower=1), label=literal(str(name)), **look)
    ax.set(xscale="log", yscale="log")
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_view_interval()
        steps = LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,))
        axis.set(major_locator=steps, major_formatter=in_full)
    ax.minorticks_off()
    plots.finish(ax, "Seconds", title)
    return ax


def diagram_size(n_learners: int, width: float | None) -> tuple[float, float]:
    """Return the size of a critical-difference diagram of so many learners."""
    return figure_size(width)[0], 1.5 + _LINE * n_learners


def critical_difference(ranks: Ranks, groups: list[list[Any]], difference: float, ax: Axes) -> Axes:
    """Draw Demšar's diagram: learners on an axis of mean ranks, with a bar under each group."""
    means = ranks.table["mean_rank"].to_dict()
    count = len(means)
    half = (count + 1) // 2
    ink: dict[str, Any] = {"color": "black", "linewidth": 0.9, "clip_on": False}
    size, letters = (7, 17) if is_narrow(ax) else (10, 40)
    margin = 0.04 * (count - 1)
    for place, (name, rank) in enumerate(means.items()):
        left = place < half
        depth = 1 + 0.5 * len(groups) + (place if left else count - 1 - place)
        end = 1 - margin if left else count + margin
        ax.plot([rank, rank, end], [0, depth, depth], **ink)
        ax.annotate(
            textwrap.fill(f"{literal(str(name))} ({rank:.2f})", letters),
            (end, depth),
            (-4 if left else 4, 0),
            textcoords="offset points",
            ha="right" if left else "left",
            va="center",
            annotation_clip=False,
            size=size,
        )
    for place, (best, *_, worst) in enumerate(groups):
        ends = [means[best] - margin / 3, means[worst] + margin / 3]
        ax.plot(ends, [0.5 + 0.5 * place] * 2, "k", linewidth=3.5)
    if difference <= count - 1:
        ax.plot([1, 1 + difference], [-1.6] * 2, marker="|", **ink)
    caption = f"Critical difference {difference:.2f}"
    ax.text(1, -1.9, caption, va="bottom", color=GREY, size=size - 1)
    ax.set(xlim=(1 - margin, count + margin), ylim=(half + 0.5 * len(groups) + 0.5, -2.8))
    ax.set(xticks=range(1, count + 1, 1 + count // 21), yticks=[])
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set(position=("data", 0), bounds=(1, count))
    ax.xaxis.tick_top()
    ax.tick_params(labelsize=size)
    return ax
