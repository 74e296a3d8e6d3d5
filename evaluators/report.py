"""A comparison as one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import io
from importlib import resources
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd
from matplotlib.axes import Axes

from evaluators import plots
from streamrules.rules import table, text

if TYPE_CHECKING:
    from evaluators.result import Comparison, Result

_RULES_SHOWN = 100
_CHANGES_SHOWN = 12


def render(results: Comparison, title: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(cell=_cell, is_figure=pd.api.types.is_numeric_dtype)
    source = resources.files("evaluators").joinpath("report.html").read_text(encoding="utf-8")
    calibrations = {name: result.calibration for name, result in results.items()}
    return environment.from_string(source).render(
        title=title,
        first=next(iter(results.values())),
        table=results.table(baselines=True).dropna(axis="columns", how="all").reset_index(),
        windowed=_picture(results.plot(ax=plots.blank_axes(), baselines=True)),
        cumulative=_picture(results.plot(ax=plots.blank_axes(), cumulative=True)),
        calibration=_picture(plots.calibration(calibrations, plots.blank_axes())),
        learners=[_learner(result) for result in results.values()],
        changes_shown=_CHANGES_SHOWN,
    )


def _learner(result: Result) -> dict[str, Any]:
    confusion = result.confusion.rename(columns="predicted {}".format).reset_index()
    section = {"result": result, "confusion": confusion, "rules": None}
    if result.history:
        rules = result.history[max(result.history)]
        shown = rules.rules if rules.score_names else rules.rules[:_RULES_SHOWN]
        section |= {
            "rules": table.whole_frame(rules, shown),
            "omitted": len(rules) - len(shown),
            "notes": text.how_to_read(rules),
            "periods": list(result.changes.groupby(["after_row", "by_row"]))[::-1],
        }
    return section


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() else f"{value:,.3f}"
    return str(value)


def _picture(ax: Axes) -> str:
    content = io.BytesIO()
    plots.save(ax, content)
    return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()
