"""IDRA's periodic check: `revise` the rules, `select` those that decide, and `enact` the choice."""

import numpy as np

from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.kernels.numeric import entropy, first_largest, scale, total
from streamrules.learners.idra.arrays import GENERAL, NONE, RETIRED, KeyedRules, find_blanked

CRITERIA = {
    "support": ("below the support axis", "at or above the support axis"),
    "confidence": ("below the mean confidence, or too few rows", "at or above the mean confidence"),
    "entropy": ("above the mean entropy, or too few rows", "at or below the mean entropy"),
    "all": ("it has no rows left", "it has rows"),
}
"""The ways to select rules, each with why a rule does not decide, and why it does."""
LEAST_ROWS = 5
"""A general rule needs so many rows to decide, and so does one that is chosen by its purity."""
ROUNDING = 1e-9
"""Relative slack in comparisons with an axis: the mean of equal supports may exceed them all."""


@inlined
def _retire(table: KeyedRules, index: int) -> None:
    rule = table.rules[index]
    table.mask_users[rule["mask"]] -= 1
    table.counters[0]["deciding"] -= int(rule["decides"])
    rule["parent"], rule["mask"], rule["decides"] = RETIRED, 0, False
    table.keys[index, 0] = NONE  # No row has this key.


@inlined
def _replace_impure(table: KeyedRules, tolerance: float) -> None:
    """Let their children take over from the partial rules whose entropy is above the tolerance."""
    partial = index = retired = 0
    for mask in range(len(table.mask_users)):
        partial += table.mask_users[mask]
    while partial:  # They are all from the warm-up, and so near the front.
        if table.rules[index]["mask"] > 0:
            partial -= 1
            if entropy(table.counts[index]) > tolerance:
                _retire(table, index)
                retired += 1
        index += 1
    for index in range(table.counters[0]["size"] if retired else 0):
        parent = table.rules[index]["parent"]
        if (parent >= 0) & (table.rules[max(parent, 0)]["parent"] == RETIRED):
            table.rules[index]["parent"] = NONE


@inlined
def _slide(counts: Floats, earlier: Floats) -> None:
    """Forget what was counted before the oldest period, and begin a new period."""
    for label in range(len(counts)):
        expired = earlier[0, label]
        counts[label] -= expired
        for period in range(1, len(earlier)):
            earlier[period - 1, label] = earlier[period, label] - expired
        earlier[len(earlier) - 1, label] = counts[label]


@kernel
def slide_window(table: KeyedRules) -> None:
    """Move the window on by one period, if there is a window."""
    if len(table.earlier_class_counts) > 0:
        for index in range(table.counters[0]["size"]):
            _slide(table.counts[index], table.earlier_counts[index])
            table.rules[index]["weight"] = total(table.counts[index])
        _slide(table.class_counts, table.earlier_class_counts)


@kernel
def revise(
    table: KeyedRules, tolerance: float, fading: float, checks_per_period: int, poor_checks: int
) -> None:
    """Replace impure rules and forget, in one kernel so that nothing can interrupt it."""
    counters = table.counters[0]
    counters["poor_checks"], counters["advantage"], counters["revised"] = poor_checks, 0.0, 1
    counters["checks"] += 1
    _replace_impure(table, tolerance)
    if fading < 1:
        for index in range(counters["size"]):
            scale(table.counts[index], fading)
            table.rules[index]["weight"] *= fading
        scale(table.class_counts, fading)
    if counters["checks"] % checks_per_period == 0:
        slide_window(table)


@kernel
def even_support(table: KeyedRules) -> float:
    """Return the support that each fully expanded rule would have if rows were spread evenly."""
    support = 1.0
    for feature in range(len(table.seen)):
        values = 0
        for code in range(table.seen.shape[1]):
            values += int(table.seen[feature, code])
        support /= max(values, 1)
    return support


@inlined
def _mean_low_weight(table: KeyedRules) -> float:
    """Return the lower support axis, as a weight. A rule that has left the window has no say."""
    ceiling = even_support(table) * total(table.class_counts) * (1 + ROUNDING)
    keeps_all = len(table.earlier_class_counts) == 0
    low_weight, low_rules = 0.0, 0
    for index in range(table.counters[0]["size"]):
        rule, weight = table.rules[index], table.rules[index]["weight"]
        low = (rule["parent"] == NONE) & (weight <= ceiling) & (keeps_all | (weight > 0))
        low_weight += weight * low
        low_rules += int(low)
    return low_weight / max(low_rules, 1)


@kernel
def _mark_supported(table: KeyedRules) -> None:
    axis = _mean_low_weight(table) * (1 - ROUNDING)
    for index in range(table.counters[0]["size"]):
        table.chosen[index] = table.rules[index]["weight"] >= axis


def _mark_purest(table: KeyedRules, criterion: str) -> None:
    """Choose, among the rules with enough rows, those that are at least as pure as their mean."""
    rules = table.rules[: table.size]
    judged = np.flatnonzero((rules["parent"] == NONE) & (rules["weight"] >= LEAST_ROWS))
    shares = table.counts[judged] / rules["weight"][judged, None]
    if criterion == "confidence":
        purity = shares.max(axis=1)
    else:  # The entropy, negated.
        purity = (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=1)
    table.chosen[:] = False
    table.chosen[judged] = purity >= purity.sum() / max(len(judged), 1) - ROUNDING


def select(table: KeyedRules, criterion: str) -> None:
    """Mark in `table.chosen` the rules that meet one of the `CRITERIA`."""
    if criterion == "support":
        direct[_mark_supported](table)
    elif criterion == "all":
        table.chosen[:] = True
    else:
        _mark_purest(table, criterion)


@inlined
def _changes_class(table: KeyedRules, general: int) -> bool:
    """Tell whether a general rule favours another class than its rows would get without it."""
    verdict = first_largest(table.counts[general])
    for level in range(len(table.leading)):
        shorter = find_blanked(table, table.keys[general], table.general_masks[level])
        if shorter != NONE and shorter != general and table.rules[shorter]["weight"] >= LEAST_ROWS:
            return verdict != first_largest(table.counts[shorter])
    return verdict != first_largest(table.class_counts)


@kernel
def enact(table: KeyedRules, n_rows: int) -> None:
    """End a check: the chosen rules, and the general ones that matter, decide for so many rows.

    A child or an empty rule never decides, and a general rule does so whether chosen or not.
    """
    counters, deciding = table.counters[0], 0
    for index in range(counters["size"]):
        rule = table.rules[index]
        decides = table.chosen[index] & (rule["parent"] == NONE) & (rule["weight"] > 0)
        if rule["parent"] == GENERAL and rule["weight"] >= LEAST_ROWS:
            decides = _changes_class(table, index)
        rule["decides"], rule["covered"], rule["right"] = decides, 0.0, 0.0
        deciding += int(decides)
    counters["deciding"], counters["until_check"], counters["revised"] = deciding, n_rows, 0
