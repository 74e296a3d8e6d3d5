"""The one formula of each measure.

Measures follow from sums over rows, which can be added up stretch by stretch. Compiled kernels
fill those sums along a stream, and `Scored` does so for rows in memory. The first axis of every
array here is the stretch. `class_terms` and `rank_terms` take single numbers too, and the kernels
compile them.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrules.jit.arrays import Flags, Floats

LEAST_PROBABILITY = 1e-15
"""Keeps the log loss finite."""
CALIBRATION_BINS = 10
TOP_SHARE = 0.1
TRUE, CHOSEN, RIGHT = range(3)
"""The lines of `margins`, which has the weight of each class in those three roles."""
RANK_SUMS = ("wins", "gap", "precision", "top")
"""The pairs that are ranked rightly, the widest gap between the sides, the sum of the precision at
each positive row, and the positives in the tenth that ranks highest."""
MODEL, BASELINES = "model", ("mean", "no_change")
"""The names of the guesses of a number."""
Sums = Mapping[str, Floats]


def ratio(part: float, whole: float) -> float:
    """Divide, or return NaN if there is no whole."""
    return part / whole if whole > 0 else math.nan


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


def class_terms(true: Any, chosen: Any, right: Any, weight: Any, n_classes: Any) -> tuple[Any, Any]:
    """Return what a class adds to the weight that chance gets right, and its factor of G-mean."""
    return true / weight * chosen, (right / true) ** (1 / n_classes)


def agreement(margins: Floats) -> dict[str, Floats]:
    """Return the weight that `chance` gets right, and two means of the classes' recalls."""
    true, chosen, right = np.moveaxis(margins, 1, 0)
    n_classes = (true > 0).sum(axis=1)
    with np.errstate(all="ignore"):
        weight, occurring = true.sum(axis=1)[:, None], np.where(true > 0, true, np.nan)
        chances, factors = class_terms(occurring, chosen, right, weight, n_classes[:, None])
    return {
        "chance": np.nansum(chances, axis=1),
        "balanced_accuracy": ratios(np.nansum(right / occurring, axis=1), n_classes),
        "g_mean": np.where(n_classes > 1, np.nanprod(factors, axis=1), np.nan),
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


def rank_terms(
    rest: Any, positives: Any, rest_above: Any, positives_above: Any, n_rest: Any, n_positives: Any
) -> tuple[Any, Any, Any, Any]:
    """Return what the tied rows of one rank add to the RANK_SUMS, of which `gap` is a maximum."""
    size, above = rest + positives, rest_above + positives_above
    caught = positives_above + positives
    in_top = np.minimum(np.maximum(TOP_SHARE * (n_rest + n_positives) - above, 0.0), size)
    return (
        rest * (positives_above + positives / 2),
        abs(caught * n_rest - (rest_above + rest) * n_positives),
        positives * caught / (above + size),
        positives * in_top / size,
    )


def rank_sums(rest: Floats, positives: Floats) -> dict[str, Floats]:
    """Return the RANK_SUMS, given the weights of the two sides at each rank, highest first."""
    false, caught = rest.cumsum(axis=1), positives.cumsum(axis=1)
    totals = false[:, -1:], caught[:, -1:]
    with np.errstate(all="ignore"):
        terms = rank_terms(rest, positives, false - rest, caught - positives, *totals)
    sums = {name: np.nansum(term, axis=1) for name, term in zip(RANK_SUMS, terms, strict=True)}
    return sums | {"gap": terms[1].max(axis=1), "rest": false[:, -1], "positives": caught[:, -1]}


def ranking(sums: Sums) -> dict[str, Floats]:
    """Return the measures of one class against the rest.

    Besides `rank_sums`, they need the sums of the `probability` and of its `squared` error.
    """
    weight, pairs = sums["rest"] + sums["positives"], sums["rest"] * sums["positives"]
    auc, rate = ratios(sums["wins"], pairs), ratios(sums["positives"], weight)
    top_precision = ratios(sums["top"], TOP_SHARE * weight)
    return {
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": ratios(sums["gap"], pairs),
        "average_precision": ratios(sums["precision"], sums["positives"]),
        "brier": ratios(sums["squared"], weight),
        "mean_probability": ratios(sums["probability"], weight),
        "positive_rate": rate,
        "top_precision": top_precision,
        "top_lift": ratios(top_precision, rate),
    }


def auc(scores: Floats, outcomes: Floats | Flags) -> float:
    """Return the AUC of some rows. An outcome between 0 and 1 is the chance of being positive.

    >>> auc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    ranks = np.unique(-scores).searchsorted(-scores)
    positives = np.bincount(ranks, outcomes).astype(float)
    sums = rank_sums((np.bincount(ranks) - positives)[None], positives[None])
    return float(ratios(sums["wins"], sums["rest"] * sums["positives"])[0])


def error_parts(
    targets: Floats, guesses: Sums, origin: float, intervals: Floats | None = None
) -> dict[str, Floats]:
    """Return each row's part of the sums that `errors` needs for each of some named guesses.

    `origin` is any number near the targets, without which R² would be lost in large squares.
    """
    with np.errstate(all="ignore"):
        centred = targets - origin
        parts = {"weight": np.ones(len(targets)), "target": centred, "squared target": centred**2}
        for name, predictions in guesses.items():
            parts[f"{name} absolute"] = abs(predictions - targets)
            parts[f"{name} squared"] = (predictions - targets) ** 2
        if intervals is not None:
            low, high = intervals.T
            parts["with interval"] = has_interval = np.isfinite(high - low)
            parts["covered"] = has_interval & (low <= targets) & (targets <= high)
            parts["width"] = np.where(has_interval, high - low, 0)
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


def errors_beside_baselines(sums: Sums) -> dict[str, Floats]:
    """Return the model's errors, how well its intervals cover, and each baseline's RMSE."""
    with np.errstate(all="ignore"):
        return errors(sums) | {
            "coverage": ratios(sums["covered"], sums["with interval"]),
            "interval_width": ratios(sums["width"], sums["with interval"]),
            **{name: errors(sums, name)["rmse"] for name in BASELINES},
        }


def as_floats(measures: Sums) -> dict[str, float]:
    """Return the measures of a single stretch as plain numbers."""
    return {name: float(values.item()) for name, values in measures.items()}
