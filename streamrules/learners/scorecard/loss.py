"""Kernels on a design matrix, which has a line per term with its value on each row.

They run along those lines, a vector at a time, which is several times faster than row by row. BLAS
would do too, but its sums may depend on the number of threads, and a model must not.
"""

from typing import Any, NamedTuple

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.jit.vectors import VECTOR_SIZE, load, padded, store
from streamrules.kernels.numeric import fill
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import numeric
from streamrules.learners.scorecard.arrays import (
    CUTOFF,
    IDENTITY,
    SLOPE,
    SOFTMAX,
    CardArrays,
    EncodedRows,
    Recent,
    Terms,
)
from streamrules.learners.scorecard.filters import add_scaled
from streamrules.learners.scorecard.terms import in_group, set_moments


@inlined
def _apply_test(tests: Records, place: int, values: Floats, line: Floats) -> None:
    low, high = tests[place]["low"], tests[place]["high"]
    if np.isnan(low):
        for row in range(len(values)):
            line[row] *= np.isnan(values[row])
    else:
        for row in range(len(values)):
            line[row] *= (low < values[row]) & (values[row] <= high)


@kernel
def write_terms(terms: Terms, first: int, stop: int, columns: Floats, design: Floats) -> None:
    """Write the lines of these slots, from each feature's values. A cut-off's line stays 0."""
    for slot in range(first, stop):
        term, line = terms.info[slot], design[slot, : columns.shape[1]]
        if term["kind"] == SLOPE:
            ends, centre, scale = terms.tests[slot, 0], term["centre"], term["scale"]
            values, low, high = columns[ends["column"]], ends["low"], ends["high"]
            for row in range(len(values)):
                value = centre if np.isnan(values[row]) else min(max(values[row], low), high)
                line[row] = (value - centre) * scale
        else:
            fill(line, 0.0 if term["kind"] == CUTOFF else 1.0)
        for place in range(int(term["kind"] == SLOPE), term["size"]):
            _apply_test(terms.tests[slot], place, columns[terms.tests[slot, place]["column"]], line)
        for row in range(len(line) if term["grouped"] else 0):
            line[row] *= in_group(terms, slot, columns[term["group_column"], row])


@kernel
def score_rows(
    card: CardArrays, design: Floats, weights: Floats, offsets: Floats, total: Floats
) -> None:
    """Work out the logits, residuals and curvatures of the card's rows under these points."""
    logits, cutoffs = card.recent.logits, card.counters[0]["cutoffs"]
    for score in range(len(weights)):
        fill(total, offsets[score])
        for slot in range(card.counters[0]["used"]):
            if weights[score, slot] != 0:
                add_scaled(total, weights[score, slot], design[slot], len(total))
        for row in range(len(logits)):
            logits[row, score] = total[row]
            for cutoff in range(cutoffs):
                logits[row, cutoff] = total[row] - weights[0, cutoff + 1]
    for row in range(len(logits)):
        set_moments(card, row)


@inlined
def _add_products(line: Floats, design: Floats, first: int, start: int, sums: Floats) -> None:
    """Add the products of a stretch with that of four lines, to four sums."""
    one, two = design[first, start:], design[first + 1, start:]
    three, four = design[first + 2, start:], design[first + 3, start:]
    a = b = c = d = load(line, 0) * 0.0
    for group in range(len(line) // VECTOR_SIZE):
        at = group * VECTOR_SIZE
        own = load(line, at)
        a, b = a + own * load(one, at), b + own * load(two, at)
        c, d = c + own * load(three, at), d + own * load(four, at)
    sums[first] += (a[0] + a[1]) + (a[2] + a[3])
    sums[first + 1] += (b[0] + b[1]) + (b[2] + b[3])
    sums[first + 2] += (c[0] + c[1]) + (c[2] + c[3])
    sums[first + 3] += (d[0] + d[1]) + (d[2] + d[3])


@kernel
def sum_products(
    design: Floats, moments: Floats, sums: Floats, leans: Floats, scratch: Floats
) -> None:
    """Sum over the rows, from each score's residuals and curvatures in `moments`.

    `sums[score, i, j]` gets the curvature times terms i and j, for j up to i at least.
    `leans[score, stretch, i]` gets the residual times term i, for stretches as long as `scratch`.
    """
    n_terms = sums.shape[1]
    for stretch in range(leans.shape[1]):
        start = stretch * len(scratch)
        line = scratch[: min(len(scratch), design.shape[1] - start)]
        for score in range(len(sums)):
            for i in range(n_terms + 1):
                by_row = moments[2 * score + int(i < n_terms), start:]
                own = design[i if i < n_terms else 0, start:]
                for group in range(len(line) // VECTOR_SIZE):
                    at = group * VECTOR_SIZE
                    store(line, at, load(by_row, at) * load(own, at))
                out = sums[score, i] if i < n_terms else leans[score, stretch]
                for four in range(min(i, n_terms - 1) // 4 + 1):
                    _add_products(line, design, 4 * four, start, out)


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
            weights = weights * numeric.within_fence(card, targets)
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
        direct[write_terms](self.card.terms, first, stop, self.columns, self.design)
        self.card.counters["used"] = stop

    def score(self) -> None:
        total = np.empty(self.design.shape[1])
        direct[score_rows](self.card, self.design, self.points, self._offsets, total)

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
        direct[sum_products](self.design, moments, sums, leans, np.empty(stretch))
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
            errors = numeric.standardised(self.card, self.card.recent.targets[rows]) - logits[0]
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
