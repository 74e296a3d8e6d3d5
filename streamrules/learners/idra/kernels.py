"""The kernels of CREA and IDRA: predicting and learning a row."""

from streamrules.data.schema import POOLED, Layout
from streamrules.jit.arrays import Doubles, Floats, Ints
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import as_array
from streamrules.jit.objects import Object
from streamrules.kernels.numeric import copy, first_largest, normalise
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.idra.arrays import (
    GENERAL,
    NONE,
    KeyedRules,
    add,
    code_in,
    find_blanked,
    locate,
)


@inlined
def _decides(table: KeyedRules, rule: int) -> bool:
    return bool(rule != NONE and table.rules[rule]["decides"])


@subroutine
def _find_general(table: KeyedRules, level: int) -> int:
    """Return a general rule of the located row, or NONE. The longest has level 0."""
    return find_blanked(table, table.key, table.general_masks[level])


@inlined
def _answering(table: KeyedRules) -> int:
    """Return the located row's decision rule, or else its longest general one that decides."""
    rule, exact = table.matched[0], table.matched[1]
    if _decides(table, rule):
        return int(rule)
    for level in range(len(table.leading)):
        rule = NONE if exact == NONE else table.general[exact, level]
        if rule == NONE:
            rule = _find_general(table, level)
        if _decides(table, rule):
            return int(rule)
    return NONE


@inlined
def _answer(table: KeyedRules, row: Floats, out: Floats) -> int:
    if len(table.class_counts) == 0:
        return NONE
    rule = _answering(table)
    table.by_rule[0] = rule != NONE and len(table.class_counts) > 1
    normalise(table.counts[rule] if rule != NONE else table.class_counts, out)
    return first_largest(out[: len(table.class_counts)])


@inlined
def _hold_for_warmup(table: KeyedRules, row: Floats, label: int, weight: float) -> bool:
    counters = table.counters[0]
    held = table.buffer[counters["buffered"]]
    copy(row, held[:-2])
    held[-2], held[-1] = label, weight
    counters["buffered"] += 1
    return bool(counters["buffered"] == len(table.buffer))


@inlined
def _note_values(table: KeyedRules) -> None:
    """Mark the located row's values as seen."""
    for feature in range(len(table.columns)):
        table.seen[feature, code_in(table.key, feature)] = True


@inlined
def _is_nameable(table: KeyedRules, key: Ints) -> bool:
    """Tell whether a rule could name all the values in a key."""
    nameable = len(table.columns) > 0
    for feature in range(len(table.columns)):
        nameable = nameable and code_in(key, feature) != POOLED
    return nameable


@inlined
def _credit(table: KeyedRules, rule: int, label: int, weight: float) -> None:
    record = table.rules[rule]
    is_right = (first_largest(table.counts[rule]) == label) & (record["weight"] > 0)
    table.counts[rule, label] += weight
    record["weight"] += weight
    record["covered"] += weight
    record["right"] += weight * is_right


@subroutine
def _general_to_count(table: KeyedRules, level: int) -> int:
    """Find or add a general rule of the located row, and note it for the next such row."""
    rule, exact = _find_general(table, level), table.matched[1]
    if rule == NONE and _is_nameable(table, table.blanked):
        rule = add(table, table.blanked, GENERAL)
    if exact != NONE:
        table.general[exact, level] = rule
    return rule


@inlined
def _count_general(table: KeyedRules, label: int, weight: float) -> None:
    """Count the located row for its general rules."""
    exact = table.matched[1]
    for level in range(len(table.leading)):
        rule = NONE if exact == NONE else table.general[exact, level]
        if rule == NONE:
            rule = _general_to_count(table, level)
        if rule != NONE:
            _credit(table, rule, label, weight)


@kernel
def count_warmup(table: KeyedRules, buffer: Floats) -> None:
    """Make the first general rules from the warm-up rows. The table must have room for them."""
    for row in range(len(buffer)):
        locate(table, buffer[row])
        _count_general(table, int(buffer[row, -2]), buffer[row, -1])


@inlined
def _count(table: KeyedRules, label: int, weight: float) -> None:
    """Count the located row for its general rules, its covering rule and the one with its key."""
    rule, exact = table.matched[0], table.matched[1]
    answering = _answering(table) if table.counters[0]["watched"] else NONE
    if answering != NONE:
        right = first_largest(table.counts[answering]) == label
        majority_right = first_largest(table.class_counts) == label
        table.counters[0]["advantage"] += weight * (int(right) - int(majority_right))
    _count_general(table, label, weight)
    if exact == NONE:
        _note_values(table)
        if _is_nameable(table, table.key):
            exact = add(table, table.key, rule)
    if exact != NONE:
        _credit(table, exact, label, weight)
    if rule != NONE and rule != exact:
        _credit(table, rule, label, weight)


@inlined
def _update(table: KeyedRules, row: Floats, label: int, weight: float) -> bool:
    counters = table.counters[0]
    counters["rows"] += 1
    if len(table.buffer) > 0:
        table.class_counts[label] += weight
        return _hold_for_warmup(table, row, label, weight)
    if counters["until_check"] == 0:
        return False
    _count(table, label, weight)
    table.class_counts[label] += weight
    counters["until_check"] -= 1
    is_full = counters["size"] + len(table.leading) >= len(table.keys)
    return bool(counters["until_check"] == 0 or is_full)


@kernel
def answering_rule(table: KeyedRules, row: Doubles) -> int:
    """Return the rule that answers a row, or NONE."""
    locate(table, as_array(row))
    return _answering(table)


@kernel
def predict(table: KeyedRules, x: Object, layout: Layout, out: bytearray) -> int:
    """Answer one row."""
    return predict_row(locate, _answer, table, x, layout, out)


@kernel
def learn(
    table: KeyedRules, x: Object, layout: Layout, label: int, weight: float, target: float
) -> int:
    """Learn one row."""
    return learn_row(locate, _update, table, x, layout, label, weight, target)


@kernel
def run(table: KeyedRules, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    """Predict and learn the rows of a batch."""
    return run_rows(locate, _answer, _update, table, batch, n_predicted, n_learned)


KERNELS = Kernels(predict=predict, learn=learn, run=run)
