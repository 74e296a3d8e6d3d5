"""The kernels that predict and learn one row in CREA and IDRA."""

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Doubles, Floats, Packed
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.instructions import as_array
from streamrules.kernels.numeric import copy, first_largest, normalise
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.idra.arrays import RuleTable, add, locate
from streamrules.learners.idra.keys import NONE, code_in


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
