"""A summary of the rows that a card was learned from, which says what is usual and what is rare."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.float32 import as_written, reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Floats, Ints
from streamrules.pickling import picklable
from streamrules.rules.rule import Rule, categories_in, excluded_by, thresholds_in

ANY_OTHER = "\0any other"
"""Stands for any category that no rule names."""
DECIMALS = 5
"""Shares are rounded to this many decimals."""
_MOST_CATEGORIES = 60
_PERCENTILES = 100


@picklable
@dataclass(frozen=True)
class Spread:
    """Values of one feature, each with the share of all rows that it stands for.

    For a number they are quantiles, and `whole` says that no fraction was seen. `rates` has the
    mean outcome of each value: the target, or the share of the positive class. `counts_as` is a
    number in the range that missing values join on a page, if the shares would not tell which.
    """

    feature: FeatureName
    values: tuple[Any, ...]
    shares: tuple[float, ...]
    missing: float = 0.0
    whole: bool = False
    rates: tuple[float, ...] = ()
    missing_rate: float | None = None
    counts_as: float | None = None


@picklable
@dataclass(frozen=True)
class Population:
    """How many rows were learned, the share of each class, and a `Spread` per feature in use.

    A card may also know their mean outcome, the name of their file, and their first and last time.
    """

    rows: int
    class_shares: tuple[float, ...]
    spreads: tuple[Spread, ...]
    rate: float | None = None
    data: str | None = None
    period: tuple[str, ...] = ()

    def spread(self, feature: FeatureName) -> Spread | None:
        return next((spread for spread in self.spreads if spread.feature == feature), None)


def population_of(
    card: Iterable[Rule],
    columns: Mapping[FeatureName, Column],
    shares: Floats,
    outcomes: Floats,
    class_shares: Sequence[float],
    n_rows: int,
) -> Population:
    """Summarise a card's columns, given each row's share of the weight and its outcome."""
    rules, spreads = list(card), []
    for name, column in columns.items():
        if isinstance(column, Categorical):
            named = set(map(meaning, categories_in(rules, name)))
            marks = [code for code, value in enumerate(column.values) if meaning(value) in named]
            cells = np.where(column.codes < 0, np.nan, column.codes)
            known = column.values[:-1] if ANY_OTHER in column.values[-1:] else column.values
            spreads.append(spread_of(name, cells, shares, marks, known, outcomes))
        else:
            thresholds = list(map(reach, thresholds_in(rules, name)))
            thresholds += [np.nextafter(code, -np.inf) for code in excluded_by(rules, name)]
            spreads.append(spread_of(name, column, shares, thresholds, None, outcomes))
    rounded = tuple(round(share, DECIMALS) for share in class_shares)
    return Population(n_rows, rounded, tuple(spreads), rate=_five_digits(shares @ outcomes))


def spread_of(
    feature: FeatureName,
    cells: Floats,
    shares: Floats,
    marks: Collection[float],
    categories: Sequence[Any] | None,
    outcomes: Floats | None = None,
) -> Spread:
    """Summarise a column of numbers, or of codes of `categories`.

    `marks` are the thresholds or codes that a card's lines use, whose shares stay exact.
    """
    present = ~np.isnan(cells)
    values, groups = np.unique(cells[present], return_inverse=True)
    value_shares = np.bincount(groups, shares[present]).astype(float)
    if categories is None:
        kept = _pool_starts(values, value_shares, marks)
        middles = kept + np.diff(kept, append=len(values)) // 2
        shown = [as_written(value) for value in values[middles].tolist()]
    else:
        named = np.isin(values, list(marks))
        kept = np.lexsort((-value_shares, ~named))[: max(_MOST_CATEGORIES, named.sum())]
        kept = kept[values[kept] < len(categories)]
        shown = [categories[int(code)] for code in values[kept]]

    def gathered(by_value: Any) -> Floats:
        """Turn an amount for each distinct value into one for each value that is shown."""
        is_pooled = categories is None and len(kept) < len(values)
        return np.add.reduceat(by_value, kept) if is_pooled else by_value[kept]

    missing = float(shares[~present].sum())
    rates: tuple[float, ...] = ()
    missing_rate = None
    if outcomes is not None:
        amounts = shares * outcomes
        means = gathered(np.bincount(groups, amounts[present])) / gathered(value_shares)
        rates = tuple(map(_five_digits, means))
        missing_rate = _five_digits(amounts[~present].sum() / missing) if missing else None
    whole = categories is None and bool((values % 1 == 0).all())
    rounded = tuple(gathered(value_shares).round(DECIMALS).tolist())
    missing = round(missing, DECIMALS)
    return Spread(feature, tuple(shown), rounded, missing, whole, rates, missing_rate)


def _pool_starts(values: Floats, shares: Floats, thresholds: Collection[float]) -> Ints:
    """Pool rising values into percentiles that span no threshold, and return where each starts."""
    if len(values) <= _PERCENTILES:
        return np.arange(len(values))
    percentiles = (_PERCENTILES * (shares.cumsum() - shares) / shares.sum()).astype(np.int64)
    common = shares * _PERCENTILES >= shares.sum()  # Such a value, as 0 often is, stands alone.
    pools = np.searchsorted(sorted(thresholds), values) + percentiles + common.cumsum()
    return np.unique(pools, return_index=True)[1]


def _five_digits(mean: object) -> float:
    return float(f"{mean:.5g}")
