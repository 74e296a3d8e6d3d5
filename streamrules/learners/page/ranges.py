"""The best ranges of a number, whose points rise, fall, or turn once."""

import math
from collections.abc import Iterator

import numpy as np

from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page.lines import Lines, Market, best_runs, running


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
