"""What is kept of a cell."""

from typing import Any

import pandas as pd

from evaluators.results.evaluation import Evaluation
from evaluators.scoring.measures import RARE_CLASS
from evaluators.scoring.recovery import summary
from streamrules.base.inspection import count_bytes, count_parts

Record = dict[str, Any]
"""A cell's names, then `measures`, `curve`, `recovery` and `provenance`, or an `error`."""
CURVES = (
    *("accuracy", "cumulative_accuracy", "kappa", "log_loss", "auc", *RARE_CLASS),
    *("rmse", "mae", "r2", "coverage", "size"),
)


def record_of(result: Any, learner: Any) -> Record:
    measures = result.table().mean(numeric_only=True).dropna().to_dict()
    record: Record = {"measures": measures}
    if isinstance(result, Evaluation):  # Other evaluators may train only copies of the learner.
        sizes = {"size": count_parts(learner), "memory": count_bytes(learner)}
        measures |= {name: float(size) for name, size in sizes.items() if size is not None}
        record |= {"spans": result.spans, "told_horizon": result.told_horizon}
        record |= {"alarms": result.alarms} if result.has_detector else {}
    if isinstance(windows := getattr(result, "windows", None), pd.DataFrame):
        if (cumulative := windows.get("cumulative_accuracy")) is not None:
            measures["mean_cumulative_accuracy"] = float(cumulative.mean())
            measures["cumulative_range"] = float(cumulative.max() - cumulative.min())
        record["curve"] = windows.filter(["row", *CURVES]).to_dict("list")
        if "time" in windows:
            times = windows["time"]
            record["curve"]["time"] = (
                times.map(str) if times.dtype.kind == "M" else times
            ).tolist()
    if found := getattr(result, "warnings", None):
        record["warnings"] = list(found)
    if isinstance(recovery := getattr(result, "recovery", None), pd.DataFrame):
        record["recovery"] = recovery.to_dict("list")
        if record.get("spans"):
            measures |= summary(recovery, result.spans, result.rows_read)
    return record
