"""Choosing a rule's next condition."""

import math
from typing import NamedTuple

import numpy as np

from streamrules.core.arrays import Floats
from streamrules.core.compiled import direct, inlined, kernel
from streamrules.core.numeric import copy, entropy, fill, total
from streamrules.core.references import by_reference
from streamrules.learners.vfdr.state import State

_TIE = 1e-12
_LOGS = np.arange(2.0**14) * np.log2(np.arange(2.0**14).clip(min=1))
"""n·log₂(n) for whole counts, which spares most logarithms."""


class Literal(NamedTuple):
    """A test, with the class counts of the rows that pass it."""

    test: tuple[int, float, float]
    counts: Floats


class Ranking(NamedTuple):
    """The entropies of a rule and of its two best features, and the best one's literal."""

    own: float
    best: float
    second: float
    literal: Literal


def hoeffding_bound(n_classes: int, delta: float, n: float) -> float:
    return math.log2(n_classes) * math.sqrt(math.log(1 / delta) / (2 * n))


def mcdiarmid_bound(n_classes: int, delta: float, n: float) -> float:
    """One row moves an estimated entropy by at most 2·log₂(n) / n bits."""
    return 2 * math.log2(max(n, 2)) * math.sqrt(math.log(1 / delta) / (2 * n))


@inlined
def _times_log(count: float, logs: Floats) -> float:
    if count < len(logs) and count == int(count):
        return float(logs[int(count)])
    return count * math.log2(count)


@inlined
def _bits(counts: Floats, size: float, logs: Floats) -> float:
    """Return the entropy of class counts times their sum."""
    bits = _times_log(size, logs)
    for label in range(len(counts)):
        bits -= _times_log(counts[label], logs)
    return bits


@inlined
def _best_value(values: Floats, tallies: Floats, side: Floats) -> tuple[float, float, float]:
    score, chosen = np.inf, 0.0
    for i in range(len(values)):
        bits = entropy(tallies[i])
        if bits < score - _TIE:
            score, chosen = bits, values[i]
            copy(tallies[i], side)
    return score, chosen - 0.5, chosen


@inlined
def _best_cut(
    values: Floats, tallies: Floats, least_share: float, logs: Floats, scratch: Floats
) -> tuple[float, float, float]:
    """Cut where the weighted entropy is lowest, and score the purer side."""
    side, lower, upper = scratch[0], scratch[1], scratch[2]
    fill(lower, 0.0)
    copy(tallies[-1], upper)
    for i in range(len(values)):
        for label in range(len(upper)):
            upper[label] += tallies[i, label]
    least = least_share * total(upper)
    lowest, score, low, high = np.inf, np.inf, 0.0, 0.0
    for i in range(len(values)):
        for label in range(len(upper)):
            lower[label] += tallies[i, label]
            upper[label] = max(upper[label] - tallies[i, label], 0.0)
        n_lower, n_upper = total(lower), total(upper)
        if min(n_lower, n_upper) <= least + _TIE:
            continue
        bits_lower, bits_upper = _bits(lower, n_lower, logs), _bits(upper, n_upper, logs)
        mixed = (bits_lower + bits_upper) / (n_lower + n_upper)
        if mixed < lowest - _TIE:
            bits_lower, bits_upper = bits_lower / n_lower, bits_upper / n_upper
            lowest, score = mixed, min(bits_lower, bits_upper)
            takes_lower = bits_lower <= bits_upper + _TIE
            low, high = (-np.inf, values[i]) if takes_lower else (values[i], np.inf)
            copy(lower if takes_lower else upper, side)
    return score, low, high


@kernel
def _rank(
    state: State, rule: int, least_share: float, logs: Floats, scratch: Floats
) -> tuple[float, float, float, tuple[int, float, float]]:
    """Leave the best literal's class counts in the last line of `scratch`."""
    state = by_reference(state)
    rules = state.rules
    best = second = np.inf
    test = (0, 0.0, 0.0)
    own = entropy(rules.counts[rule])
    for column in state.by_name[: len(state.by_name) if own > 0 else 0]:  # None beats a pure rule.
        values = rules.values[rule, column, : rules.n_values[rule, column]]
        tallies = rules.tallies[rule, column]
        if len(values) < 2:  # As is any category that the rule already tests.
            continue
        if state.categorical[column]:
            score, low, high = _best_value(values, tallies, scratch[0])
        else:
            score, low, high = _best_cut(values, tallies, least_share, logs, scratch)
        if score < best - _TIE:
            best, second, test = score, best, (column, low, high)
            copy(scratch[0], scratch[3])
        else:
            second = min(second, score)
    return own, best, second, test


def rank(state: State, rule: int, least_share: float) -> Ranking:
    scratch = np.zeros((4, len(state.shares)))
    own, best, second, test = direct[_rank](state, rule, least_share, _LOGS, scratch)
    return Ranking(own - _TIE, best, second, Literal(test, scratch[3]))


def extended(
    tests: list[tuple[int, float, float]], new: tuple[int, float, float]
) -> list[tuple[int, float, float]]:
    """Add a test. A bound takes the place of a looser one in the same direction."""

    def direction(test: tuple[int, float, float]) -> tuple[int, bool, bool]:
        return test[0], math.isinf(test[1]), math.isinf(test[2])

    return [*(test for test in tests if direction(test) != direction(new)), new]
