"""Fitting the points of all lines together, beside a base for each period."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c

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
