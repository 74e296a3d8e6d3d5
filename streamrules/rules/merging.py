"""Joining neighbouring rules that agree, where rules are cells of a grid that never overlap.

A box has a set of atoms for each feature: its ranges between cuts or its categories, and last of
all a missing value. A set of rules is a whole number with a bit for each.
"""

import bisect
import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from streamrules.data.values import FeatureName
from streamrules.rules.combinations import FirstHit
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Condition, Distribution, Operator, Rule

_Rules = TypeVar("_Rules", bound=Predictor)
Box = list[frozenset[int]]
_CUTS = (Operator.ABOVE, Operator.AT_MOST)


def merged(rules: _Rules) -> _Rules:
    """Return fewer rules with the same predictions, or these if they are not cells of a grid."""
    plain = all(
        type(rule.outcome) is Distribution and rule.support is not None and rule.conditions
        for rule in rules
    )
    if not (len(rules) > 1 and plain and rules.combination == FirstHit()):
        return rules
    tests: dict[FeatureName, set[Condition]] = {}
    for test in (test for rule in rules for test in rule.conditions):
        tests.setdefault(test.feature, set()).add(test)
    if not all(map(_Axis.can_hold, tests.values())):
        return rules
    grid = _Grid(rules, [_Axis(name, own) for name, own in tests.items()])
    if not grid.is_disjoint():
        return rules
    grown = list(grid.grown())
    if not len(grown) < len(rules):
        return rules
    return replace(rules, rules=tuple(sorted(grown, key=lambda rule: -(rule.support or 0))))


class _Axis:
    """One feature's atoms."""

    def __init__(self, feature: FeatureName, tests: set[Condition]) -> None:
        self.feature = feature
        self.cuts = sorted({test.value for test in tests if test.operator in _CUTS})
        named = {test.value for test in tests if test.operator is Operator.EQUALS}
        self.categories = sorted(named, key=lambda value: (isinstance(value, str), value))
        self.missing = len(self.cuts) + len(self.categories) + 1
        self.everything = frozenset(range(self.missing + 1))
        self.atoms = {test: frozenset(self._passing(test)) for test in tests}

    @staticmethod
    def can_hold(tests: set[Condition]) -> bool:
        kinds = {test.operator for test in tests} - {Operator.MISSING, Operator.PRESENT}
        return kinds <= set(_CUTS) or kinds == {Operator.EQUALS}

    def _passing(self, test: Condition) -> Iterable[int]:
        if test.operator in _CUTS:
            place = bisect.bisect(self.cuts, test.value)
            return range(place, self.missing) if test.operator is Operator.ABOVE else range(place)
        if test.operator is Operator.EQUALS:
            return [self.categories.index(test.value)]
        return [self.missing] if test.operator is Operator.MISSING else range(self.missing)

    def neighbours(self, atoms: frozenset[int]) -> list[int]:
        """Return the atoms with which these would still make one condition or range."""
        if self.missing in atoms or len(atoms) == self.missing:
            return []
        near = range(len(self.categories)) if self.categories else (min(atoms) - 1, max(atoms) + 1)
        return [atom for atom in near if 0 <= atom < self.missing and atom not in atoms]

    def conditions(self, atoms: frozenset[int]) -> list[Condition]:
        if self.missing in atoms:
            return [] if len(atoms) > 1 else [Condition(self.feature, Operator.MISSING)]
        if len(atoms) == self.missing:
            return [Condition(self.feature, Operator.PRESENT)]
        if self.categories:
            values = tuple(self.categories[atom] for atom in sorted(atoms))
            test = (Operator.ONE_OF, values) if len(values) > 1 else (Operator.EQUALS, values[0])
            return [Condition(self.feature, *test)]
        ends = ((Operator.ABOVE, min(atoms) - 1), (Operator.AT_MOST, max(atoms)))
        return [
            Condition(self.feature, test, self.cuts[i])
            for test, i in ends
            if 0 <= i < len(self.cuts)
        ]


