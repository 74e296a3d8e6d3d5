"""The result of evaluating a regressor."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from evaluators.results.comparison import Comparison
from evaluators.results.evaluation import Evaluation
from streamrules.measures import without_nan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MEASURES = ("rmse", "mae", "r2", "coverage", "interval_width")


@dataclass(repr=False, eq=False, kw_only=True)
class RegressionResult(Evaluation):
    """One regressor's errors. An undefined measure is NaN; docs/regression.md defines each.

    >>> from evaluators import prequential
    >>> from streamrules import ScorecardRegressor
    >>> rows = [({"odd": n % 2}, 3.0 * (n % 2)) for n in range(999)]
    >>> result = prequential(ScorecardRegressor(), rows)
    >>> result.rmse < result.baselines["mean"] < result.baselines["no_change"]
    True
    """

    rmse: float
    mae: float
    r2: float
    coverage: float
    interval_width: float
    baseline_measures: dict[str, dict[str, float]]
    lines: dict[str, list[float]]

    positive = None
    positive_rate = math.nan

    @property
    def baselines(self) -> dict[str, float]:
        """The RMSE of the mean of the labels so far, and of the latest one."""
        return {name: line["rmse"] for name, line in self.baseline_measures.items()}

    @cached_property
    def windows(self) -> pd.DataFrame:
        """The measures of each window, with the row and any time at which it ends."""
        return self._with_time_and_size(pd.DataFrame(self.lines))

    @cached_property
    def recovery(self) -> pd.DataFrame:
        """For each known drift, the drop in R² and the rows needed to recover."""
        return self._recovery(self.windows.rename(columns={"r2": "accuracy"}))

    def plot(self, measure: str = "rmse", *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw a column of `windows` along the stream; see `Comparison.plot`."""
        return Comparison({self.name: self}).plot(measure, ax=ax, **options)

    def headline(self) -> dict[str, Any]:
        line = {**{name: getattr(self, name) for name in MEASURES}, **self.metrics}
        line |= self._detection_line()
        return {**line, "rules": self.rules, "seconds": self.seconds, "unanswered": self.unanswered}

    def baseline_lines(self) -> dict[str, dict[str, float]]:
        return self.baseline_measures

    def to_dict(self) -> dict[str, Any]:
        """Return every measure but the windows, ready for JSON: undefined ones are None."""
        fields = {"name": self.name, **self.headline(), "rows": self.rows, "route": self.route}
        fields |= {"alarms": self.alarms, "told_horizon": self.told_horizon}
        fields["recovery"] = self.recovery.to_dict("records")
        return {name: without_nan(value) for name, value in fields.items()}
