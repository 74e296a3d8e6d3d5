"""The features that a fit saw: what each tells by itself, and why it is not on the card."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from streamrules.data.values import FeatureName
from streamrules.learners.page import constants as c
from streamrules.learners.page import shaping
from streamrules.learners.page.bins import BinnedFeature, bins_of
from streamrules.learners.page.rows import TrainingRows
from streamrules.logs.recipe import Recipe, saved_name
from streamrules.rules import RuleSet
from streamrules.rules.design import FeatureDesign


def candidates(
    card: RuleSet, rows: TrainingRows, recipe: Recipe, brief: shaping.Brief, has_room: bool
) -> list[dict[str, Any]]:
    """Return a record for each feature, the most telling first."""
    used = set(card.features())
    usable = shaping.allowed(card.blueprint, recipe, list(rows.columns))

    def reason(name: FeatureName, bins: BinnedFeature, luck: float) -> str:
        causes = {
            "": name in used,
            "the design leaves it out": name not in usable,
            "it is not on the earlier card": brief.keeps_lines,
            "it has no two common values": bins.codes.min() == bins.codes.max(),
            "alone it does no better than luck": luck > c.FALSE_ALARM,
            "it adds too little to the other lines": has_room,
        }
        return next(filter(causes.get, causes), "other lines were worth more, and the page is full")

    records = []
    for name, column in rows.columns.items():
        value, luck = _information(bins := bins_of(name, column, None, FeatureDesign()), rows)
        figures = {"information_value": round(value, 4), "used": name in used}
        records.append({"feature": saved_name(name), **figures, "reason": reason(name, bins, luck)})
    return sorted(records, key=lambda record: -record["information_value"])


def _information(bins: BinnedFeature, rows: TrainingRows) -> tuple[float, float]:
    """Return a feature's information value, and the chance that noise would differ as much.

    For a numeric target, the value is the share of the variance that its bins explain.
    """
    outcomes = rows.outcomes / (abs(rows.outcomes).max() or 1)  # Or squares might overflow.
    errors = outcomes - np.average(outcomes, weights=rows.weights)
    sizes, sums = bins.sums(rows.weights), bins.sums(rows.weights * errors)
    sizes, sums, filled = sizes[sizes > 0], sums[sizes > 0], sizes > 0
    explained = float((sums**2 / sizes).sum() / (rows.weights @ errors**2 or 1))
    luck = float(chdtrc(max(len(sizes) - 1, 1), explained * sizes.sum()))
    if not rows.classes:
        return explained, luck
    positives = bins.sums(rows.weights * outcomes)[filled]
    rate = positives.sum() / sizes.sum()
    # Each bin gets one more row of the rarer class, and as many of the other as is usual.
    extra = 1 / min(rate, 1 - rate)
    hits, rest = positives + extra * rate, sizes - positives + extra * (1 - rate)
    hits, rest = hits / hits.sum(), rest / rest.sum()
    return float((hits - rest) @ np.log(hits / rest)), luck
