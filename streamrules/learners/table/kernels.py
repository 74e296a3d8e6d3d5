"""The arrays of a rule table, and the kernels that match and count one row.

Every test is made on every row, since a branch to skip some would be mispredicted.
"""

import numpy as np

from streamrules.data.schema import Layout
from streamrules.jit.arrays import Floats, Ints, Records
from streamrules.jit.bundle import derived
from streamrules.jit.compiling import kernel, subroutine
from streamrules.jit.objects import Object
from streamrules.kernels.conditions import passes_one
from streamrules.kernels.numeric import copy, fill, first_largest, normalise
from streamrules.kernels.steps import (
    EncodedBatch,
    Kernels,
    LearnerState,
    learn_row,
    predict_row,
    run_rows,
)
from streamrules.learners.table.matching import Matcher

FIRST, VOTE, CONFIDENT = range(3)
COUNTERS = np.dtype([(name, "i8") for name in ("combination", "rows", "held", "last_id")])
ENTRY = np.dtype(
    [
        *((name, "i8") for name in ("ids", "born", "parents", "decides")),
        *((name, "f8") for name in ("covered", "right")),  # since the last revision
        *((name, "f8") for name in ("ever_covered", "since")),  # its support
    ]
)


class TableState(LearnerState):
    """The rules, and the rows that are held for the next revision."""

    counters: Records
    matcher: Matcher
    entries: Records  # [rule]
    counts: Floats  # [rule, class]
    class_counts: Floats
    rows: Floats  # [held row, feature]
    labels: Ints
    weights: Floats

    @derived
    def covering(self) -> Ints:
        """The rules that cover the located row, and in the last place how many."""
        return np.zeros(len(self.entries) + 1, np.int64)

    @derived
    def passed(self) -> Ints:
        """For each test, how many of those before it the located row has passed."""
        return np.zeros(len(self.matcher.tests) + 1, np.int64)

    @derived
    def shares(self) -> Floats:
        """Scratch space for one rule's class probabilities."""
        return np.zeros_like(self.class_counts)


@subroutine
def _locate(state: TableState, row: Floats) -> None:
    matcher, passed, n_passed, count = state.matcher, state.passed, 0, 0
    for test in range(len(matcher.tests)):  # One long loop is quicker than a short one per rule.
        n_passed += int(passes_one(matcher.tests[test], row))
        passed[test + 1] = n_passed
    for rule in range(len(state.entries)):
        n_passed = passed[matcher.starts[rule + 1]] - passed[matcher.starts[rule]]
        state.covering[count] = rule
        count += int(n_passed == matcher.n_needed[rule])
    state.covering[-1] = count


@subroutine
def _answer(state: TableState, row: Floats, out: Floats) -> int:
    shares, combination = state.shares, state.counters[0]["combination"]
    if len(shares) == 0:
        return -1
    result, n_answers = out[: len(shares)], 0
    fill(result, 0.0)
    for i in range(state.covering[-1]):
        rule = state.covering[i]
        if state.entries[rule]["decides"] and state.matcher.can_answer[rule]:
            normalise(state.counts[rule], shares)
            n_answers += 1
            if combination == VOTE:
                for label in range(len(shares)):
                    result[label] += shares[label]
            elif shares[first_largest(shares)] >= result[first_largest(result)]:
                copy(shares, result)
            if combination == FIRST:
                break
    state.by_rule[0] = n_answers > 0
    if n_answers == 0:
        normalise(state.class_counts, result)
    elif combination == VOTE:
        for label in range(len(shares)):
            result[label] /= n_answers
    return first_largest(result)


@subroutine
def _update(state: TableState, row: Floats, label: int, weight: float) -> bool:
    for i in range(state.covering[-1]):
        entry, counts = state.entries[state.covering[i]], state.counts[state.covering[i]]
        entry["covered"] += weight
        entry["ever_covered"] += weight
        entry["right"] += weight * (first_largest(counts) == label)
        counts[label] += weight
    state.class_counts[label] += weight
    counters = state.counters[0]
    place = counters["held"]
    copy(row, state.rows[place])
    state.labels[place], state.weights[place] = label, weight
    counters["held"] += 1
    counters["rows"] += 1
    return bool(counters["held"] == len(state.labels))


@kernel
def predict(state: TableState, x: Object, layout: Layout, out: bytearray) -> int:
    """Answer one row."""
    return predict_row(_locate, _answer, state, x, layout, out)


@kernel
def learn(
    state: TableState, x: Object, layout: Layout, label: int, weight: float, target: float
) -> int:
    """Learn one row."""
    return learn_row(_locate, _update, state, x, layout, label, weight, target)


@kernel
def run(state: TableState, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    """Predict and learn the rows of a batch."""
    return run_rows(_locate, _answer, _update, state, batch, n_predicted, n_learned)


KERNELS = Kernels(predict=predict, learn=learn, run=run)
