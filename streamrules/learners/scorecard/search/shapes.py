"""The best slopes, hinges and bands on each feature, from the histograms of all rows."""

from streamrules.jit.arrays import Records
from streamrules.jit.compiling import inlined, subroutine
from streamrules.kernels.numeric import as_written, fill
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import OTHER_BIN, RULE, SLOPE, BinnedRows, Bins
from streamrules.learners.scorecard.online.filters import add_scaled
from streamrules.learners.scorecard.search.splits import best_split, offer, split_gain, unsplit_gain

SPLIT, WHOLE_SLOPE, HINGE, BAND = 0, 1, 2, 4
SHAPES = 5
"""The kinds of candidate on one feature. Hinges take two places, and bands may be left out."""


@inlined
def _has_slope(binned: BinnedRows, column: int) -> bool:
    """Tell whether a feature has a current slope, or a lasting one with much the same range."""
    terms, feature = binned.card.terms, binned.bins.features[column]
    for slot in range(binned.card.counters[0]["used"]):
        term, ends = terms.info[slot], terms.tests[slot, 0]
        if term["kind"] == SLOPE and term["size"] == 1 and ends["column"] == column:
            shared = min(ends["high"], feature["high"]) - max(ends["low"], feature["low"])
            both = max(ends["high"], feature["high"]) - min(ends["low"], feature["low"])
            if not term["lasting"] or shared > c.SLOPE_OVERLAP * both:
                return True
    return False


@inlined
def _bin_middle(bins: Bins, column: int, code: int) -> float:
    feature, cuts = bins.features[column], bins.cuts[column]
    low = max(cuts[code - 1], feature["low"]) if code > 0 else feature["low"]
    high = min(cuts[code], feature["high"]) if code < OTHER_BIN else feature["high"]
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
        best[0]["kind"] = SLOPE
        offer(best, gain, column, low, high, binned.bins.features[column]["direction"])


@inlined
def _try_hinges(binned: BinnedRows, position: int, best: Records) -> None:
    """Try slopes that end at an inner octile, in `best[0]`, and that start at one, in `best[1]`."""
    column = binned.work.columns[position]
    feature = binned.bins.features[column]
    low, high = feature["low"], feature["high"]
    least = c.SHORTEST_HINGE * (high - low)
    for octile in range(1, 8):
        knot = as_written(binned.bins.cuts[column, octile * feature["bins"] // 8])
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
            gain = split_gain(inside, work.whole, n_scores) - unsplit
            if gain > best[0]["gain"]:
                best[0]["kind"] = RULE
                offer(best, gain, column, cuts[first - 1], cuts[last], 0)


@inlined
def try_inner_slopes(binned: BinnedRows, parent: int, n_columns: int, best: Records) -> None:
    """Let a slope within a rule take the place of that rule's best further condition."""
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
                best[0]["kind"] = SLOPE
                offer(best, gain, column, low, high, feature["direction"])


@inlined
def try_feature(binned: BinnedRows, position: int, slope: Records, shapes: Records) -> None:
    """Try a slope for the base, and if there is room for them, each of the SHAPES."""
    column = binned.work.columns[position]
    feature = binned.bins.features[column]
    sloping = feature["scale"] > 0 and feature["bins"] > 2
    if sloping and not _has_slope(binned, column):
        best = shapes[column, WHOLE_SLOPE:] if len(shapes) else slope
        _try_slope(binned, position, feature["low"], feature["high"], best)
    if len(shapes):
        best_split(binned, 0, position, position + 1, shapes[column, SPLIT:])
        if sloping:
            _try_hinges(binned, position, shapes[column, HINGE:])
        has_room = binned.card.terms.tests.shape[1] > 1 and shapes.shape[1] > BAND
        if has_room and not (feature["categorical"] or feature["direction"]):
            _try_bands(binned, position, unsplit_gain(binned), shapes[column, BAND:])
