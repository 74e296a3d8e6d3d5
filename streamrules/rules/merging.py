"""Joining neighbouring rules that agree, where rules are cells of a grid.

A box has a set of atoms for each feature: its ranges between cuts or its categories, and last of
all a missing value. A set of rules is a whole number with a bit for each. A layer is a run of
rules that never overlap: CREA has one, and IDRA has one more for each length of general rule.
"""

from __future__ import annotations

import bisect
import functools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from streamrules.data.ranges import ends_of
from streamrules.data.values import FeatureName, Label
from streamrules.rules.card.layout import bounds
from streamrules.rules.combinations import FirstHit
from streamrules.rules.rule import PRESENCE, Condition, Distribution, Operator, Rule

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

Box = list[frozenset[int]]
_CUTS = (Operator.ABOVE, Operator.AT_MOST)


def merged(rules: RuleSet) -> RuleSet:
    """Return fewer rules with the same predictions, or these if they are not cells of a grid."""
    are_plain = all(
        type(rule.outcome) is Distribution and rule.support is not None and rule.conditions
        for rule in rules
    )
    if not (len(rules) > 1 and are_plain and rules.combination == FirstHit()):
        return rules
    original, rules = rules, replace(rules, rules=tuple(map(_with_bounds, rules)))
    by_feature = defaultdict(set)
    for test in (test for rule in rules for test in rule.conditions):
        by_feature[test.feature].add(test)
    if not all(map(_fit_one_axis, by_feature.values())):
        return original
    grid = _Grid(rules, [_GridAxis(feature, tests) for feature, tests in by_feature.items()])
    layers = grid.layers()
    if len(layers) > 1 and not grid.has_only_cells():
        return original
    grown: list[Rule] = []
    for first in range(len(layers)):
        grown += sorted(grid.grown_rules(layers[first:]), key=lambda rule: -(rule.support or 0))
    filled = {Condition(filler.feature, Operator.PRESENT) for filler in rules.fillers}
    grown = [replace(rule, conditions=_without(rule.conditions, filled)) for rule in grown]
    return replace(rules, rules=tuple(grown)) if len(grown) < len(rules) else original


def _with_bounds(rule: Rule) -> Rule:
    """Test for a range by its edges, so that neighbouring ranges join into one."""
    conditions: list[Condition] = []
    for test in rule.conditions:
        ends = ends_of(test.value) if isinstance(test.value, str) else None
        edges = bounds(test.feature, *ends) if ends and any(map(math.isfinite, ends)) else ()
        conditions += edges or [test]
    return replace(rule, conditions=tuple(conditions))


def _without(conditions: tuple[Condition, ...], needless: set[Condition]) -> tuple[Condition, ...]:
    return tuple(test for test in conditions if test not in needless) or conditions


def _fit_one_axis(tests: set[Condition]) -> bool:
    """Tell whether a feature is tested only by thresholds, or only for single categories."""
    operators = {test.operator for test in tests}.difference(PRESENCE)
    return operators <= set(_CUTS) or operators == {Operator.EQUALS}


