"""From a draft to a card: joining lines that rounding makes alike, and writing them as rules."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from streamrules.data.block import Categorical
from streamrules.jit.arrays import Floats
from streamrules.learners.page.bins import BinnedFeature
from streamrules.learners.page.lines import FeatureLines
from streamrules.learners.page.points import PooledRows, Units, recent_base
from streamrules.learners.page.rows import TrainingRows
from streamrules.learners.page.search import Draft, fitted_together
from streamrules.rules import Condition, Operator, Points, Rule, RuleSet
from streamrules.rules.card.layout import NAMES_PER_LINE, bounds
from streamrules.rules.population import population_of
from streamrules.rules.scoring import Columns
from streamrules.streams.sampling import Sample

_Test = tuple[tuple[Condition, ...], list[int]]
"""A printed line's conditions, and the bins that they cover."""


def rules_of(
    draft: Draft, features: Sequence[BinnedFeature], units: Units, shares: Floats
) -> list[Rule]:
    """Return the rules of a draft's final fit, the most important feature first."""
    lines, points = dict(draft.lines), dict(draft.points)
    while True:
        draft = fitted_together(units.for_points, features, lines, points, draft.bases)
        points = dict(draft.points)
        n_joined = 0
        for place, fitted in draft.lines.items():
            if pair := _needless_pair(fitted, points[place], units):
                lines[place] = _joined(fitted, *pair)
                points[place] = np.delete(points[place], max(pair))
                n_joined += 1
        lines = {place: kept for place, kept in lines.items() if len(kept.ridges) > 1}
        if not n_joined:
            break
    written = [_written(features[i], lines[i], points[i], units, shares) for i in lines]
    return [rule for _, rules in sorted(written, key=lambda pair: -pair[0]) for rule in rules]


def card_of(
    rules: Sequence[Rule], rows: TrainingRows, units: Units, sample: Sample, page: bool
) -> RuleSet:
    """Give rounded rules the base that suits them, and a summary of the rows."""
    card = RuleSet(tuple(rules), Rule((), Points((0,))), rows.classes, units.combination, page=page)
    used = {name: rows.columns[name] for name in card.features()}
    numeric = tuple(name for name in used if not isinstance(used[name], Categorical))
    card = replace(card, numeric=numeric)
    totals = Columns(used, len(rows.outcomes), card).totals()[:, 0]
    pooled = PooledRows(units.for_points, [pd.factorize(totals)[0]])
    offset = totals[pooled.rows] / units.factor
    bases, _ = pooled.fit([], np.zeros(0), units.for_points.first_bases(), offset=offset)
    base = units.written(recent_base(bases) * units.factor + units.shift)

    share = float(rows.shares @ rows.outcomes)
    class_shares = [1 - share, share][:: 1 if rows.positive else -1] if rows.classes else []
    population = population_of(card, used, rows.shares, rows.outcomes, class_shares, sample.n_rows)
    population = replace(population, period=sample.period)
    return replace(card, fallback=Rule((), Points((base,))), population=population)


def _needless_pair(lines: FeatureLines, points: Floats, units: Units) -> tuple[int, int] | None:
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


def _joined(lines: FeatureLines, first: int, second: int) -> FeatureLines:
    of_bin = np.where(lines.of_bin == second, first, lines.of_bin - (lines.of_bin > second))
    steps = lines.steps
    if second <= len(steps):
        steps = (*steps[:first], *steps[second:])
    return FeatureLines(of_bin, np.delete(lines.ridges, second), lines.n_printed, steps)


def _written(
    bins: BinnedFeature, lines: FeatureLines, points: Floats, units: Units, shares: Floats
) -> tuple[float, list[Rule]]:
    """Return a feature's importance and its rules. What no rule covers must be worth 0."""
    by_bin, missing = bins.sums(shares), int(lines.of_bin[-1])
    by_line, apart = lines.sums(by_bin), missing not in lines.of_bin[:-1]
    zero = 0  # The line that gets 0 points.
    if bins.cuts is not None:
        zero = int(by_line[: len(lines.steps) + 1].argmax()) if apart or not by_bin[-1] else missing
    printed = units.rounded(points - points[zero])
    tests = list(_ranges(bins, lines) if bins.cuts is not None else _groups(bins, lines, printed))
    if apart:
        tests.append(((Condition(bins.feature, Operator.MISSING),), [bins.size - 1]))
    rules = []
    for conditions, covered in tests:
        worth = units.written(printed[lines.of_bin[covered[0]]])
        rules.append(Rule(conditions, Points((worth,)), support_of(float(by_bin[covered].sum()))))
    return float(by_line @ (points - by_line @ points) ** 2), rules


def _ranges(bins: BinnedFeature, lines: FeatureLines) -> Iterator[_Test]:
    ends = [-math.inf, *(bins.cuts or ()), math.inf]
    for line in range(len(lines.steps) + 1):
        covered = np.flatnonzero(lines.of_bin[:-1] == line).tolist()
        yield bounds(bins.feature, ends[covered[0]], ends[covered[-1] + 1]), covered


def _groups(bins: BinnedFeature, lines: FeatureLines, printed: Floats) -> Iterator[_Test]:
    for line in np.argsort(-printed[1:], kind="stable") + 1:
        group = np.flatnonzero(lines.of_bin[:-2] == line).tolist()
        for start in range(0, len(group), NAMES_PER_LINE):
            covered = group[start : start + NAMES_PER_LINE]
            names = tuple(bins.categories[code] for code in covered)
            test = (Operator.ONE_OF, names) if names[1:] else (Operator.EQUALS, names[0])
            yield (Condition(bins.feature, *test),), covered


def support_of(share: float) -> float:
    """Round a share of the rows as a rule states it."""
    return min(round(share, 5), 1.0)
