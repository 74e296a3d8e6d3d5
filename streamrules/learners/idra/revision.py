"""IDRA's periodic check: which rules stay, and which of them decide."""

from streamrules.core.compiled import inlined, kernel
from streamrules.core.numeric import entropy, total
from streamrules.learners.idra.keys import NONE
from streamrules.learners.idra.table import RETIRED, Table

ROUNDING = 1e-9
"""Relative slack in comparisons with an axis: the mean of equal supports may exceed them all."""


@inlined
def _retire(table: Table, index: int) -> None:
    rule = table.rules[index]
    table.mask_users[rule["mask"]] -= 1
    rule["parent"], rule["mask"] = RETIRED, 0
    table.keys[index, 0] = NONE  # No row has this key.


@kernel
def replace_impure(table: Table, tolerance: float) -> None:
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
    for index in range(table.clock[0]["size"] if retired else 0):
        parent = table.rules[index]["parent"]
        if (parent >= 0) & (table.rules[max(parent, 0)]["parent"] == RETIRED):
            table.rules[index]["parent"] = NONE


@kernel
def even_support(table: Table) -> float:
    """Return the support that each fully expanded rule would have if rows were spread evenly."""
    support = 1.0
    for feature in range(len(table.seen)):
        values = 0
        for code in range(table.seen.shape[1]):
            values += int(table.seen[feature, code])
        support /= max(values, 1)
    return support


@kernel
def choose_decision_rules(table: Table) -> None:
    """Let the rules at or above the lower support axis decide."""
    size, ceiling = table.clock[0]["size"], even_support(table) * total(table.class_counts)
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
    table.clock[0]["deciding"] = deciding
