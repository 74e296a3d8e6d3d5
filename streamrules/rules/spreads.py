"""Summing up the rows behind a card, so that it can say how common each of its lines is."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.float32 import as_written, reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Floats, Ints
from streamrules.rules import Population, RuleSet, Spread
from streamrules.rules.card.layout import ANY_OTHER, categories_in, ends_in

DECIMALS = 5
_MOST_CATEGORIES = 60
_PERCENTILES = 100


def population(
    card: RuleSet,
    columns: Mapping[FeatureName, Column],
    shares: Floats,
    outcomes: Floats,
    class_shares: Sequence[float],
    n_rows: int,
) -> Population:
    """Describe a card's features, with the mean outcome of each value."""
    spreads = []
    for name, column in columns.items():
        if isinstance(column, Categorical):
            named = set(map(meaning, categories_in(card.rules, name)))
            marks = [code for code, own in enumerate(column.values) if meaning(own) in named]
            cells = np.where(column.codes < 0, np.nan, column.codes)
            known = column.values[: len(column.values) - (ANY_OTHER in column.values[-1:])]
            spreads.append(spread_of(name, cells, shares, marks, known, outcomes))
        else:
            cuts = list(map(reach, ends_in(card.rules, name)))
            spreads.append(spread_of(name, column, shares, cuts, None, outcomes))
    rounded = tuple(round(share, DECIMALS) for share in class_shares)
    return Population(n_rows, rounded, tuple(spreads), rate=_brief(shares @ outcomes))


def spread_of(
    feature: FeatureName,
    cells: Floats,
    shares: Floats,
    marks: Collection[float],
    categories: Sequence[Any] | None,
    outcomes: Floats | None = None,
) -> Spread:
    """Describe numbers, or codes of `categories`. `marks` are the cuts or codes that lines have."""
    present = ~np.isnan(cells)
    values, codes = np.unique(cells[present], return_inverse=True)
    own = np.bincount(codes, shares[present]).astype(float)
    if categories is None:
        starts = _percentiles(values, own, marks)
        middles = starts + np.diff(starts, append=len(values)) // 2
        shown = [as_written(value) for value in values[middles].tolist()]
    else:
        named = np.isin(values, list(marks))
        starts = np.lexsort((-own, ~named))[: max(_MOST_CATEGORIES, named.sum())]
        starts = starts[values[starts] < len(categories)]
        shown = [categories[int(code)] for code in values[starts]]

    def gathered(by_value: Any) -> Floats:
        pooled = categories is None and len(starts) < len(values)
        return np.add.reduceat(by_value, starts) if pooled else by_value[starts]

    missing, rates, missing_rate = float(shares[~present].sum()), (), None
    if outcomes is not None:
        amounts = shares * outcomes
        rates = tuple(map(_brief, gathered(np.bincount(codes, amounts[present])) / gathered(own)))  # type: ignore[assignment]
        missing_rate = _brief(amounts[~present].sum() / missing) if missing else None
    whole = categories is None and bool((values % 1 == 0).all())
    rounded = tuple(gathered(own).round(DECIMALS).tolist())
    return Spread(
        feature, tuple(shown), rounded, round(missing, DECIMALS), whole, rates, missing_rate
    )


def _percentiles(values: Floats, shares: Floats, cuts: Collection[float]) -> Ints:
    """Return where each pool of values starts. None spans a cut, so a card's shares are exact."""
    if len(values) <= _PERCENTILES:
        return np.arange(len(values))
    percentiles = (_PERCENTILES * (shares.cumsum() - shares) / shares.sum()).astype(np.int64)
    common = shares * _PERCENTILES >= shares.sum()  # Such a value, as 0 often is, stands alone.
    groups = np.searchsorted(sorted(cuts), values) + percentiles + common.cumsum()
    return np.unique(groups, return_index=True)[1]


def _brief(mean: Any) -> float:
    return float(f"{mean:.5g}")
