"""What each measure is called, what it means and which way is better, and a table that says so."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from streamrules.data.values import figure

RARE = 0.2
"""Below this share of one class, accuracy says little: always answering the other scores well."""


class Measure(NamedTuple):
    """How one measure is explained to a reader who has not met it."""

    title: str
    meaning: str
    lower_is_better: bool = False


def _loss(title: str, meaning: str) -> Measure:
    return Measure(title, meaning, lower_is_better=True)


MEASURES = {
    "auc": Measure(
        "AUC", "How often a positive row is ranked above another. Chance is 0.5, perfect 1."
    ),
    "gini": Measure("Gini", "Twice the AUC, less 1. Chance is 0, perfect 1."),
    "ks": Measure(
        "KS", "The widest gap, at any cut-off, between the shares of the two classes flagged."
    ),
    "average_precision": Measure(
        "Average precision",
        "The share of positives among the flagged, over all cut-offs. Chance is the true rate.",
    ),
    "log_loss": _loss("Log loss", "How far the chances are from what happened. Lower is better."),
    "brier": _loss("Brier score", "The mean squared error of the chances. Lower is better."),
    "mean_probability": Measure(
        "Predicted rate", "The mean chance given. It should match the true rate."
    ),
    "positive_rate": Measure("True rate", "The share of rows that were positive."),
    "top_precision": Measure(
        "Top tenth's rate", "The share of positives in the tenth ranked highest."
    ),
    "top_lift": Measure("Top tenth's lift", "That share, over the true rate. Chance is 1."),
    "accuracy": Measure("Accuracy", "The share of rows whose class was predicted rightly."),
    "balanced_accuracy": Measure(
        "Balanced accuracy", "The mean of the shares right within each class."
    ),
    "f1": Measure(
        "F1", "A mean of the share of positives caught and the share of flags that were right."
    ),
    "g_mean": Measure(
        "G-mean", "Like balanced accuracy, but 0 if any class is never predicted rightly."
    ),
    "kappa": Measure(
        "Kappa", "The gain in accuracy over guessing at random. None is 0, perfect 1."
    ),
    "kappa_t": Measure("Temporal kappa", "The gain in accuracy over repeating the latest label."),
    "kappa_m": Measure(
        "Majority kappa", "The gain in accuracy over always naming the commonest class."
    ),
    "calibration_error": _loss(
        "Calibration error", "The mean gap between confidence and accuracy."
    ),
    "rmse": _loss(
        "Root mean squared error", "The typical error, with large ones counting for more."
    ),
    "mae": _loss("Mean absolute error", "The mean distance between the prediction and the truth."),
    "r2": Measure(
        "R²", "The share of the target's variance that is explained. The mean alone has 0."
    ),
    "mean_prediction": Measure("Mean prediction", "It should match the true mean."),
    "mean_target": Measure("True mean", "The mean of what happened."),
    "coverage": Measure("Coverage", "The share of targets within their 90% prediction interval."),
    "interval_width": _loss("Interval width", "The mean width of those intervals."),
    "cost": _loss("Cost", "The total cost of the decisions."),
    "fixed_cost": Measure(
        "Cost with no features", "That of the best decision that is the same for all."
    ),
    "mmae": _loss("Monotone MAE", "The mean absolute error, once no true labels clash."),
    "nmi": _loss(
        "Non-monotonicity", "The share of pairs of answers that go against the features' order."
    ),
    "n_alarms": _loss("Alarms", "How often the learner's drift detector sounded."),
    "detection_delay": _loss(
        "Detection delay", "The mean rows from a drift's beginning to its alarm."
    ),
    "missed_drifts": _loss("Missed drifts", "The known drifts that had no alarm."),
    "false_alarms": _loss("False alarms", "The alarms that no known drift accounts for."),
    "drop": _loss("Drop", "How far the accuracy falls at a known drift, on average."),
    "rows_to_recover": _loss("Rows to recover", "The mean rows until the accuracy is back."),
    "unrecovered": _loss("Unrecovered", "The known drifts after which it never came back."),
    "cumulative_range": _loss("Cumulative range", "How far the cumulative accuracy moves."),
    "rules": _loss("Rules", "The size of the final model."),
    "size": _loss("Rules or nodes", "The size of the model, also where it has no rules."),
    "memory": _loss("Memory", "The bytes of the final model."),
    "seconds": _loss("Seconds", "The time that the learner took."),
    "unanswered": _loss("Unanswered", "Rows that were asked before any label had been learned."),
    "rows": Measure("Rows", "The rows on which this is measured."),
}
LOWER_IS_BETTER = {name for name, measure in MEASURES.items() if measure.lower_is_better}
NEITHER_IS_BETTER = {"coverage", "mean_probability", "positive_rate", "n_alarms"}
"""No learner is marked as the best by one of these."""


def title(measure: str) -> str:
    """Return a measure's title. One that is not ours, such as a River metric, keeps its name."""
    return MEASURES[measure].title if measure in MEASURES else measure


def meaning(measure: str) -> str:
    """Return a sentence that explains a measure, or nothing for one that is not ours."""
    return MEASURES[measure].meaning if measure in MEASURES else ""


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
    return f"{figure(low)} to {figure(high)}" if low <= high else ""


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
    cells += [
        (heading, [column.get(name, "") for name in names]) for heading, column in columns.items()
    ]
    if explanation:
        cells.append((explanation, [meaning(name) for name in names]))
    filled = [pd.Series(column, name=heading) for heading, column in cells if {*column} - {""}]
    return pd.concat(filled, axis="columns") if filled else pd.DataFrame()
