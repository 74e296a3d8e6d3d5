"""The kernels that predict and learn one row in VFDR, from each rule's counts and moments.

Naive Bayes holds each class's likelihood as factor · exp(exponent). That needs no logarithm until
a factor comes close to overflow or underflow.
"""

import math

import numpy as np

from streamrules.data.block import HEAVIEST
from streamrules.data.schema import POOLED, Layout
from streamrules.jit.arrays import Doubles, Floats
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import SPAN, as_array, bits_below, count_bits, prefetch, shift_up
from streamrules.jit.objects import Object
from streamrules.jit.vectors import VECTOR_SIZE, Vector, if_above, load, square_root, store
from streamrules.kernels.numeric import copy, fill, first_largest, normalise, total
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.vfdr.arrays import (
    ALL,
    FIRST_HIT,
    LEAST_VARIANCE,
    MEAN,
    NUMERIC,
    PRESENT,
    SQUARES,
    VALUE,
    VALUES,
    WEIGHT,
    WEIGHTED_SUM,
    VfdrState,
    list_covering,
)
from streamrules.rules.rule import FARTHEST

MONITOR_FROM = 30
WARNING_LEVEL = 2.0
DRIFT_LEVEL = 3.0
_SMALL, _LARGE = 1e-100, 1e100  # The range within which a likelihood's factor is kept.
_LARGEST = 1e140
"""Means and variances see numbers as no larger than this, so that their squares are finite."""


@inlined
def spread_row(state: VfdrState, row: Floats) -> None:
    """Lay a row out in `state.numbers`, for vector arithmetic."""
    numbers = state.numbers
    for column in range(len(state.categorical)):
        present = not np.isnan(row[column])
        numbers[VALUE, column] = min(max(row[column], -_LARGEST), _LARGEST) if present else 0.0
        numbers[PRESENT, column] = present
        numbers[NUMERIC, column] = present and not state.categorical[column]


@inlined
def find_positions(state: VfdrState, rule: int, row: Floats) -> None:
    """Find where a row will be counted. Doing so early spares the counting a wait for memory."""
    pivots, values = state.rules.pivots[rule], state.rules.values[rule]
    positions = state.positions[rule]
    for column in range(len(positions)):
        start = SPAN * count_bits(bits_below(pivots[column], 0, row[column]))
        position = start + count_bits(bits_below(values[column], start, row[column]))
        positions[column] = position
        prefetch(state.rules.tallies[rule, column, position])


@subroutine
def _insert(state: VfdrState, rule: int, column: int, position: int, value: float) -> None:
    rules, count = state.rules, state.rules.n_values[rule, column]
    values, tallies = rules.values[rule, column], rules.tallies[rule, column]
    shift_up(values, position, count)
    shift_up(tallies, position, count)
    values[position] = value
    fill(tallies[position], 0.0)
    rules.n_values[rule, column] += 1
    for span in range(SPAN):
        state.rules.pivots[rule, column, span] = values[span * SPAN + SPAN - 1]


@inlined
def _tally(
    state: VfdrState, rule: int, column: int, value: float, label: int, weight: float
) -> None:
    rules, categorical = state.rules, state.categorical[column]
    position, room = state.positions[rule, column], rules.n_values[rule, column] < VALUES
    if (categorical or room) and rules.values[rule, column, position] != value:
        if room and not (categorical and value == POOLED):
            _insert(state, rule, column, position, value)
        else:
            position = VALUES
    rules.tallies[rule, column, position, label] += weight


@inlined
def _add_to_moments(moments: Floats, numbers: Floats, start: int, row_weight: float) -> None:
    value, weight = load(numbers[VALUE], start), load(numbers[PRESENT], start) * row_weight
    before, mean = load(moments[WEIGHT], start), load(moments[MEAN], start)
    size, gap = before + weight, value - mean
    share = weight / if_above(size, 0.0, size, 1.0)
    store(moments[WEIGHT], start, size)
    store(moments[MEAN], start, mean + gap * share)
    # In this form, rounding cannot make the sum negative.
    store(moments[SQUARES], start, load(moments[SQUARES], start) + before * share * gap * gap)


