"""Fitting the points of all lines together, beside a base for each period.

The fit is in log odds, or in deviations of a numeric target. `Units` turns it into printed points.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.learners.page.rows import TrainingRows
from streamrules.rules import ScaledPoints, Total
from streamrules.rules.card.layout import decimals_of

_MOST_STEPS = 40
_SMALL_STEP = 0.3
"""After a step with no larger change, the curvature is taken to be as it was."""
_FREE = 1e-6
"""The ridge on the common base."""
_TAILS = (0.01, 0.001, 0.0)
"""The search holds targets within the first of these quantiles that leaves them some spread."""
_ABSURD = 50
"""The points are fitted to targets that are held only within this many times that spread."""


class Objective(NamedTuple):
    """What is to be fitted: ones and zeros by their log odds, or numbers by least squares."""

    outcomes: Floats
    weights: Floats
    periods: Ints
    logistic: bool

    def means(self, totals: Floats) -> Floats:
        """Return the expected outcomes of rows with these totals."""
        return expit(totals) if self.logistic else totals

    def curvatures(self, means: Floats) -> Floats:
        """Return each row's second derivative of the loss."""
        return self.weights * means * (1 - means) if self.logistic else self.weights

    def gradients(self, means: Floats) -> Floats:
        """Return each row's first derivative of the log likelihood."""
        return self.weights * (self.outcomes - means)

    def loss(self, totals: Floats) -> float:
        """Return minus the log likelihood, up to a constant."""
        bent = np.logaddexp(0, totals) if self.logistic else totals**2 / 2
        return float(self.weights @ (bent - self.outcomes * totals))

    def first_bases(self) -> Floats:
        """Return the common base, and what each period adds to it."""
        mean = np.average(self.outcomes, weights=self.weights)
        base = np.log(mean / (1 - mean)) if self.logistic else mean
        return np.append(base, np.zeros(self.periods.max() + 1))


class PooledRows:
    """Rows pooled by their period and their code in each of `columns`. Pools are far fewer."""

    def __init__(self, objective: Objective, columns: Iterable[Ints]) -> None:
        keys, size = objective.periods, int(objective.periods.max()) + 1
        for codes in columns:
            count = int(codes.max()) + 1
            if size * count >= 2**62:
                keys, size = pd.factorize(keys)[0], len(keys)
            keys, size = keys * count + codes, size * count
        self.of_row, distinct = pd.factorize(keys)
        self.rows = np.empty(len(distinct), np.int64)  # One row of each pool.
        self.rows[self.of_row] = np.arange(len(keys))
        weights = np.bincount(self.of_row, objective.weights).astype(float)
        means = np.bincount(self.of_row, objective.weights * objective.outcomes) / weights
        self.objective = Objective(means, weights, objective.periods[self.rows], objective.logistic)

    def fit(
        self,
        lines: Sequence[Floats | Flags],
        ridges: Floats,
        start: Floats,
        prior: Floats | float = 0.0,
        offset: Floats | float = 0.0,
        tolerance: float = 1e-6,
    ) -> tuple[Floats, Floats]:
        """Return the bases followed by the points, as in `start`, and each row's total.

        `lines` has what each pool earns of each line. The ridges pull towards `prior`.
        """
        objective, periods = self.objective, self.objective.periods
        n_periods = int(periods.max()) + 1
        bases = [np.ones(len(periods)), *(periods == period for period in range(n_periods))]
        design = np.array([*bases, *lines], float)
        ridges = np.concatenate([[_FREE], np.full(n_periods, c.RIDGE), ridges])
        centre = np.append(np.zeros(len(bases)), np.broadcast_to(prior, len(lines)))

        def penalised(points: Floats) -> float:
            penalty = float(ridges @ (points - centre) ** 2) / 2
            return objective.loss(points @ design + offset) + penalty

        # Newton's method, halving any large step that would not lower the loss.
        points, hessian = start, None
        for _ in range(_MOST_STEPS):
            means = objective.means(points @ design + offset)
            gradient = design @ objective.gradients(means) - ridges * (points - centre)
            if hessian is None:
                scaled = design * np.sqrt(objective.curvatures(means))
                hessian = scaled @ scaled.T + np.diag(ridges)
            step = np.linalg.solve(hessian, gradient)
            converged = gradient @ step < tolerance
            if not converged and objective.logistic and abs(step).max() > _SMALL_STEP:
                hessian, before = None, penalised(points)
                while penalised(points + step) > before and abs(step).max() > 1e-9:
                    step /= 2
            points = points + step
            if converged:
                break
        return points, (points @ design + offset)[self.of_row]


def recent_base(bases: Floats) -> float:
    """Return one base for the card, which leans to those of the latest periods."""
    ranks = np.arange(1.0, len(bases))
    return float(bases[0] + np.average(bases[1:], weights=ranks**c.RECENCY))


class Units(NamedTuple):
    """A card's points are `factor` times those of the fit, and its base has `shift` more."""

    combination: ScaledPoints | Total
    factor: float
    shift: float
    decimals: int
    for_lines: Objective  # What the search fits,
    for_points: Objective  # and what the final points do.
    reach: float  # The most that one row can add to a gradient.

    def rounded(self, points: Floats) -> Floats:
        """Turn fitted points into printed ones."""
        return np.round(points * self.factor, self.decimals) + 0.0

    def written(self, points: float) -> float:
        """Round a number of points as it is printed."""
        points = round(float(points), self.decimals)
        return int(points) if self.decimals <= 0 and abs(points) < 2**53 else points + 0.0


def units_of(rows: TrainingRows, scale: c.ScoreScale) -> Units:
    """Choose the units for these rows. `scale` plays a part only for classes."""
    heavy = 1.0 if rows.counted else float(np.quantile(rows.weights, 0.99))
    if rows.classes:
        points = ScaledPoints(1 - rows.positive, *scale)
        objective = Objective(rows.outcomes, rows.weights, rows.periods, logistic=True)
        shift = points.even + rows.tilt * points.per_logit
        return Units(points, -points.per_logit, shift, 0, objective, objective, heavy)
    low, high = _bulk(rows)
    size = max(abs(low), abs(high)) or 1.0  # Or squares might overflow.
    usual = rows.outcomes.clip(low, high) / size
    centre = float(usual @ rows.shares)
    deviation = math.sqrt((usual - centre) ** 2 @ rows.shares) if low < high else 1.0
    margin = _ABSURD * (high - low)
    whole = rows.outcomes.clip(low - margin, high + margin) / size
    for_lines = Objective((usual - centre) / deviation, rows.weights, rows.periods, logistic=False)
    for_points = for_lines._replace(outcomes=(whole - centre) / deviation)
    total = Total(float(f"{deviation * size:.6g}"), 0.0 if rows.outcomes.min() >= 0 else None)
    reach = heavy * max(float(abs(for_lines.outcomes).max()), 1.0)
    factor, shift = deviation * size, centre * size
    return Units(total, factor, shift, decimals_of(total), for_lines, for_points, reach)


def _bulk(rows: TrainingRows) -> tuple[float, float]:
    """Return the range of the targets without their tails."""
    for tail in _TAILS:
        ends: Floats = np.quantile(
            rows.outcomes, [tail, 1 - tail], weights=rows.shares, method="inverted_cdf"
        )
        if ends[0] < ends[1]:
            break
    return float(ends[0]), float(ends[1])
