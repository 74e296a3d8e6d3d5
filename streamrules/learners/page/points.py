"""Fitting the points of all lines together, beside a base for each period."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from streamrules import arguments
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.learners.page.rows import Rows
from streamrules.rules import ScaledPoints, Total
from streamrules.rules.card.layout import decimals_of

_MOST_STEPS = 40
_SMALL_STEP = 0.3
"""After a step with no larger change, the curvature is taken to be as it was."""
_FREE = 1e-6


class Target(NamedTuple):
    """What is to be fitted: ones and zeros by their log odds, or numbers by least squares."""

    outcomes: Floats
    weights: Floats
    periods: Ints
    logistic: bool

    def means(self, totals: Floats) -> Floats:
        return expit(totals) if self.logistic else totals

    def curvatures(self, means: Floats) -> Floats:
        return self.weights * means * (1 - means) if self.logistic else self.weights

    def gradients(self, means: Floats) -> Floats:
        return self.weights * (self.outcomes - means)

    def loss(self, totals: Floats) -> float:
        bent = np.logaddexp(0, totals) if self.logistic else totals**2 / 2
        return float(self.weights @ (bent - self.outcomes * totals))

    def first_bases(self) -> Floats:
        """Return the common base, and what each period adds to it."""
        mean = np.average(self.outcomes, weights=self.weights)
        base = np.log(mean / (1 - mean)) if self.logistic else mean
        return np.append(base, np.zeros(self.periods.max() + 1))


class Cells:
    """Rows that are in the same period and on the same lines, as one. They are far fewer."""

    def __init__(self, target: Target, columns: Iterable[Ints]) -> None:
        keys, size = target.periods, int(target.periods.max()) + 1
        for codes in columns:
            if size * (count := int(codes.max()) + 1) >= 2**62:
                keys, size = pd.factorize(keys)[0], len(keys)
            keys, size = keys * count + codes, size * count
        self.of_row, distinct = pd.factorize(keys)
        self.rows = np.empty(len(distinct), np.int64)  # One row of each cell.
        self.rows[self.of_row] = np.arange(len(keys))
        weights = np.bincount(self.of_row, target.weights).astype(float)
        means = np.bincount(self.of_row, target.weights * target.outcomes) / weights
        self.target = Target(means, weights, target.periods[self.rows], target.logistic)

    def fit(
        self,
        lines: list[Any],
        ridges: Floats,
        start: Floats,
        prior: Any = 0.0,
        offset: Any = 0.0,
        tolerance: float = 1e-6,
    ) -> tuple[Floats, Floats]:
        """Return the bases followed by the points, as in `start`, and each row's total.

        `lines` has what each cell earns of each line. The ridges pull towards `prior`.
        """
        periods = self.target.periods
        n_periods = int(periods.max()) + 1
        bases = [np.ones(len(periods)), *(periods == own for own in range(n_periods))]
        design = np.array([*bases, *lines], float)
        ridges = np.concatenate([[_FREE], np.full(n_periods, c.RIDGE), ridges])
        prior = np.append(np.zeros(len(bases)), np.broadcast_to(prior, len(lines)))
        found = newton(self.target, design, ridges, start, prior, offset, tolerance)
        return found, (found @ design + offset)[self.of_row]


def newton(
    target: Target,
    design: Floats,
    ridges: Floats,
    points: Floats,
    prior: Floats,
    offset: Any,
    tolerance: float,
) -> Floats:
    """Minimise the loss and the ridges, halving any large step that would not lower them."""

    def penalised(points: Floats) -> float:
        return target.loss(points @ design + offset) + float(ridges @ (points - prior) ** 2) / 2

    hessian = None
    for _ in range(_MOST_STEPS):
        means = target.means(points @ design + offset)
        gradient = design @ target.gradients(means) - ridges * (points - prior)
        if hessian is None:
            scaled = design * np.sqrt(target.curvatures(means))
            hessian = scaled @ scaled.T + np.diag(ridges)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < tolerance:
            return points + step
        if target.logistic and abs(step).max() > _SMALL_STEP:
            hessian, before = None, penalised(points)
            while penalised(points + step) > before and abs(step).max() > 1e-9:
                step /= 2
        points = points + step
    return points


def recent_base(bases: Floats) -> float:
    """Return one base for the card, which leans to those of the latest periods."""
    ranks = np.arange(1.0, len(bases))
    return float(bases[0] + np.average(bases[1:], weights=ranks**c.RECENCY))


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