class _GridAxis:
    """One feature's atoms, and those that each of its conditions lets through."""

    def __init__(self, feature: FeatureName, tests: set[Condition]) -> None:
        self.feature = feature
        self.cuts = sorted({test.value for test in tests if test.operator in _CUTS})
        named = {test.value for test in tests if test.operator is Operator.EQUALS}
        self.categories = sorted(named, key=lambda value: (isinstance(value, str), value))
        self.missing = len(self.cuts) + len(self.categories) + 1
        self.everything = frozenset(range(self.missing + 1))
        self._atoms = {test: frozenset(self._passing(test)) for test in tests}

    def _passing(self, test: Condition) -> Iterable[int]:
        if test.operator in _CUTS:
            place = bisect.bisect(self.cuts, test.value)
            return range(place, self.missing) if test.operator is Operator.ABOVE else range(place)
        if test.operator is Operator.EQUALS:
            return [self.categories.index(test.value)]
        return [self.missing] if test.operator is Operator.MISSING else range(self.missing)

    def covered_by(self, rule: Rule) -> frozenset[int]:
        """Return the atoms that pass all a rule's conditions on this feature."""
        passing = [self._atoms[test] for test in rule.conditions if test in self._atoms]
        return self.everything.intersection(*passing)

    def neighbours(self, atoms: frozenset[int]) -> list[int]:
        """Return the atoms with which these would still make one condition or range."""
        if self.missing in atoms or len(atoms) == self.missing:
            return []
        near = range(len(self.categories)) if self.categories else (min(atoms) - 1, max(atoms) + 1)
        return [atom for atom in near if 0 <= atom < self.missing and atom not in atoms]

    def conditions(self, atoms: frozenset[int]) -> list[Condition]:
        """Return the conditions that let just these atoms through."""
        if self.missing in atoms:
            return [] if len(atoms) > 1 else [Condition(self.feature, Operator.MISSING)]
        if len(atoms) == self.missing:
            return [Condition(self.feature, Operator.PRESENT)]
        if self.categories:
            values = tuple(self.categories[atom] for atom in sorted(atoms))
            test = (Operator.ONE_OF, values) if len(values) > 1 else (Operator.EQUALS, values[0])
            return [Condition(self.feature, *test)]
        ends = [-math.inf, *self.cuts, math.inf]
        return list(bounds(self.feature, ends[min(atoms)], ends[max(atoms) + 1]))


