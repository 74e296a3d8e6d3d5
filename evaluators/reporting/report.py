"""A comparison as one HTML page that needs nothing else."""

import base64
import io
import math
from importlib import resources
from typing import Any

import jinja2
import pandas as pd
from matplotlib.axes import Axes

from evaluators.reporting import plots, tables
from streamrules.rules import EnsembleRules, RuleSet
from streamrules.rules.export import table, text

_RULES_SHOWN = 100
_CHANGES_SHOWN = 12
_FIGURES = {
    "accuracy": ("Accuracy along the stream", "The share of right answers in each window."),
    "cumulative_accuracy": ("Cumulative accuracy", "The share of right answers so far."),
    "auc": ("AUC along the stream", "How well positives are ranked first: 0.5 is chance."),
    "average_precision": ("Average precision", "By chance it equals the positive rate."),
    "log_loss": ("Log loss", "How far the probabilities are from the truth: lower is better."),
    "mean_probability": ("Mean probability", "It should follow the positive rate."),
    "lift": ("Lift", "Positives in each tenth of the ranking, over those of a random tenth."),
}


def render(results: Any, title: str) -> str:
    """Return the page for a `Comparison`."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(cell=_cell, is_figure=pd.api.types.is_numeric_dtype)
    source = (
        resources.files("evaluators.reporting").joinpath("report.html").read_text(encoding="utf-8")
    )
    calibrations = {name: result.calibration for name, result in results.items()}
    first = next(iter(results.values()))
    return environment.from_string(source).render(
        title=title,
        first=first,
        table=tables.shown_columns(results.table(baselines=True), first).reset_index(),
        note=tables.note(first),
        figures=[
            (
                *_FIGURES[measure],
                _picture(results.plot(measure, ax=plots.blank_axes(), baselines=True)),
            )
            for measure in _plotted(first)
        ],
        calibration=_picture(plots.calibration(calibrations, plots.blank_axes())),
        learners=[_learner(result) for result in results.values()],
        changes_shown=_CHANGES_SHOWN,
    )


def _plotted(result: Any) -> list[str]:
    accuracy = ["accuracy", "cumulative_accuracy"]
    if result.positive is None or math.isnan(result.auc):
        return accuracy
    ranking = ["auc", "average_precision", "log_loss", "mean_probability", "lift"]
    return [*ranking, "accuracy"] if tables.is_rare(result.positive_rate) else [*accuracy, *ranking]


def _learner(result: Any) -> dict[str, Any]:
    confusion = result.confusion.rename(columns="predicted {}".format).reset_index()
    section = {"result": result, "confusion": confusion, "rule_sets": []}
    if result.history:
        rules = result.history[max(result.history)]
        members = rules.by_member() if isinstance(rules, EnsembleRules) else {"": rules}
        section["rule_sets"] = [_rule_set(*member) for member in members.items()]
        section["periods"] = list(result.changes.groupby(["after_row", "by_row"]))[::-1]
        section["times"] = dict(
            zip(result.windows["row"], result.windows.get("time", ()), strict=False)
        )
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
