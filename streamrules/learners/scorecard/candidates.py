"""Proposing terms, from histograms of the residuals and curvatures of the recent rows."""

import numpy as np

from streamrules.core.kernels.numeric import add_vector, copy, fill
from streamrules.jit.arrays import Floats, Ints, Records
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.vectors import VECTOR_SIZE
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.filters import add_scaled
from streamrules.learners.scorecard.links import held_rows
from streamrules.learners.scorecard.scratch import Workspace
from streamrules.learners.scorecard.state import (
    BASE,
    MISSING_BIN,
    OTHER_BIN,
    RULE,
    SLOPE,
    Bins,
    Card,
    State,
)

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
def _fill_histogram(state: State, parent: int, work: Workspace, n_columns: int) -> None:
    recent, width = state.card.recent, len(work.whole)
    n_rows = 0
    for row in range(held_rows(state.card)):
        work.rows[n_rows] = row
        n_rows += int(recent.covered[row, parent])
    fill(work.whole, 0.0)
    for position in range(n_columns):
        for code in range(MISSING_BIN + 1):
            fill(work.histogram[position, code], 0.0)
    for i in range(n_rows):
        moments, codes = recent.moments[work.rows[i]], state.bins.codes[work.rows[i]]
        for group in range(width // VECTOR_SIZE):
            add_vector(work.whole, 1.0, moments, group * VECTOR_SIZE)
            for position in range(n_columns):
                sums = work.histogram[position, codes[work.columns[position]]]
                add_vector(sums, 1.0, moments, group * VECTOR_SIZE)


@inlined
def _split_gain(side: Floats, whole: Floats, n_scores: int) -> float:
    """The gain of giving some rows points of their own, before the parent's is taken off."""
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
    """Tell whether a rule whose points must have this sign wants to have it."""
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
def _try_values(state: State, position: int, work: Workspace, sign: int, best: Records) -> None:
    """Try "is missing", and equality with each category."""
    column, n_scores = work.columns[position], state.card.filters.weights.shape[1]
    feature = state.bins.features[column]
    n_values = feature["bins"] if feature["categorical"] else 0
    for i in range(n_values + 1):
        side = work.histogram[position, i if i < n_values else MISSING_BIN]
        gain = _split_gain(side, work.whole, n_scores)
        if gain > best[0]["gain"] and _obeys(sign, sign, side, work.whole):
            code = state.bins.cuts[column, i] if i < n_values else np.nan
            _offer(best, gain, column, code - 0.5, code, sign)


@inlined
def _try_cuts(state: State, position: int, work: Workspace, sign: int, best: Records) -> None:
    column, n_scores = work.columns[position], state.card.filters.weights.shape[1]
    feature, histogram = state.bins.features[column], work.histogram[position]
    lower, upper, whole = work.side, work.other, work.whole
    direction = feature["direction"]
    lower_sign, upper_sign = (-direction, direction) if direction else (sign, sign)
    has_gaps = _curvature_sum(histogram[MISSING_BIN]) > 0
    fill(lower, 0.0)
    for cut in range(feature["bins"]):
        add_scaled(lower, 1.0, histogram[cut], len(whole))
        lower_gain = _split_gain(lower, whole, n_scores)
        if lower_gain <= best[0]["gain"] and not has_gaps:
            continue
        copy(whole, upper)
        add_scaled(upper, -1.0, lower, len(whole))
        add_scaled(upper, -1.0, histogram[MISSING_BIN], len(whole))
        upper_gain = _split_gain(upper, whole, n_scores) if has_gaps else lower_gain
        lower_gain *= _obeys(lower_sign, sign, lower, whole)
        upper_gain *= _obeys(upper_sign, sign, upper, whole)
        # Without missing values the two sides say the same, and the smaller makes the better rule.
        smaller = _curvature_sum(lower) <= _curvature_sum(upper)
        threshold = state.bins.cuts[column, cut]
        if lower_gain > upper_gain or (lower_gain == upper_gain and smaller):
            if lower_gain > best[0]["gain"]:
                _offer(best, lower_gain, column, -np.inf, threshold, lower_sign)
        elif upper_gain > best[0]["gain"]:
            _offer(best, upper_gain, column, threshold, np.inf, upper_sign)


@inlined
def _has_slope(card: Card, column: int) -> bool:
    for slot in range(card.counters[0]["used"]):
        if card.terms.info[slot]["kind"] == SLOPE and card.terms.tests[slot, 0]["column"] == column:
            return True
    return False


@inlined
def _bin_value(bins: Bins, column: int, code: int) -> float:
    """The value of a feature's slope in the middle of a bin."""
    feature, cuts = bins.features[column], bins.cuts[column]
    if code == MISSING_BIN:
        return 0.0
    low = max(cuts[code - 1], feature["low"]) if code > 0 else feature["low"]
    high = min(cuts[code], feature["high"]) if code < OTHER_BIN else feature["high"]
    middle = min(max(low / 2 + high / 2, feature["low"]), feature["high"])
    return float((middle - feature["centre"]) * feature["scale"])


@inlined
def _try_slope(state: State, position: int, work: Workspace, best: Records) -> None:
    """Estimate a slope's gain from the base's histogram. The trial then works it out exactly."""
    column, first, second = work.columns[position], work.side, work.other
    feature = state.bins.features[column]
    if feature["scale"] == 0 or feature["bins"] <= 2:
        return
    fill(first, 0.0)
    fill(second, 0.0)
    for code in range(feature["bins"] + 1):
        value = _bin_value(state.bins, column, code)
        add_scaled(first, value, work.histogram[position, code], len(first))
        add_scaled(second, value * value, work.histogram[position, code], len(first))
    gain = lean = 0.0
    for score in range(state.card.filters.weights.shape[1]):
        g, h = 2 * score, 2 * score + 1
        mean = first[h] / max(work.whole[h], 1e-300)
        lean = first[g] - mean * work.whole[g]
        gain += lean * lean / (second[h] - mean * first[h] + c.RIDGE)
    wanted = gain > best[0]["gain"] and lean * feature["direction"] >= 0
    if wanted and not _has_slope(state.card, column):
        _offer(best, gain, column, feature["low"], feature["high"], feature["direction"])


@inlined
def _best_split(state: State, parent: int, work: Workspace, n_columns: int, best: Records) -> None:
    unsplit = 0.0
    for score in range(state.card.filters.weights.shape[1]):
        unsplit += work.whole[2 * score] ** 2 / (work.whole[2 * score + 1] + c.RIDGE)
    sign = state.card.terms.info[parent]["sign"]
    best[0]["kind"], best[0]["parent"], best[0]["gain"] = RULE, parent, unsplit
    for position in range(n_columns):
        _try_values(state, position, work, sign, best)
        if not state.bins.features[work.columns[position]]["categorical"]:
            _try_cuts(state, position, work, sign, best)
    best[0]["gain"] -= unsplit


@kernel
def propose(state: State, out: Records) -> None:
    """Write each parent's best candidate in its slot of `out`, and the best slope in the last."""
    card, work = state.card, state.work
    n_columns = _varying_columns(state.bins, held_rows(card), work.columns)
    for parent in range(card.counters[0]["used"]):
        term = card.terms.info[parent]
        if term["kind"] == BASE or (
            term["kind"] == RULE and term["size"] < card.terms.tests.shape[1]
        ):
            _fill_histogram(state, parent, work, n_columns)
            _best_split(state, parent, work, n_columns, out[parent:])
        if term["kind"] == BASE:
            out[-1]["kind"] = SLOPE
            for position in range(n_columns):
                _try_slope(state, position, work, out[len(out) - 1 :])
