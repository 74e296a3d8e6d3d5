"""The tables and figures that a study writes for people. docs/experiments.md lists them."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes

from evaluators.experiments.figures import diagram_size
from evaluators.experiments.presentation import Presentation, latex_of_table
from evaluators.experiments.ranks import unless_too_few
from evaluators.reporting import figure_size, plots
from streamrules.errors import InputError
from streamrules.files import write_text
from streamrules.rules.export.spreadsheet import to_csv

if TYPE_CHECKING:
    from evaluators.experiments.study import Study

_GENERATED = (
    "figures/curve-*.png",
    *(f"paper/{kind}-*.*" for kind in ("table", "ranks", "curve", "size", "grid", "wilcoxon")),
)


def write(study: Study, presentation: Presentation, grid_keys: list[str], folder: Path) -> None:
    """Write all the files. `grid_keys` are those of the evaluator's grid."""
    settings = study.settings or {"": study}
    _write_csv_files(study, settings, folder)
    notes = "".join(f"\nwarning: {text}\n" for text in study.warnings)
    write_text(folder / "tables.txt", f"{study}\n{notes}")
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
    write_text(folder / "paper" / "learners.tex", latex_of_table(told.reset_index()))
    for key in grid_keys:
        for measure in presentation.shown(study.results):
            with contextlib.suppress(InputError):  # None of the learners to draw has this measure.
                ax = study.plot_grid(measure, key, ax=_axes(presentation))
                plots.save(ax, folder / "paper" / f"grid-{_slug(measure)}-{_slug(key)}.pdf")


def _write_csv_files(study: Study, settings: Mapping[str, Study], folder: Path) -> None:
    keys = [key for key in ("measure", "setting", "stream", "learner") if key in study.results]
    summary = study.results.groupby(keys, sort=False)["value"].agg(["mean", "std", "count"])
    all_ranks, all_pairs = [], []
    for name, part in settings.items():
        setting = {"setting": name} if name else {}
        if ranks := unless_too_few(part.ranks):
            all_ranks.append(ranks.table.reset_index(names="learner").assign(**setting))
        if (pairs := unless_too_few(part.wilcoxon)) is not None:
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
    if (pairs := unless_too_few(study.wilcoxon)) is not None:
        write_text(paper / f"wilcoxon-{leading}.tex", latex_of_table(pairs))
    if ranks := unless_too_few(study.ranks):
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
