"""The best single condition to add to a rule, from the histograms of its rows."""

import numpy as np

from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import inlined, subroutine
from streamrules.kernels.numeric import copy, fill
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import MISSING_BIN, RULE, SLOPE, BinnedRows
from streamrules.learners.scorecard.online.filters import add_scaled
from streamrules.learners.scorecard.scratch import Workspace


@inlined
def split_gain(side: Floats, whole: Floats, n_scores: int) -> float:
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
def offer(best: Records, gain: float, column: int, low: float, high: float, sign: int) -> None:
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
        side = work.histogram[position, i if i < n_values else MISSING_BIN]
        gain = split_gain(side, work.whole, n_scores)
        if gain > best[0]["gain"] and _obeys(sign, sign, side, work.whole):
            code = binned.bins.cuts[column, i] if i < n_values else np.nan
            offer(best, gain, column, code - 0.5, code, sign)


@inlined
def _try_cuts(binned: BinnedRows, position: int, work: Workspace, sign: int, best: Records) -> None:
    column, n_scores = work.columns[position], binned.card.filters.weights.shape[1]
    feature, histogram = binned.bins.features[column], work.histogram[position]
    lower, upper, whole = work.side, work.other, work.whole
    direction = feature["direction"]
    lower_sign, upper_sign = (-direction, direction) if direction else (sign, sign)
    has_gaps = _curvature_sum(histogram[MISSING_BIN]) > 0
    fill(lower, 0.0)
    for cut in range(feature["bins"]):
        add_scaled(lower, 1.0, histogram[cut], len(whole))
        lower_gain = split_gain(lower, whole, n_scores)
        if lower_gain <= best[0]["gain"] and not has_gaps:
            continue
        copy(whole, upper)
        add_scaled(upper, -1.0, lower, len(whole))
        add_scaled(upper, -1.0, histogram[MISSING_BIN], len(whole))
        upper_gain = split_gain(upper, whole, n_scores) if has_gaps else lower_gain
        lower_gain *= _obeys(lower_sign, sign, lower, whole)
        upper_gain *= _obeys(upper_sign, sign, upper, whole)
        # Without missing values the two sides say the same, and the smaller makes the better rule.
        smaller = _curvature_sum(lower) <= _curvature_sum(upper)
        threshold = binned.bins.cuts[column, cut]
        if lower_gain > upper_gain or (lower_gain == upper_gain and smaller):
            if lower_gain > best[0]["gain"]:
                offer(best, lower_gain, column, -np.inf, threshold, lower_sign)
        elif upper_gain > best[0]["gain"]:
            offer(best, upper_gain, column, threshold, np.inf, upper_sign)


@inlined
def unsplit_gain(binned: BinnedRows) -> float:
    gain, whole = 0.0, binned.work.whole
    for score in range(binned.card.filters.weights.shape[1]):
        gain += whole[2 * score] ** 2 / (whole[2 * score + 1] + c.RIDGE)
    return gain


@subroutine
def best_split(binned: BinnedRows, parent: int, first: int, stop: int, best: Records) -> None:
    """Try one more condition for a parent, on the features at these positions."""
    work, unsplit = binned.work, unsplit_gain(binned)
    sign = binned.card.terms.info[parent]["sign"]
    best[0]["kind"], best[0]["parent"], best[0]["gain"] = RULE, parent, unsplit
    term = binned.card.terms.info[parent]
    sloping = term["kind"] == SLOPE
    for position in range(first, stop):
        column = work.columns[position]
        own = column == binned.card.terms.tests[parent, 0]["column"]
        if sloping and (own or binned.bins.features[column]["direction"]):
            continue  # A slope has both signs, so no condition on it could be monotone.
        if term["grouped"] and column == term["group_column"]:
            continue
        _try_values(binned, position, work, sign, best)
        if not binned.bins.features[column]["categorical"]:
            _try_cuts(binned, position, work, sign, best)
    best[0]["gain"] -= unsplit
