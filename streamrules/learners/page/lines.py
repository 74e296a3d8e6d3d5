"""A feature's bins, and its best lines: ranges of a number, or groups of categories.

The bins are the finest ranges, at round cuts, and the categories that could be named. A line whose
rows have the gradient G and the curvature H is worth G² / 2(H + ridge). Its profit is its worth
less its price, and dynamic programming finds the lines with the most profit.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.float32 import as_written, reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName, display_order
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.rules.card.layout import NAMES_PER_LINE
from streamrules.rules.population import ANY_OTHER

_LEVELS = np.sort([*np.arange(1, c.QUANTILES) / c.QUANTILES, *c.TAILS])
_SHORT = 3  # A value with no more significant digits is round enough to be a cut itself.
_RIDGES = np.geomspace(0.25, 1e5, 60)


class BinnedFeature(NamedTuple):
    """Each row's bin. The last bin is of missing values, and the one before of rare categories."""

    feature: FeatureName
    codes: Ints
    cuts: tuple[float, ...] | None = None  # None for a feature of categories.
    categories: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        return len(self.categories if self.cuts is None else self.cuts) + 2

    def sums(self, values: Floats) -> Floats:
        """Add up a value of each row by bin."""
        return np.bincount(self.codes, values, self.size).astype(float, copy=False)


def bins_of(feature: FeatureName, column: Column, counts: Floats | None) -> BinnedFeature:
    """Bin a column. `counts` says how many rows each stands for, if not one."""
    if isinstance(column, Categorical):
        sizes = np.bincount(column.codes + 1, counts, len(column.values) + 1)[1:]
        common = np.flatnonzero(sizes >= c.LEAST_CATEGORY)
        common = common[[column.values[code] != ANY_OTHER for code in common]]
        common = common[display_order([meaning(column.values[code]) for code in common])]
        places = np.full(len(sizes), len(common))
        places[common] = np.arange(len(common))
        codes = column.mapped(places.tolist(), len(common) + 1, np.int64)
        return BinnedFeature(feature, codes, None, tuple(column.values[code] for code in common))
    gaps = np.isnan(column)
    if counts is None:
        values, sizes = np.unique(column[~gaps], return_counts=True)
    else:
        values, groups = np.unique(column[~gaps], return_inverse=True)
        sizes = np.bincount(groups, counts[~gaps])
    cuts = _cuts_among(values, sizes)
    codes = np.searchsorted([reach(cut) for cut in cuts], column)
    codes[gaps] = len(cuts) + 1
    return BinnedFeature(feature, codes, cuts)


def _cuts_among(values: Floats, sizes: Floats | Ints) -> tuple[float, ...]:
    """Return round cuts near the quantiles of rising values, each of which parts some of them."""
    if len(values) <= len(_LEVELS) + 1:
        cuts = [_just_above(values, place) for place in range(len(values) - 1)]
    else:
        shares, whole = sizes / sizes.sum(), bool((values % 1 == 0).all())
        places = np.unique(shares.cumsum().searchsorted(_LEVELS - 1e-9))
        marks = values[[0, *places, -1]]
        ends = marks[:-1] / 2 + marks[1:] / 2
        cuts = [
            roundest(low, high, values[place], whole)
            for place, low, high in zip(places, ends, ends[1:], strict=False)
        ]
        # A value that many rows have, as 0 often is, must not be rounded past.
        for place in np.flatnonzero(shares[:-1] * c.QUANTILES >= 1).tolist():
            cuts.insert(0, _just_above(values, place))
    below = values.searchsorted([reach(cut) for cut in cuts], "right").tolist()
    distinct = dict(zip(below[::-1], cuts[::-1], strict=True))
    return tuple(sorted(cut for n, cut in distinct.items() if 0 < n < len(values)))


def _just_above(values: Floats, place: int) -> float:
    """Return a round cut between a value and the next: the value itself, if that is round."""
    value, following = as_written(float(values[place])), as_written(float(values[place + 1]))
    if value.is_integer() or float(f"{value:.{_SHORT}g}") == value:
        return value + 0.0
    return roundest(value, math.nextafter(following, -math.inf), value / 2 + following / 2, False)


