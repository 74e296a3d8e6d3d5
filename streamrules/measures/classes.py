"""The measures of predicted classes, from sums that can be added up stretch by stretch."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.jit.arrays import Floats, Ints

LEAST_PROBABILITY = 1e-15
TOP_SHARE = 0.1
_CONFIDENCE_BINS = 10
Sums = dict[str, NDArray[Any]]
"""The first axis of each is the stretch."""


def sums(truths: Ints, shares: Floats, choices: Ints, weights: Floats, stretches: Ints) -> Sums:
    """Add up what any number of classes need. Classes are the columns of `shares`."""
    rows, n_classes, right = np.arange(len(truths)), shares.shape[1], truths == choices
    confidence, losses = (
        shares[rows, choices],
        -np.log(shares[rows, truths].clip(LEAST_PROBABILITY)),
    )
    bins = (confidence * _CONFIDENCE_BINS).astype(np.int64).clip(0, _CONFIDENCE_BINS - 1)
    repeats = truths == np.append(truths[:1], truths[:-1])
    return {
        "true": _by(stretches, weights, truths, n_classes),
        "chosen": _by(stretches, weights, choices, n_classes),
        "right": _by(stretches, weights * right, truths, n_classes),
        "gaps": _by(stretches, weights * (confidence - right), bins, _CONFIDENCE_BINS),
        "loss": np.bincount(stretches, weights * losses),
        "repeats": np.bincount(stretches, weights * repeats),
    }


def ranking_sums(hits: Any, shares: Floats, ranks: Ints, weights: Floats, stretches: Ints) -> Sums:
    """Add up what one class against the rest needs. Rank 0 is the lowest, and equals are tied."""
    n_ranks = int(ranks.max()) + 1
    return {
        "ranked": _by(stretches, weights, 2 * ranks + hits, 2 * n_ranks).reshape(-1, n_ranks, 2),
        "probability": np.bincount(stretches, weights * shares),
        "squared": np.bincount(stretches, weights * (shares - hits) ** 2),
    }


def of_sums(own: Sums, positive: int | None = None) -> dict[str, Floats]:
    true, right = own["true"], own["right"]
    weight = true.sum(axis=1)
    accuracy, recalls, n_seen = right.sum(axis=1) / weight, right / true, (true > 0).sum(axis=1)

    def kappa(reference: Any) -> Any:
        return (accuracy - reference) / (1 - reference)

    found = {
        "accuracy": accuracy,
        "kappa": kappa((true * own["chosen"]).sum(axis=1) / weight**2),
        "kappa_t": kappa(own["repeats"] / weight),
        "kappa_m": kappa(true.max(axis=1) / weight),
        "balanced_accuracy": np.nansum(recalls, axis=1) / n_seen,
        "g_mean": np.where(
            n_seen > 1, np.nanprod(recalls ** (1 / n_seen[:, None]), axis=1), np.nan
        ),
        "log_loss": own["loss"] / weight,
        "calibration_error": abs(own["gaps"]).sum(axis=1) / weight,
    }
    if positive is not None:
        found["f1"] = 2 * right[:, positive] / (true[:, positive] + own["chosen"][:, positive])
    return found


def of_ranking(own: Sums) -> dict[str, Floats]:
    rest, hits = np.moveaxis(own["ranked"][:, ::-1], 2, 0)  # From the highest rank down.
    rest_above, hits_above = rest.cumsum(axis=1), hits.cumsum(axis=1)
    n_rest, n_hits, above = rest_above[:, -1], hits_above[:, -1], rest_above + hits_above
    weight, pairs = n_rest + n_hits, np.where(n_rest * n_hits > 0, n_rest * n_hits, np.nan)
    auc = (rest * (hits_above - hits / 2)).sum(axis=1) / pairs
    sizes, top = rest + hits, TOP_SHARE * weight
    in_top = np.nan_to_num((top[:, None] - above + sizes) / sizes).clip(0, 1)
    top_precision = (hits * in_top).sum(axis=1) / top
    return {
        "auc": auc,
        "gini": 2 * auc - 1,
        "ks": abs(hits_above * n_rest[:, None] - rest_above * n_hits[:, None]).max(axis=1) / pairs,
        "average_precision": np.nansum(hits * hits_above / above, axis=1) / n_hits,
        "brier": own["squared"] / weight,
        "mean_probability": own["probability"] / weight,
        "positive_rate": n_hits / weight,
        "top_precision": top_precision,
        "top_lift": top_precision * weight / n_hits,
    }


def _by(stretches: Ints, weights: Floats, codes: Ints, width: int) -> Floats:
    size = (int(stretches.max()) + 1) * width
    return np.bincount(stretches * width + codes, weights, size).reshape(-1, width).astype(float)
