"""The errors of predicted numbers, from sums that can be added up window by window."""

import math
from collections.abc import Sequence

import numpy as np

from streamrules.jit.arrays import Floats
from streamrules.measures import ratio

BASELINES = ("mean", "no_change")
_GUESSES = ("own", *BASELINES)
SUMS = (
    *("weight", "target", "squared_target", "with_interval", "covered", "width"),
    *(f"{guess} {error}" for guess in _GUESSES for error in ("absolute", "squared")),
)


def parts(targets: Floats, guesses: Sequence[Floats], intervals: Floats, origin: float) -> Floats:
    """Return each row's part of the SUMS. `guesses` are the learner's, then the BASELINES'.

    `origin` is any number near the targets, without which R² would be lost in large squares.
    """
    low, high = intervals.T
    with np.errstate(all="ignore"):
        gaps, has_interval = targets - origin, np.isfinite(high - low)
        covered = has_interval & (low <= targets) & (targets <= high)
        found = [np.ones(len(targets)), gaps, gaps**2, has_interval, covered]
        found += [np.where(has_interval, high - low, 0)]
        return np.array(
            found + [abs(own - targets) ** power for own in guesses for power in (1, 2)]
        )


def of_guess(totals: Floats, guess: str) -> dict[str, float]:
    """Return the errors of the learner's `"own"` predictions, or those of a baseline."""
    sums = dict(zip(SUMS, totals.tolist(), strict=True))
    weight, squared = sums["weight"], sums[f"{guess} squared"]
    variation = sums["squared_target"] - sums["target"] * ratio(sums["target"], weight)
    return {
        "rmse": math.sqrt(ratio(squared, weight)),
        "mae": ratio(sums[f"{guess} absolute"], weight),
        "r2": 1 - ratio(squared, variation),
    }


def of_learner(totals: Floats) -> dict[str, float]:
    sums = dict(zip(SUMS, totals.tolist(), strict=True))
    return {
        **of_guess(totals, "own"),
        "coverage": ratio(sums["covered"], sums["with_interval"]),
        "interval_width": ratio(sums["width"], sums["with_interval"]),
    }
