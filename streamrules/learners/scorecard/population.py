"""Summing up the rows behind a card, so that it can say how common each of its lines is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamrules.core.schema import POOLED, Schema
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.state import State
from streamrules.rules import Population, Spread
from streamrules.rules.singles import as_written

_MOST_ROWS = 20_000
_MOST_CATEGORIES = 60
_PERCENTILES = 100
_DECIMALS = 5


class Rows(NamedTuple):
    """Encoded rows that stand for the last so many that were learned."""

    rows: Floats
    labels: Ints
    shares: Floats
    n_learned: int

    @classmethod
    def latest(cls, state: State) -> "Rows":
        recent, count = state.card.recent, state.card.counters["rows"][0]
        labels = recent.labels[:count]
        return cls(recent.rows[:count], labels, np.full(len(labels), 1 / len(labels)), int(count))

    @classmethod
    def sampled(cls, state: State) -> "Rows":
        count = state.card.counters["rows"][0] - state.card.counters["sample_start"][0]
        rows, labels, weights, rates = sample.thinned(state, _MOST_ROWS)
        if not len(rows):
            return cls.latest(state)
        return cls(
            rows, labels, weights / rates[labels] / (weights / rates[labels]).sum(), int(count)
        )


def summed_up(state: State, rows: Rows, schema: Schema, cuts: dict[int, list[float]]) -> Population:
    """Describe the columns in `cuts`, each with the numbers at which the card's lines end."""
    spreads = [_spread(schema, column, rows, own) for column, own in cuts.items()]
    seen = state.sample.seen
    class_shares = (seen / seen.sum()).round(_DECIMALS).tolist()
    return Population(rows.n_learned, tuple(class_shares), tuple(spreads))


def _spread(schema: Schema, column: int, rows: Rows, cuts: Iterable[float]) -> Spread:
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
    groups = np.searchsorted(sorted(cuts), values) + percentiles
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    return values[firsts + sizes // 2], np.add.reduceat(shares, firsts)
