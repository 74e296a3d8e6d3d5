"""Rows that have both a forecast and an outcome, and their measures with intervals of 95%.

Rows that are close in time share their luck, so an interval comes from leaving out one stretch of
time after another. This is the grouped jackknife, with Student's t, as in Kott, "The
Delete-a-Group Jackknife", 2001.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.measures import formulas
from streamrules.measures.formulas import CALIBRATION_BINS, RIGHT, TRUE, Sums, ratios

N_STRETCHES = 12
_LEAST_STRETCHES = 5
_MOST_RANKS = 2048
"""For an interval's width, finer ranks than these change nothing."""
_SHARES_OF_POSITIVES = {"auc", "ks", "average_precision", "f1"}
_SHARES_OF_ROWS = {
    *("accuracy", "balanced_accuracy", "g_mean", "calibration_error"),
    *("brier", "mean_probability", "positive_rate", "top_precision"),
}


class Estimate(NamedTuple):
    """A measure, and what it would be without each stretch."""

    value: float
    without: Floats

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.without - other.without)

    def margin(self, level: float = 0.95) -> float:
        """Return half the width of an interval, or NaN if there are too few stretches."""
        defined = self.without[np.isfinite(self.without)]
        if (freedom := len(defined) - 1) < 1:
            return math.nan
        return float(special.stdtrit(freedom, 0.5 + level / 2) * math.sqrt(freedom * defined.var()))

    def is_clear(self) -> bool:
        """Tell whether it differs from 0 at a level strict enough for many such tests."""
        return abs(self.value) > self.margin(0.998)

    def interval(self) -> tuple[float, float]:
        """Return the two ends of its interval."""
        return self.value - self.margin(), self.value + self.margin()

    def share_interval(self, n_rows: float) -> tuple[float, float]:
        """Return the interval of a share. One of exactly 0 or 1 rests on its `n_rows` alone."""
        share = self.value
        if not 0 < share < 1:
            reach = 1 - 0.025 ** (1 / max(n_rows, 1))
            return max(share - reach, 0.0), min(share + reach, 1.0)
        step = self.margin() / (share * (1 - share))
        low, high = special.expit(special.logit(share) + np.array([-step, step])).tolist()
        return low, high


def jackknife(sums: Sums, measure: Callable[[Sums], Sums]) -> dict[str, Estimate]:
    """Measure sums whose first axis is the stretch: all together, and without each."""
    stacked = {}
    for name, by_stretch in sums.items():
        total = by_stretch.sum(axis=0, keepdims=True)
        stacked[name] = np.concatenate([total, total - by_stretch])
    with np.errstate(all="ignore"):
        measures = measure(stacked)
    finite = {name: np.where(np.isinf(each), np.nan, each) for name, each in measures.items()}
    return {name: Estimate(float(each[0]), each[1:]) for name, each in finite.items()}


