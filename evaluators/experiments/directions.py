"""Which way each measure of a study is better, and how finely it is printed."""

from collections.abc import Iterable

from evaluators.experiments.records import Record
from evaluators.scoring import detection, recovery
from streamrules.measures import meanings

_LOWER_IS_BETTER = {
    *meanings.LOWER_IS_BETTER,
    *("mmae", "interval_width", "nmi", "seconds", "cumulative_range"),
    *("rules", "size", "memory", "unanswered"),
    *detection.MEASURES,
    *recovery.MEASURES,
    # River's, for studies of release 2, whose cells do not say.
    *("CrossEntropy", "LogLoss", "MAE", "MAPE", "MSE", "RMSE", "RMSLE", "SMAPE"),
}
NEITHER_IS_BETTER = ("coverage", "mean_probability", "positive_rate", "n_alarms")
_DIGITS = dict.fromkeys(["size", "memory", "detection_delay", "rows_to_recover"], 0)
_DIGITS |= dict.fromkeys(["n_alarms", "missed_drifts", "false_alarms", "unrecovered"], 1)


def higher_is_better(measure: str, records: Iterable[Record]) -> bool:
    stated = (record.get("bigger_is_better", {}) for record in records)
    return next((own[measure] for own in stated if measure in own), measure not in _LOWER_IS_BETTER)


def digits_of(measure: str, usual: int) -> int:
    return _DIGITS.get(measure, usual)
