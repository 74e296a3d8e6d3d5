"""What each measure is called, what it means, which way is better, and how it is written out."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from streamrules.data.values import format_measure

RARE = 0.2
"""Below this share of one class, accuracy says little: always answering the other scores well."""
MEASURES = {
    "auc": ("AUC", "How often a positive row is ranked above another. Chance is 0.5, perfect 1."),
    "gini": ("Gini", "Twice the AUC, less 1. Chance is 0, perfect 1."),
    "ks": ("KS", "The widest gap, at any cut-off, between the shares of the two classes flagged."),
    "average_precision": (
        "Average precision",
        "The share of positives among the flagged, over all cut-offs. Chance is the true rate.",
    ),
    "log_loss": ("Log loss", "How far the chances are from what happened. Lower is better."),
    "brier": ("Brier score", "The mean squared error of the chances. Lower is better."),
    "mean_probability": ("Predicted rate", "The mean chance given. It should match the true rate."),
    "positive_rate": ("True rate", "The share of rows that were positive."),
    "top_precision": ("Top tenth's rate", "The share of positives in the tenth ranked highest."),
    "top_lift": ("Top tenth's lift", "That share, over the true rate. Chance is 1."),
    "accuracy": ("Accuracy", "The share of rows whose class was predicted rightly."),
    "balanced_accuracy": ("Balanced accuracy", "The mean of the shares right within each class."),
    "f1": ("F1", "A mean of the share of positives caught and the share of flags that were right."),
    "g_mean": ("G-mean", "Like balanced accuracy, but 0 if any class is never predicted rightly."),
    "kappa": ("Kappa", "The gain in accuracy over guessing at random. None is 0, perfect 1."),
    "kappa_t": ("Temporal kappa", "The gain in accuracy over repeating the latest label."),
    "kappa_m": ("Majority kappa", "The gain in accuracy over always naming the commonest class."),
    "calibration_error": ("Calibration error", "The mean gap between confidence and accuracy."),
    "rmse": ("Root mean squared error", "The typical error, with large ones counting for more."),
    "mae": ("Mean absolute error", "The mean distance between the prediction and the truth."),
    "r2": ("R²", "The share of the target's variance that is explained. The mean alone has 0."),
    "mean_prediction": ("Mean prediction", "It should match the true mean."),
    "mean_target": ("True mean", "The mean of what happened."),
    "coverage": ("Coverage", "The share of targets within their 90% prediction interval."),
    "interval_width": ("Interval width", "The mean width of those intervals."),
    "cost": ("Cost", "The total cost of the decisions."),
    "fixed_cost": ("Cost with no features", "That of the best decision that is the same for all."),
    "nmi": (
        "Non-monotonicity",
        "The share of pairs of answers that go against the features' order.",
    ),
    "n_alarms": ("Alarms", "How often the learner's drift detector sounded."),
    "detection_delay": ("Detection delay", "The mean rows from a drift's beginning to its alarm."),
    "missed_drifts": ("Missed drifts", "The known drifts that had no alarm."),
    "false_alarms": ("False alarms", "The alarms that no known drift accounts for."),
    "rules": ("Rules", "The size of the final model."),
    "rule_coverage": ("Rule coverage", "The share of rows that a rule answered, not the fallback."),
    "rule_length": ("Rule length", "The mean number of conditions in a rule."),
    "seconds": ("Seconds", "The time that the learner took."),
    "unanswered": ("Unanswered", "Rows that were asked before any label had been learned."),
    "rows": ("Rows", "The rows on which this is measured."),
}
"""The title of each measure, and its meaning for a reader who has not met it."""
LEADING = (
    *("auc", "gini", "ks", "average_precision", "log_loss", "mean_probability", "positive_rate"),
    *("rmse", "mae", "r2", "mean_prediction", "mean_target", "cost", "fixed_cost"),
)
"""The measures that a summary of a validation shows, of those that it has."""
LOWER_IS_BETTER = {
    *("log_loss", "brier", "calibration_error", "cost", "rmse", "mae", "interval_width"),
    *("mmae", "nmi", "rules", "size", "memory", "seconds", "unanswered", "cumulative_range"),
    *("n_alarms", "detection_delay", "missed_drifts", "false_alarms"),
    *("drop", "rows_to_recover", "unrecovered", "rule_length"),
}
NEITHER_IS_BETTER = {"coverage", "mean_probability", "positive_rate", "n_alarms"}
"""No learner is marked as the best by one of these."""


def title(measure: str) -> str:
    """Return a measure's title. One that is not ours, such as a River metric, keeps its name."""
    return MEASURES[measure][0] if measure in MEASURES else measure


def is_improvement(measure: str, low: float, high: float) -> bool | None:
    """Tell whether a change with this interval is for the better, or None if it may be chance."""
    if not (low > 0 or high < 0):
        return None
    return bool(low > 0) != (measure in LOWER_IS_BETTER)


def is_rare(positive_rate: float) -> bool:
    """Tell whether one of two classes is so rare that measures of ranking should come first."""
    return positive_rate < RARE or positive_rate > 1 - RARE


def interval_text(low: float, high: float) -> str:
    """Write an interval for a table, or nothing if it is not known."""
    return f"{format_measure(low)} to {format_measure(high)}" if low <= high else ""


def measures_table(
    columns: Mapping[str, Mapping[str, object]], explanation: str | None = "What it means"
) -> pd.DataFrame:
    """Lay out measures for a page: a line each, with its title first and its meaning last.

    `columns` maps each heading to its cells by measure, and the first says which measures are
    shown. A column with no cells is left out. `explanation` is the heading of the meanings.

    >>> measures_table({"Value": {"auc": 0.7}, "Usually": {}}, None).to_dict("records")
    [{'Measure': 'AUC', 'Value': 0.7}]
    """
    names = list(next(iter(columns.values())))
    cells: list[tuple[str, list[object]]] = [("Measure", [title(name) for name in names])]
    for heading, column in columns.items():
        cells.append((heading, [column.get(name, "") for name in names]))
    if explanation:  # A measure that is not ours has none.
        cells.append((explanation, [MEASURES[n][1] if n in MEASURES else "" for n in names]))
    filled = [pd.Series(column, name=heading) for heading, column in cells if {*column} - {""}]
    return pd.concat(filled, axis="columns") if filled else pd.DataFrame()


def without_nan(document: dict[str, Any]) -> dict[str, Any]:
    """Prepare measures for JSON, where an undefined one is null, however deep it lies."""
    return {key: _or_null(member) for key, member in document.items()}


def _or_null(member: object) -> object:
    if isinstance(member, dict):
        return without_nan(member)
    if isinstance(member, list):
        return [_or_null(element) for element in member]
    return None if isinstance(member, float) and not math.isfinite(member) else member
