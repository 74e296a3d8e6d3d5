"""The kernels that predict and learn one row in VFDR."""

import math

import numpy as np

from streamrules.data.block import HEAVIEST
from streamrules.jit.arrays import Doubles, Floats, Packed
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import as_array
from streamrules.kernels.numeric import copy, first_largest
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.vfdr.arrays import FIRST_HIT, WEIGHTED_SUM, VfdrState, list_covering
from streamrules.learners.vfdr.statistics import distribution, find_positions, observe, spread_row

MONITOR_FROM = 30
WARNING_LEVEL = 2.0
DRIFT_LEVEL = 3.0


@subroutine
def _locate(state: VfdrState, row: Floats) -> None:
    covering = state.covering
    covering[0] = 0  # The default rule, unless another takes its place.
    count = list_covering(state.coverage, row, covering)
    covering[-1] = 1 if state.counters[0]["ordered"] else max(count, 1)
    for i in range(covering[-1]):
        find_positions(state, covering[i], row)
    if state.counters[0]["bayes_from"] < np.inf:
        spread_row(state, row)


@subroutine
def _answer(state: VfdrState, row: Floats, out: Floats) -> int:
    shares, combination = state.shares, state.counters[0]["combination"]
    if len(shares) == 0:
        return -1
    result = out[: len(shares)]
    distribution(state, state.covering[0], row, result)
    count = 1 if combination == FIRST_HIT else state.covering[-1]
    for i in range(1, count):
        distribution(state, state.covering[i], row, shares)
        if combination == WEIGHTED_SUM:
            for label in range(len(shares)):
                result[label] += shares[label]
        elif shares[first_largest(shares)] >= result[first_largest(result)]:
            copy(shares, result)
    for label in range(len(shares) if combination == WEIGHTED_SUM else 0):
        result[label] /= count
    return first_largest(result)


@inlined
def _monitor(state: VfdrState, rule: int, row: Floats, label: int) -> bool:
    """Track a rule's error rate as DDM does. Return whether the rule may learn the row."""
    info = state.rules.info[rule]
    distribution(state, rule, row, state.shares)
    info["trials"] += 1
    info["errors"] += int(first_largest(state.shares) != label)
    if info["trials"] < MONITOR_FROM:
        return True
    # Smoothed, or the first mistake after a perfect start would count as drift.
    rate = (info["errors"] + 1) / (info["trials"] + 2)
    spread = math.sqrt(rate * (1 - rate) / info["trials"])
    if info["best_spread"] == 0 or rate + spread < info["best_rate"] + info["best_spread"]:
        info["best_rate"], info["best_spread"] = rate, spread
    excess = (rate + spread - info["best_rate"]) / info["best_spread"]
    info["drifted"] = int(excess > DRIFT_LEVEL)
    return bool(excess <= WARNING_LEVEL)


@subroutine
def _update(state: VfdrState, row: Floats, label: int, weight: float) -> bool:
    counters, due = state.counters[0], False
    weight = min(weight / state.unit[0], HEAVIEST)
    counters["weight"] += weight
    for i in range(state.covering[-1]):
        rule = state.covering[i]
        info = state.rules.info[rule]
        info["covered"] += weight
        if not counters["adaptive"] or _monitor(state, rule, row, label):
            observe(state, rule, row, label, weight)
            info["rows"] += 1
            info["due"] = int(info["rows"] == counters["grace"])
        due |= info["due"] + info["drifted"] > 0
    return due


@kernel
def predict(state: VfdrState, row: Packed, out: Doubles) -> int:
    """Answer one row."""
    return predict_row(_locate, _answer, state, row, out)


@kernel
def learn(state: VfdrState, row: Packed, label: int, weight: float) -> int:
    """Learn one row."""
    return learn_row(_locate, _update, state, row, label, weight)


@kernel
def run(state: VfdrState, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    """Predict and learn the rows of a batch."""
    return run_rows(_locate, _answer, _update, state, batch, n_predicted, n_learned)


@kernel
def count_covering(state: VfdrState, row: Doubles) -> int:
    """Leave the covering rules in `state.covering`, and return how many there are."""
    _locate(state, as_array(row))
    return int(state.covering[-1])


KERNELS = Kernels(predict=predict, learn=learn, run=run)
