"""Keeping each slope over the range where its feature now lies."""

import numpy as np

from streamrules.data.float32 import spellings
from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import SLOPE, BinnedRows, CardArrays


def follow_features(binned: BinnedRows) -> None:
    """Move the current slopes whose features have moved. A second would be harder to read."""
    card = binned.card
    info = card.terms.info[: card.counters["used"][0]]
    for slot in np.flatnonzero(
        (info["kind"] == SLOPE) & (info["size"] == 1) & (info["lasting"] == 0)
    ).tolist():
        column, low, high = card.terms.tests[slot, 0].item()
        feature = binned.bins.features[column]
        raw = card.recent.rows[: card.counters["rows"][0], column]
        # Judged by rows, not by the ends: a few outliers can move those a long way.
        outside = (raw < min(spellings(low))) | (raw > max(spellings(high)))
        outgrown = np.count_nonzero(outside) > c.SLOPE_OUTGROWN * len(raw)
        too_wide = feature["high"] - feature["low"] < c.SLOPE_SHRUNK * (high - low)
        if feature["scale"] > 0 and (outgrown or too_wide):
            old = _values(card, slot)
            card.terms.tests[slot, 0] = column, feature["low"], feature["high"]
            term = card.terms.info[slot]
            term["centre"], term["scale"] = feature["centre"], feature["scale"]
            _carry_over(card, slot, old, _values(card, slot))


def _values(card: CardArrays, slot: int) -> Floats:
    (column, low, high), term = card.terms.tests[slot, 0].item(), card.terms.info[slot]
    raw = card.recent.rows[: card.counters["rows"][0], column]
    values: Floats = np.nan_to_num((raw.clip(low, high) - term["centre"]) * term["scale"])
    return values


def _carry_over(card: CardArrays, slot: int, old: Floats, new: Floats) -> None:
    """Give the base and the new slope the points that best mimic the old one on recent rows."""
    covariance = max(float(((old - old.mean()) * new).mean()), 0.0)
    # Never negative, so a constrained slope keeps its sign.
    factor = covariance / max(float(new.var()), 1e-12)
    shift = old.mean() - factor * new.mean()
    weights, spread = card.filters.weights, card.filters.covariance
    for array in (weights, spread, spread.transpose(0, 2, 1)):
        array[:, :, 0] += shift * array[:, :, slot]
        array[:, :, slot] *= factor
    spread[:] = (spread + spread.transpose(0, 2, 1)) / 2
    mimicked = min(factor * covariance / max(float(old.var()), 1e-12), 1.0)
    spread[:, slot, slot] += c.SLOPE_VARIANCE * (1 - mimicked)
    card.recent.covered[: len(new), slot] = new != 0
