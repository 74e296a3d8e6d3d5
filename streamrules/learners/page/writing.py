"""From columns to rules: the search within a design, and the writing down of what it finds."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page import search
from streamrules.learners.page.bins import BinnedFeature, Groupings, are_thin, without_thin_bins
from streamrules.learners.page.lines import FeatureLines, Pricing, host_of_missing, lines_as_chosen
from streamrules.learners.page.rows import TrainingRows
from streamrules.learners.page.search import Draft, Units
from streamrules.rules import Condition, Operator, Points, Rule
from streamrules.rules.card.layout import NAMES_PER_LINE, bounds
from streamrules.rules.design import FeatureDesign

Directions = Mapping[FeatureName, int]
_Test = tuple[tuple[Condition, ...], list[int]]  # A line's conditions, and the bins they cover.


def least_lines(bins: BinnedFeature, chosen: FeatureDesign, shares: Floats) -> int:
    """Return the fewest lines that a feature's design lets it print."""
    if not chosen.is_fixed:
        return max(2, 1 + len(bins.special)) * chosen.is_kept
    mass = np.delete(bins.sums(shares), range(bins.size - 1 - len(bins.special), bins.size - 1))
    lines = lines_as_chosen(bins, chosen, 0 * mass, mass, Pricing(math.inf, 0))
    return lines.n_printed + len(bins.special)


def locked_points(bins: BinnedFeature, chosen: FeatureDesign) -> Floats:
    """Return the points that a design locks for each bin, which are 0 for any other."""
    by_bin = np.zeros(bins.size)
    if chosen.points is not None:
        sizes = 1 if chosen.groups is None else np.array(list(map(len, chosen.groups)), np.int64)
        locked = np.repeat(chosen.points, sizes)
        by_bin[: len(locked)] = locked
        if (host := host_of_missing(bins, chosen)) is not None:
            by_bin[-1] = by_bin[host]
    return by_bin


def searched_rules(
    features: Sequence[BinnedFeature],
    designs: Sequence[FeatureDesign],
    directions: Directions,
    units: Units,
    rows: TrainingRows,
    budget: int,
) -> list[Rule]:
    """Search for the best rules that print in so many lines, the most important feature first."""
    by_place = [directions.get(bins.feature, 0) for bins in features]
    features, designs, shares = list(features), list(designs), rows.shares
    unchecked = {n for n, chosen in enumerate(designs) if not chosen.is_fixed}
    while True:
        needed = sum(map(least_lines, features, designs, itertools.repeat(shares)))
        if needed > budget:
            raise InputError(f"the design needs more lines; raise {option('lines')}")
        draft = search.LineSearch(units.for_lines, features, by_place, designs, units.reach)
        final = _final_fit(draft.within(budget), features, designs, units)
        left_off = [n for n, each in enumerate(designs) if each.is_kept and n not in final.lines]
        thin = [
            n
            for n in final.lines
            if n in unchecked and _has_thin_line(features[n], final.lines[n], rows)
        ]
        if not (left_off or thin):
            break
        unchecked -= {*left_off, *thin}
        for n in thin:
            features[n] = without_thin_bins(features[n], _groupings(features[n], rows))
        for n in left_off:
            features[n], designs[n] = _split_once(features[n], designs[n], by_place[n], units)
    written = [
        _rules_of_feature(features[n], designs[n], lines, final.points[n], units, shares)
        for n, lines in final.lines.items()
    ]
    return [rule for _, rules in sorted(written, key=lambda pair: -pair[0]) for rule in rules]


def _groupings(bins: BinnedFeature, rows: TrainingRows) -> Groupings:
    """Return the keys and the stretches of time, of which each line of a feature needs several."""
    groupings = [(codes, c.LEAST_KEYS) for key, codes in rows.keys.items() if key != bins.feature]
    has_stretches = rows.stretches.max() > 4 * c.LEAST_STRETCHES
    return groupings + [(rows.stretches, c.LEAST_STRETCHES)] * bool(has_stretches)


def _has_thin_line(bins: BinnedFeature, lines: FeatureLines, rows: TrainingRows) -> bool:
    return bool(are_thin(lines.of_bin[bins.codes], len(lines.ridges), _groupings(bins, rows)).any())


def _split_once(
    bins: BinnedFeature, chosen: FeatureDesign, direction: int, units: Units
) -> tuple[BinnedFeature, FeatureDesign]:
    """Fix the best two lines of a feature that must be kept, but could not pay for any."""
    objective = units.for_lines
    errors = objective.outcomes - np.average(objective.outcomes, weights=objective.weights)
    g, h = bins.sums(errors * objective.weights), bins.sums(objective.weights)
    if bins.cuts is None:
        best = int(np.argmax(g[:-2] ** 2 / (h[:-2] + 1))) if bins.categories else None
        named = () if best is None else (bins.categories[best],)
        codes = np.where(bins.codes == best, 0, len(named) + (bins.codes == bins.size - 1))
        groups = (named,) if named else ()
        return bins._replace(codes=codes, categories=named), replace(chosen, groups=groups)
    count = len(bins.cuts)
    g_to, h_to = g[: count + 1].cumsum(), h[: count + 1].cumsum()
    below = g_to[:-1] - h_to[:-1] * g_to[-1] / (h_to[-1] or 1)
    deviations = np.sqrt((h_to[:-1] * (h_to[-1] - h_to[:-1])).clip(1e-300))
    gains = (-direction * below if direction else abs(below)) / deviations
    kept = np.argsort(-gains, kind="stable")[:1]
    gone = np.delete(np.arange(count), kept)
    cuts, codes = tuple(bins.cuts[n] for n in kept), bins.codes - gone.searchsorted(bins.codes)
    return bins._replace(codes=codes, cuts=cuts), replace(chosen, cuts=cuts)


