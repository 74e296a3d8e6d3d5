"""Proposing terms, from histograms of the residuals and curvatures of a card's rows."""

import numpy as np

from streamrules.jit.arrays import Ints, Records
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.vectors import VECTOR_SIZE, load, store
from streamrules.kernels.numeric import fill
from streamrules.learners.scorecard.arrays import (
    BASE,
    IDENTITY,
    MISSING_BIN,
    RULE,
    SLOPE,
    BinnedRows,
    Bins,
)
from streamrules.learners.scorecard.online.links import held_rows
from streamrules.learners.scorecard.online.terms import term_value
from streamrules.learners.scorecard.scratch import Workspace
from streamrules.learners.scorecard.search.shapes import try_feature, try_inner_slopes
from streamrules.learners.scorecard.search.splits import best_split

CANDIDATE = np.dtype(
    [
        *((name, "f8") for name in ("gain", "low", "high")),
        *((name, "i8") for name in ("kind", "parent", "column", "sign")),
    ]
)
"""A parent term with one more test, or a slope."""


@inlined
def _varying_columns(bins: Bins, n_rows: int, columns: Ints) -> int:
    """List the features that vary in `columns`, and return how many there are."""
    count = 0
    for i in range(len(columns)):
        column, row = bins.by_name[i], 1
        while row < n_rows and bins.codes[row, column] == bins.codes[0, column]:
            row += 1
        columns[count] = column
        count += int(row < n_rows)
    return count


@inlined
def _clear_histogram(work: Workspace, n_columns: int) -> None:
    """`work.whole` must be clear. A `fill` for each bin would be a call to the C library."""
    zeros = load(work.whole, 0)
    for position in range(n_columns):
        for group in range(len(work.whole) // VECTOR_SIZE):
            for code in range(MISSING_BIN + 1):
                store(work.histogram[position, code], group * VECTOR_SIZE, zeros)


@inlined
def _fill_histogram(binned: BinnedRows, parent: int, work: Workspace, n_columns: int) -> None:
    recent, width = binned.card.recent, len(work.whole)
    n_rows = 0
    for row in range(held_rows(binned.card)):
        work.rows[n_rows] = row
        n_rows += int(recent.covered[row, parent])
    fill(work.whole, 0.0)
    _clear_histogram(work, n_columns)
    for i in range(n_rows):
        moments, codes = recent.moments[work.rows[i]], binned.bins.codes[work.rows[i]]
        if binned.card.terms.info[parent]["kind"] == SLOPE:  # Then there is only one score.
            value = term_value(binned.card.terms, parent, recent.rows[work.rows[i]])
            fill(work.other, 0.0)
            work.other[0], work.other[1] = moments[0] * value, moments[1] * value * value
            moments = work.other
        for group in range(width // VECTOR_SIZE):
            start = group * VECTOR_SIZE
            own = load(moments, start)
            store(work.whole, start, load(work.whole, start) + own)
            for position in range(n_columns):
                sums = work.histogram[position, codes[work.columns[position]]]
                store(sums, start, load(sums, start) + own)


@inlined
def _length(binned: BinnedRows, slot: int) -> int:
    """Count a rule's conditions as a reader would: a band has two, and a slope is one."""
    terms, length = binned.card.terms, 0
    for place in range(terms.info[slot]["size"]):
        test = terms.tests[slot, place]
        is_band = test["low"] > -np.inf and test["high"] < np.inf
        is_band &= place > 0 or terms.info[slot]["kind"] != SLOPE
        length += 1 + int(is_band and not binned.bins.features[test["column"]]["categorical"])
    return length


@kernel
def propose(binned: BinnedRows, out: Records, shapes: Records) -> None:
    """Write each parent's best candidate in its slot of `out`, and the best slope in the last.

    `shapes` is empty, or has a line for each feature, for its best candidate of each shape.
    """
    card, work = binned.card, binned.work
    n_columns = _varying_columns(binned.bins, held_rows(card), work.columns)
    numeric = card.counters[0]["link"] == IDENTITY
    for parent in range(card.counters[0]["used"]):
        term = card.terms.info[parent]
        may_grow = term["kind"] == RULE or (numeric and term["kind"] == SLOPE)
        has_room = may_grow and _length(binned, parent) < card.terms.tests.shape[1]
        if term["kind"] == BASE or has_room:
            _fill_histogram(binned, parent, work, n_columns)
            best_split(binned, parent, 0, n_columns, out[parent:])
        if has_room and numeric and term["kind"] == RULE:
            try_inner_slopes(binned, parent, n_columns, out[parent:])
        for position in range(n_columns if term["kind"] == BASE else 0):
            try_feature(binned, position, out[len(out) - 1 :], shapes)
