"""The name and the meaning of each measure, for a reader who has not met it."""

MEANINGS = {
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
    "seconds": ("Seconds", "The time that the learner took."),
    "unanswered": ("Unanswered", "Rows that were asked before any label had been learned."),
    "rows": ("Rows", "The rows on which this is measured."),
}
LOWER_IS_BETTER = {"log_loss", "brier", "calibration_error", "rmse", "mae", "cost"}


def title(measure: str) -> str:
    return MEANINGS[measure][0] if measure in MEANINGS else measure


def meaning(measure: str) -> str:
    return MEANINGS[measure][1] if measure in MEANINGS else ""
