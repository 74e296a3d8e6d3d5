"""The rows that a Scorecard's `Population` describes."""

from typing import NamedTuple

import numpy as np

from streamrules.data.float32 import reach
from streamrules.data.schema import Schema
from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import ScorecardState
from streamrules.rules import Population, Spread
from streamrules.rules.population import DECIMALS, spread_of

_MOST_ROWS = 20_000


class DescribedRows(NamedTuple):
    """Encoded rows that stand for the last so many that were learned, each with its share."""

    rows: Floats
    shares: Floats
    n_learned: int

    @classmethod
    def latest(cls, state: ScorecardState) -> "DescribedRows":
        """Take the rows of the window."""
        rows = state.card.recent.rows[: state.card.n_rows]
        return cls(rows, np.full(len(rows), 1 / len(rows)), state.card.n_rows)

    @classmethod
    def sampled(cls, state: ScorecardState) -> "DescribedRows":
        """Take rows from the sample of the whole past."""
        held, n_learned = sample.rows_of_past(state, _MOST_ROWS)
        weights = held.weights / held.rates[held.labels]
        return cls(held.rows, weights / weights.sum(), n_learned)


def summed_up(
    state: ScorecardState, rows: DescribedRows, schema: Schema, cuts: dict[int, list[float]]
) -> Population:
    """Describe the columns in `cuts`, each with the numbers or codes that the card's lines test."""
    spreads = [_spread(schema, column, rows, tested) for column, tested in cuts.items()]
    seen = state.sample.seen[: 0 if state.card.is_numeric else None]
    class_shares = (seen / seen.sum()).round(DECIMALS).tolist()
    return Population(rows.n_learned, tuple(class_shares), tuple(spreads))


def _spread(schema: Schema, column: int, rows: DescribedRows, cuts: list[float]) -> Spread:
    name, cells = schema.names.by_code[column], rows.rows[:, column]
    if column not in schema.categories:
        return spread_of(name, cells, rows.shares, list(map(reach, cuts)), None)
    places, categories = schema.renumbered(column, cells)
    return spread_of(
        name, places, rows.shares, np.unique(places[np.isin(cells, cuts)]).tolist(), categories
    )
