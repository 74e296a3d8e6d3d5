"""The loss of the lasting member on a set of rows, and what Newton's method needs of it.

The design matrix has a line per term, with its value on each row. The kernels run along those
lines, a vector at a time, which is several times faster than row by row. BLAS would do too, but
its sums may depend on the number of threads, and a model must not.
"""

import math
from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.jit.vectors import VECTOR_SIZE, load, padded, store
from streamrules.kernels.numeric import fill
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import numeric
from streamrules.learners.scorecard.arrays import CardArrays, EncodedRows, Recent, TermSlots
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
def write_terms(terms: TermSlots, first: int, stop: int, columns: Floats, design: Floats) -> None:
    """Write the lines of these slots, from each feature's values. A cut-off's line stays 0."""
    for slot in range(first, stop):
        term, line = terms.info[slot], design[slot, : columns.shape[1]]
        if term["kind"] == c.SLOPE:
            ends, centre, scale = terms.tests[slot, 0], term["centre"], term["scale"]
            values, low, high = columns[ends["column"]], ends["low"], ends["high"]
            for row in range(len(values)):
                value = centre if np.isnan(values[row]) else min(max(values[row], low), high)
                line[row] = (value - centre) * scale
        else:
            fill(line, 0.0 if term["kind"] == c.CUTOFF else 1.0)
        for place in range(int(term["kind"] == c.SLOPE), term["size"]):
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
    s0 = s1 = s2 = s3 = load(line, 0) * 0.0
    for vector in range(len(line) // VECTOR_SIZE):
        at = vector * VECTOR_SIZE
        factors = load(line, at)
        s0, s1 = s0 + factors * load(one, at), s1 + factors * load(two, at)
        s2, s3 = s2 + factors * load(three, at), s3 + factors * load(four, at)
    sums[first] += (s0[0] + s0[1]) + (s0[2] + s0[3])
    sums[first + 1] += (s1[0] + s1[1]) + (s1[2] + s1[3])
    sums[first + 2] += (s2[0] + s2[1]) + (s2[2] + s2[3])
    sums[first + 3] += (s3[0] + s3[1]) + (s3[2] + s3[3])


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
                term_values = design[i if i < n_terms else 0, start:]
                for vector in range(len(line) // VECTOR_SIZE):
                    at = vector * VECTOR_SIZE
                    store(line, at, load(by_row, at) * load(term_values, at))
                out = sums[score, i] if i < n_terms else leans[score, stretch]
                for four in range(min(i, n_terms - 1) // 4 + 1):
                    _add_products(line, design, 4 * four, start, out)


class Quadratic(NamedTuple):
    """The loss near some points, for each score: w·hessian·w / 2 - target·w, ridge included."""

    hessian: Floats  # [score, slot, slot]
    target: Floats  # [score, slot]
    leans: Floats  # [score, stretch of rows, slot]: the parts of the gradient, less their mean
    ridges: Floats


class LastingFit:
    """A working copy of a card's terms and lasting points, with `spare` more slots, on some rows.

    Its `card` has those rows as its `recent` ones, so the kernels of the search work on it too.
    """

    def __init__(self, card: CardArrays, held: EncodedRows, spare: int) -> None:
        rows, labels, weights, targets, rates = held
        n_slots, n_rows = padded(len(card.terms.info) + spare), len(rows)
        info = enlarged(card.terms.info.copy(), (n_slots,))
        tests = enlarged(card.terms.tests.copy(), (n_slots, card.terms.tests.shape[1]))
        if card.is_numeric:
            weights = weights * numeric.within_fence(card, targets)
        logits = np.zeros((n_rows, card.recent.logits.shape[1]))
        moments = np.zeros((n_rows, card.recent.moments.shape[1]))
        covered = np.zeros((n_rows, n_slots), np.bool_)
        recent = Recent(rows, labels, weights, logits, moments, covered, targets, targets)
        terms = TermSlots(info, tests)
        self.card = card.replace(counters=card.counters.copy(), terms=terms, recent=recent)

        points = card.filters.weights[-1]
        self.points = enlarged(points.copy(), (len(points), n_slots))
        self.columns = rows.T.copy()
        self.design = np.zeros((n_slots, padded(n_rows)))
        self._softmax = card.counters["link"][0] == c.SOFTMAX
        # A class that is sampled at a higher rate is that much commoner here than in the stream.
        logs = np.log(rates)
        self._offsets = logs - logs.mean() if self._softmax else logs[:2][-1:] - logs[0]
        self.take_terms(0, card.n_used)

    def take_terms(self, first: int, stop: int) -> None:
        """Bring into use the terms that have been written in these slots."""
        direct[write_terms](self.card.terms, first, stop, self.columns, self.design)
        self.card.counters["used"] = stop

    def score(self) -> None:
        """Work out the rows' logits, residuals and curvatures under `points`."""
        total = np.empty(self.design.shape[1])
        direct[score_rows](self.card, self.design, self.points, self._offsets, total)

    def measure_error(self) -> None:
        """Score the rows. For a number, gains are then in units of the error that is left."""
        self.score()
        if self.card.is_numeric:
            counters, weight = self.card.counters[0], max(self.card.recent.weights.sum(), 1e-300)
            error = 2 * self.loss() * counters["leader_error"] / weight
            counters["leader_error"] = max(error, c.LEAST_ERROR)
            self.score()

    def ridges(self) -> Floats:
        """Return the penalty on the squared points of each slot in use."""
        info = self.card.terms.info[: self.card.n_used]
        is_light = (info["kind"] == c.SLOPE) | (info["grouped"] > 0)
        ridges = np.where(is_light, c.SLOPE_RIDGE, c.RULE_RIDGE)
        ridges[: self.card.first_term] = c.BASE_RIDGE
        return ridges

    def quadratic(self) -> Quadratic:
        """Approximate the loss around the points with which the rows were last scored."""
        used, n_scores, width = self.card.n_used, len(self.points), self.design.shape[1]
        stretch = padded(math.ceil(width / c.STRETCHES))
        sums = np.zeros((n_scores, used, padded(used)))
        leans = np.zeros((n_scores, math.ceil(width / stretch), padded(used)))
        moments = np.zeros((2 * n_scores, width))
        moments[:, : self.columns.shape[1]] = self.card.recent.moments[:, : 2 * n_scores].T
        direct[sum_products](self.design, moments, sums, leans, np.empty(stretch))

        lower = np.tril(sums[:, :used, :used]) * (c.SOFTMAX_DAMPING if self._softmax else 1)
        hessian = lower + np.tril(lower, -1).transpose(0, 2, 1)
        gradient = leans[..., :used].sum(axis=1)
        target = gradient + np.einsum("sij,sj->si", hessian, self.points[:, :used])
        centred, ridges = leans - leans.mean(axis=1, keepdims=True), self.ridges()
        return Quadratic(hessian + np.diag(ridges), target, centred[..., :used], ridges)

    def losses(self, logits: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return minus the weighted log likelihood of some rows, summed over any cut-offs."""
        logits, labels = logits.T.copy(), self.card.recent.labels[rows]
        if self.card.is_numeric:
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
        """Return that loss with the ridges' penalty."""
        squares = self.points[:, : self.card.n_used] ** 2
        return self.loss() + float((self.ridges() * squares).sum()) / 2

    def move_cutoffs(self) -> None:
        """Take a Newton step for each cut-off alone, and keep them in order."""
        recent, cutoffs = self.card.recent, self.points[0, 1 : self.card.first_term]
        shares, weights = 0.5 + 0.5 * np.tanh(recent.logits / 2), recent.weights[:, None]
        errors = weights * (shares - self._above(recent.labels))
        excess = errors.sum(axis=0) - c.BASE_RIDGE * cutoffs
        curvature = (weights * shares * (1 - shares)).sum(axis=0) + c.BASE_RIDGE
        cutoffs[:] = np.sort(cutoffs + (excess / curvature).clip(-c.CUTOFF_STEP, c.CUTOFF_STEP))

    def _above(self, labels: Ints) -> Flags:
        """Return whether each row's class is above each cut-off."""
        ranked = self.card.ranked
        grades = ranked.argsort()[labels] if len(ranked) else labels
        return grades[:, None] > np.arange(self.card.recent.logits.shape[1])
