"""The latest settled outcomes beside what was forecast of them, by which a model is judged."""

from typing import Any, NamedTuple

import numpy as np

from streamrules.data.values import Label
from streamrules.jit.arrays import Floats
from streamrules.measures import intervals
from streamrules.measures.intervals import Estimate
from streamrules.measures.scored import Scored
from streamrules.serving.clock import DAY

LEAST_JUDGED = 250


class Window(NamedTuple):
    """Rows as in `Scored`, in order of time, which is in seconds."""

    times: Floats
    outcomes: Floats
    forecasts: Floats
    numeric: bool
    positive: Label
    spans_week: bool = False

    def scored(self) -> Scored:
        stretches = intervals.stretches_of(self.times // DAY, self.times)
        return Scored(self.outcomes, self.forecasts, np.ones(len(self.times)), stretches)

    def measures(self) -> dict[str, Estimate]:
        """Return those that matter most, the chief one first."""
        scored = self.scored()
        if self.numeric:
            return scored.measures()
        if self.positive is None:
            return {"accuracy": scored.mean(self.outcomes)}
        chances = np.where(self.outcomes > 0, self.forecasts, 1 - self.forecasts).clip(1e-15)
        return {
            "auc": scored.ranking()["auc"],
            "log_loss": scored.mean(-np.log(chances)),
            "mean_probability": scored.mean(self.forecasts),
            "positive_rate": scored.mean(self.outcomes),
        }

    def promised(self) -> dict[str, float]:
        """Return what the chief measure would be if the forecast chances were true."""
        if self.numeric:
            return {}
        if self.positive is None:
            return {"accuracy": float(self.forecasts.mean())}
        chances, counts = np.unique(self.forecasts, return_counts=True)
        hits, others = counts * chances, counts * (1 - chances)
        pairs = max(hits.sum() * others.sum(), 1e-300)
        return {"auc": float(hits @ (others.cumsum() - others / 2) / pairs)}


class Assessment(NamedTuple):
    """All that is known of how well a version does. `usual` is what it is held to."""

    window: Window | None
    measures: dict[str, float]
    usual: dict[str, float]
    usual_from: str  # In words, as the heading of a column.
    history: list[dict[str, Any]]
    counts: dict[str, Any]
