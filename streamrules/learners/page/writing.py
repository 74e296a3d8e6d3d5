"""From a draft to rules: joining lines that rounding makes alike, and writing each as printed."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from streamrules.jit.arrays import Floats
from streamrules.learners.page.bins import Bins
from streamrules.learners.page.lines import Lines
from streamrules.learners.page.points import Units
from streamrules.learners.page.search import Draft, fitted_together
from streamrules.rules import Condition, Operator, Points, Rule
from streamrules.rules.card.ranges import NAMES_PER_LINE, bounds


def rules_of(draft: Draft, features: Sequence[Bins], units: Units, shares: Floats) -> list[Rule]:
    """Return the rules of a draft's final fit, the most important feature first."""
    lines, points = dict(draft.lines), dict(draft.points)
    while True:
        draft = fitted_together(units.for_points, features, lines, points, draft.bases)
        points = dict(draft.points)
        for place, own in draft.lines.items():
            if pair := _needless(own, points[place], units):
                lines[place] = _joined(own, *pair)
                points[place] = np.delete(points[place], max(pair))
        lines = {place: own for place, own in lines.items() if len(own.ridges) > 1}
        if all(lines.get(place) is own for place, own in draft.lines.items()):
            break
    written = [_written(features[i], own, points[i], units, shares) for i, own in lines.items()]
    return [rule for _, rules in sorted(written, key=lambda own: -own[0]) for rule in rules]


def _needless(lines: Lines, points: Floats, units: Units) -> tuple[int, int] | None:
    """Find neighbours whose points go the wrong way, or two lines under a point apart."""
    least = 10.0**-units.decimals / abs(units.factor) * 1.001
    for line, sign in enumerate(lines.steps):
        if sign * (points[line + 1] - points[line]) < least:
            return line, line + 1
    for first, second in itertools.combinations(range(len(points)), 2):
        are_ranges = second <= len(lines.steps)
        is_missing = first and not lines.steps and (lines.of_bin[:-1] != second).all()
        if not (are_ranges or is_missing) and abs(points[first] - points[second]) < least:
            return first, second
    return None


def _joined(lines: Lines, first: int, second: int) -> Lines:
    of_bin = np.where(lines.of_bin == second, first, lines.of_bin - (lines.of_bin > second))
    steps = lines.steps
    if second <= len(steps):
        steps = (*steps[:first], *steps[second:])
    return Lines(of_bin, np.delete(lines.ridges, second), lines.n_printed, steps)


def _written(
    bins: Bins, lines: Lines, points: Floats, units: Units, shares: Floats
) -> tuple[float, list[Rule]]:
    """Return a feature's importance and its rules. What no rule covers must be worth 0."""
    by_bin, missing = bins.sums(shares), int(lines.of_bin[-1])
    by_line, apart = lines.sums(by_bin), missing not in lines.of_bin[:-1]
    zero = 0
    if bins.cuts is not None:
        zero = int(by_line[: len(lines.steps) + 1].argmax()) if apart or not by_bin[-1] else missing
    printed = units.rounded(points - points[zero])
    tests = _ranges(bins, lines) if bins.cuts is not None else _groups(bins, lines, printed)
    found = [*tests, *[((Condition(bins.feature, Operator.MISSING),), [bins.size - 1])] * apart]
    rules = [
        Rule(own, Points((units.written(printed[lines.of_bin[at[0]]]),)), _share(by_bin[at]))
        for own, at in found
    ]
    return float(by_line @ (points - by_line @ points) ** 2), rules


def _ranges(bins: Bins, lines: Lines) -> Iterator[tuple[tuple[Condition, ...], list[int]]]:
    ends = [-math.inf, *(bins.cuts or ()), math.inf]
    for line in range(len(lines.steps) + 1):
        own = np.flatnonzero(lines.of_bin[:-1] == line).tolist()
        yield bounds(bins.feature, ends[own[0]], ends[own[-1] + 1]), own


def _groups(
    bins: Bins, lines: Lines, printed: Floats
) -> Iterator[tuple[tuple[Condition, ...], list[int]]]:
    for line in np.argsort(-printed[1:], kind="stable") + 1:
        group = np.flatnonzero(lines.of_bin[:-2] == line).tolist()
        for start in range(0, len(group), NAMES_PER_LINE):
            own = group[start : start + NAMES_PER_LINE]
            names = tuple(bins.categories[code] for code in own)
            test = (Operator.ONE_OF, names) if names[1:] else (Operator.EQUALS, names[0])
            yield (Condition(bins.feature, *test),), own


def _share(shares: Floats) -> float:
    return min(round(float(shares.sum()), 5), 1.0)
