"""Rows that have both an answer and an outcome, and their measures with intervals."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.measures import classes, intervals
from streamrules.measures.intervals import Estimate

_MOST_RANKS = 2048
"""For an interval's width, finer ranks than these change nothing."""
_SHARES = {"accuracy", "balanced_accuracy", "g_mean", "f1", "auc", "ks", "average_precision"}
_SHARES |= {"brier", "mean_probability", "positive_rate", "top_precision", "calibration_error"}


@dataclass(frozen=True)
class Scored:
    """Rows in order of time. For a numeric target, `shares` and `choices` are None.

    `outcomes` and `forecasts` are the target and its prediction; or whether a row is of the
    `positive` class, and that chance; or with no such class, whether the answer is right, and its
    confidence.
    """

    outcomes: Floats
    forecasts: Floats
    weights: Floats
    stretches: Ints
    truths: Any = None
    shares: Any = None
    choices: Any = None
    positive: int | None = None

    @classmethod
    def of_classes(
        cls, truths: Ints, shares: Floats, choices: Ints, positive: int | None, *rest: Any
    ) -> Self:
        """The `rest` are the weights and the stretches."""
        if positive is None:
            outcomes, forecasts = truths == choices, shares[np.arange(len(truths)), choices]
        else:
            outcomes, forecasts = truths == positive, shares[:, positive]
        weights, stretches = rest
        own = weights, stretches, truths, shares, choices, positive
        return cls(outcomes.astype(float), np.ascontiguousarray(forecasts), *own)

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, rows: Ints | Flags | slice) -> Self:
        own: Any = {n: a[rows] for n, a in vars(self).items() if isinstance(a, np.ndarray)}
        return replace(self, **own | {"stretches": intervals.renumbered(own["stretches"])})

    @property
    def numeric(self) -> bool:
        return self.shares is None

    def mean(self, values: Any, among: Any = 1) -> Estimate:
        return intervals.mean_of(values, self.weights * among, self.stretches)

    def measures(self) -> dict[str, Estimate]:
        if self.numeric:
            return self._errors()
        sums = classes.sums(self.truths, self.shares, self.choices, self.weights, self.stretches)
        found = intervals.estimates(sums, lambda own: classes.of_sums(own, self.positive))
        return found if self.positive is None else self.ranking() | found

    def ranking(self) -> dict[str, Estimate]:
        """Return the measures of the positive class against the rest."""

        def measured(ranks: Ints, stretches: Ints) -> dict[str, Estimate]:
            own = self.outcomes > 0, self.forecasts, ranks, self.weights, stretches
            return intervals.estimates(classes.ranking_sums(*own), classes.of_ranking)

        values = np.unique(self.forecasts)
        ranks = values.searchsorted(self.forecasts)
        if len(values) <= _MOST_RANKS:
            return measured(ranks, self.stretches)
        exact = measured(ranks, np.zeros(len(self), np.int64))
        coarse = measured(ranks * _MOST_RANKS // len(values), self.stretches)
        return {name: own._replace(value=exact[name].value) for name, own in coarse.items()}

    def interval(self, name: str, own: Estimate) -> tuple[float, float]:
        """Return a measure's interval, within the values that it can have."""
        if name == "gini":
            low, high = self.interval("auc", Estimate((own.value + 1) / 2, (own.without + 1) / 2))
            return 2 * low - 1, 2 * high - 1
        if name not in _SHARES:
            return own.interval()
        is_of_hits = name in ("auc", "ks", "average_precision", "f1")
        return own.share_interval(self.outcomes.sum() if is_of_hits else len(self))

    def _errors(self) -> dict[str, Estimate]:
        def measure(own: Any) -> dict[str, Floats]:
            mean = {name: total / own["weight"] for name, total in own.items()}
            return {
                "rmse": np.sqrt(mean["squared"].clip(0)),
                "mae": mean["absolute"],
                "r2": 1 - mean["squared"] / (mean["spread"] - mean["gap"] ** 2),
                "mean_prediction": mean["gap"] + origin + mean["error"],
                "mean_target": mean["gap"] + origin,
            }

        errors, origin = self.forecasts - self.outcomes, float(np.median(self.outcomes[:100]))
        parts: dict[str, Any] = {
            "weight": 1,
            "error": errors,
            "absolute": abs(errors),
            "squared": errors**2,
        }
        parts |= {"gap": self.outcomes - origin, "spread": (self.outcomes - origin) ** 2}
        sums = {
            name: np.bincount(self.stretches, self.weights * own) for name, own in parts.items()
        }
        return intervals.estimates(sums, measure)
