"""Binning a card's rows, and proposing terms from histograms of their residuals and curvatures.

A candidate is a parent term with one more test, or a slope. Its gain is that of gradient boosting.
Each `_try` function replaces the first record of `best` with any candidate that beats it.
"""

import numpy as np

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Flags, Floats, Ints, Records
from streamrules.jit.compiling import direct, inlined, kernel, subroutine
from streamrules.jit.vectors import VECTOR_SIZE, load, store
from streamrules.kernels import numeric
from streamrules.kernels.numeric import copy, cut_at, cut_between, fill
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import BinnedRows, Binning, Workspace, record
from streamrules.learners.scorecard.filters import add_scaled, held_rows, term_value

CANDIDATE = record(("f8", "gain low high"), ("i8", "kind parent column sign"))
SPLIT, WHOLE_SLOPE, HINGE, BAND = 0, 1, 2, 4
SHAPES = 5
"""The kinds of candidate on one feature. Hinges take two places, and bands may be left out."""
_USABLE_SPANS = (1e-290, 1e290)  # A slope's scale and unit must both be ordinary numbers.


def refresh_bins(binned: BinnedRows) -> bool:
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
    near = numeric.roundest(value - slack, value + slack)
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
            code = numeric.count_below(cuts, value)
            if bins.features[column]["categorical"] and cuts[code] != value:
                code = c.OTHER_BIN
            bins.codes[place, column] = c.MISSING_BIN if np.isnan(value) else code


@inlined
def _split_gain(side: Floats, whole: Floats, n_scores: int) -> float:
    """Return the gain of separate points for some rows, before the parent's is taken off."""
    gain = 0.0
    for score in range(n_scores):
        g, h = side[2 * score], side[2 * score + 1] + c.RIDGE
        rest_g, rest_h = whole[2 * score] - g, whole[2 * score + 1] - side[2 * score + 1] + c.RIDGE
        gain += (g * g * rest_h + rest_g * rest_g * h) / (h * rest_h)
    return gain


