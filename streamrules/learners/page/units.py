"""The units in which a page is fitted, and those in which it is printed."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamrules import arguments
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats
from streamrules.learners.page.points import Target
from streamrules.learners.page.rows import Rows
from streamrules.rules import ScaledPoints, Total
from streamrules.rules.card.layout import decimals_of

Scale = tuple[float, float, float]
USUAL_SCALE = (600, 50, 20)
_TAILS = (0.01, 0.001, 0.0)
"""The search holds targets within the first of these quantiles that leaves them some spread."""
_ABSURD = 50
"""The points are fitted to targets that are held only within this many times that spread."""


class Units(NamedTuple):
    """A card's points are `factor` times those of the fit, and its base has `shift` more."""

    combination: ScaledPoints | Total
    factor: float
    shift: float
    decimals: int
    for_lines: Target
    for_points: Target
    reach: float  # The most that one row can add to a gradient.

    def rounded(self, points: Any) -> Any:
        """Turn fitted points into printed ones."""
        return np.round(points * self.factor, self.decimals) + 0.0

    def written(self, points: float) -> float:
        points = round(float(points), self.decimals)
        return int(points) if self.decimals <= 0 and abs(points) < 2**53 else points + 0.0


def checked_scale(scale: Any) -> Scale:
    try:
        score, odds, double = scale
    except (TypeError, ValueError):
        raise InputError(f"scale needs three numbers, such as 600,50,20, not {scale!r}") from None
    return (
        arguments.number("the scale's score", score),
        arguments.number("the scale's odds", odds, 0, above=True),
        arguments.number("the scale's points to double the odds", double, 0, above=True),
    )


def units_of(rows: Rows, scale: Scale) -> Units:
    heavy = 1.0 if rows.counted else float(np.quantile(rows.weights, 0.99))
    if rows.classes:
        points = ScaledPoints(1 - rows.positive, *scale)
        target = Target(rows.outcomes, rows.weights, rows.periods, logistic=True)
        shift = points.even + rows.tilt * points.per_logit
        return Units(points, -points.per_logit, shift, 0, target, target, heavy)
    low, high = _bulk(rows)
    size = max(abs(low), abs(high)) or 1.0  # Or squares might overflow.
    usual = rows.outcomes.clip(low, high) / size
    centre = float(usual @ rows.shares)
    deviation = math.sqrt((usual - centre) ** 2 @ rows.shares) if low < high else 1.0
    margin = _ABSURD * (high - low)
    lines, whole = (
        Target((own - centre) / deviation, rows.weights, rows.periods, logistic=False)
        for own in (usual, rows.outcomes.clip(low - margin, high + margin) / size)
    )
    total = Total(float(f"{deviation * size:.6g}"), 0.0 if rows.outcomes.min() >= 0 else None)
    reach = heavy * max(float(abs(lines.outcomes).max()), 1.0)
    return Units(total, deviation * size, centre * size, decimals_of(total), lines, whole, reach)


def _bulk(rows: Rows) -> tuple[float, float]:
    for tail in _TAILS:
        ends: Floats = np.quantile(
            rows.outcomes, [tail, 1 - tail], weights=rows.shares, method="inverted_cdf"
        )
        if ends[0] < ends[1]:
            break
    return float(ends[0]), float(ends[1])