def _final_fit(
    draft: Draft, features: Sequence[BinnedFeature], designs: Sequence[FeatureDesign], units: Units
) -> Draft:
    """Fit all the points, and join lines until none is needless."""
    while True:
        draft = search.fitted_together(units.for_points, features, draft)
        lines, points = dict(draft.lines), dict(draft.points)
        for place, fitted in draft.lines.items():
            bins = features[place]
            stays_apart = designs[place].is_fixed or bool(bins.of_events and bins.of_events.is_span)
            if pair := _needless_pair(fitted, points[place], units, stays_apart, len(bins.special)):
                lines[place] = _joined(fitted, *pair)
                points[place] = np.delete(points[place], max(pair))
        lines = {
            n: kept for n, kept in lines.items() if kept.ridges[1:].size or designs[n].is_fixed
        }
        if all(lines.get(place) is fitted for place, fitted in draft.lines.items()):
            return draft
        draft = draft._replace(lines=lines, points=points)


def _needless_pair(
    lines: FeatureLines, points: Floats, units: Units, stays_apart: bool, n_special: int
) -> tuple[int, int] | None:
    """Find neighbours whose points go the wrong way, or two free lines under a point apart."""
    least = 10.0**-units.decimals / abs(units.factor) * 1.001
    for line, sign in enumerate(lines.steps):
        if sign and sign * (points[line + 1] - points[line]) < least:
            return line, line + 1
    n_free = 0 if stays_apart else len(points) - n_special
    for first, second in itertools.combinations(range(n_free), 2):
        are_ranges = second <= len(lines.steps)
        is_missing = first and not lines.steps and (lines.of_bin[:-1] != second).all()
        if not (are_ranges or is_missing) and abs(points[first] - points[second]) < least:
            return first, second
    return None


def _joined(lines: FeatureLines, first: int, second: int) -> FeatureLines:
    """Merge a feature's second line into its first."""
    of_bin = np.where(lines.of_bin == second, first, lines.of_bin - (lines.of_bin > second))
    steps = lines.steps
    if second <= len(steps):
        steps = (*steps[:first], *steps[second:])
    return FeatureLines(of_bin, np.delete(lines.ridges, second), lines.n_printed, steps)


def _rules_of_feature(
    bins: BinnedFeature,
    chosen: FeatureDesign,
    lines: FeatureLines,
    points: Floats,
    units: Units,
    shares: Floats,
) -> tuple[float, list[Rule]]:
    """Return a feature's importance and its rules. What no rule covers must be worth 0."""
    by_bin, missing = bins.sums(shares), int(lines.of_bin[-1])
    apart, zero = missing not in lines.of_bin[:-1], 0  # That is the line that gets 0 points.
    if bins.cuts is not None:
        has_host = not apart and (by_bin[-1] or chosen.missing is not None)
        zero = missing if has_host else int(lines.sums(by_bin)[: len(lines.steps) + 1].argmax())
    locked = locked_points(bins, chosen)
    effects = points[lines.of_bin] + locked / units.factor
    # Without rows, a group is as anything else, and a code or a missing value as the average row.
    neutral = points[zero] if bins.cuts is None else by_bin @ effects
    points = np.where(lines.sums(by_bin) > 0, points, neutral)
    printed = units.rounded(points - points[zero])[lines.of_bin]
    tests = list(
        _groups(bins, chosen, lines, printed) if bins.cuts is None else _ranges(bins, chosen, lines)
    )
    if apart or locked[-1]:
        tests.append(((Condition(bins.feature, Operator.MISSING),), [bins.size - 1]))
    rules = []
    for conditions, covered in tests:
        worth = as_stated(locked[covered[0]]) or units.written(printed[covered[0]])
        rules.append(Rule(conditions, Points((worth,)), support(float(by_bin[covered].sum()))))
    return float(by_bin @ (effects - by_bin @ effects) ** 2), rules


def _ranges(bins: BinnedFeature, chosen: FeatureDesign, lines: FeatureLines) -> Iterator[_Test]:
    ends = [-math.inf, *(bins.cuts or ()), math.inf]
    ranges = range(len(ends) - 1)
    for _, run in itertools.groupby(ranges, None if chosen.is_fixed else lines.of_bin.__getitem__):
        covered = list(run)
        yield bounds(bins.feature, ends[covered[0]], ends[covered[-1] + 1], bins.special), covered
    for place, code in enumerate(bins.special, len(ranges)):
        yield (Condition(bins.feature, Operator.EQUALS, code),), [place]


def _groups(
    bins: BinnedFeature, chosen: FeatureDesign, lines: FeatureLines, printed: Floats
) -> Iterator[_Test]:
    group_of = lines.of_bin[:-2]
    if chosen.groups is not None:
        group_of = np.array([line for line, group in enumerate(chosen.groups, 1) for _ in group])
    groups = [np.flatnonzero(group_of == line).tolist() for line in np.unique(group_of) if line]
    for group in sorted(groups, key=lambda group: -printed[group[0]]):
        for start in range(0, len(group), NAMES_PER_LINE):
            covered = group[start : start + NAMES_PER_LINE]
            names = tuple(bins.categories[code] for code in covered)
            test = (Operator.ONE_OF, names) if names[1:] else (Operator.EQUALS, names[0])
            yield (Condition(bins.feature, *test),), covered


def as_stated(points: Any) -> float:
    """Return a design's points as a card holds them: whole ones as integers."""
    return int(points) if float(points).is_integer() else float(points)


def support(share: float) -> float:
    """Round a rule's share of the rows."""
    return min(round(share, 5), 1.0)
