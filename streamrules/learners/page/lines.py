"""A feature's best lines: ranges of a number, or groups of categories.

A line whose rows have the gradient G and the curvature H is worth G² / 2(H + ridge). Its profit is
its worth less its price, and dynamic programming finds the lines with the most profit.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamrules.data.float32 import reach
from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.learners.page.bins import BinnedFeature
from streamrules.rules.card.layout import NAMES_PER_LINE
from streamrules.rules.design import APART, FeatureDesign

_RIDGES = np.geomspace(0.25, 1e5, 60)


class FeatureLines(NamedTuple):
    """The line of each bin. Ranges come in rising order, and "anything else" comes first.

    Then come any lines of missing values and of special codes.
    """

    of_bin: Ints
    ridges: Floats
    n_printed: int
    steps: tuple[int, ...] = ()  # From each range to the next: 1 to rise, -1 to fall, 0 if free.

    def sums(self, by_bin: Floats) -> Floats:
        """Add up a value of each bin by line."""
        return np.bincount(self.of_bin, by_bin, len(self.ridges)).astype(float)

    def with_missing_apart(self) -> "FeatureLines":
        """Give missing values a line to themselves."""
        of_bin = np.append(self.of_bin[:-1], len(self.ridges))
        return FeatureLines(of_bin, np.append(self.ridges, c.RIDGE), self.n_printed + 1, self.steps)

    def with_special(self, count: int) -> "FeatureLines":
        """Add the bins of so many special codes, each with a line to itself."""
        of_bin = np.insert(self.of_bin, -1, len(self.ridges) + np.arange(count))
        ridges = np.append(self.ridges, np.full(count, c.RIDGE))
        return FeatureLines(of_bin, ridges, self.n_printed + count, self.steps)


class Pricing(NamedTuple):
    """What a line costs, and the least curvature that it must hold."""

    price: float
    least_curvature: float
    parts_missing: bool = True
    may_turn: bool = True  # Whether the points may rise and then fall, or the reverse.
    missing_is_last: bool = False  # Whether a missing value, as "never", lies beyond all others.

    def of_missing(self, gradients: Floats, curvatures: Floats) -> float:
        """Return the profit of a line for the last bin, which is that of missing values."""
        return self.profit(gradients[-1], curvatures[-1]) if self.parts_missing else -math.inf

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
        if n_turns and not pricing.may_turn:
            continue

        def profit(start: int, stop: int, edges: list[int] = edges) -> float:
            first, last = edges[start], edges[stop]
            gradient = gradient_to[last] - gradient_to[first]
            return pricing.profit(gradient, curvature_to[last] - curvature_to[first])

        total, runs = best_runs(len(edges) - 1, profit)
        if (total := total - n_turns * pricing.price) > best:
            best, ends = total, [edges[run] for run in runs]
    of_bin = np.repeat(np.arange(len(ends)), np.diff([0, *ends]))
    lines, gain = ranges_with_missing(of_bin, gradients, curvatures, pricing)
    return lines if best + gain > 0 and len(lines.ridges) > 1 else None


def ranges_with_missing(
    of_bin: Ints, gradients: Floats, curvatures: Floats, pricing: Pricing
) -> tuple[FeatureLines, float]:
    """Let missing values join the range that suits them best, unless their own line pays more.

    `of_bin` has the range of every other bin. Return the lines, and what the missing values gain.
    """
    g, h = (np.bincount(of_bin, sums[:-1]) for sums in (gradients, curvatures))
    steps = tuple(np.where(np.diff(g / h.clip(1e-300)) > 0, 1, -1).tolist())
    missing_g, missing_h = gradients[-1], curvatures[-1]
    joined = ((g + missing_g) ** 2 / (h + missing_h + c.RIDGE) - g**2 / (h + c.RIDGE)) / 2
    host = len(g) - 1 if pricing.missing_is_last else int((joined if missing_h else h).argmax())
    apart = pricing.of_missing(gradients, curvatures)
    lines = FeatureLines(np.append(of_bin, host), np.full(len(g), c.RIDGE), len(g), steps)
    return (lines.with_missing_apart(), apart) if apart > joined[host] else (lines, joined[host])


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
    apart = pricing.of_missing(gradients, curvatures) > 0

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


def lines_as_chosen(
    bins: BinnedFeature, chosen: FeatureDesign, gradients: Floats, mass: Floats, pricing: Pricing
) -> FeatureLines:
    """Return the lines that a design fixes, without any special codes.

    Locked points are an offset, so to the fit all their ranges or groups are one line.
    """
    is_free = chosen.points is None
    if chosen.groups is None:
        count = len(gradients) - 1
        # A range without rows shares the points of a neighbour.
        of_bin = (np.cumsum(mass[:-1] > 0) - 1).clip(0) * is_free
        lines, _ = ranges_with_missing(of_bin, gradients, mass, pricing._replace(price=math.inf))
        is_apart = ranges_with_missing(of_bin, gradients, mass, pricing)[0].of_bin[-1] > of_bin[-1]
        is_apart = is_apart if is_free else mass[-1] > 0
        if (host := host_of_missing(bins, chosen)) is not None:
            lines.of_bin[-1] = of_bin[host]
        lines = lines._replace(n_printed=count, steps=(0,) * len(lines.steps))
    else:
        sizes = np.array(list(map(len, chosen.groups)), np.int64)
        of_bin = np.append(np.repeat(np.arange(1, len(sizes) + 1), sizes), [0, 0]) * is_free
        ridge = min(ridge_of(gradients[:-2], mass[:-2]), c.MOST_CHOSEN_RIDGE)
        ridges = c.RIDGE + np.append(0, sizes * ridge if is_free else [])
        lines = FeatureLines(of_bin, ridges, 1 + int(np.ceil(sizes / NAMES_PER_LINE).sum()))
        is_apart = pricing.of_missing(gradients, mass) > 0
    is_apart = is_apart if chosen.missing is None else chosen.missing == APART
    return lines.with_missing_apart() if is_apart else lines


def host_of_missing(bins: BinnedFeature, chosen: FeatureDesign) -> int | None:
    """Return the range in which a design counts missing values, if it names one."""
    if bins.cuts is None or isinstance(chosen.missing, str | None):
        return None
    return int(np.searchsorted(list(map(reach, bins.cuts)), chosen.missing))


def ridge_of(gradients: Floats, curvatures: Floats) -> float:
    """Return one over the likeliest variance of the categories' true effects.

    Moments would not do: where a class is rare, most categories have too few rows to show any.
    """
    ridges = _RIDGES[:, None]
    evidence = (gradients**2 / (curvatures + ridges) - np.log1p(curvatures / ridges)).sum(axis=1)
    return float(_RIDGES[evidence.argmax()]) if evidence.max() > 0 else math.inf