class _Grid:
    """Grows each rule, widest first, for as long as no prediction would change."""

    def __init__(self, rules: Predictor, axes: list[_Axis]) -> None:
        self._rules, self._axes = rules, axes
        self._whole = [axis.everything for axis in axes]  # No rule grows to that.
        self._cells = [self._box_of(rule) for rule in rules]
        self._having = [[0] * (axis.missing + 1) for axis in axes]
        self._agreeing: dict[Any, int] = {}
        self._partial = 0  # The rules that hold more than one atom of some feature.
        for number, cell in enumerate(self._cells):
            verdict, bit = rules.verdict(rules[number]), 1 << number
            self._agreeing[verdict] = self._agreeing.get(verdict, 0) | bit
            self._partial |= bit * any(len(atoms) > 1 for atoms in cell)
            for having, atoms in zip(self._having, cell, strict=True):
                for atom in atoms:
                    having[atom] |= bit
        self._among = functools.lru_cache(maxsize=4096)(self._having_any)

    def is_disjoint(self) -> bool:
        return all(self._touching(cell) == 1 << number for number, cell in enumerate(self._cells))

    def grown(self) -> Iterator[Rule]:
        left, boxes = (1 << len(self._cells)) - 1, []
        for number in sorted(range(len(self._cells)), key=lambda i: -(self._rules[i].support or 0)):
            if left >> number & 1:
                box = self._grow(
                    self._cells[number], self._rules.verdict(self._rules[number]), left
                )
                inside = [i for i in _bits(self._touching(box)) if _within(self._cells[i], box)]
                left &= ~sum(1 << i for i in inside)
                boxes.append((box, number, inside))
        holders = Counter(i for *_, inside in boxes for i in inside)
        for box, number, inside in sorted(boxes, key=lambda own: len(own[2])):
            if all(holders[i] > 1 for i in inside):  # Later boxes have made this one needless.
                holders.subtract(inside)
            else:
                yield self._rule(box, number, inside)

    def _box_of(self, rule: Rule) -> Box:
        by_name = {axis.feature: axis.everything for axis in self._axes}
        for axis in self._axes:
            for test in rule.conditions:
                by_name[axis.feature] &= axis.atoms.get(test, axis.everything)
        return list(by_name.values())

    def _having_any(self, axis: int, atoms: frozenset[int]) -> int:
        return functools.reduce(operator.or_, (self._having[axis][atom] for atom in atoms), 0)

    def _touching(self, box: Box) -> int:
        return functools.reduce(operator.and_, map(self._among, range(len(box)), box))

    def _grow(self, box: Box, verdict: Any, left: int) -> Box:
        """Take the step that brings in the most rules that are left, until there is none."""
        while True:
            steps = [
                ((self._touching(wider) & left).bit_count(), dropped, wider)
                for dropped, wider in self._steps(box, left)
                if self._agrees(wider, verdict) and any(map(operator.ne, wider, self._whole))
            ]
            if not steps:
                return box
            box = max(steps, key=operator.itemgetter(0, 1))[2]

    def _steps(self, box: Box, left: int) -> Iterator[tuple[bool, Box]]:
        for place, axis in enumerate(self._axes):
            if box[place] == axis.everything:
                continue
            free = [*box[:place], axis.everything, *box[place + 1 :]]
            yield True, free
            beside = self._touching(free) & left
            for atom in axis.neighbours(box[place]):
                if axis.cuts or beside & self._having[place][atom]:
                    yield False, [*box[:place], box[place] | {atom}, *box[place + 1 :]]

    def _agrees(self, box: Box, verdict: Any) -> bool:
        """Tell whether every row in a box gets this verdict, from a rule or from the fallback."""
        touching = self._touching(box)
        if touching & ~self._agreeing[verdict]:
            return False
        if verdict == self._rules.verdict(self._rules.fallback):
            return True
        parts = (map(operator.and_, self._cells[i], box) for i in _bits(touching & self._partial))
        covered = (touching & ~self._partial).bit_count() + sum(map(_volume, parts))
        return covered == _volume(box)

    def _rule(self, box: Box, first: int, inside: list[int]) -> Rule:
        """Pool the rules inside a box. It may share some of them with an earlier one."""
        rules = [self._rules[number] for number in inside]
        lines = [[(rule.support or 0) * p for p in rule.outcome.given({})] for rule in rules]
        tests = [
            t for axis, atoms in zip(self._axes, box, strict=True) for t in axis.conditions(atoms)
        ]
        own, support = self._rules[first], min(sum(rule.support or 0 for rule in rules), 1.0)
        pooled = Rule(
            tuple(tests), Distribution.of(list(map(sum, zip(*lines, strict=True)))), support
        )
        tipped = self._rules.verdict(pooled) != self._rules.verdict(own)  # By rounding, at a tie.
        return replace(pooled, outcome=own.outcome) if tipped else pooled


def _bits(rules: int) -> Iterator[int]:
    while rules:
        yield (lowest := rules & -rules).bit_length() - 1
        rules ^= lowest


def _within(cell: Box, box: Box) -> bool:
    return all(map(operator.le, cell, box))


def _volume(box: Iterable[frozenset[int]]) -> int:
    return math.prod(map(len, box))
