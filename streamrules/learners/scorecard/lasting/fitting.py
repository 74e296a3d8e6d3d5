"""The loss of the lasting member on a set of rows, and what Newton's method needs of it."""

from typing import Any, NamedTuple

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints, enlarged
from streamrules.jit.compiling import direct
from streamrules.jit.vectors import padded
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import (
    IDENTITY,
    SLOPE,
    SOFTMAX,
    CardArrays,
    EncodedRows,
    Recent,
    Terms,
)
from streamrules.learners.scorecard.lasting import design
from streamrules.learners.scorecard.numeric import units


class Quadratic(NamedTuple):
    """The loss near some points, for each score: w·hessian·w / 2 - target·w, ridge included."""

    hessian: Floats  # [score, slot, slot]
    target: Floats  # [score, slot]
    leans: Floats  # [score, stretch of rows, slot]: the parts of the gradient, less their mean
    ridges: Floats


class Fit:
    """A copy of a card's terms and lasting points, with `spare` more slots, beside some rows."""

    def __init__(self, card: CardArrays, held: EncodedRows, spare: int) -> None:
        rows, labels, weights, targets, rates = held
        slots, n_rows = padded(len(card.terms.info) + spare), len(rows)
        terms = Terms(
            *(enlarged(a.copy(), (slots, *a.shape[1:])) for a in card.terms.fields().values())
        )
        logits, moments = (
            np.zeros((n_rows, a.shape[1])) for a in (card.recent.logits, card.recent.moments)
        )
        covered, self._numeric = (
            np.zeros((n_rows, slots), np.bool_),
            card.counters["link"][0] == IDENTITY,
        )
        if self._numeric:
            weights = weights * units.within_fence(card, targets)
        recent = Recent(rows, labels, weights, logits, moments, covered, targets, targets)
        self.card = card.replace(counters=card.counters.copy(), terms=terms, recent=recent)
        self.points = enlarged(
            card.filters.weights[-1].copy(), (card.filters.weights.shape[1], slots)
        )
        self.first = 1 + int(card.counters["cutoffs"][0])
        self.columns, self.design = rows.T.copy(), np.zeros((slots, padded(n_rows)))
        self._softmax = card.counters["link"][0] == SOFTMAX
        # A class that is sampled at a higher rate is that much commoner here than in the stream.
        logs = np.log(rates)
        self._offsets = logs - logs.mean() if self._softmax else logs[:2][-1:] - logs[0]
        self.take_terms(0, self.used)

    @property
    def used(self) -> int:
        return int(self.card.counters["used"][0])

    def take_terms(self, first: int, stop: int) -> None:
        """Bring into use the terms that have been written in these slots."""
        direct[design.write_terms](self.card.terms, first, stop, self.columns, self.design)
        self.card.counters["used"] = stop

    def score(self) -> None:
        total = np.empty(self.design.shape[1])
        direct[design.score_rows](self.card, self.design, self.points, self._offsets, total)

    def measure_error(self) -> None:
        """Score the rows. For a number, gains are then in units of the error that is left."""
        self.score()
        if self._numeric:
            counters, weight = self.card.counters[0], max(self.card.recent.weights.sum(), 1e-300)
            error = 2 * self.loss() * counters["leader_error"] / weight
            counters["leader_error"] = max(error, c.LEAST_ERROR)
            self.score()

    def ridges(self) -> Floats:
        info = self.card.terms.info[: self.used]
        ridges = np.where(
            (info["kind"] == SLOPE) | (info["grouped"] > 0), c.SLOPE_RIDGE, c.RULE_RIDGE
        )
        ridges[: self.first] = c.BASE_RIDGE
        return ridges

    def quadratic(self) -> Quadratic:
        """Approximate the loss around the points with which the rows were last scored."""
        used, n_scores = self.used, len(self.points)
        width = self.design.shape[1]
        stretch = padded(-(-width // c.STRETCHES))
        sums, leans = (np.zeros((n_scores, n, padded(used))) for n in (used, -(-width // stretch)))
        by_row = self.card.recent.moments[:, : 2 * n_scores].T
        moments = np.zeros((len(by_row), self.design.shape[1]))
        moments[:, : by_row.shape[1]] = by_row
        direct[design.sum_products](self.design, moments, sums, leans, np.empty(stretch))
        lower = np.tril(sums[:, :used, :used]) * (c.SOFTMAX_DAMPING if self._softmax else 1)
        hessian = lower + np.tril(lower, -1).transpose(0, 2, 1)
        target = leans[..., :used].sum(axis=1) + np.einsum(
            "sij,sj->si", hessian, self.points[:, :used]
        )
        return Quadratic(
            hessian + np.diag(self.ridges()),
            target,
            (leans - leans.mean(axis=1, keepdims=True))[..., :used],
            self.ridges(),
        )

    def losses(self, logits: Floats, rows: Any = slice(None)) -> Floats:
        """Return the weighted loss of some rows, which is minus their log likelihood.

        With cut-offs it is summed over them.
        """
        logits, labels = logits.T.copy(), self.card.recent.labels[rows]
        if self._numeric:
            errors = units.standardised(self.card, self.card.recent.targets[rows]) - logits[0]
            losses = errors**2 / (2 * self.card.counters["leader_error"][0])
        elif self._softmax:
            logits -= logits.max(axis=0)
            losses = np.log(np.exp(logits).sum(axis=0)) - logits[labels, np.arange(len(labels))]
        else:
            wrong = np.where(self._above(labels).T, -logits, logits)
            losses = (np.maximum(wrong, 0) + np.log1p(np.exp(-abs(wrong)))).sum(axis=0)
        weighted: Floats = losses * self.card.recent.weights[rows]
        return weighted

    def loss(self) -> float:
        """Return the loss of all rows, as they were last scored."""
        return float(self.losses(self.card.recent.logits).sum())

    def penalised_loss(self) -> float:
        return self.loss() + float((self.ridges() * self.points[:, : self.used] ** 2).sum()) / 2

    def move_cutoffs(self) -> None:
        """Take a Newton step for each cut-off alone, and keep them in order."""
        recent, cutoffs = self.card.recent, self.points[0, 1 : self.first]
        shares, weights = 0.5 + 0.5 * np.tanh(recent.logits / 2), recent.weights[:, None]
        excess = (weights * (shares - self._above(recent.labels))).sum(
            axis=0
        ) - c.BASE_RIDGE * cutoffs
        curvature = (weights * shares * (1 - shares)).sum(axis=0) + c.BASE_RIDGE
        cutoffs[:] = np.sort(cutoffs + (excess / curvature).clip(-c.CUTOFF_STEP, c.CUTOFF_STEP))

    def _above(self, labels: Ints) -> Flags:
        """Return whether each row's class is above each cut-off."""
        ranked = self.card.ranked
        grades = ranked.argsort()[labels] if len(ranked) else labels
        return grades[:, None] > np.arange(self.card.recent.logits.shape[1])
