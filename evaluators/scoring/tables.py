"""The table of a run's measures: which columns it shows, and how they are written."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from evaluators.scoring.drifts import DETECTION_MEASURES
from streamrules.data.values import format_value
from streamrules.drawing import notebook_table
from streamrules.measures.meanings import is_rare

if TYPE_CHECKING:
    from evaluators.results import Evaluation

_HIDDEN = ("positive_rate", "top_precision", "top_lift", "rule_coverage", "rule_length")
_HIDDEN_IF_RARE = (*_HIDDEN, "kappa", "kappa_t", "kappa_m", "balanced_accuracy")
_HIDDEN_IF_COMMON = (*_HIDDEN, "ks", "brier", "f1", "g_mean")
LAST_COLUMNS = ("rules", "seconds", "unanswered")
_FORMATS = {
    **dict.fromkeys(["rules", "unanswered", *DETECTION_MEASURES], ",.0f"),
    **dict.fromkeys(["rmse", "interval_width"], ".5g"),
    "cost": ",.1f",
    "seconds": ".2f",
}


def shown_columns(table: pd.DataFrame, result: Evaluation) -> pd.DataFrame:
    """Keep the measures that suit a result's stream, and all that the user asked for."""
    hidden = _HIDDEN_IF_RARE if is_rare(result.positive_rate) else _HIDDEN_IF_COMMON
    hidden_or_last = {*hidden, *LAST_COLUMNS} - result.metrics.keys()
    kept = [name for name in table if name not in hidden_or_last]
    return table[[*kept, *LAST_COLUMNS]].dropna(axis="columns", how="all")


def footnote(result: Evaluation) -> str:
    """Say what a table's coverage is, or which class its two-class measures are about."""
    if getattr(result, "coverage", -1) >= 0:
        return "Coverage is the share of targets within the 90% prediction intervals."
    if result.positive is None:
        return ""
    label, rate = format_value(result.positive), result.positive_rate
    return f"The positive class is {label}: its true rate is {rate:.4f}."


def as_text(table: pd.DataFrame, result: Evaluation) -> str:
    """Write a table of measures, and its footnote, for a terminal."""
    lines = _formatted(shown_columns(table, result)).to_string().splitlines()
    return "\n".join([*(line.rstrip() for line in lines), footnote(result)]).rstrip()


def as_html(table: pd.DataFrame, result: Evaluation) -> str:
    """Write a table of measures, and its footnote, for a notebook."""
    return notebook_table(_formatted(shown_columns(table, result)), note=footnote(result))


def _formatted(table: pd.DataFrame) -> pd.DataFrame:
    formats = {**_FORMATS, "mae": ".5g"} if "rmse" in table else _FORMATS
    columns = {
        name: ["" if pd.isna(v) else format(v, formats.get(str(name), ".4f")) for v in values]
        for name, values in table.items()
    }
    return pd.DataFrame(columns, table.index.rename(None))
