"""Kernels on a design matrix, which has a line per term with its value on each row.

They run along those lines, a vector at a time, which is several times faster than row by row. BLAS
would do too, but its sums may depend on the number of threads, and a model must not.
"""

import numpy as np

from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.vectors import VECTOR_SIZE, load, store
from streamrules.kernels.numeric import fill
from streamrules.learners.scorecard.arrays import CUTOFF, SLOPE, CardArrays, Terms
from streamrules.learners.scorecard.online.filters import add_scaled
from streamrules.learners.scorecard.online.links import set_moments
from streamrules.learners.scorecard.online.terms import in_group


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
