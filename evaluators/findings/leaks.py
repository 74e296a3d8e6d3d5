"""Noticing a column that gives the outcome away, by its value or by its gaps."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evaluators.findings import Finding
from streamrules.data.block import Categorical, Column, present
from streamrules.data.values import spell
from streamrules.errors import option
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.streams.sampling import Sample
from streamrules.streams.targets import numbers_of

_BINS, _LEAST_ROWS, _MOST_CLASSES = 32, 20, 20
_TOO_WELL, _TOO_WELL_FOR_MANY = 0.92, 0.97
"""The AUC of one column alone. In honest logs the best reach about 0.75."""
_MUCH_OF_A_CLASS, _STRAYS = 0.2, 0.01
"""A side that holds so much of one class, and only this times as much of the rest, is too pure."""


def of(sample: Sample, numeric: bool, columns: list[Any]) -> Iterator[Finding]:
    """Judge each column by what one half of the rows teaches about the other."""
    if numeric:
        targets = numbers_of(sample.block)
        middle = np.median(targets)
        sides = {f"above {spell(float(middle))}": targets > middle}
    else:
        labels = {sample.classes[row]: label for row, label in sample.block.labels.first_rows()}
        codes = np.argsort(np.bincount(sample.classes, sample.stands_for))[-_MOST_CLASSES:]
        sides = {repr(labels[c]): sample.classes == c for c in codes.tolist() if c in labels}
    sides = {n: own for n, own in sides.items() if min(own.sum(), (~own).sum()) >= _LEAST_ROWS}
    for name in columns if sides else ():
        bins = _bins(column := sample.block.columns[name])
        seen = _by_gaps(present(column), sides) or (
            _by_order(bins, targets) if numeric else _by_value(bins, sides, sample.stands_for)
        )
        if seen:
            advice = f"unless it is known when a row is asked, say {option('drop', [name])}"
            yield Finding(
                "leak", name, f"column {name!r} may give the outcome away: {seen}; {advice}"
            )


def _by_gaps(filled: Flags, sides: dict[str, Flags]) -> str | None:
    for words, rows in (("filled in", filled), ("empty", ~filled)):
        for label, hits in sides.items():
            own, others = rows[hits].mean(), rows[~hits].mean()
            expected = own * min(hits.sum(), (~hits).sum())
            if own >= _MUCH_OF_A_CLASS and expected >= _LEAST_ROWS and others <= 3 * _STRAYS * own:
                return (
                    f"it is {words} for {own:.0%} of the rows whose outcome is {label}, and for "
                    f"{others:.1%} of the others"
                )
    return None


def _by_value(bins: Ints, sides: dict[str, Flags], stands_for: Floats) -> str | None:
    label, hits = next(iter(sides.items()))  # The rarest.
    few = len(sides) <= 2
    auc = np.mean([_auc(_taught(bins, own), own) for own in ([hits] if few else sides.values())])
    if auc >= (_TOO_WELL if few else _TOO_WELL_FOR_MANY):
        return f"alone it tells the outcomes apart with an AUC of {auc:.2f}"
    pure = _taught(bins, hits) > 0.95
    strays = stands_for[pure & ~hits].sum() / max(stands_for[pure].sum(), 1)
    if (
        few
        and pure.sum() >= _LEAST_ROWS
        and pure[hits].mean() >= _MUCH_OF_A_CLASS
        and strays <= _STRAYS
    ):
        return (
            f"{pure[hits].mean():.0%} of the rows whose outcome is {label} have values that "
            "hardly any other row has"
        )
    return None


def _by_order(bins: Ints, targets: Floats) -> str | None:
    ranks = pd.Series(targets).rank().to_numpy()
    explained = 1 - ((_taught(bins, ranks) - ranks) ** 2).mean() / ranks.var()
    return f"alone it explains {explained:.0%} of the target's order" if explained >= 0.95 else None


def _bins(column: Column) -> Ints:
    if isinstance(column, Categorical):
        return column.codes + 1
    known = np.sort(column[filled := present(column)])
    cuts = np.unique(known[np.arange(_BINS) * len(known) // _BINS]) if len(known) else known
    # A value that is itself a cut, as a common one is, gets a bin of its own.
    return np.where(filled, 1 + cuts.searchsorted(column) + cuts.searchsorted(column, "right"), 0)


def _taught(bins: Ints, outcomes: Any) -> Floats:
    """Return for each row the mean outcome of its bin in the other half of the rows."""
    cells = 2 * bins + np.random.default_rng(0).integers(2, size=len(bins))
    sums, counts = (np.bincount(cells, own, 2 * bins.max() + 2) for own in (outcomes, None))
    means: Floats = (sums + 0.1 * outcomes.mean()) / (counts + 0.1)
    return np.asarray(means[cells ^ 1])


def _auc(scores: Floats, hits: Flags) -> float:
    own, rest = scores[hits], np.sort(scores[~hits])
    return float((rest.searchsorted(own) + rest.searchsorted(own, "right")).mean() / 2 / len(rest))
