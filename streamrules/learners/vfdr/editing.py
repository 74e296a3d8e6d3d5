"""Adding, extending and deleting VFDR's rules. Each edit is one kernel, so is never half done."""

import math

import numpy as np

from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import kernel, subroutine
from streamrules.jit.instructions import shift_down
from streamrules.kernels.numeric import copy, fill
from streamrules.learners.vfdr.arrays import VALUES, State
from streamrules.learners.vfdr.coverage import index_rules
from streamrules.learners.vfdr.expansion import BEST_SIDE, Test


def extended(tests: list[Test], new: Test) -> list[Test]:
    """Add a test. A bound takes the place of a looser one in the same direction."""

    def direction(test: Test) -> tuple[int, bool, bool]:
        return test[0], math.isinf(test[1]), math.isinf(test[2])

    return [*(test for test in tests if direction(test) != direction(new)), new]


@subroutine
def _forget(state: State, slot: int, inherited: Floats) -> None:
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
def expand(state: State, slot: int, tests: Records, passing_share: float) -> None:
    """Give a rule these tests. The default rule gives them to a new one, in the next free slot."""
    rules, counters, passing = state.rules, state.counters[0], state.sides[BEST_SIDE]
    since, covered = rules.info[slot]["since"], rules.info[slot]["covered"] * passing_share
    if slot == 0:
        for label in range(len(passing)):
            state.sides[0, label] = max(rules.counts[0, label] - passing[label], 0.0)
        _forget(state, 0, state.sides[0])
        slot = counters["used"]
        counters["used"] += 1
    _forget(state, slot, passing)
    for i in range(len(tests)):
        rules.tests[slot, i] = tests[i]
    info = rules.info[slot]
    info["size"], info["since"], info["covered"] = len(tests), since, covered
    index_rules(state.coverage, rules.tests, rules.info, counters["used"])


@kernel
def delete(state: State, slot: int) -> None:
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
