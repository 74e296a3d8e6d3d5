"""The one formula of each measure.

Measures follow from sums over rows, which can be added up stretch by stretch. Compiled kernels
fill those sums along a stream, and `Scored` does so for rows in memory. The first axis of every
array here is the stretch, so that many windows are measured in one call.
"""

from collections.abc import Mapping

import numpy as np

from streamrules.jit.arrays import Flags, Floats

LEAST_PROBABILITY = 1e-15
"""Keeps the log loss finite."""
CALIBRATION_BINS = 10
TOP_SHARE = 0.1
TRUE, CHOSEN, RIGHT = range(3)
"""The lines of `margins`, which has the weight of each class in those three roles."""
MODEL = "model"
"""The name of the model's own predictions, among those of its baselines."""
Sums = Mapping[str, Floats]


def ratios(parts: Floats, wholes: Floats) -> Floats:
    """Divide, with NaN wherever there is no whole."""
    return parts / np.where(wholes > 0, wholes, np.nan)


def rates(sums: Sums) -> dict[str, Floats]:
    """Return the accuracy and the kappas.

    The sums are the `weight` of all rows, and that of those which were got `right` by the model,
    by `chance`, by a `repeat` of the latest label, and by the `leader`, which is the majority.
    """
    weight, right = sums["weight"], sums["right"]
    references = {"kappa": sums["chance"], "kappa_t": sums["repeat"], "kappa_m": sums["leader"]}
    kappas = {name: ratios(right - base, weight - base) for name, base in references.items()}
    return {"accuracy": ratios(right, weight), **kappas}


def chance_agreement(margins: Floats) -> Floats:
    """Return the weight that the same answers would get right if they were shuffled."""
    true = margins[:, TRUE]
    shares = ratios(true, true.sum(axis=1, keepdims=True))
    return np.asarray((shares * margins[:, CHOSEN]).sum(axis=1))


def mean_recalls(margins: Floats) -> dict[str, Floats]:
    """Return the arithmetic and the geometric mean of the recalls of the classes that occur."""
    recalls = ratios(margins[:, RIGHT], margins[:, TRUE])
    n_classes = (margins[:, TRUE] > 0).sum(axis=1)
    product = np.nanprod(recalls ** (1 / n_classes.clip(1))[:, None], axis=1)
    return {
        "balanced_accuracy": ratios(np.nansum(recalls, axis=1), n_classes),
        "g_mean": np.where(n_classes > 1, product, np.nan),
    }


def f1(margins: Floats) -> Floats:
    """Return the F1 score from the margins of one class."""
    return ratios(2 * margins[:, RIGHT], margins[:, TRUE] + margins[:, CHOSEN])


def log_losses(likelihoods: Floats) -> Floats:
    """Return each row's log loss, given the probability that its true class had."""
    return np.asarray(-np.log(likelihoods.clip(LEAST_PROBABILITY)))


def calibration_error(overconfidence: Floats, weight: Floats) -> Floats:
    """Return the mean gap, given the sum of confidence less accuracy in each bin of confidence."""
    return ratios(abs(overconfidence).sum(axis=1), weight)


class Ranking:
    """How well scores put one class before the rest.

    It takes the weights of the two sides at each rank, lowest first. Rows of one rank are tied.
    """

    def __init__(self, rest: Floats, positives: Floats) -> None:
        self._rest = rest[:, ::-1]
        self._positives = positives[:, ::-1]
        # Flagging each rank and all above it gives so many false and true alarms.
        self._false = self._rest.cumsum(axis=1)
        self._caught = self._positives.cumsum(axis=1)
        self._flagged = self._false + self._caught
        self._n_rest = self._false[:, -1]
        self.n_positives = self._caught[:, -1]
        self.weight = self._flagged[:, -1]

    def auc(self) -> Floats:
        """Return the chance that a positive row is ranked above another. A tie counts half."""
        wins = np.einsum("ij,ij->i", self._rest, self._caught - self._positives / 2)
        return ratios(wins, self._n_rest * self.n_positives)

    def ks(self) -> Floats:
        """Return the widest gap between the shares of the two sides that are flagged."""
        gaps = self._caught * self._n_rest[:, None] - self._false * self.n_positives[:, None]
        return ratios(abs(gaps).max(axis=1), self._n_rest * self.n_positives)

    def average_precision(self) -> Floats:
        """Return the mean, over the positive rows, of the precision down to their rank."""
        precisions = self._caught / np.where(self._flagged > 0, self._flagged, 1)
        return ratios(np.einsum("ij,ij->i", self._positives, precisions), self.n_positives)

    def top(self) -> dict[str, Floats]:
        """Return the precision and the lift of the tenth of the rows that rank highest."""
        top = TOP_SHARE * self.weight
        last = np.arange(len(top)), (self._flagged >= top[:, None]).argmax(axis=1)
        left_out = ratios(self._flagged[last] - top, self._rest[last] + self._positives[last])
        precision = ratios(self._caught[last] - left_out * self._positives[last], top)
        lift = ratios(precision, ratios(self.n_positives, self.weight))
        return {"top_precision": precision, "top_lift": lift}


def auc(scores: Floats, outcomes: Floats | Flags) -> float:
    """Return the AUC of some rows. An outcome between 0 and 1 is the chance of being positive.

    >>> auc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    ranks = np.unique(scores).searchsorted(scores)
    positives = np.bincount(ranks, outcomes).astype(float)
    return float(Ranking((np.bincount(ranks) - positives)[None], positives[None]).auc()[0])


def error_parts(targets: Floats, guesses: Sums, origin: float) -> dict[str, Floats]:
    """Return each row's part of the sums that `errors` needs for each of some named guesses.

    `origin` is any number near the targets, without which R² would be lost in large squares.
    """
    with np.errstate(all="ignore"):
        centred = targets - origin
        parts = {"weight": np.ones(len(targets)), "target": centred, "squared target": centred**2}
        for name, predictions in guesses.items():
            parts[f"{name} absolute"] = abs(predictions - targets)
            parts[f"{name} squared"] = (predictions - targets) ** 2
    return parts


def errors(sums: Sums, guess: str = MODEL) -> dict[str, Floats]:
    """Return the RMSE, the MAE and the R² of the model's predictions, or those of a baseline."""
    weight, squared = sums["weight"], sums[f"{guess} squared"]
    with np.errstate(all="ignore"):
        variation = sums["squared target"] - sums["target"] * ratios(sums["target"], weight)
        return {
            "rmse": np.sqrt(ratios(squared, weight).clip(0)),
            "mae": ratios(sums[f"{guess} absolute"], weight),
            "r2": 1 - ratios(squared, variation),
        }


def interval_parts(targets: Floats, intervals: Floats) -> dict[str, Floats]:
    """Return each row's part of the sums that `coverage` needs. A row may have no interval."""
    low, high = intervals.T
    with np.errstate(all="ignore"):
        has_interval = np.isfinite(high - low)
        return {
            "with interval": has_interval,
            "covered": has_interval & (low <= targets) & (targets <= high),
            "width": np.where(has_interval, high - low, 0),
        }


def coverage(sums: Sums) -> dict[str, Floats]:
    """Return the share of targets within their prediction intervals, and the mean width."""
    return {
        "coverage": ratios(sums["covered"], sums["with interval"]),
        "interval_width": ratios(sums["width"], sums["with interval"]),
    }


def as_floats(measures: Sums) -> dict[str, float]:
    """Return the measures of a single stretch as plain numbers."""
    return {name: float(values.item()) for name, values in measures.items()}
