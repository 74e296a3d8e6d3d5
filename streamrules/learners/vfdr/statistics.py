"""Updating the counts and moments that a rule keeps of its rows."""

import numpy as np

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import inlined, subroutine
from streamrules.jit.instructions import SPAN, bits_below, count_bits, prefetch, shift_up
from streamrules.jit.vectors import VECTOR_SIZE, if_above, load, store
from streamrules.kernels.numeric import fill
from streamrules.learners.vfdr.arrays import (
    ALL,
    MEAN,
    NUMERIC,
    PRESENT,
    SQUARES,
    VALUE,
    VALUES,
    WEIGHT,
    State,
)

_LARGEST = 1e140
"""Means and variances see numbers as no larger than this, so that their squares are finite."""


@inlined
def spread_row(state: State, row: Floats) -> None:
    numbers = state.numbers
    for column in range(len(state.categorical)):
        present = not np.isnan(row[column])
        numbers[VALUE, column] = min(max(row[column], -_LARGEST), _LARGEST) if present else 0.0
        numbers[PRESENT, column] = present
        numbers[NUMERIC, column] = present and not state.categorical[column]


@inlined
def find_positions(state: State, rule: int, row: Floats) -> None:
    """Find where a row will be counted. Doing so early spares the counting a wait for memory."""
    pivots, values, positions = (
        state.rules.pivots[rule],
        state.rules.values[rule],
        state.positions[rule],
    )
    for column in range(len(positions)):
        start = SPAN * count_bits(bits_below(pivots[column], 0, row[column]))
        position = start + count_bits(bits_below(values[column], start, row[column]))
        positions[column] = position
        prefetch(state.rules.tallies[rule, column, position])


@subroutine
def _insert(state: State, rule: int, column: int, position: int, value: float) -> None:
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
def _tally(state: State, rule: int, column: int, value: float, label: int, weight: float) -> None:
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
def observe(state: State, rule: int, row: Floats, label: int, weight: float) -> None:
    state.rules.counts[rule, label] += weight
    for column in range(len(state.categorical)):
        if not np.isnan(row[column]):
            _tally(state, rule, column, row[column], label, weight)
    if state.counters[0]["bayes_from"] < np.inf:
        moments, numbers = state.rules.moments[rule], state.numbers
        for group in range(numbers.shape[1] // VECTOR_SIZE):
            _add_to_moments(moments[ALL], numbers, group * VECTOR_SIZE, weight)
            _add_to_moments(moments[label + 1], numbers, group * VECTOR_SIZE, weight)
