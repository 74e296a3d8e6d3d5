"""A rule's class probabilities, by its counts or by naive Bayes.

Naive Bayes holds each class's likelihood as factor · exp(exponent). That needs no logarithm until
a factor comes close to overflow or underflow.
"""

import math

import numpy as np

from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import inlined, subroutine
from streamrules.jit.vectors import VECTOR_SIZE, Vector, if_above, load, square_root
from streamrules.kernels.numeric import normalise, total
from streamrules.learners.vfdr.arrays import (
    ALL,
    LEAST_VARIANCE,
    MEAN,
    NUMERIC,
    SQUARES,
    VALUE,
    WEIGHT,
    State,
)
from streamrules.rules.outcomes import FARTHEST

_SMALL, _LARGE = 1e-100, 1e100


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
def _weigh_numbers(state: State, rule: int, start: int, factors: Floats) -> None:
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
            own = moments[label + 1]
            # One row's worth of the overall variance keeps a small class from being a spike.
            sharpness = square_root(
                load(own[WEIGHT], start) / (load(own[SQUARES], start) + overall)
            )
            distance = (load(state.numbers[VALUE], start) - load(own[MEAN], start)) * sharpness
            squares = distance * distance
            squares = usable * if_above(squares, FARTHEST**2, FARTHEST**2, squares)
            state.exponents[label] -= ((squares[0] + squares[1]) + (squares[2] + squares[3])) / 2
            _multiply(factors, state.exponents, label, if_above(usable, 0.0, sharpness, 1.0))


@inlined
def _weigh_category(state: State, rule: int, column: int, value: float, factors: Floats) -> None:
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
def distribution(state: State, rule: int, row: Floats, out: Floats) -> None:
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
