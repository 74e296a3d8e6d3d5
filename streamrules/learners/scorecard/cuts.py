"""Binning the recent rows, so that a search can work on histograms."""

import numpy as np

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.kernels.numeric import count_below, cut_at, cut_between, fill, roundest
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import MISSING_BIN, OTHER_BIN, BinnedRows, Bins

_USABLE_SPANS = (1e-290, 1e290)
"""A slope's scale and unit must both be ordinary numbers."""


def refresh(binned: BinnedRows) -> bool:
    """Bin the rows that came since the last search, or all of them if new cuts are due.

    Return whether they were.
    """
    counters, rows, bins = binned.card.counters[0], binned.card.recent.rows, binned.bins
    seen = int(counters["rows"])
    first = max(int(counters["binned"]), seen - len(rows))
    due = bool(seen >= counters["next_cut"])
    if due:
        place_cuts(bins, rows[:seen].T, with_tails=False)
        counters["next_cut"] = seen + min(seen, len(rows))
        first = max(seen - len(rows), 0)
    direct[assign_bins](bins, rows, first, seen)
    counters["binned"] = seen
    return due


def place_cuts(bins: Bins, columns: Floats, *, with_tails: bool) -> None:
    columns = columns.copy()
    for column in np.flatnonzero(bins.features["categorical"] == 0).tolist():
        columns[column].sort()  # NumPy's vectorised sort is many times faster than a compiled one.
    direct[cut_numbers](bins, columns, with_tails)
    for column in np.flatnonzero(bins.features["categorical"]).tolist():
        _cut_categories(bins, column, columns[column])


def is_named(codes: Floats) -> Flags:
    """Tell which cells hold a category that a rule could name."""
    return (codes < POOLED) | (codes > POOLED)


def _cut_categories(bins: Bins, column: int, codes: Floats) -> None:
    known, counts = np.unique(codes[is_named(codes)], return_counts=True)
    commonest = known[np.argsort(-counts, kind="stable")[: c.CUTS]]
    bins.cuts[column] = np.inf
    bins.cuts[column, : len(commonest)] = np.sort(commonest)
    bins.features["bins"][column] = len(commonest)


@inlined
def _kept(cuts: Floats, count: int) -> int:
    """Keep the cut that has just been written, unless rounding has taken it to the one before."""
    if count and cuts[count] <= cuts[count - 1]:
        cuts[count] = np.inf
        return count
    return count + 1


@inlined
def _place_cuts(ordered: Floats, cuts: Floats) -> int:
    """Cut after each distinct value if there is room, else at quantiles. Return the count."""
    distinct = 1
    for i in range(1, len(ordered)):
        distinct += int(ordered[i] > ordered[i - 1])
    count = 0
    for i in range(len(ordered)):
        if i + 1 < len(ordered) and ordered[i + 1] == ordered[i]:
            continue
        due = distinct <= len(cuts) or (i + 1) * (len(cuts) + 1) >= (count + 1) * len(ordered)
        if due and count < len(cuts):
            # A cut after the largest value lets a larger one stand out before the next cuts.
            last = i + 1 == len(ordered)
            cuts[count] = cut_at(ordered[i]) if last else cut_between(ordered[i], ordered[i + 1])
            count = _kept(cuts, count)
    return count


@inlined
def _near(value: float, slack: float, whole: bool) -> float:
    near = roundest(value - slack, value + slack)
    return float(np.rint(near)) if whole else near


@inlined
def _shape_slope(bins: Bins, column: int, ordered: Floats) -> None:
    tail = int(c.SLOPE_TAIL * len(ordered))
    low, high = ordered[tail], ordered[len(ordered) - 1 - tail]
    if not _USABLE_SPANS[0] < high - low < _USABLE_SPANS[1]:
        return
    slack = c.SLOPE_ROUNDING * (high - low)
    rise, whole = 0.0, True
    for i in range(len(ordered)):
        rise += min(max(ordered[i], low), high) - low
        whole &= ordered[i] == np.floor(ordered[i])
    feature = bins.features[column]
    feature["low"], feature["high"] = _near(low, slack, whole), _near(high, slack, whole)
    feature["centre"] = _near(low + rise / len(ordered), slack, whole)
    feature["centre"] = min(max(feature["centre"], feature["low"]), feature["high"])
    if feature["high"] > feature["low"]:
        feature["scale"] = c.SLOPE_SPAN / (feature["high"] - feature["low"])


@inlined
def _spread_cuts(ordered: Floats, cuts: Floats) -> int:
    """Cut in the tails, and at quantiles in which no value counts for more than one bin."""
    n_rows, even = len(ordered), len(cuts) - len(c.TAILS)
    most, whole, run = max(n_rows / even, 1.0), 0.0, 0
    for i in range(n_rows):
        run = run + 1 if i and ordered[i] == ordered[i - 1] else 1
        whole += run <= most
    count = n_even = start = 0
    below = 0.0
    for i in range(1, n_rows):
        if ordered[i] == ordered[i - 1]:
            continue
        below += min(i - start, most)
        due = below * (even + 1) >= (n_even + 1) * whole
        n_even = int(below * (even + 1) / whole) if due else n_even
        for tail in c.TAILS:
            due |= start < tail * n_rows <= i
        heavy_next = ordered[min(i + int(most), n_rows - 1)] == ordered[i]
        if (due or heavy_next) and count < len(cuts):
            cuts[count] = cut_between(ordered[i - 1], ordered[i])
            count = _kept(cuts, count)
        start = i
    return count


@kernel
def cut_numbers(bins: Bins, columns: Floats, with_tails: bool) -> None:
    """`columns` has each feature's recent values. Numbers are sorted, with any gaps last."""
    for column in range(len(columns)):
        feature, present = bins.features[column], columns.shape[1]
        while present > 0 and np.isnan(columns[column, present - 1]):
            present -= 1
        fill(bins.cuts[column], np.inf)
        feature["bins"], feature["scale"] = 0, 0.0
        if present > 0 and not feature["categorical"]:
            feature["bins"] = _place_cuts(columns[column, :present], bins.cuts[column, : c.CUTS])
            if with_tails and feature["bins"] > c.CUTS // 2:
                fill(bins.cuts[column], np.inf)
                feature["bins"] = _spread_cuts(
                    columns[column, :present], bins.cuts[column, : c.CUTS]
                )
            _shape_slope(bins, column, columns[column, :present])


@kernel
def assign_bins(bins: Bins, rows: Floats, first: int, stop: int) -> None:
    for row in range(first, stop):
        place = row % len(rows)
        for column in range(rows.shape[1]):
            value, cuts = rows[place, column], bins.cuts[column]
            code = count_below(cuts, value)
            if bins.features[column]["categorical"] and cuts[code] != value:
                code = OTHER_BIN
            bins.codes[place, column] = MISSING_BIN if np.isnan(value) else code
