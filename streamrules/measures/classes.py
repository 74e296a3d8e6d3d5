"""The measures of predicted classes, for rows that are all at hand."""

import math

import numpy as np

from streamrules.jit.arrays import Floats, Ints

LEAST_PROBABILITY = 1e-15


def of_probabilities(truths: Ints, shares: Floats, positive: int | None) -> dict[str, float]:
    """Return the log loss, and the measures of one class. Classes are columns of `shares`."""
    given = shares[np.arange(len(truths)), truths].clip(LEAST_PROBABILITY)
    found = {"log_loss": float(-np.log(given).mean())}
    if positive is None:
        return found
    from sklearn.metrics import roc_auc_score  # It takes a second to import.

    hits, own = truths == positive, shares[:, positive]
    found["auc"] = roc_auc_score(hits, own) if 0 < hits.sum() < len(hits) else math.nan
    return found | {"mean_probability": float(own.mean()), "positive_rate": float(hits.mean())}
