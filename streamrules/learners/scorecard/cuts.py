"""Binning the recent rows, so that a search can work on histograms."""

import numpy as np

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.kernels.numeric import count_below, cut_at, cut_between, fill, roundest
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import BinnedRows, Binning

_USABLE_SPANS = (1e-290, 1e290)
"""A slope's scale and unit must both be ordinary numbers."""


def refresh(binned: BinnedRows) -> bool:
    """Bin the rows since the last search, or all if new cuts are due. Return whether they were."""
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


def place_cuts(bins: Binning, columns: Floats, *, with_tails: bool) -> None:
    """Choose every feature's cuts and slope, from its values in `columns`."""
    columns = columns.copy()
    for column in np.flatnonzero(bins.features["categorical"] == 0).tolist():
        columns[column].sort()  # NumPy's vectorised sort is many times faster than a compiled one.
    direct[cut_numbers](bins, columns, with_tails)
    for column in np.flatnonzero(bins.features["categorical"]).tolist():
        _cut_categories(bins, column, columns[column])


def is_named(codes: Floats) -> Flags:
    """Tell which cells hold a category that a rule could name."""
    return (codes < POOLED) | (codes > POOLED)


def _cut_categories(bins: Binning, column: int, codes: Floats) -> None:
    """Give each of the commonest categories a bin."""
    known, counts = np.unique(codes[is_named(codes)], return_counts=True)
    commonest = known[np.argsort(-counts, kind="stable")[: c.CUTS]]
    bins.cuts[column] = np.inf
    bins.cuts[column, : len(commonest)] = np.sort(commonest)
    bins.features["bins"][column] = len(commonest)


@inlined
def _count_if_new(cuts: Floats, count: int) -> int:
    """Keep the cut that has just been written, unless it was rounded to the one before."""
    if count and cuts[count] <= cuts[count - 1]:
        cuts[count] = np.inf
        return count
    return count + 1


@inlined
def _quantile_cuts(ordered: Floats, cuts: Floats) -> int:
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
            count = _count_if_new(cuts, count)
    return count


@inlined
def _rounded(value: float, slack: float, whole: bool) -> float:
    """Return a round number within `slack` of a value."""
    near = roundest(value - slack, value + slack)
    return float(np.rint(near)) if whole else near


@inlined
def _shape_slope(bins: Binning, column: int, ordered: Floats) -> None:
    """Give a feature the round ends, centre and scale of a slope over its sorted values."""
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
    feature["low"], feature["high"] = _rounded(low, slack, whole), _rounded(high, slack, whole)
    feature["centre"] = _rounded(low + rise / len(ordered), slack, whole)
    feature["centre"] = min(max(feature["centre"], feature["low"]), feature["high"])
    if feature["high"] > feature["low"]:
        feature["scale"] = c.SLOPE_SPAN / (feature["high"] - feature["low"])


@inlined
def _cuts_with_tails(ordered: Floats, cuts: Floats) -> int:
    """Cut in the tails, and at quantiles in which no value counts for more than one bin."""
    n_rows, n_quantiles = len(ordered), len(cuts) - len(c.TAILS)
    bin_size, n_counted, run = max(n_rows / n_quantiles, 1.0), 0.0, 0
    for i in range(n_rows):
        run = run + 1 if i and ordered[i] == ordered[i - 1] else 1
        n_counted += run <= bin_size
    count = n_passed = start = 0
    below = 0.0
    for i in range(1, n_rows):
        if ordered[i] == ordered[i - 1]:
            continue
        below += min(i - start, bin_size)
        due = below * (n_quantiles + 1) >= (n_passed + 1) * n_counted
        n_passed = int(below * (n_quantiles + 1) / n_counted) if due else n_passed
        for tail in c.TAILS:
            due |= start < tail * n_rows <= i
        heavy_next = ordered[min(i + int(bin_size), n_rows - 1)] == ordered[i]
        if (due or heavy_next) and count < len(cuts):
            cuts[count] = cut_between(ordered[i - 1], ordered[i])
            count = _count_if_new(cuts, count)
        start = i
    return count


@kernel
def cut_numbers(bins: Binning, columns: Floats, with_tails: bool) -> None:
    """Choose the cuts of the numeric features. Their values are sorted, with any gaps last."""
    for column in range(len(columns)):
        feature, present = bins.features[column], columns.shape[1]
        while present > 0 and np.isnan(columns[column, present - 1]):
            present -= 1
        fill(bins.cuts[column], np.inf)
        feature["bins"], feature["scale"] = 0, 0.0
        if present > 0 and not feature["categorical"]:
            ordered, cuts = columns[column, :present], bins.cuts[column, : c.CUTS]
            feature["bins"] = _quantile_cuts(ordered, cuts)
            if with_tails and feature["bins"] > c.CUTS // 2:
                fill(bins.cuts[column], np.inf)
                feature["bins"] = _cuts_with_tails(ordered, cuts)
            _shape_slope(bins, column, ordered)


@kernel
def assign_bins(bins: Binning, rows: Floats, first: int, stop: int) -> None:
    """Write the bins of the rows numbered from `first` to `stop`, which are kept in a ring."""
    for row in range(first, stop):
        place = row % len(rows)
        for column in range(rows.shape[1]):
            value, cuts = rows[place, column], bins.cuts[column]
            code = count_below(cuts, value)
            if bins.features[column]["categorical"] and cuts[code] != value:
                code = c.OTHER_BIN
            bins.codes[place, column] = c.MISSING_BIN if np.isnan(value) else code
