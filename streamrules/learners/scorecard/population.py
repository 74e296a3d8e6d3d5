"""The rows that a Scorecard's `Population` describes."""

from typing import NamedTuple

import numpy as np

from streamrules.data.float32 import reach
from streamrules.data.schema import Schema
from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import IDENTITY, State
from streamrules.rules import Population, Spread
from streamrules.rules.spreads import DECIMALS, spread_of

_MOST_ROWS = 20_000


class Past(NamedTuple):
    """Encoded rows that stand for the last so many that were learned, each with its share."""

    rows: Floats
    shares: Floats
    n_learned: int

    @classmethod
    def latest(cls, state: State) -> "Past":
        count = int(state.card.counters["rows"][0])
        rows = state.card.recent.rows[:count]
        return cls(rows, np.full(len(rows), 1 / len(rows)), count)

    @classmethod
    def sampled(cls, state: State) -> "Past":
        held, counters = sample.thinned(state, _MOST_ROWS), state.card.counters[0]
        if not len(held.rows):
            return cls.latest(state)
        weights = held.weights / held.rates[held.labels]
        return cls(
            held.rows, weights / weights.sum(), int(counters["rows"] - counters["sample_start"])
        )


def summed_up(state: State, rows: Past, schema: Schema, cuts: dict[int, list[float]]) -> Population:
    """Describe the columns in `cuts`, each with the numbers or codes that the card's lines test."""
    spreads = [_spread(schema, column, rows, own) for column, own in cuts.items()]
    seen = state.sample.seen[: 0 if state.card.counters["link"][0] == IDENTITY else None]
    class_shares = (seen / seen.sum()).round(DECIMALS).tolist()
    return Population(rows.n_learned, tuple(class_shares), tuple(spreads))


def _spread(schema: Schema, column: int, rows: Past, cuts: list[float]) -> Spread:
    name, cells = schema.names.by_code[column], rows.rows[:, column]
    if column not in schema.categories:
        return spread_of(name, cells, rows.shares, list(map(reach, cuts)), None)
    places, categories = schema.renumbered(column, cells)
    return spread_of(
        name, places, rows.shares, np.unique(places[np.isin(cells, cuts)]).tolist(), categories
    )
