"""IDRA's periodic check: which rules stay, and which of them decide."""

from streamrules.jit.compiling import inlined, kernel
from streamrules.kernels.numeric import entropy, scale, total
from streamrules.learners.idra.arrays import RETIRED, RuleTable
from streamrules.learners.idra.keys import NONE

ROUNDING = 1e-9
"""Relative slack in comparisons with an axis: the mean of equal supports may exceed them all."""


@inlined
def _retire(table: RuleTable, index: int) -> None:
    rule = table.rules[index]
    table.mask_users[rule["mask"]] -= 1
    rule["parent"], rule["mask"] = RETIRED, 0
    table.keys[index, 0] = NONE  # No row has this key.


@inlined
def _replace_impure(table: RuleTable, tolerance: float) -> None:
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


@kernel
def even_support(table: RuleTable) -> float:
    """Return the support that each fully expanded rule would have if rows were spread evenly."""
    support = 1.0
    for feature in range(len(table.seen)):
        values = 0
        for code in range(table.seen.shape[1]):
            values += int(table.seen[feature, code])
        support /= max(values, 1)
    return support


@kernel
def choose_decision_rules(table: RuleTable, n_rows: int) -> None:
    """Let the rules at or above the lower support axis decide, for so many rows."""
    size, ceiling = table.counters[0]["size"], even_support(table) * total(table.class_counts)
    low_weight, low_rules, deciding = 0.0, 0, 0
    for index in range(size):
        weight = table.rules[index]["weight"]
        low = (table.rules[index]["parent"] == NONE) & (weight <= ceiling * (1 + ROUNDING))
        low_weight += weight * low
        low_rules += int(low)
    axis = low_weight / max(low_rules, 1) * (1 - ROUNDING)
    for index in range(size):
        rule, weight = table.rules[index], table.rules[index]["weight"]
        decides = (rule["parent"] == NONE) & (weight >= axis) & (weight > 0)
        rule["decides"] = decides
        deciding += int(decides)
    table.counters[0]["deciding"], table.counters[0]["until_check"] = deciding, n_rows


@kernel
def revise(
    table: RuleTable, tolerance: float, fading: float, n_rows: int, poor_checks: int
) -> None:
    """Make a whole check, in one kernel so that nothing can interrupt it."""
    table.counters[0]["poor_checks"], table.counters[0]["advantage"] = poor_checks, 0.0
    _replace_impure(table, tolerance)
    if fading < 1:
        for index in range(table.counters[0]["size"]):
            scale(table.counts[index], fading)
            table.rules[index]["weight"] *= fading
        scale(table.class_counts, fading)
    choose_decision_rules(table, n_rows)
