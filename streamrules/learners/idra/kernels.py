"""What CREA and IDRA do with each row, and IDRA's periodic check."""

from streamrules.core.arrays import Doubles, Flags, Floats
from streamrules.core.compiled import as_array, inlined, kernel
from streamrules.core.numeric import copy, entropy, first_largest, normalise, total
from streamrules.core.protocol import Kernels, Lessons, interleave
from streamrules.core.references import by_reference
from streamrules.core.schema import POOLED
from streamrules.learners.idra.table import NONE, Table, add, clear_scratch, locate

ROUNDING = 1e-9
"""Relative slack in comparisons with an axis: the mean of equal supports may exceed them all."""


@inlined
def _decides(table: Table, rule: int) -> bool:
    return bool(rule != NONE and table.rules[rule]["decides"])


@inlined
def _answer(table: Table, row: Floats, out: Floats) -> int:
    if len(table.class_counts) == 0:
        return NONE
    rule = table.found[0]
    normalise(table.counts[rule] if _decides(table, rule) else table.class_counts, out)
    return first_largest(out[: len(table.class_counts)])


@inlined
def _hold_for_warmup(table: Table, row: Floats, label: int, weight: float) -> bool:
    clock = table.clock[0]
    held = table.buffer[clock["buffered"]]
    copy(row, held[:-2])
    held[-2], held[-1] = label, weight
    clock["buffered"] += 1
    return bool(clock["buffered"] == len(table.buffer))


@inlined
def _note_values(table: Table) -> bool:
    """Mark the located row's values as seen. Return whether a rule could name them all."""
    nameable = len(table.key) > 0
    for feature in range(len(table.key)):
        table.seen[feature, table.key[feature]] = True
        nameable = nameable and table.key[feature] != POOLED
    return nameable


@inlined
def _count(table: Table, label: int, weight: float) -> None:
    rule, exact = table.found[0], table.found[1]
    if table.clock[0]["watched"] and _decides(table, rule):
        right = first_largest(table.counts[rule]) == label
        majority_right = first_largest(table.class_counts) == label
        table.clock[0]["advantage"] += weight * (int(right) - int(majority_right))
    if exact == NONE and _note_values(table):
        exact = add(table, rule)
    if exact != NONE:
        table.counts[exact, label] += weight
    if rule != NONE and rule != exact:
        table.counts[rule, label] += weight


@inlined
def _update(table: Table, row: Floats, label: int, weight: float) -> bool:
    clock = table.clock[0]
    if len(table.buffer) > 0:
        table.class_counts[label] += weight
        return _hold_for_warmup(table, row, label, weight)
    if clock["until_check"] == 0:
        return False
    _count(table, label, weight)
    table.class_counts[label] += weight
    clock["until_check"] -= 1
    return bool(clock["until_check"] == 0 or clock["size"] == len(table.keys))


@kernel
def covering_rule(table: Table, row: Doubles) -> int:
    table = by_reference(table)
    locate(table, as_array(row))
    rule: int = table.found[0]
    clear_scratch(table)
    return rule


@kernel
def predict(table: Table, row: Doubles, out: Doubles) -> int:
    table = by_reference(table)
    locate(table, as_array(row))
    choice = _answer(table, as_array(row), as_array(out))
    clear_scratch(table)
    return choice


@kernel
def learn(table: Table, row: Doubles, label: int, weight: float) -> bool:
    table = by_reference(table)
    locate(table, as_array(row))
    due = _update(table, as_array(row), label, weight)
    clear_scratch(table)
    return due


@kernel
def run(table: Table, lessons: Lessons, start: int, stop: int) -> tuple[int, bool]:
    table = by_reference(table)
    outcome = interleave(locate, _answer, _update, table, lessons, start, stop)
    clear_scratch(table)
    return outcome


KERNELS = Kernels(predict, learn, run)


@kernel
def mark_impure(table: Table, tolerance: float, impure: Flags) -> bool:
    """Mark the partial rules whose entropy is above the tolerance. Return whether there are any."""
    found = False
    for index in range(len(impure)):
        impure[index] = table.rules[index]["mask"] > 0 and entropy(table.counts[index]) > tolerance
        found = found or impure[index]
    return found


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
def choose_decision_rules(table: Table, even: float) -> None:
    """Let the rules at or above the lower support axis decide."""
    clock = table.clock[0]
    ceiling = even * total(table.class_counts) * (1 + ROUNDING)
    low_weight, low_rules = 0.0, 0
    for index in range(clock["size"]):
        weight = total(table.counts[index])
        low = (table.rules[index]["parent"] == NONE) & (weight <= ceiling)
        low_weight += weight * low
        low_rules += int(low)
    axis = low_weight / max(low_rules, 1) * (1 - ROUNDING)
    clock["deciding"] = 0
    for index in range(clock["size"]):
        rule, weight = table.rules[index], total(table.counts[index])
        rule["decides"] = (rule["parent"] == NONE) & (weight >= axis) & (weight > 0)
        clock["deciding"] += int(rule["decides"])
