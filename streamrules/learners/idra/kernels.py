"""The kernels of CREA and IDRA: predicting and learning a row, and IDRA's periodic check."""

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Doubles, Floats, Packed
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.instructions import as_array
from streamrules.kernels.numeric import copy, entropy, first_largest, normalise, scale, total
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.idra.arrays import NONE, RETIRED, RuleTable, add, code_in, locate


@inlined
def _decides(table: RuleTable, rule: int) -> bool:
    return bool(rule != NONE and table.rules[rule]["decides"])


@inlined
def _answer(table: RuleTable, row: Floats, out: Floats) -> int:
    if len(table.class_counts) == 0:
        return NONE
    rule = table.matched[0]
    normalise(table.counts[rule] if _decides(table, rule) else table.class_counts, out)
    return first_largest(out[: len(table.class_counts)])


@inlined
def _hold_for_warmup(table: RuleTable, row: Floats, label: int, weight: float) -> bool:
    counters = table.counters[0]
    held = table.buffer[counters["buffered"]]
    copy(row, held[:-2])
    held[-2], held[-1] = label, weight
    counters["buffered"] += 1
    return bool(counters["buffered"] == len(table.buffer))


@inlined
def _note_values(table: RuleTable) -> bool:
    """Mark the located row's values as seen. Return whether a rule could name them all."""
    nameable = len(table.columns) > 0
    for feature in range(len(table.columns)):
        code = code_in(table.key, feature)
        table.seen[feature, code] = True
        nameable = nameable and code != POOLED
    return nameable


@inlined
def _credit(table: RuleTable, rule: int, label: int, weight: float) -> None:
    table.counts[rule, label] += weight
    table.rules[rule]["weight"] += weight


@inlined
def _count(table: RuleTable, label: int, weight: float) -> None:
    """Count the located row for its covering rule, and for the rule with exactly its key."""
    rule, exact = table.matched[0], table.matched[1]
    if table.counters[0]["watched"] and _decides(table, rule):
        right = first_largest(table.counts[rule]) == label
        majority_right = first_largest(table.class_counts) == label
        table.counters[0]["advantage"] += weight * (int(right) - int(majority_right))
    if exact == NONE and _note_values(table):
        exact = add(table, rule)
    if exact != NONE:
        _credit(table, exact, label, weight)
    if rule != NONE:
        _credit(table, rule, label, weight * (rule != exact))


@inlined
def _update(table: RuleTable, row: Floats, label: int, weight: float) -> bool:
    counters = table.counters[0]
    if len(table.buffer) > 0:
        table.class_counts[label] += weight
        return _hold_for_warmup(table, row, label, weight)
    if counters["until_check"] == 0:
        return False
    _count(table, label, weight)
    table.class_counts[label] += weight
    counters["until_check"] -= 1
    return bool(counters["until_check"] == 0 or counters["size"] == len(table.keys))


@kernel
def covering_rule(table: RuleTable, row: Doubles) -> int:
    """Return the rule that covers a row, or NONE."""
    locate(table, as_array(row))
    return int(table.matched[0])


@kernel
def predict(table: RuleTable, row: Packed, out: Doubles) -> int:
    """Answer one row."""
    return predict_row(locate, _answer, table, row, out)


@kernel
def learn(table: RuleTable, row: Packed, label: int, weight: float) -> int:
    """Learn one row."""
    return learn_row(locate, _update, table, row, label, weight)


@kernel
def run(table: RuleTable, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    """Predict and learn the rows of a batch."""
    return run_rows(locate, _answer, _update, table, batch, n_predicted, n_learned)


KERNELS = Kernels(predict=predict, learn=learn, run=run)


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
