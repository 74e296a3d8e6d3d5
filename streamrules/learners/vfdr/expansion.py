"""Choosing a rule's next condition, and adding, extending and deleting rules.

Each edit is one kernel, so it is never half done.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import shift_down
from streamrules.kernels.numeric import copy, cut_at, entropy, fill, total
from streamrules.learners.vfdr.arrays import VALUES, VfdrState, index_rules

_TIE = 1e-12
NONE = -1
BEST_SIDE = 3
"""The line of `VfdrState.sides` with the class counts of the rows that pass the best test."""

Test: TypeAlias = tuple[int, float, float]


class Criterion(NamedTuple):
    """The settings that decide whether a feature is clearly the best."""

    mcdiarmid: bool
    delta: float
    tie_threshold: float
    least_share: float


@kernel
def bound(criterion: Criterion, n_classes: int, n: float) -> float:
    """Return the margin in bits by which the best feature must lead, after `n` rows."""
    # For McDiarmid's, one row moves an estimated entropy by at most 2·log₂(n) / n bits.
    span = 2 * math.log2(max(n, 2)) if criterion.mcdiarmid else math.log2(n_classes)
    return span * math.sqrt(math.log(1 / criterion.delta) / (2 * n))


@inlined
def _times_log(count: float, logs: Floats) -> float:
    if 0 <= count < len(logs) and int(count) == count:
        return float(logs[int(count)])
    return count * math.log2(count) if count > 0 else 0.0


@inlined
def _best_value(values: Floats, tallies: Floats, side: Floats) -> tuple[float, float, float]:
    """Return the entropy of the purest category, and the two ends of its test."""
    score, chosen = np.inf, 0.0
    for i in range(len(values)):
        bits = entropy(tallies[i])
        if bits < score - _TIE:
            score, chosen = bits, values[i]
            copy(tallies[i], side)
    return score, chosen - 0.5, chosen


@inlined
def _add_up(tallies: Floats, count: int, sums: Floats) -> None:
    for label in range(len(sums)):
        result = 0.0
        for i in range(count):
            result += tallies[i, label]
        sums[label] = result


@inlined
def _purest_cut(
    state: VfdrState, tallies: Floats, count: int, whole: Floats, least_share: float
) -> int:
    """Return the value after which a cut leaves the lowest weighted entropy."""
    below, bits, logs, size = state.cuts[0, :count], state.cuts[1, :count], state.logs, total(whole)
    fill(below, 0.0)
    fill(bits, 0.0)
    for label in range(len(whole)):
        lower, every = 0.0, whole[label]
        for i in range(count if every > 0 else 0):
            lower += tallies[i, label]
            below[i] += lower
            bits[i] -= _times_log(lower, logs) + _times_log(max(every - lower, 0.0), logs)
    least, lowest, chosen = least_share * size + _TIE, np.inf, NONE
    for i in range(count):
        if min(below[i], size - below[i]) > least:
            mixed = bits[i] + _times_log(below[i], logs) + _times_log(size - below[i], logs)
            if mixed < lowest - _TIE * size:
                lowest, chosen = mixed, i
    return chosen


@inlined
def _best_cut(
    state: VfdrState, values: Floats, tallies: Floats, least_share: float
) -> tuple[float, float, float]:
    """Return the entropy of the purer side of the best cut, and the two ends of its test."""
    side, lower, upper = state.sides[0], state.sides[1], state.sides[2]
    _add_up(tallies, len(values), upper)
    for label in range(len(upper)):
        upper[label] += tallies[VALUES, label]
    cut = _purest_cut(state, tallies, len(values), upper, least_share)
    if cut == NONE:
        return np.inf, 0.0, 0.0
    _add_up(tallies, cut + 1, lower)
    for label in range(len(upper)):
        upper[label] = max(upper[label] - lower[label], 0.0)
    bits_lower, bits_upper = entropy(lower), entropy(upper)
    if bits_lower <= bits_upper + _TIE:
        copy(lower, side)
        return bits_lower, -np.inf, cut_at(values[cut])
    copy(upper, side)
    return bits_upper, cut_at(values[cut]), np.inf


@inlined
def _rank(state: VfdrState, rule: int, least_share: float) -> tuple[float, float, Test]:
    """Return the entropies of a rule's two best features, and the best one's test."""
    rules = state.rules
    best = second = np.inf
    test = (0, 0.0, 0.0)
    for column in state.by_name:
        values = rules.values[rule, column, : rules.n_values[rule, column]]
        tallies = rules.tallies[rule, column]
        if len(values) < 2:  # As is any category that the rule already tests.
            continue
        if state.categorical[column]:
            score, low, high = _best_value(values, tallies, state.sides[0])
        else:
            score, low, high = _best_cut(state, values, tallies, least_share)
        if score < best - _TIE:
            best, second, test = score, best, (column, low, high)
            copy(state.sides[0], state.sides[BEST_SIDE])
        else:
            second = min(second, score)
    return best, second, test


@kernel
def next_expansion(state: VfdrState, criterion: Criterion) -> tuple[int, Test]:
    """Work through the rules that are due, up to the first that has a clearly best test."""
    for rule in range(state.counters[0]["used"]):
        info, counts = state.rules.info[rule], state.rules.counts[rule]
        if not info["due"]:
            continue
        rule_entropy = entropy(counts) - _TIE
        if rule_entropy > 0:  # Nothing beats a pure rule.
            best, second, test = _rank(state, rule, criterion.least_share)
            margin = bound(criterion, len(counts), total(counts))
            if best < rule_entropy and (second - best > margin or margin < criterion.tie_threshold):
                return rule, test  # It stays due until it has been dealt with.
        info["due"] = info["rows"] = 0
    return NONE, (0, 0.0, 0.0)


def extended(tests: list[Test], new: Test) -> list[Test]:
    """Add a test. A bound takes the place of a looser one in the same direction."""

    def direction(test: Test) -> tuple[int, bool, bool]:
        return test[0], math.isinf(test[1]), math.isinf(test[2])

    return [*(test for test in tests if direction(test) != direction(new)), new]


@subroutine
def _forget(state: VfdrState, slot: int, inherited: Floats) -> None:
    """Clear all that is known of a rule, and make it predict from the inherited counts."""
    rules, info = state.rules, state.rules.info[slot]
    copy(inherited, rules.inherited[slot])
    fill(rules.counts[slot], 0.0)
    info["size"] = info["rows"] = info["due"] = info["drifted"] = 0
    info["trials"] = info["errors"] = info["best_rate"] = info["best_spread"] = 0.0
    info["covered"], info["since"] = 0.0, state.counters[0]["weight"]
    for line in range(rules.moments.shape[1]):
        for moment in range(rules.moments.shape[2]):
            fill(rules.moments[slot, line, moment], 0.0)
    # Touch only what was used, which for most categories is a few lines in hundreds.
    for column in range(rules.n_values.shape[1]):
        for position in range(rules.n_values[slot, column]):
            rules.values[slot, column, position] = np.inf
            fill(rules.tallies[slot, column, position], 0.0)
        fill(rules.tallies[slot, column, VALUES], 0.0)
        fill(state.rules.pivots[slot, column], np.inf)
        rules.n_values[slot, column] = 0


@kernel
def expand(state: VfdrState, slot: int, tests: Records, passing_share: float) -> None:
    """Give a rule these tests. The default rule gives them to a new one, in the next free slot."""
    rules, counters, passing = state.rules, state.counters[0], state.sides[BEST_SIDE]
    since, covered = rules.info[slot]["since"], rules.info[slot]["covered"] * passing_share
    if slot == 0:
        for label in range(len(passing)):
            state.sides[0, label] = max(rules.counts[0, label] - passing[label], 0.0)
        _forget(state, 0, state.sides[0])
        slot = counters["used"]
        counters["used"] += 1
        counters["last_id"] += 1
        rules.info[slot]["id"] = counters["last_id"]
    _forget(state, slot, passing)
    for i in range(len(tests)):
        rules.tests[slot, i] = tests[i]
    info = rules.info[slot]
    info["size"], info["since"], info["covered"] = len(tests), since, covered
    index_rules(state.coverage, rules.tests, rules.info, counters["used"])


@kernel
def delete(state: VfdrState, slot: int) -> None:
    """Delete a rule, keeping the order of the rest. The default rule starts afresh instead."""
    rules, counters = state.rules, state.counters[0]
    if slot == 0:
        _forget(state, 0, rules.counts[0])
        return
    counters["used"] -= 1
    last = counters["used"]
    shift_down(rules.info, slot, last)
    shift_down(rules.tests, slot, last)
    shift_down(rules.counts, slot, last)
    shift_down(rules.inherited, slot, last)
    shift_down(rules.n_values, slot, last)
    shift_down(rules.values, slot, last)
    shift_down(rules.tallies, slot, last)
    shift_down(rules.moments, slot, last)
    shift_down(state.rules.pivots, slot, last)
    index_rules(state.coverage, rules.tests, rules.info, last)
