"""The sample of the whole past, to which the lasting member is fitted.

Each row has a random draw, and stays while that is below its class's rate. The rates fall as the
stream goes on, so that no class takes more than its equal part while another is short of rows.
"""

import numpy as np

from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.kernels.numeric import copy, first_largest, total
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import CardState, EncodedRows, PastSample, Recent
from streamrules.streams.sampling import class_quota

_WORD = 2**31 - 1
_SPARE = 0.3  # The share by which the sample may outgrow its size before it is thinned.


@kernel
def draw(row: int) -> float:
    """Hash a row's number to [0, 1), so that no random state need be kept."""
    mixed = int(row) & _WORD
    for _ in range(3):
        mixed = ((mixed ^ (mixed >> 15)) * 0x2C1B3C6D + 0x297A2D39) & _WORD
    return (mixed ^ (mixed >> 15)) / (_WORD + 1)


@inlined
def offer_row(state: CardState, row: Floats, label: int, weight: float) -> None:
    """Count a row, and add it to the sample if its draw is below its class's rate."""
    sample, counters = state.sample, state.card.counters[0]
    sample.seen[label] += weight
    place, row_draw = counters["sampled"], draw(counters["rows"])
    if row_draw < sample.rates[label] and place < len(sample.rows):
        copy(row, sample.rows[place])
        sample.labels[place], sample.targets[place] = label, state.target[0]
        sample.weights[place], sample.draws[place] = weight, row_draw
        counters["sampled"] += 1


@kernel
def pace(state: CardState) -> float:
    """Return how fast time passes for a card: 1, or less if nearly all rows are of one class.

    A rare class says little in each row, so a card that moved as usual would only wander.
    """
    seen = state.sample.seen
    others = 1 - seen[first_largest(seen)] / total(seen)
    return 1.0 if len(seen) < 2 else float(min(others / c.RARE, 1.0))


def size(state: CardState) -> int:
    """Return how many rows the sample holds."""
    return int(state.card.counters["sampled"][0])


def thinned(state: CardState, n_rows: int) -> EncodedRows:
    """Return the sample's rows, thinned to about `n_rows` if they are more."""
    places, rates = _kept(state, n_rows)
    if state.card.counters["in_runs"][0]:  # Then neighbours in the stream share only their class.
        places = np.random.default_rng(0).permutation(places)
    return _picked(state.sample, places, rates)


def rows_of_past(state: CardState, most_rows: int) -> tuple[EncodedRows, int]:
    """Return rows that stand for the past, and how many they stand for."""
    held, n_rows = thinned(state, most_rows), state.card.n_rows
    if not len(held.rows):
        return latest(state), n_rows
    return held, n_rows - int(state.card.counters["sample_start"][0])


def latest(state: CardState, count: int = c.WINDOW) -> EncodedRows:
    """Return the latest rows of the window, oldest first."""
    n_rows = state.card.n_rows
    places = np.arange(max(n_rows - count, 0), n_rows) % c.WINDOW
    return _picked(state.card.recent, places, np.ones_like(state.sample.rates))


def _picked(held: PastSample | Recent | EncodedRows, places: Ints, rates: Floats) -> EncodedRows:
    return EncodedRows(
        held.rows[places], held.labels[places], held.weights[places], held.targets[places], rates
    )


def with_free_rows(state: CardState) -> CardState:
    """Return a state whose sample can take every row that may come before the next search."""
    sample, n_held = state.sample, size(state)
    if n_held + c.SEARCH_EVERY <= len(sample.rows):
        return state
    most = min(max(c.SAMPLE_CELLS // max(sample.rows.shape[1], 1), c.WINDOW), c.SAMPLE)
    capacity = int(most * (1 + _SPARE)) + c.SEARCH_EVERY
    if n_held + c.SEARCH_EVERY <= capacity:
        return state.replace(sample=sample.resized(min(4 * n_held + c.SEARCH_EVERY, capacity)))
    kept, rates = _kept(state, most)
    return _holding(state, _picked(sample, kept, rates), sample.draws[kept], capacity)


def _kept(state: CardState, n_rows: int) -> tuple[Ints, Floats]:
    """Return the places of the rows that stay in a sample of this size, and its rates."""
    sample, n_held = state.sample, size(state)
    labels, draws, rates = sample.labels[:n_held], sample.draws[:n_held], sample.rates
    if n_held > n_rows and len(state.card.ranked):
        rates = np.minimum(rates, np.partition(draws, n_rows)[n_rows])
    elif n_held > n_rows:
        counts, rates = np.bincount(labels, minlength=len(rates)), rates.copy()
        quota = class_quota(counts, n_rows)
        for label in np.flatnonzero(counts > quota).tolist():
            rates[label] = min(rates[label], np.partition(draws[labels == label], quota)[quota])
    return np.flatnonzero(draws < rates[labels]), rates


def restarted(state: CardState, count: int = c.WINDOW) -> CardState:
    """Return a state whose sample has forgotten all but so many recent rows."""
    n_rows = state.card.n_rows
    numbers = range(max(n_rows - count, 0), n_rows)
    draws = np.fromiter((direct[draw](number + 1) for number in numbers), float)
    state = _holding(state, latest(state, count), draws, len(numbers) + c.SEARCH_EVERY)
    counters = state.card.counters
    counters["sample_start"], counters["next_refit"] = n_rows - len(numbers), n_rows
    counters["poor_windows"] = 0
    return state


def holding_table(state: CardState, table: EncodedRows) -> CardState:
    """Return a new state whose sample is a whole table, with weights that count as rows.

    Equal rows become one, in an order of their own, so the table's order makes no difference.
    """
    taught = np.flatnonzero(table.labels >= 0)
    records = np.column_stack([table.rows, table.labels, table.targets])[taught] + 0.0  # No -0.
    keys = np.ascontiguousarray(records).view(f"V{8 * records.shape[1]}").ravel()
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    random = np.random.default_rng(0)
    order = random.permutation(len(firsts))
    weights = np.bincount(groups, table.weights[taught])[order].astype(float)
    whole = _picked(table, taught[firsts[order]], table.rates)._replace(weights=weights)
    state = _holding(state, whole, random.random(len(order)), len(order))
    state.sample.seen[:] = np.bincount(whole.labels, weights, len(table.rates))
    state.card.counters["rows"] = len(taught)
    state.card.recent.rows[:] = np.resize(whole.rows, state.card.recent.rows.shape)
    return state


def _holding(state: CardState, held: EncodedRows, draws: Floats, capacity: int) -> CardState:
    card = state.card.replace(counters=state.card.counters.copy())
    card.counters["sampled"] = len(held.rows)
    sample = PastSample(**held._asdict(), draws=draws, seen=state.sample.seen)
    return state.replace(card=card, sample=sample.resized(capacity))
