"""The best groups of categories. Those that are not named share the line "anything else"."""

import itertools
import math

import numpy as np

from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page.lines import Lines, Market, best_runs, running
from streamrules.rules.card.ranges import NAMES_PER_LINE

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
