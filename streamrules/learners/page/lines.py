"""One feature's lines, and the dynamic programme that finds them.

A line whose rows have the gradient G and the curvature H is worth G² / 2(H + ridge).
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.rules.card.ranges import NAMES_PER_LINE


class Lines(NamedTuple):
    """The line of each bin. Ranges come in rising order, and "anything else" comes first.

    If missing values have a line to themselves, it is the last.
    """

    of_bin: Ints
    ridges: Floats
    n_printed: int
    steps: tuple[int, ...] = ()  # From each range to the next: 1 if the points rise, or -1.

    def sums(self, by_bin: Floats) -> Floats:
        return np.bincount(self.of_bin, by_bin, len(self.ridges)).astype(float)

    def with_missing_apart(self) -> "Lines":
        of_bin = np.append(self.of_bin[:-1], len(self.ridges))
        return Lines(of_bin, np.append(self.ridges, c.RIDGE), self.n_printed + 1, self.steps)


class Market(NamedTuple):
    """What a line costs, and the least curvature that it must hold."""

    price: float
    least: float

    def profit(self, gradient: float, curvature: float, ridge: float = c.RIDGE) -> float:
        # A few rows that hold much of a rare class have little curvature until they get points.
        if curvature < self.least and abs(gradient) < self.least:
            return -math.inf
        return gradient * gradient / (2 * (curvature + ridge)) - self.price


def best_runs(count: int, profit: Callable[[int, int], float]) -> tuple[float, list[int]]:
    """Cut so many items into runs, given the profit of each `[start:stop]`. Return their ends."""
    totals, starts = [0.0], [0]
    for stop in range(1, count + 1):
        best, start = max((totals[own] + profit(own, stop), -own) for own in range(stop))
        totals.append(best)
        starts.append(-start)
    ends = [count]
    while starts[ends[0]]:
        ends.insert(0, starts[ends[0]])
    return totals[-1], ends


def running(values: Sequence[float] | Floats) -> list[float]:
    return [0.0, *np.cumsum(values).tolist()]


def best_ranges(
    gradients: Floats, curvatures: Floats, market: Market, direction: int = 0
) -> Lines | None:
    """Return the lines that pay best, if any do. The last bin is that of missing values."""
    before, mass = running(gradients[:-1]), running(curvatures[:-1])
    best, ends = -math.inf, [len(gradients) - 1]
    for edges, toll in _shapes(gradients[:-1].tolist(), curvatures[:-1].tolist(), direction):

        def profit(start: int, stop: int, edges: list[int] = edges) -> float:
            first, last = edges[start], edges[stop]
            return market.profit(before[last] - before[first], mass[last] - mass[first])

        total, runs = best_runs(len(edges) - 1, profit)
        if (total := total - toll * market.price) > best:
            best, ends = total, [edges[run] for run in runs]
    sums, masses = (np.diff([own[end] for end in (0, *ends)]) for own in (before, mass))
    steps = tuple(np.where(np.diff(sums / masses) > 0, 1, -1).tolist()) if ends[1:] else ()
    gap, gap_mass = gradients[-1], curvatures[-1]
    joined = ((sums + gap) ** 2 / (masses + gap_mass + c.RIDGE) - sums**2 / (masses + c.RIDGE)) / 2
    host = int((joined if gap_mass else masses).argmax())
    of_bin = np.append(np.repeat(np.arange(len(ends)), np.diff([0, *ends])), host)
    lines = Lines(of_bin, np.full(len(ends), c.RIDGE), len(ends), steps)
    if (apart := market.profit(gap, gap_mass)) > joined[host]:
        lines = lines.with_missing_apart()
    return lines if best + max(apart, joined[host]) > 0 and len(lines.ridges) > 1 else None


def _shapes(
    gradients: list[float], curvatures: list[float], direction: int
) -> Iterator[tuple[list[int], int]]:
    """Yield the edges of the bins as each shape pools them, and its toll in lines."""
    count = len(gradients)
    for sign in (direction,) if direction else (1, -1):
        forth = pooled([sign * own for own in gradients], curvatures)
        yield forth[-1][1], 0
        if not direction:
            back = pooled([sign * own for own in gradients[::-1]], curvatures[::-1])
            turn = max(range(count + 1), key=lambda n: forth[n][0] + back[count - n][0])
            if 0 < turn < count:
                yield [*forth[turn][1], *(count - n for n in back[count - turn][1][-2::-1])], 1


def pooled(gradients: list[float], curvatures: list[float]) -> list[tuple[float, list[int]]]:
    """Return the rising isotonic regression of the first n bins, for each n: its fit and edges.

    SciPy would do one at a time, and the best turn needs them all (Stout, 2008).
    """
    found, edges = [(0.0, [0])], [0]
    pools: list[tuple[float, float, float]] = []  # Each with the fit of all up to it.
    for end, (gradient, curvature) in enumerate(zip(gradients, curvatures, strict=True), 1):
        while pools and pools[-1][0] * curvature >= gradient * pools[-1][1]:
            last = pools.pop()
            gradient, curvature, edges = gradient + last[0], curvature + last[1], edges[:-1]
        fit = (pools[-1][2] if pools else 0.0) + (gradient**2 / curvature if curvature else 0.0)
        pools.append((gradient, curvature, fit))
        found.append((fit, edges := [*edges, end]))
    return found


_MOST_NAMED = 120
_RIDGES = np.geomspace(0.25, 1e5, 60)


def best_groups(gradients: Floats, curvatures: Floats, market: Market) -> Lines | None:
    """Return the lines that pay best, if any do. The last two bins are rare and missing values."""
    ridge = ridge_of(gradients[:-2], curvatures[:-2])
    effects = gradients[:-2] / (curvatures[:-2] + ridge)
    worths = effects**2 * curvatures[:-2] / 2
    named = np.argsort(-worths, kind="stable")[:_MOST_NAMED]
    named = named[worths[named] > c.NAMING * market.price]
    named = named[np.argsort(effects[named], kind="stable")]
    rest = int(np.count_nonzero(effects[named] < 0))  # Its place among the named ones.
    apart = market.profit(gradients[-1], curvatures[-1]) > 0
    before, mass = (
        running(np.insert(own[named], rest, own[: len(own) - apart].sum() - own[named].sum()))
        for own in (gradients, curvatures)
    )

    def cost(start: int, stop: int) -> tuple[int, float]:
        if start <= rest < stop:
            return 1, c.RIDGE
        return math.ceil((stop - start) / NAMES_PER_LINE), c.RIDGE + (stop - start) * ridge

    def profit(start: int, stop: int) -> float:
        n_lines, own = cost(start, stop)
        found = market.profit(before[stop] - before[start], mass[stop] - mass[start], own)
        return found - (n_lines - 1) * market.price

    total, ends = best_runs(len(named) + 1, profit)
    total += market.profit(gradients[-1], curvatures[-1]) if apart else 0.0
    runs = sorted(itertools.pairwise([0, *ends]), key=lambda run: not run[0] <= rest < run[1])
    of_bin, bins = np.zeros(len(gradients), np.int64), np.insert(named, rest, -2)
    for line, (start, stop) in enumerate(runs):
        of_bin[bins[start:stop]] = line
    printed, ridges = zip(*(cost(*run) for run in runs), strict=True)
    lines = Lines(of_bin, np.array(ridges), sum(printed))
    lines = lines.with_missing_apart() if apart else lines
    return lines if total > 0 and len(lines.ridges) > 1 else None


def ridge_of(gradients: Floats, curvatures: Floats) -> float:
    """Return one over the likeliest variance of the categories' true effects.

    Moments would not do: where a class is rare, most categories have too few rows to show any.
    """
    ridges = _RIDGES[:, None]
    evidence = (gradients**2 / (curvatures + ridges) - np.log1p(curvatures / ridges)).sum(axis=1)
    return float(_RIDGES[evidence.argmax()]) if evidence.max() > 0 else math.inf
