"""Noticing a column that gives the outcome away, by its value or by its gaps."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from streamrules.data.block import Categorical, Column, present
from streamrules.data.values import FeatureName, spell
from streamrules.errors import option
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.measures import formulas
from streamrules.measures.findings import Finding
from streamrules.streams.sampling import Sample
from streamrules.streams.targets import numbers_of

_BINS, _LEAST_ROWS, _MOST_CLASSES = 32, 20, 20
_TOO_WELL, _TOO_WELL_FOR_MANY = 0.92, 0.97
"""The AUC of one column alone. In honest logs the best reach about 0.75."""
_MUCH_OF_A_CLASS, _STRAYS = 0.2, 0.01
"""A side that holds so much of one class, and only this times as much of the rest, is too pure."""
_Sides = dict[str, Flags]
"""The rows that have each outcome, by its name in words. The rarest comes first."""


def find_leaks(sample: Sample, features: list[FeatureName]) -> Iterator[Finding]:
    """Judge each feature by what one half of the rows teaches about the other."""
    sides = _sides(sample)
    for feature in features if sides else ():
        column = sample.block.columns[feature]
        seen = _leak_by_gaps(present(column), sides)
        if not seen and sample.numeric:
            seen = _leak_by_order(_bins(column), numbers_of(sample.block))
        elif not seen:
            seen = _leak_by_value(_bins(column), sides, sample.stands_for)
        if seen:
            advice = f"unless it is known when a row is asked, say {option('drop', [feature])}"
            text = f"column {feature!r} may give the outcome away: {seen}; {advice}"
            yield Finding("leak", feature, text)


def _sides(sample: Sample) -> _Sides:
    """Return those outcomes that have enough rows. A number is cut at its median."""
    if sample.numeric:
        targets = numbers_of(sample.block)
        middle = float(np.median(targets))
        sides = {f"above {spell(middle)}": targets > middle}
    else:
        labels = {sample.classes[row]: label for row, label in sample.block.labels.first_rows()}
        codes = np.argsort(np.bincount(sample.classes, sample.stands_for))[-_MOST_CLASSES:]
        sides = {repr(labels[c]): sample.classes == c for c in codes.tolist() if c in labels}
    return {
        name: hits for name, hits in sides.items() if min(hits.sum(), (~hits).sum()) >= _LEAST_ROWS
    }


def _leak_by_gaps(filled: Flags, sides: _Sides) -> str | None:
    for words, rows in (("filled in", filled), ("empty", ~filled)):
        for outcome, hits in sides.items():
            share, of_others = rows[hits].mean(), rows[~hits].mean()
            is_much = share >= _MUCH_OF_A_CLASS
            is_telling = share * min(hits.sum(), (~hits).sum()) >= _LEAST_ROWS
            if is_much and is_telling and of_others <= 3 * _STRAYS * share:
                return (
                    f"it is {words} for {share:.0%} of the rows whose outcome is {outcome}, and "
                    f"for {of_others:.1%} of the others"
                )
    return None


def _leak_by_value(bins: Ints, sides: _Sides, stands_for: Floats) -> str | None:
    rarest, hits = next(iter(sides.items()))
    has_many = len(sides) > 2
    judged = sides.values() if has_many else [hits]
    auc = np.mean([formulas.auc(_held_out_means(bins, side), side) for side in judged])
    if auc >= (_TOO_WELL_FOR_MANY if has_many else _TOO_WELL):
        return f"alone it tells the outcomes apart with an AUC of {auc:.2f}"
    pure = _held_out_means(bins, hits) > 0.95
    strays = stands_for[pure & ~hits].sum() / max(stands_for[pure].sum(), 1)
    share = pure[hits].mean()
    if has_many or pure.sum() < _LEAST_ROWS or share < _MUCH_OF_A_CLASS or strays > _STRAYS:
        return None
    return (
        f"{share:.0%} of the rows whose outcome is {rarest} have values that hardly any other row "
        "has"
    )


def _leak_by_order(bins: Ints, targets: Floats) -> str | None:
    ranks = np.asarray(pd.Series(targets).rank(), np.float64)
    explained = 1 - ((_held_out_means(bins, ranks) - ranks) ** 2).mean() / ranks.var()
    return f"alone it explains {explained:.0%} of the target's order" if explained >= 0.95 else None


def _bins(column: Column) -> Ints:
    if isinstance(column, Categorical):
        return column.codes + 1
    filled = present(column)
    known = np.sort(column[filled])
    cuts = np.unique(known[np.arange(_BINS) * len(known) // _BINS]) if len(known) else known
    # A value that is itself a cut, as a common one is, gets a bin of its own.
    return np.where(filled, 1 + cuts.searchsorted(column) + cuts.searchsorted(column, "right"), 0)


def _held_out_means(bins: Ints, outcomes: Floats | Flags) -> Floats:
    """Return for each row the mean outcome of its bin in the other half of the rows."""
    cells = 2 * bins + np.random.default_rng(0).integers(2, size=len(bins))
    n_cells = 2 * bins.max() + 2
    sums, counts = np.bincount(cells, outcomes, n_cells), np.bincount(cells, None, n_cells)
    means = (sums + 0.1 * outcomes.mean()) / (counts + 0.1)
    return np.asarray(means[cells ^ 1])