def stretches_of(
    *units: NDArray[np.number], count: int = N_STRETCHES, least: int = _LEAST_STRETCHES
) -> Ints:
    """Number rows by stretches of about equal size, none of which splits a unit, such as a day.

    Each of `units` is in order, and finer than the last. The first that gives enough is used.
    """
    rows = np.arange(len(units[0]))
    for unit in (*units, rows):
        starts = np.flatnonzero(np.append(True, unit[1:] != unit[:-1]))
        ends = np.append(starts[1:], len(rows))
        stretches = _renumbered((starts + ends) * count // (2 * len(rows)))
        if stretches[-1] + 1 >= least:
            break
    return np.repeat(stretches, ends - starts)


def _renumbered(stretches: Ints) -> Ints:
    """Number stretches from 0 again, once some have lost all their rows."""
    return np.append(0, (stretches[1:] != stretches[:-1]).cumsum())


@dataclass(frozen=True)
class Scored:
    """Rows in order of time, each with its weight and the number of its stretch.

    `outcomes` and `forecasts` are a numeric target and its prediction; or whether a row is of the
    positive class, and that chance; or with no such class, whether the answer is right, and its
    confidence.
    """

    outcomes: Floats
    forecasts: Floats
    weights: Floats
    stretches: Ints

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, rows: Ints) -> "Scored":
        stretches = _renumbered(self.stretches[rows])
        return Scored(self.outcomes[rows], self.forecasts[rows], self.weights[rows], stretches)

    def mean(self, values: Floats | Flags, among: Flags | bool = True) -> Estimate:
        """Estimate the mean of a value of each row, or of those that are `among` some."""
        sums = {"sum": self.sums(values * among), "weight": self.sums(among)}
        return jackknife(sums, lambda sums: {"mean": sums["sum"] / sums["weight"]})["mean"]

    def sums(self, values: Floats | Flags | bool) -> Floats:
        """Add up a value of each row, by weight, in each stretch."""
        return np.bincount(self.stretches, self.weights * values).astype(float)

    def sums_by(self, codes: Ints, n_codes: int, values: Floats | Flags | bool = True) -> Floats:
        """Add up a value of each row, by weight, as [stretch, code]."""
        size = (int(self.stretches[-1]) + 1) * n_codes
        cells = np.bincount(self.stretches * n_codes + codes, self.weights * values, size)
        return cells.reshape(-1, n_codes).astype(float)

    def error_measures(self) -> dict[str, Estimate]:
        """Measure the predictions of a number."""
        origin = float(np.median(self.outcomes[:100]))
        parts = formulas.error_parts(self.outcomes, {formulas.MODEL: self.forecasts}, origin)
        parts["prediction"] = self.forecasts - origin

        def measure(sums: Sums) -> Sums:
            return formulas.errors(sums) | {
                "mean_prediction": origin + sums["prediction"] / sums["weight"],
                "mean_target": origin + sums["target"] / sums["weight"],
            }

        return jackknife({name: self.sums(part) for name, part in parts.items()}, measure)

    def ranking_measures(self) -> dict[str, Estimate]:
        """Measure the chances of the positive class against the rest."""
        chances = np.unique(self.forecasts)
        ranks = chances.searchsorted(self.forecasts)
        if len(chances) <= _MOST_RANKS:
            return _ranking_estimates(self, ranks)
        exact = _ranking_estimates(replace(self, stretches=np.zeros(len(self), np.int64)), ranks)
        coarse = _ranking_estimates(self, ranks * _MOST_RANKS // len(chances))
        return {name: Estimate(exact[name].value, coarse[name].without) for name in exact}

    def class_measures(
        self, truths: Ints, choices: Ints, probabilities: Floats, positive: int | None
    ) -> dict[str, Estimate]:
        """Measure the choices among any number of classes, which are the probabilities' columns."""
        rows, n_classes = np.arange(len(self)), probabilities.shape[1]
        is_right = truths == choices
        confidence = probabilities[rows, choices]
        bins = (confidence * CALIBRATION_BINS).astype(np.int64).clip(0, CALIBRATION_BINS - 1)
        roles = [(truths, True), (choices, True), (truths, is_right)]
        sums = {
            "margins": np.stack([self.sums_by(codes, n_classes, kept) for codes, kept in roles], 1),
            "overconfidence": self.sums_by(bins, CALIBRATION_BINS, confidence - is_right),
            "loss": self.sums(formulas.log_losses(probabilities[rows, truths])),
            "repeat": self.sums(truths == np.append(truths[:1], truths[:-1])),
        }
        measures = jackknife(sums, lambda sums: _class_measures(sums, positive))
        return measures if positive is None else self.ranking_measures() | measures

    def interval(self, measure: str, estimate: Estimate) -> tuple[float, float]:
        """Return a measure's interval, within the values that it can have."""
        if measure == "gini":
            auc = Estimate((estimate.value + 1) / 2, (estimate.without + 1) / 2)
            low, high = self.interval("auc", auc)
            return 2 * low - 1, 2 * high - 1
        if measure in _SHARES_OF_POSITIVES:
            return estimate.share_interval(self.outcomes.sum())
        if measure in _SHARES_OF_ROWS:
            return estimate.share_interval(len(self))
        low, high = estimate.interval()
        return max(low, 0.0) if measure in ("log_loss", "brier", "rmse", "mae") else low, high


def _ranking_estimates(scored: Scored, ranks: Ints) -> dict[str, Estimate]:
    n_ranks, is_positive = int(ranks.max()) + 1, scored.outcomes > 0
    sums = {
        "rest": scored.sums_by(ranks, n_ranks, ~is_positive)[:, ::-1],
        "positives": scored.sums_by(ranks, n_ranks, is_positive)[:, ::-1],
        "probability": scored.sums(scored.forecasts),
        "squared": scored.sums((scored.forecasts - is_positive) ** 2),
    }

    def measure(sums: Sums) -> Sums:
        return formulas.ranking({**sums, **formulas.rank_sums(sums["rest"], sums["positives"])})

    return jackknife(sums, measure)


def _class_measures(sums: Sums, positive: int | None) -> Sums:
    margins = sums["margins"]
    weight = margins[:, TRUE].sum(axis=1)
    agreement = formulas.agreement(margins)
    right_by = {"right": margins[:, RIGHT].sum(axis=1), "leader": margins[:, TRUE].max(axis=1)}
    right_by |= {"chance": agreement.pop("chance"), "repeat": sums["repeat"]}
    measures = formulas.rates({"weight": weight, **right_by}) | agreement
    measures["log_loss"] = ratios(sums["loss"], weight)
    measures["calibration_error"] = formulas.calibration_error(sums["overconfidence"], weight)
    if positive is not None:
        measures["f1"] = formulas.f1(margins[:, :, positive])
    return measures