class _Grid:
    """Grows each rule, widest first, for as long as no prediction would change."""

    def __init__(self, rules: RuleSet, axes: list[_GridAxis]) -> None:
        self._rules, self._axes = rules, axes
        self._everything = [axis.everything for axis in axes]  # No rule grows to that.
        self._cells = [[axis.covered_by(rule) for axis in axes] for rule in rules]
        self._having = [[0] * (axis.missing + 1) for axis in axes]  # The rules with each atom.
        self._agreeing: dict[Label, int] = defaultdict(int)  # The rules with each verdict.
        self._wide = 0  # The rules that hold more than one atom of some feature.
        for number, cell in enumerate(self._cells):
            bit = 1 << number
            self._agreeing[rules.verdict(rules[number])] |= bit
            if _volume(cell) > 1:
                self._wide |= bit
            for having, atoms in zip(self._having, cell, strict=True):
                for atom in atoms:
                    having[atom] |= bit
        self._cached_having_any = functools.lru_cache(maxsize=4096)(self._having_any)

    def has_only_cells(self) -> bool:
        """Tell whether each rule has one atom of every feature that it tests."""
        pairs = (pair for cell in self._cells for pair in zip(cell, self._everything, strict=True))
        return all(len(atoms) == 1 or atoms == everything for atoms, everything in pairs)

    def layers(self) -> list[int]:
        """Split the rules, in their order, into layers."""
        layers = [0]
        for number, cell in enumerate(self._cells):
            if self._touching(cell) & layers[-1]:
                layers.append(0)
            layers[-1] |= 1 << number
        return layers

    def grown_rules(self, layers: list[int]) -> Iterator[Rule]:
        """Yield rules that can take the place of the first of these layers."""
        rules, boxes = self._rules, []
        left = layers[0]  # The rules that no box holds yet.
        for seed in sorted(_bits(left), key=lambda number: -(rules[number].support or 0)):
            if left >> seed & 1:
                box = self._grow(self._cells[seed], rules.verdict(rules[seed]), left, layers)
                touching = _bits(self._touching(box) & layers[0])
                inside = [i for i in touching if _within(self._cells[i], box)]
                left &= ~sum(1 << i for i in inside)
                boxes.append((inside, box, seed))
        holders = Counter(i for inside, _, _ in boxes for i in inside)
        for inside, box, seed in sorted(boxes, key=lambda grown: len(grown[0])):
            if all(holders[i] > 1 for i in inside):  # Later boxes have made this one needless.
                holders.subtract(inside)
            else:
                yield self._pooled(box, rules[seed], [rules[i] for i in inside])

    def _having_any(self, axis: int, atoms: frozenset[int]) -> int:
        return functools.reduce(operator.or_, (self._having[axis][atom] for atom in atoms), 0)

    def _touching(self, box: Box) -> int:
        """Return the rules that overlap a box."""
        return functools.reduce(operator.and_, map(self._cached_having_any, range(len(box)), box))

    def _grow(self, box: Box, verdict: Label, left: int, layers: list[int]) -> Box:
        """Take the step that brings in the most rules that are left, until there is none."""
        while True:
            steps = [
                ((self._touching(wider) & left).bit_count(), dropped, wider)
                for dropped, wider in self._steps(box, left)
                if self._agrees(wider, verdict, layers) and wider != self._everything
            ]
            if not steps:
                return box
            box = max(steps, key=operator.itemgetter(0, 1))[2]

    def _steps(self, box: Box, left: int) -> Iterator[tuple[bool, Box]]:
        """Yield each box that is one step wider, with whether that step drops a feature."""
        for place, axis in enumerate(self._axes):
            if box[place] == axis.everything:
                continue
            free = [*box[:place], axis.everything, *box[place + 1 :]]
            yield True, free
            beside = self._touching(free) & left
            for atom in axis.neighbours(box[place]):
                if axis.cuts or beside & self._having[place][atom]:
                    yield False, [*box[:place], box[place] | {atom}, *box[place + 1 :]]

    def _agrees(self, box: Box, verdict: Label, layers: list[int]) -> bool:
        """Tell whether every row in a box surely gets this verdict, from layers or the fallback."""
        opposed = self._touching(box) & ~self._agreeing[verdict]
        if opposed & layers[0]:
            return False
        for depth, layer in enumerate(layers):
            for number in _bits(opposed & layer):
                overlap = list(map(operator.and_, self._cells[number], box))
                if not any(self._covers(earlier, overlap) for earlier in layers[:depth]):
                    return False
        if verdict == self._rules.verdict(self._rules.fallback):
            return True
        return any(self._covers(layer, box) for layer in layers)

    def _covers(self, layer: int, box: Box) -> bool:
        """Tell whether every row in a box meets a rule of this layer."""
        touching = self._touching(box) & layer
        parts = (map(operator.and_, self._cells[i], box) for i in _bits(touching & self._wide))
        covered = (touching & ~self._wide).bit_count() + sum(map(_volume, parts))
        return covered == _volume(box)

    def _pooled(self, box: Box, seed: Rule, inside: list[Rule]) -> Rule:
        """Return one rule for those inside a box. It may share some with an earlier box."""
        pairs = zip(self._axes, box, strict=True)
        tests = tuple(test for axis, atoms in pairs for test in axis.conditions(atoms))
        counts = [[(rule.support or 0) * p for p in rule.outcome.given({})] for rule in inside]
        outcome = Distribution.of(list(map(sum, zip(*counts, strict=True))))
        pooled = Rule(tests, outcome, min(sum(rule.support or 0 for rule in inside), 1.0))
        tipped = self._rules.verdict(pooled) != self._rules.verdict(seed)  # By rounding, at a tie.
        return replace(pooled, outcome=seed.outcome) if tipped else pooled


def _bits(rules: int) -> Iterator[int]:
    """Yield the position of each rule in a set."""
    while rules:
        yield (lowest := rules & -rules).bit_length() - 1
        rules ^= lowest


def _within(cell: Box, box: Box) -> bool:
    return all(map(operator.le, cell, box))


def _volume(box: Iterable[frozenset[int]]) -> int:
    return math.prod(map(len, box))