@inlined
def observe(state: VfdrState, rule: int, row: Floats, label: int, weight: float) -> None:
    """Add the located row to a rule's counts and moments."""
    state.rules.counts[rule, label] += weight
    for column in range(len(state.categorical)):
        if not np.isnan(row[column]):
            _tally(state, rule, column, row[column], label, weight)
    if state.counters[0]["bayes_from"] < np.inf:
        moments, numbers = state.rules.moments[rule], state.numbers
        for group in range(numbers.shape[1] // VECTOR_SIZE):
            _add_to_moments(moments[ALL], numbers, group * VECTOR_SIZE, weight)
            _add_to_moments(moments[label + 1], numbers, group * VECTOR_SIZE, weight)


@inlined
def _multiply(factors: Floats, exponents: Floats, label: int, likelihoods: Vector) -> None:
    product = (likelihoods[0] * likelihoods[1]) * (likelihoods[2] * likelihoods[3]) * factors[label]
    if not _SMALL < product < _LARGE:
        exponents[label] += np.log(factors[label])
        for lane in range(VECTOR_SIZE):
            exponents[label] += np.log(likelihoods[lane])
        product = 1.0
    factors[label] = product


@inlined
def _weigh_numbers(state: VfdrState, rule: int, start: int, factors: Floats) -> None:
    """Weigh one group of VECTOR_SIZE features. One that a class has never had says nothing."""
    moments, counts = state.rules.moments[rule], state.rules.counts[rule]
    size = load(moments[ALL, WEIGHT], start)
    overall = load(moments[ALL, SQUARES], start) / if_above(size, 0.0, size, 1.0)
    usable = if_above(overall, LEAST_VARIANCE, load(state.numbers[NUMERIC], start), 0.0)
    for label in range(len(counts)):
        if counts[label] > 0:
            usable = if_above(load(moments[label + 1, WEIGHT], start), 0.0, usable, 0.0)
    overall = if_above(usable, 0.0, overall, 1.0)
    for label in range(len(counts)):
        if counts[label] > 0:
            class_moments = moments[label + 1]
            # One row's worth of the overall variance keeps a small class from being a spike.
            sharpness = square_root(
                load(class_moments[WEIGHT], start) / (load(class_moments[SQUARES], start) + overall)
            )
            distance = (
                load(state.numbers[VALUE], start) - load(class_moments[MEAN], start)
            ) * sharpness
            squares = distance * distance
            squares = usable * if_above(squares, FARTHEST**2, FARTHEST**2, squares)
            state.exponents[label] -= ((squares[0] + squares[1]) + (squares[2] + squares[3])) / 2
            _multiply(factors, state.exponents, label, if_above(usable, 0.0, sharpness, 1.0))


@inlined
def _weigh_category(
    state: VfdrState, rule: int, column: int, value: float, factors: Floats
) -> None:
    rules = state.rules
    position = state.positions[rule, column]
    if rules.values[rule, column, position] == value:
        for label in range(len(factors)):
            size = rules.moments[rule, label + 1, WEIGHT, column] + rules.n_values[rule, column]
            factors[label] *= (rules.tallies[rule, column, position, label] + 1) / size
            if 0 < factors[label] < _SMALL:
                state.exponents[label] += math.log(factors[label])
                factors[label] = 1.0


@inlined
def _apply_exponents(factors: Floats, exponents: Floats) -> None:
    if len(factors) == 2:  # One exponential, and no branch to mispredict.
        gap = exponents[0] - exponents[1]
        lesser = math.exp(-abs(gap))
        factors[0] *= max(lesser, 1.0 * (gap > 0))
        factors[1] *= max(lesser, 1.0 * (gap <= 0))
        return
    top = -np.inf
    for label in range(len(factors)):
        top = max(top, exponents[label])
    for label in range(len(factors)):
        factors[label] *= math.exp(exponents[label] - top)


@subroutine
def distribution(state: VfdrState, rule: int, row: Floats, out: Floats) -> None:
    """Write a rule's class probabilities for a row, by naive Bayes or by its counts."""
    rules, counts, exponents = state.rules, state.rules.counts[rule], state.exponents
    size = total(counts)
    if size == 0 or size < state.counters[0]["bayes_from"]:
        normalise(counts if size > 0 else rules.inherited[rule], out)
        return
    for label in range(len(out)):
        out[label] = counts[label] / size
        exponents[label] = 0.0 if counts[label] > 0 else -np.inf
    for group in range(state.numbers.shape[1] // VECTOR_SIZE):
        _weigh_numbers(state, rule, group * VECTOR_SIZE, out)
    for column in state.categories:
        _weigh_category(state, rule, column, row[column], out)
    _apply_exponents(out, exponents)
    normalise(out, out)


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
    state.by_rule[0] = state.covering[0] > 0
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
    counters["rows"] += 1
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
def predict(state: VfdrState, x: Object, layout: Layout, out: bytearray) -> int:
    """Answer one row."""
    return predict_row(_locate, _answer, state, x, layout, out)


@kernel
def learn(
    state: VfdrState, x: Object, layout: Layout, label: int, weight: float, target: float
) -> int:
    """Learn one row."""
    return learn_row(_locate, _update, state, x, layout, label, weight, target)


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
