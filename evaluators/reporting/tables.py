"""Tables of measures as text and as HTML: which measures to show, and in what order."""

import html
from typing import Any

import pandas as pd

from evaluators.scoring import detection
from streamrules.data.values import spell

RARE = 0.2
"""Below this share of one class, accuracy says little: always answering the other scores well."""
_LEADING_IF_RARE = ("auc", "average_precision", "log_loss", "ks", "brier", "f1", "g_mean")
_HIDDEN = ("positive_rate", "top_precision", "top_lift")
_HIDDEN_IF_RARE = (*_HIDDEN, "kappa", "kappa_t", "kappa_m", "balanced_accuracy")
_HIDDEN_IF_COMMON = (*_HIDDEN, "ks", "brier", "f1", "g_mean")
_FORMATS = {"cost": ",.1f", "rules": ",.0f", "seconds": ".2f", "unanswered": ",.0f"}
_FORMATS |= dict.fromkeys(["rmse", "interval_width"], ".5g")
_FORMATS |= dict.fromkeys(detection.MEASURES, ",.0f")


def is_rare(positive_rate: float) -> bool:
    return positive_rate < RARE or positive_rate > 1 - RARE


def in_reading_order(line: dict[str, Any], positive_rate: float) -> dict[str, Any]:
    leading = (*_LEADING_IF_RARE, "mean_probability") if is_rare(positive_rate) else ()
    return {name: line[name] for name in leading} | line


def shown_columns(table: pd.DataFrame, result: Any) -> pd.DataFrame:
    """Keep the measures that suit the stream, and all that the user asked for."""
    hidden = _HIDDEN_IF_RARE if is_rare(result.positive_rate) else _HIDDEN_IF_COMMON
    last = ["rules", "seconds", "unanswered"]
    kept = [name for name in table if name not in (*hidden, *last) or name in result.metrics]
    return table[[*kept, *last]].dropna(axis="columns", how="all")


def note(result: Any) -> str:
    """Say which class the two-class measures are about, and how common it is."""
    if getattr(result, "coverage", -1) >= 0:
        return "Coverage is the share of targets within the 90% prediction intervals."
    if result.positive is None:
        return ""
    label, rate = spell(result.positive), result.positive_rate
    return f"The positive class is {label}: its true rate is {rate:.4f}."


def format_table(table: pd.DataFrame) -> str:
    lines = _as_text(table).to_string().splitlines()
    return "\n".join(line.rstrip() for line in lines)


def html_table(table: pd.DataFrame, note: str) -> str:
    return f"{_as_text(table).to_html(border=0)}<p>{html.escape(note)}</p>"


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    formats = {**_FORMATS, "mae": ".5g"} if "rmse" in table else _FORMATS
    columns = {
        name: ["" if pd.isna(v) else format(v, formats.get(str(name), ".4f")) for v in values]
        for name, values in table.items()
    }
    return pd.DataFrame(columns, table.index.rename(None))
