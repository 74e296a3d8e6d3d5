"""The arrays of VFDR. Slot 0 is the default rule, and the others follow in order of creation.

Per feature, a rule counts the classes against the first VALUES distinct values that it meets. A
number is counted at the next of those at or above it, so the counts on each side of them are
exact. Other categories, and larger numbers, share the last line.
"""

from typing import NamedTuple

import numpy as np

from streamrules.core.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.core.literals import TEST

VALUES = 255
FIRST_HIT, WEIGHTED_SUM, WEIGHTED_MAX = range(3)
WEIGHT, MEAN, SQUARES = range(3)

CLOCK = np.dtype(
    [
        *((name, "i8") for name in ("used", "ordered", "combination", "adaptive", "grace")),
        *((name, "f8") for name in ("bayes_from", "weight")),
    ]
)
RULE = np.dtype(
    [
        *((name, "i8") for name in ("size", "rows", "due", "drifted")),
        *((name, "f8") for name in ("trials", "errors", "best_rate", "best_spread")),  # its monitor
        *((name, "f8") for name in ("covered", "since")),  # its support
    ]
)


class Rules(NamedTuple):
    """Everything that has a line per rule."""

    info: Records
    tests: Records  # [rule, condition]
    counts: Floats  # [rule, class], since the last expansion
    inherited: Floats  # [rule, class]: what it predicts until it has counts
    n_values: Ints  # [rule, feature]
    values: Floats  # [rule, feature, VALUES], rising, padded with infinity
    tallies: Floats  # [rule, feature, VALUES + 1, class]
    moments: Floats  # [rule, feature, class, (WEIGHT, MEAN, SQUARES)]


class State(NamedTuple):
    clock: Records
    categorical: Flags
    by_name: Ints
    rules: Rules
    covering: Ints  # scratch, left at 0: the rules that cover a row, and last how many
    shares: Floats  # scratch, left at 0: [class]


def empty_state(max_conditions: int) -> State:
    rules = Rules(
        info=np.zeros(1, RULE),
        tests=np.zeros((1, max_conditions), TEST),
        counts=np.zeros((1, 0)),
        inherited=np.zeros((1, 0)),
        n_values=np.zeros((1, 0), np.int64),
        values=np.zeros((1, 0, VALUES)),
        tallies=np.zeros((1, 0, VALUES + 1, 0)),
        moments=np.zeros((1, 0, 0, 3)),
    )
    clock = np.zeros(1, CLOCK)
    clock["used"] = 1
    flags, order = np.zeros(0, np.bool_), np.zeros(0, np.int64)
    return State(clock, flags, order, rules, np.zeros(2, np.int64), np.zeros(0))


def resized(state: State, slots: int, n_features: int, n_classes: int) -> State:
    old = state.rules
    rules = Rules(
        info=enlarged(old.info, (slots,)),
        tests=enlarged(old.tests, (slots, old.tests.shape[1])),
        counts=enlarged(old.counts, (slots, n_classes)),
        inherited=enlarged(old.inherited, (slots, n_classes)),
        n_values=enlarged(old.n_values, (slots, n_features)),
        values=enlarged(old.values, (slots, n_features, VALUES), np.inf),
        tallies=enlarged(old.tallies, (slots, n_features, VALUES + 1, n_classes)),
        moments=enlarged(old.moments, (slots, n_features, n_classes, 3)),
    )
    covering = np.zeros(slots + 1, np.int64)
    return state._replace(rules=rules, covering=covering, shares=np.zeros(n_classes))


def forget(rules: Rules, slot: int, inherited: Floats) -> None:
    """Clear a rule's statistics and its monitor."""
    rules.inherited[slot] = inherited
    rules.counts[slot] = rules.tallies[slot] = rules.moments[slot] = rules.n_values[slot] = 0
    rules.values[slot] = np.inf
    info = rules.info[slot]
    for name in ("rows", "due", "drifted", "trials", "errors", "best_rate", "best_spread"):
        info[name] = 0