def roundest(low: float, high: float, near: float, whole: bool) -> float:
    """Return the number from `low` to `high` with the fewest digits, and of those the nearest.

    >>> roundest(43, 61, 58, True), roundest(0.121, 0.138, 0.137, False)
    (50.0, 0.13)
    """
    if low <= 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(top, max(-1 if whole else -300, top - 15), -1):
        for digit in (5, 1):
            step = digit * 10.0**power
            multiples = sorted({math.floor(near / step), math.ceil(near / step)})
            numbers = [float(f"{digit * n}e{power}") for n in multiples]
            if within := [number for number in numbers if low <= number <= high]:
                return min(within, key=lambda number: abs(number - near))
    return as_written(float(near))


class FeatureLines(NamedTuple):
    """The line of each bin. Ranges come in rising order, and "anything else" comes first.

    If missing values have a line to themselves, it is the last.
    """

    of_bin: Ints
    ridges: Floats
    n_printed: int
    steps: tuple[int, ...] = ()  # From each range to the next: 1 if the points rise, or -1.

    def sums(self, by_bin: Floats) -> Floats:
        """Add up a value of each bin by line."""
        return np.bincount(self.of_bin, by_bin, len(self.ridges)).astype(float)

    def with_missing_apart(self) -> "FeatureLines":
        """Give missing values a line to themselves."""
        of_bin = np.append(self.of_bin[:-1], len(self.ridges))
        return FeatureLines(of_bin, np.append(self.ridges, c.RIDGE), self.n_printed + 1, self.steps)


class Pricing(NamedTuple):
    """What a line costs, and the least curvature that it must hold."""

    price: float
    least_curvature: float

    def profit(self, gradient: float, curvature: float, ridge: float = c.RIDGE) -> float:
        """Return a line's worth less its price, or minus infinity if it holds too little."""
        # A few rows that hold much of a rare class have little curvature until they get points.
        if curvature < self.least_curvature and abs(gradient) < self.least_curvature:
            return -math.inf
        return gradient * gradient / (2 * (curvature + ridge)) - self.price


def best_runs(count: int, profit: Callable[[int, int], float]) -> tuple[float, list[int]]:
    """Cut items into the runs `[start:stop]` of most profit. Return that, and where they end."""
    totals, starts = [0.0], [0]
    for stop in range(1, count + 1):
        best, start = max((totals[i] + profit(i, stop), -i) for i in range(stop))
        totals.append(best)
        starts.append(-start)
    ends = [count]
    while starts[ends[0]]:
        ends.insert(0, starts[ends[0]])
    return totals[-1], ends


def _running_sums(values: Sequence[float] | Floats) -> list[float]:
    return [0.0, *np.cumsum(values).tolist()]


def best_ranges(
    gradients: Floats, curvatures: Floats, pricing: Pricing, direction: int = 0
) -> FeatureLines | None:
    """Return the ranges that pay best, if any do. The last bin is that of missing values."""
    gradient_to, curvature_to = _running_sums(gradients[:-1]), _running_sums(curvatures[:-1])
    best, ends = -math.inf, [len(gradients) - 1]
    for edges, n_turns in _shapes(gradients[:-1].tolist(), curvatures[:-1].tolist(), direction):

        def profit(start: int, stop: int, edges: list[int] = edges) -> float:
            first, last = edges[start], edges[stop]
            gradient = gradient_to[last] - gradient_to[first]
            return pricing.profit(gradient, curvature_to[last] - curvature_to[first])

        total, runs = best_runs(len(edges) - 1, profit)
        if (total := total - n_turns * pricing.price) > best:
            best, ends = total, [edges[run] for run in runs]
    g = np.diff([gradient_to[end] for end in (0, *ends)])
    h = np.diff([curvature_to[end] for end in (0, *ends)])
    steps = tuple(np.where(np.diff(g / h) > 0, 1, -1).tolist()) if len(ends) > 1 else ()

    # Missing values join the range that suits them best, unless their own line pays more.
    missing_g, missing_h = gradients[-1], curvatures[-1]
    joined = ((g + missing_g) ** 2 / (h + missing_h + c.RIDGE) - g**2 / (h + c.RIDGE)) / 2
    host = int((joined if missing_h else h).argmax())
    of_bin = np.append(np.repeat(np.arange(len(ends)), np.diff([0, *ends])), host)
    lines = FeatureLines(of_bin, np.full(len(ends), c.RIDGE), len(ends), steps)
    if (apart := pricing.profit(missing_g, missing_h)) > joined[host]:
        lines = lines.with_missing_apart()
    return lines if best + max(apart, joined[host]) > 0 and len(lines.ridges) > 1 else None


