"""The tables and figures that a study writes for people. docs/experiments.md lists them."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from evaluators.experiments.presentation import Presentation, ranks_if_any
from streamrules.files import write_text
from streamrules.rules.export.spreadsheet import to_csv

_GENERATED = (
    "figures/curve-*.png",
    *(f"paper/{kind}-*.*" for kind in ("table", "ranks", "curve", "size")),
)


def write(study: Any, presentation: Presentation, folder: Path) -> None:
    _write_tables(study, folder)
    for name in ("figures", "paper"):
        (folder / name).mkdir(exist_ok=True)
    for stale in [path for pattern in _GENERATED for path in folder.glob(pattern)]:
        stale.unlink()
    parts = study.settings
    endings = [f"-{_slug(name)}" for name in parts]
    if len(set(endings)) < len(endings):
        endings = [f"-{number}{ending}" for number, ending in enumerate(endings, 1)]
    for ending, part in zip(endings or [""], parts.values() or [study], strict=True):
        shown = presentation.shown(part.results)
        for measure in shown:
            name = f"table-{_slug(measure)}{ending}.tex"
            write_text(folder / "paper" / name, part.to_latex(measure))
        _draw_comparisons(part, shown, folder / "paper", ending)
        _draw_curves(part, presentation.plotted(part.curves), folder, ending)


def _write_tables(study: Any, folder: Path) -> None:
    keys = [key for key in ("measure", "setting", "stream", "learner") if key in study.results]
    summary = study.results.groupby(keys, sort=False)["value"].agg(["mean", "std", "count"])
    ranks = [
        found.table.reset_index(names="learner").assign(**({"setting": name} if name else {}))
        for name, part in (study.settings or {"": study}).items()
        if (found := ranks_if_any(part))
    ]
    tables = {
        "results": study.results,
        "summary": summary.reset_index(),
        "curves": study.curves,
        "recovery": study.recovery,
        "failures": study.failures,
        "provenance": study.provenance,
        "ranks": pd.concat(ranks) if ranks else pd.DataFrame(),
    }
    for name, table in tables.items():
        write_text(folder / f"{name}.csv", to_csv(table))
    notes = "".join(f"\nwarning: {text}\n" for text in study.warnings)
    write_text(folder / "tables.txt", f"{study}\n{notes}")


def _draw_comparisons(study: Any, shown: list[str], folder: Path, ending: str) -> None:
    from evaluators.experiments.figures import diagram_size
    from evaluators.reporting import plots

    if ranks := ranks_if_any(study):
        ax = ranks.plot(ax=plots.blank_axes(diagram_size(len(ranks.table))))
        for suffix in ("pdf", "svg"):
            plots.save(ax, folder / f"ranks-{_slug(shown[0])}{ending}.{suffix}")
    if {"size", "seconds"} <= set(study.measures):
        plots.save(study.plot_size(ax=plots.blank_axes()), folder / f"size-time{ending}.pdf")


def _draw_curves(study: Any, measure: str, folder: Path, ending: str) -> None:
    from evaluators.reporting import plots

    drawable = measure in study.curves
    for number, stream in enumerate(study.curves["stream"].unique() if drawable else (), 1):
        name, ax = (
            f"curve-{number}-{_slug(stream)}{ending}",
            study.plot(stream, ax=plots.blank_axes()),
        )
        plots.save(ax, folder / "figures" / f"{name}.png")
        plots.save(ax, folder / "paper" / f"{name}.pdf")


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:80]