@inlined
def _curvature_sum(moments: Floats) -> float:
    result = 0.0
    for score in range(len(moments) // 2):
        result += moments[2 * score + 1]
    return result


@inlined
def _obeys(sign: int, parent_sign: int, side: Floats, whole: Floats) -> bool:
    """Tell whether the rows of one side call for points of the sign that their rule must have."""
    if sign == 0:
        return True
    lead = side[0] / (side[1] + c.RIDGE) - (whole[0] - side[0]) / (whole[1] - side[1] + c.RIDGE)
    return bool(sign * parent_sign >= 0 and sign * lead > 0)


@inlined
def _offer(best: Records, gain: float, column: int, low: float, high: float, sign: int) -> None:
    candidate = best[0]
    candidate["gain"], candidate["column"], candidate["sign"] = gain, column, sign
    candidate["low"], candidate["high"] = low, high


@inlined
def _try_values(
    binned: BinnedRows, position: int, work: Workspace, sign: int, best: Records
) -> None:
    """Try "is missing", and equality with each category."""
    column, n_scores = work.columns[position], binned.card.filters.weights.shape[1]
    feature = binned.bins.features[column]
    n_values = feature["bins"] if feature["categorical"] else 0
    for i in range(n_values + 1):
        side = work.histogram[position, i if i < n_values else c.MISSING_BIN]
        gain = _split_gain(side, work.whole, n_scores)
        if gain > best[0]["gain"] and _obeys(sign, sign, side, work.whole):
            code = binned.bins.cuts[column, i] if i < n_values else np.nan
            _offer(best, gain, column, code - 0.5, code, sign)


@inlined
def _try_cuts(binned: BinnedRows, position: int, work: Workspace, sign: int, best: Records) -> None:
    column, n_scores = work.columns[position], binned.card.filters.weights.shape[1]
    feature, histogram = binned.bins.features[column], work.histogram[position]
    lower, upper, whole = work.side, work.other, work.whole
    direction = feature["direction"]
    lower_sign, upper_sign = (-direction, direction) if direction else (sign, sign)
    has_gaps = _curvature_sum(histogram[c.MISSING_BIN]) > 0
    fill(lower, 0.0)
    for cut in range(feature["bins"]):
        add_scaled(lower, 1.0, histogram[cut], len(whole))
        lower_gain = _split_gain(lower, whole, n_scores)
        if lower_gain <= best[0]["gain"] and not has_gaps:
            continue
        copy(whole, upper)
        add_scaled(upper, -1.0, lower, len(whole))
        add_scaled(upper, -1.0, histogram[c.MISSING_BIN], len(whole))
        upper_gain = _split_gain(upper, whole, n_scores) if has_gaps else lower_gain
        lower_gain *= _obeys(lower_sign, sign, lower, whole)
        upper_gain *= _obeys(upper_sign, sign, upper, whole)
        # Without missing values the two sides say the same, and the smaller makes the better rule.
        smaller = _curvature_sum(lower) <= _curvature_sum(upper)
        threshold = binned.bins.cuts[column, cut]
        if lower_gain > upper_gain or (lower_gain == upper_gain and smaller):
            if lower_gain > best[0]["gain"]:
                _offer(best, lower_gain, column, -np.inf, threshold, lower_sign)
        elif upper_gain > best[0]["gain"]:
            _offer(best, upper_gain, column, threshold, np.inf, upper_sign)


@inlined
def _unsplit_gain(binned: BinnedRows) -> float:
    """Return the gain of one set of points for all the parent's rows."""
    gain, whole = 0.0, binned.work.whole
    for score in range(binned.card.filters.weights.shape[1]):
        gain += whole[2 * score] ** 2 / (whole[2 * score + 1] + c.RIDGE)
    return gain


@subroutine
def _try_splits(binned: BinnedRows, parent: int, first: int, stop: int, best: Records) -> None:
    """Try one more condition for a parent, on the features at these positions."""
    work, unsplit = binned.work, _unsplit_gain(binned)
    term = binned.card.terms.info[parent]
    sign, sloping = term["sign"], term["kind"] == c.SLOPE
    best[0]["kind"], best[0]["parent"], best[0]["gain"] = c.RULE, parent, unsplit
    for position in range(first, stop):
        column = work.columns[position]
        same_feature = column == binned.card.terms.tests[parent, 0]["column"]
        if sloping and (same_feature or binned.bins.features[column]["direction"]):
            continue  # A slope has both signs, so no condition on it could be monotone.
        if term["grouped"] and column == term["group_column"]:
            continue
        _try_values(binned, position, work, sign, best)
        if not binned.bins.features[column]["categorical"]:
            _try_cuts(binned, position, work, sign, best)
    best[0]["gain"] -= unsplit


@inlined
def _has_slope(binned: BinnedRows, column: int) -> bool:
    """Tell whether a feature has a current slope, or a lasting one with much the same range."""
    terms, feature = binned.card.terms, binned.bins.features[column]
    for slot in range(binned.card.counters[0]["used"]):
        term, ends = terms.info[slot], terms.tests[slot, 0]
        if term["kind"] == c.SLOPE and term["size"] == 1 and ends["column"] == column:
            shared = min(ends["high"], feature["high"]) - max(ends["low"], feature["low"])
            both = max(ends["high"], feature["high"]) - min(ends["low"], feature["low"])
            if not term["lasting"] or shared > c.SLOPE_OVERLAP * both:
                return True
    return False


@inlined
def _bin_middle(bins: Binning, column: int, code: int) -> float:
    feature, cuts = bins.features[column], bins.cuts[column]
    low = max(cuts[code - 1], feature["low"]) if code > 0 else feature["low"]
    high = min(cuts[code], feature["high"]) if code < c.OTHER_BIN else feature["high"]
    return float(low / 2 + high / 2)


@subroutine
def _slope_gain(binned: BinnedRows, position: int, low: float, high: float) -> float:
    """Estimate from the base's histogram the gain of a slope between these ends."""
    work = binned.work
    column, first, second = work.columns[position], work.side, work.other
    feature = binned.bins.features[column]
    centre = min(max(feature["centre"], low), high)
    fill(first, 0.0)
    fill(second, 0.0)
    for code in range(feature["bins"] + 1):
        middle = min(max(_bin_middle(binned.bins, column, code), low), high)
        value = (middle - centre) * (c.SLOPE_SPAN / (high - low))
        add_scaled(first, value, work.histogram[position, code], len(first))
        add_scaled(second, value * value, work.histogram[position, code], len(first))
    gain = lean = 0.0
    for score in range(binned.card.filters.weights.shape[1]):
        g, h = 2 * score, 2 * score + 1
        mean = first[h] / max(work.whole[h], 1e-300)
        lean = first[g] - mean * work.whole[g]
        gain += lean * lean / (second[h] - mean * first[h] + c.RIDGE)
    return gain if lean * feature["direction"] >= 0 else 0.0


@inlined
def _try_slope(binned: BinnedRows, position: int, low: float, high: float, best: Records) -> None:
    column = binned.work.columns[position]
    gain = _slope_gain(binned, position, low, high)
    if gain > best[0]["gain"]:
        best[0]["kind"] = c.SLOPE
        _offer(best, gain, column, low, high, binned.bins.features[column]["direction"])


@inlined
def _try_hinges(binned: BinnedRows, position: int, best: Records) -> None:
    """Try slopes that end at an inner octile, in `best[0]`, and that start at one, in `best[1]`."""
    column = binned.work.columns[position]
    feature = binned.bins.features[column]
    low, high = feature["low"], feature["high"]
    least = c.SHORTEST_HINGE * (high - low)
    for octile in range(1, 8):
        knot = numeric.as_written(binned.bins.cuts[column, octile * feature["bins"] // 8])
        if low + least < knot < high - least:
            _try_slope(binned, position, low, knot, best)
            _try_slope(binned, position, knot, high, best[1:])


@inlined
def _try_bands(binned: BinnedRows, position: int, unsplit: float, best: Records) -> None:
    work, n_scores = binned.work, binned.card.filters.weights.shape[1]
    column, inside = work.columns[position], work.side
    cuts, n_cuts = binned.bins.cuts[column], binned.bins.features[column]["bins"]
    for first in range(1, n_cuts):
        fill(inside, 0.0)
        for last in range(first, n_cuts):
            add_scaled(inside, 1.0, work.histogram[position, last], len(inside))
            gain = _split_gain(inside, work.whole, n_scores) - unsplit
            if gain > best[0]["gain"]:
                best[0]["kind"] = c.RULE
                _offer(best, gain, column, cuts[first - 1], cuts[last], 0)


@inlined
def _try_inner_slopes(binned: BinnedRows, parent: int, n_columns: int, best: Records) -> None:
    terms = binned.card.terms
    for position in range(n_columns if terms.info[parent]["sign"] == 0 else 0):
        column, tested = binned.work.columns[position], False
        feature = binned.bins.features[column]
        for place in range(terms.info[parent]["size"]):
            tested |= terms.tests[parent, place]["column"] == column
        if feature["scale"] > 0 and feature["bins"] > 2 and not tested:
            low, high = feature["low"], feature["high"]
            gain = c.INNER_SLOPE_BONUS * _slope_gain(binned, position, low, high)
            if gain > best[0]["gain"]:
                best[0]["kind"] = c.SLOPE
                _offer(best, gain, column, low, high, feature["direction"])


@inlined
def _try_feature(binned: BinnedRows, position: int, slope: Records, shapes: Records) -> None:
    """Try a slope for the base, and if there is room for them, each of the SHAPES."""
    column = binned.work.columns[position]
    feature = binned.bins.features[column]
    sloping = feature["scale"] > 0 and feature["bins"] > 2
    if sloping and not _has_slope(binned, column):
        best = shapes[column, WHOLE_SLOPE:] if len(shapes) else slope
        _try_slope(binned, position, feature["low"], feature["high"], best)
    if len(shapes):
        _try_splits(binned, 0, position, position + 1, shapes[column, SPLIT:])
        if sloping:
            _try_hinges(binned, position, shapes[column, HINGE:])
        has_room = binned.card.terms.tests.shape[1] > 1 and shapes.shape[1] > BAND
        if has_room and not (feature["categorical"] or feature["direction"]):
            _try_bands(binned, position, _unsplit_gain(binned), shapes[column, BAND:])


@inlined
def _varying_columns(bins: Binning, n_rows: int, columns: Ints) -> int:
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
    """Copy the zeros of `work.whole`. A `fill` for each bin would call the C library."""
    zeros = load(work.whole, 0)
    for position in range(n_columns):
        for vector in range(len(work.whole) // VECTOR_SIZE):
            for code in range(c.MISSING_BIN + 1):
                store(work.histogram[position, code], vector * VECTOR_SIZE, zeros)


@inlined
def _fill_histogram(binned: BinnedRows, parent: int, work: Workspace, n_columns: int) -> None:
    """Sum the moments of a parent's rows, in all and by each feature's bins."""
    recent, width = binned.card.recent, len(work.whole)
    n_rows = 0
    for row in range(held_rows(binned.card)):
        work.rows[n_rows] = row
        n_rows += int(recent.covered[row, parent])
    fill(work.whole, 0.0)
    _clear_histogram(work, n_columns)
    for i in range(n_rows):
        moments, codes = recent.moments[work.rows[i]], binned.bins.codes[work.rows[i]]
        if binned.card.terms.info[parent]["kind"] == c.SLOPE:  # Then there is only one score.
            value = term_value(binned.card.terms, parent, recent.rows[work.rows[i]])
            fill(work.other, 0.0)
            work.other[0], work.other[1] = moments[0] * value, moments[1] * value * value
            moments = work.other
        for vector in range(width // VECTOR_SIZE):
            start = vector * VECTOR_SIZE
            row_moments = load(moments, start)
            store(work.whole, start, load(work.whole, start) + row_moments)
            for position in range(n_columns):
                sums = work.histogram[position, codes[work.columns[position]]]
                store(sums, start, load(sums, start) + row_moments)


@inlined
def _n_conditions(binned: BinnedRows, slot: int) -> int:
    """Count a rule's conditions as a reader would: a band has two, and a slope is one."""
    terms, length = binned.card.terms, 0
    for place in range(terms.info[slot]["size"]):
        test = terms.tests[slot, place]
        is_band = test["low"] > -np.inf and test["high"] < np.inf
        is_band &= place > 0 or terms.info[slot]["kind"] != c.SLOPE
        length += 1 + int(is_band and not binned.bins.features[test["column"]]["categorical"])
    return length


@kernel
def propose(binned: BinnedRows, out: Records, shapes: Records) -> None:
    """Write each parent's best candidate in its slot of `out`, and the best slope in the last.

    `shapes` is empty, or has a line for each feature, for its best candidate of each shape.
    """
    card, work = binned.card, binned.work
    n_columns = _varying_columns(binned.bins, held_rows(card), work.columns)
    is_numeric = card.counters[0]["link"] == c.IDENTITY
    for parent in range(card.counters[0]["used"]):
        term = card.terms.info[parent]
        may_grow = term["kind"] == c.RULE or (is_numeric and term["kind"] == c.SLOPE)
        has_room = may_grow and _n_conditions(binned, parent) < card.terms.tests.shape[1]
        if term["kind"] == c.BASE or has_room:
            _fill_histogram(binned, parent, work, n_columns)
            _try_splits(binned, parent, 0, n_columns, out[parent:])
        if has_room and is_numeric and term["kind"] == c.RULE:
            _try_inner_slopes(binned, parent, n_columns, out[parent:])
        for position in range(n_columns if term["kind"] == c.BASE else 0):
            _try_feature(binned, position, out[len(out) - 1 :], shapes)
