"""Summing up the rows behind a card, so that it can say how common each of its lines is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamrules.core.schema import POOLED, Schema
from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.state import IDENTITY, State
from streamrules.rules import Population, Spread
from streamrules.values.float32 import as_written

_MOST_ROWS = 20_000
_MOST_CATEGORIES = 60
_PERCENTILES = 100
_DECIMALS = 5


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
    """Describe the columns in `cuts`, each with the numbers at which the card's lines end."""
    spreads = [_spread(schema, column, rows, own) for column, own in cuts.items()]
    seen = state.sample.seen[: 0 if state.card.counters["link"][0] == IDENTITY else None]
    class_shares = (seen / seen.sum()).round(_DECIMALS).tolist()
    return Population(rows.n_learned, tuple(class_shares), tuple(spreads))


def _spread(schema: Schema, column: int, rows: Past, cuts: Iterable[float]) -> Spread:
    cells, name = rows.rows[:, column], schema.names.by_code[column]
    present = ~np.isnan(cells)
    values, codes = np.unique(cells[present], return_inverse=True)
    shares, missing = (
        np.bincount(codes, rows.shares[present]).astype(float),
        float(rows.shares[~present].sum()),
    )
    whole = column not in schema.categories and bool((values % 1 == 0).all())
    if column in schema.categories:
        named = np.isin(values, list(cuts))
        kept = np.lexsort((-shares, ~named))[: max(_MOST_CATEGORIES, named.sum())]
        kept = kept[values[kept] != POOLED]
        shown, shares = (
            [schema.categories[column].by_code[int(v)] for v in values[kept]],
            shares[kept],
        )
    else:
        values, shares = _quantiles(values, shares, cuts)
        shown = [as_written(value) for value in values.tolist()]
    return Spread(
        name,
        tuple(shown),
        tuple(shares.round(_DECIMALS).tolist()),
        round(missing, _DECIMALS),
        whole,
    )


def _quantiles(values: Floats, shares: Floats, cuts: Iterable[float]) -> tuple[Floats, Floats]:
    """Pool distinct values by percentile. No group spans a cut, so the card's shares are exact."""
    if len(values) <= _PERCENTILES:
        return values, shares
    percentiles = (_PERCENTILES * (shares.cumsum() - shares) / shares.sum()).astype(np.int64)
    common = shares * _PERCENTILES >= shares.sum()  # Such a value, as 0 often is, stands alone.
    groups = np.searchsorted(sorted(cuts), values) + percentiles + common.cumsum()
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    return values[firsts + sizes // 2], np.add.reduceat(shares, firsts)
