"""What a rule remembers of its rows, and what it predicts from that."""

import math

import numpy as np

from streamrules.core.arrays import Floats
from streamrules.core.compiled import inlined, subroutine
from streamrules.core.numeric import count_below, fill, normalise, softmax, total
from streamrules.core.schema import POOLED
from streamrules.learners.vfdr.state import MEAN, SQUARES, VALUES, WEIGHT, Rules, State
from streamrules.rules.outcomes import FARTHEST

_LARGEST = 1e140
"""Means and variances see numbers as no larger than this, so that their squares are finite."""


@inlined
def _insert(rules: Rules, rule: int, column: int, position: int, value: float) -> None:
    values, tallies = rules.values[rule, column], rules.tallies[rule, column]
    for i in range(rules.n_values[rule, column], position, -1):
        values[i] = values[i - 1]
    for label in range(tallies.shape[1]):
        carried = tallies[position, label]
        for i in range(position + 1, rules.n_values[rule, column] + 1):
            tallies[i, label], carried = carried, tallies[i, label]
    values[position] = value
    fill(tallies[position], 0.0)
    rules.n_values[rule, column] += 1


@inlined
def _tally(state: State, rule: int, column: int, value: float, label: int, weight: float) -> None:
    rules, categorical = state.rules, state.categorical[column]
    values, count = rules.values[rule, column], rules.n_values[rule, column]
    position = count_below(values, value) if count > 1 else int(values[0] < value)
    if (categorical or count < VALUES) and (position == VALUES or values[position] != value):
        if count < VALUES and not (categorical and value == POOLED):
            _insert(rules, rule, column, position, value)
        else:
            position = VALUES
    rules.tallies[rule, column, position, label] += weight


@subroutine
def observe(state: State, rule: int, row: Floats, label: int, weight: float) -> None:
    with_bayes = state.clock[0]["bayes_from"] < np.inf
    state.rules.counts[rule, label] += weight
    for column in range(len(state.categorical)):
        value = row[column]
        if np.isnan(value):
            continue
        _tally(state, rule, column, value, label, weight)
        if with_bayes:
            moments = state.rules.moments[rule, column, label]
            value = min(max(value, -_LARGEST), _LARGEST)
            gap = value - moments[MEAN]
            moments[WEIGHT] += weight
            moments[MEAN] += gap * (weight / moments[WEIGHT])
            moments[SQUARES] += weight * gap * (value - moments[MEAN])


@inlined
def _overall_variance(moments: Floats, counts: Floats) -> float:
    """Return a feature's variance over all classes, or 0 if a class has never had the feature."""
    size = mean = squares = 0.0
    for label in range(len(counts)):
        if counts[label] > 0 and moments[label, WEIGHT] == 0:
            return 0.0
        size += moments[label, WEIGHT]
        mean += moments[label, WEIGHT] * moments[label, MEAN]
    mean /= size
    first = -1
    constant = True
    for label in range(len(counts)):
        if moments[label, WEIGHT] > 0:
            first = label if first < 0 else first
            constant &= (
                moments[label, SQUARES] == 0 and moments[label, MEAN] == moments[first, MEAN]
            )
            gap = moments[label, MEAN] - mean
            squares += moments[label, SQUARES] + moments[label, WEIGHT] * gap * gap
    return 0.0 if constant else squares / size


@inlined
def _add_gaussian(moments: Floats, counts: Floats, value: float, scores: Floats) -> None:
    overall = _overall_variance(moments, counts)
    for label in range(len(counts) if overall > 1e-290 else 0):
        if counts[label] > 0:
            # One row's worth of the overall variance keeps a small class from being a spike.
            deviation = math.sqrt((moments[label, SQUARES] + overall) / moments[label, WEIGHT])
            distance = min(abs(value - moments[label, MEAN]) / deviation, FARTHEST)
            scores[label] -= 0.5 * distance * distance + math.log(deviation)


@inlined
def _add_frequency(rules: Rules, rule: int, column: int, value: float, scores: Floats) -> None:
    position = count_below(rules.values[rule, column], value)
    if position < VALUES and rules.values[rule, column, position] == value:
        for label in range(len(scores)):
            size = rules.moments[rule, column, label, WEIGHT] + rules.n_values[rule, column]
            scores[label] += math.log((rules.tallies[rule, column, position, label] + 1) / size)


@subroutine
def distribution(state: State, rule: int, row: Floats, out: Floats) -> None:
    rules, counts = state.rules, state.rules.counts[rule]
    size = total(counts)
    normalise(counts if size > 0 else rules.inherited[rule], out)
    if size == 0 or size < state.clock[0]["bayes_from"]:
        return
    for label in range(len(out)):
        out[label] = math.log(out[label]) if out[label] > 0 else -np.inf
    for column in state.by_name:
        if np.isnan(row[column]):
            continue
        if state.categorical[column]:
            _add_frequency(rules, rule, column, row[column], out)
        else:
            _add_gaussian(rules.moments[rule, column], counts, row[column], out)
    softmax(out)
