"""The tables and figures that a study writes for people. docs/experiments.md lists them."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from evaluators.experiments import latex
from evaluators.experiments.drawing import grid_keys
from evaluators.experiments.presentation import Presentation, ranks_if_any
from evaluators.experiments.ranks import Ranks
from streamrules.errors import InputError
from streamrules.files import write_text
from streamrules.rules.export.spreadsheet import to_csv

_GENERATED = (
    "figures/curve-*.png",
    *(f"paper/{kind}-*.*" for kind in ("table", "ranks", "curve", "size", "grid", "wilcoxon")),
)


def write(study: Any, presentation: Presentation, folder: Path) -> None:
    parts = study.settings or {"": study}
    ranks = {name: ranks_if_any(part) for name, part in parts.items()}
    pairs = {name: _pairs(part) for name, part in parts.items()}
    _write_tables(study, ranks, pairs, folder)
    for name in ("figures", "paper"):
        (folder / name).mkdir(exist_ok=True)
    for stale in [path for pattern in _GENERATED for path in folder.glob(pattern)]:
        stale.unlink()
    endings = [f"-{_slug(name)}" if name else "" for name in parts]
    if len(set(endings)) < len(endings):
        endings = [f"-{number}{ending}" for number, ending in enumerate(endings, 1)]
    for ending, (setting, part) in zip(endings, parts.items(), strict=True):
        shown = presentation.shown(part.results)
        for measure in shown:
            name = f"table-{_slug(measure)}{ending}.tex"
            write_text(folder / "paper" / name, part.to_latex(measure))
        if shown and (tested := pairs[setting]) is not None:
            name = f"wilcoxon-{_slug(shown[0])}{ending}.tex"
            write_text(folder / "paper" / name, latex.plain(tested))
        _draw_comparisons(part, ranks[setting], presentation, folder / "paper", ending)
        _draw_curves(part, presentation, folder, ending)
    told = study.learners["told_horizon"].map({True: "yes", False: "no"}).fillna("unknown")
    write_text(folder / "paper" / "learners.tex", latex.plain(told.reset_index()))
    _draw_grid(study, presentation, folder / "paper")


def _pairs(study: Any) -> pd.DataFrame | None:
    try:
        pairs: pd.DataFrame = study.wilcoxon()
    except InputError:  # Too few learners finished.
        return None
    return pairs


def _stacked(tables: Mapping[str, pd.DataFrame | None]) -> pd.DataFrame:
    """Join a table of each setting."""
    found = [
        table.assign(setting=name) if name else table
        for name, table in tables.items()
        if table is not None
    ]
    return pd.concat(found) if found else pd.DataFrame()


def _write_tables(
    study: Any, ranks: dict[str, Ranks | None], pairs: dict[str, pd.DataFrame | None], folder: Path
) -> None:
    keys = [key for key in ("measure", "setting", "stream", "learner") if key in study.results]
    summary = study.results.groupby(keys, sort=False)["value"].agg(["mean", "std", "count"])
    ranked = {name: own.table.reset_index(names="learner") for name, own in ranks.items() if own}
    tables = {
        "results": study.results,
        "summary": summary.reset_index(),
        "curves": study.curves,
        "recovery": study.recovery,
        "failures": study.failures,
        "provenance": study.provenance,
        "alarms": study.alarms,
        "learners": study.learners.reset_index(),
        "ranks": _stacked(ranked),
        "wilcoxon": _stacked(pairs),
    }
    for name, table in tables.items():
        write_text(folder / f"{name}.csv", to_csv(table))
    notes = "".join(f"\nwarning: {text}\n" for text in study.warnings)
    write_text(folder / "tables.txt", f"{study}\n{notes}")


def _axes(presentation: Presentation) -> Any:
    from evaluators.reporting import plots

    return plots.blank_axes(plots.size_for(presentation.width))


def _draw_comparisons(
    study: Any, ranks: Ranks | None, presentation: Presentation, folder: Path, ending: str
) -> None:
    from evaluators.experiments.figures import diagram_size
    from evaluators.reporting import plots

    if ranks:
        ax = ranks.plot(ax=plots.blank_axes(diagram_size(len(ranks.table), presentation.width)))
        measure = presentation.shown(study.results)[0]
        for suffix in ("pdf", "svg"):
            plots.save(ax, folder / f"ranks-{_slug(measure)}{ending}.{suffix}")
    if {"size", "seconds"} <= set(study.measures):
        plots.save(study.plot_size(ax=_axes(presentation)), folder / f"size-time{ending}.pdf")


def _draw_curves(study: Any, presentation: Presentation, folder: Path, ending: str) -> None:
    from evaluators.reporting import plots

    drawable = presentation.plotted(study.curves) in study.curves
    for number, stream in enumerate(study.curves["stream"].unique() if drawable else (), 1):
        with contextlib.suppress(InputError):  # None of the learners to draw has finished there.
            ax = study.plot(stream, ax=_axes(presentation))
            name = f"curve-{number}-{_slug(stream)}{ending}"
            plots.save(ax, folder / "figures" / f"{name}.png")
            plots.save(ax, folder / "paper" / f"{name}.pdf")


def _draw_grid(study: Any, presentation: Presentation, folder: Path) -> None:
    from evaluators.reporting import plots

    for key in grid_keys(list(study.settings)):
        for measure in presentation.shown(study.results):
            with contextlib.suppress(InputError):  # None of the learners to draw has this measure.
                ax = study.plot_grid(measure, key, ax=_axes(presentation))
                plots.save(ax, folder / f"grid-{_slug(measure)}-{_slug(key)}.pdf")


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name)[:80]
