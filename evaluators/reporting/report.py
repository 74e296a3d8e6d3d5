"""A comparison as one HTML page that needs nothing else."""

import base64
import io
from importlib import resources
from typing import Any

import jinja2
import pandas as pd
from matplotlib.axes import Axes

from evaluators.reporting import plots
from streamrules.rules import EnsembleRules, RuleSet
from streamrules.rules.export import table, text

_RULES_SHOWN = 100
_CHANGES_SHOWN = 12


def render(results: Any, title: str) -> str:
    """Return the page for a `Comparison`."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(cell=_cell, is_figure=pd.api.types.is_numeric_dtype)
    source = (
        resources.files("evaluators.reporting").joinpath("report.html").read_text(encoding="utf-8")
    )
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


def _learner(result: Any) -> dict[str, Any]:
    confusion = result.confusion.rename(columns="predicted {}".format).reset_index()
    section = {"result": result, "confusion": confusion, "rule_sets": []}
    if result.history:
        rules = result.history[max(result.history)]
        members = rules.by_member() if isinstance(rules, EnsembleRules) else {"": rules}
        section["rule_sets"] = [_rule_set(*member) for member in members.items()]
        section["periods"] = list(result.changes.groupby(["after_row", "by_row"]))[::-1]
    return section


def _rule_set(member: str, rules: RuleSet) -> dict[str, Any]:
    shown = rules.rules if rules.score_names else rules.rules[:_RULES_SHOWN]
    return {
        "member": member,
        "table": table.whole_frame(rules, shown),
        "omitted": len(rules) - len(shown),
        "notes": text.how_to_read(rules),
    }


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