def _shapes(
    gradients: list[float], curvatures: list[float], direction: int
) -> Iterator[tuple[list[int], int]]:
    """Yield the edges of the bins as each allowed shape pools them, and how often it turns."""
    count = len(gradients)
    for sign in (direction,) if direction else (1, -1):
        forth = isotonic_prefixes([sign * g for g in gradients], curvatures)
        yield forth[-1][1], 0
        if not direction:
            back = isotonic_prefixes([sign * g for g in gradients[::-1]], curvatures[::-1])
            turn = max(range(count + 1), key=lambda n: forth[n][0] + back[count - n][0])
            if 0 < turn < count:
                yield [*forth[turn][1], *(count - n for n in back[count - turn][1][-2::-1])], 1


def isotonic_prefixes(
    gradients: list[float], curvatures: list[float]
) -> list[tuple[float, list[int]]]:
    """Return the rising isotonic regression of the first n bins, for each n: its fit and edges.

    SciPy would do one at a time, and the best turn needs them all (Stout, 2008).
    """
    fits, edges = [(0.0, [0])], [0]
    pools: list[tuple[float, float, float]] = []  # Each with the fit of all up to it.
    for end, (gradient, curvature) in enumerate(zip(gradients, curvatures, strict=True), 1):
        while pools and pools[-1][0] * curvature >= gradient * pools[-1][1]:
            last = pools.pop()
            gradient, curvature, edges = gradient + last[0], curvature + last[1], edges[:-1]
        fit = (pools[-1][2] if pools else 0.0) + (gradient**2 / curvature if curvature else 0.0)
        pools.append((gradient, curvature, fit))
        edges = [*edges, end]
        fits.append((fit, edges))
    return fits


def best_groups(gradients: Floats, curvatures: Floats, pricing: Pricing) -> FeatureLines | None:
    """Return the groups that pay best, if any do. The last two bins are rare and missing values."""
    ridge = ridge_of(gradients[:-2], curvatures[:-2])
    effects = gradients[:-2] / (curvatures[:-2] + ridge)
    worths = effects**2 * curvatures[:-2] / 2
    named = np.argsort(-worths, kind="stable")[: c.MOST_NAMED]
    named = named[worths[named] > c.NAMING * pricing.price]
    named = named[np.argsort(effects[named], kind="stable")]
    rest = int(np.count_nonzero(effects[named] < 0))  # The place of "anything else" in order.
    apart = pricing.profit(gradients[-1], curvatures[-1]) > 0

    def running_in_order(by_bin: Floats) -> list[float]:
        unnamed = by_bin[: len(by_bin) - apart].sum() - by_bin[named].sum()
        return _running_sums(np.insert(by_bin[named], rest, unnamed))

    gradient_to, curvature_to = running_in_order(gradients), running_in_order(curvatures)

    def cost(start: int, stop: int) -> tuple[int, float]:
        """Return a group's printed lines and its ridge."""
        if start <= rest < stop:
            return 1, c.RIDGE
        return math.ceil((stop - start) / NAMES_PER_LINE), c.RIDGE + (stop - start) * ridge

    def profit(start: int, stop: int) -> float:
        n_lines, group_ridge = cost(start, stop)
        g, h = gradient_to[stop] - gradient_to[start], curvature_to[stop] - curvature_to[start]
        return pricing.profit(g, h, group_ridge) - (n_lines - 1) * pricing.price

    total, ends = best_runs(len(named) + 1, profit)
    total += pricing.profit(gradients[-1], curvatures[-1]) if apart else 0.0
    runs = sorted(itertools.pairwise([0, *ends]), key=lambda run: not run[0] <= rest < run[1])
    of_bin, bins = np.zeros(len(gradients), np.int64), np.insert(named, rest, -2)
    for line, (start, stop) in enumerate(runs):
        of_bin[bins[start:stop]] = line
    printed, ridges = zip(*(cost(*run) for run in runs), strict=True)
    lines = FeatureLines(of_bin, np.array(ridges), sum(printed))
    lines = lines.with_missing_apart() if apart else lines
    return lines if total > 0 and len(lines.ridges) > 1 else None


def ridge_of(gradients: Floats, curvatures: Floats) -> float:
    """Return one over the likeliest variance of the categories' true effects.

    Moments would not do: where a class is rare, most categories have too few rows to show any.
    """
    ridges = _RIDGES[:, None]
    evidence = (gradients**2 / (curvatures + ridges) - np.log1p(curvatures / ridges)).sum(axis=1)
    return float(_RIDGES[evidence.argmax()]) if evidence.max() > 0 else math.inf
