"""The table of bins that a batch estimator sees, and its rules in the features' own units."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data.float32 import cut_reaching, reach
from streamrules.data.schema import POOLED, Schema
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.compiling import direct, kernel
from streamrules.jit.instructions import SPAN
from streamrules.kernels.binning import bin_edges
from streamrules.kernels.numeric import count_below
from streamrules.pickling import picklable
from streamrules.rules import Axis, Condition, Distribution, Nearest, Operator, Rule, RuleSet

_GAP = -1.0
_WORD_FOR_A_GAP = "(missing)"


@kernel
def _bin(rows: Floats, columns: Ints, fillers: Floats, edges: Floats, out: Floats) -> None:
    """Write each number's bin, and each category's code. A category's edges are NaN."""
    for row in range(len(rows)):
        for feature in range(len(columns)):
            value = rows[row, columns[feature]]
            value = fillers[feature] if np.isnan(value) else value
            is_number = not np.isnan(edges[feature, 0])
            out[row, feature] = count_below(edges[feature], value) if is_number else value


@picklable
class BinnedDesign:
    """Turns encoded rows into the table that one fitted estimator expects.

    A number becomes its bin's position, and a gap the middle bin. A feature that came as ranges
    keeps those as its bins.
    """

    def __init__(self, schema: Schema, rows: Floats, names: list[FeatureName], bins: int) -> None:
        self._columns = {name: schema.names[name] for name in names}
        self._edges: dict[FeatureName, Floats] = {}
        self._fillers: dict[FeatureName, float] = {}  # A numeric feature's median, for its gaps.
        self._codes: dict[FeatureName, Floats] = {}  # The categories that occur, and any gap.
        for name, column in self._columns.items():
            values = rows[:, column]
            if column in schema.categories:
                self._codes[name] = np.unique(np.nan_to_num(values, nan=_GAP))
                continue
            self._fillers[name] = np.nanquantile(values, 0.5, method="lower")
            if name in schema.ranged:
                upper_edges = np.unique(values[~np.isnan(values)])[:-1].tolist()
                self._edges[name] = np.array([reach(edge) for edge in upper_edges])
            else:
                self._edges[name] = bin_edges(values, bins, "quantile")

    def one_hot(self, rows: Floats) -> Floats:
        """Return the rows as an array, with a column for each category."""
        columns = zip(self._columns, self._binned(rows).T, strict=True)
        return np.column_stack(
            [c[:, None] == self._codes[name] if name in self._codes else c for name, c in columns]
        )

    def frame(self, rows: Floats) -> pd.DataFrame:
        """Return the rows as a DataFrame, with each category's code as text."""
        columns = zip(self._columns, self._binned(rows).T, strict=True)
        return pd.DataFrame(
            {name: c.astype(str if name in self._codes else np.int64) for name, c in columns}
        )

    def numbers(self, rows: Floats, scales: Sequence[Any]) -> Floats:
        """Return what an estimator with these scales would make of the `frame`, but sooner."""
        table = self._binned(rows)
        for feature, scale in enumerate(scales if self._codes else ()):
            if scale.nominal:
                codes = table[:, feature].astype(np.int64)
                table[:, feature] = _positions(scale.categories)[codes]
        return table

    def _binned(self, rows: Floats) -> Floats:
        table = np.empty((len(rows), len(self._columns)))
        direct[_bin](np.ascontiguousarray(rows), *self._grid, table)
        return table

    @functools.cached_property
    def _grid(self) -> tuple[Ints, Floats, Floats]:
        width = SPAN * (1 + max(map(len, self._edges.values()), default=0) // SPAN)
        edges = np.full((len(self._columns), width), np.nan)
        for line, name in zip(edges, self._columns, strict=True):
            if name in self._edges:
                line[:] = np.inf
                line[: len(self._edges[name])] = self._edges[name]
        fillers = [self._fillers.get(name, _GAP) for name in self._columns]
        return np.array(list(self._columns.values()), np.int64), np.array(fillers), edges

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_grid"}

    def restated(self, rules: RuleSet, schema: Schema) -> RuleSet:
        """Turn rules on the `frame` and the classes' codes into rules on the stream's values."""
        restated, fallback = [], _certain(rules.fallback, ())
        is_nearest = isinstance(rules.combination, Nearest)
        for rule in rules:
            conditions = [c for test in rule.conditions for c in self._conditions(test, schema)]
            if not conditions and not is_nearest:  # No row gets past it.
                fallback = _certain(dataclasses.replace(rule, support=None), ())
                break
            always = Condition(next(iter(self._columns)), Operator.PRESENT)
            restated.append(_certain(rule, conditions or [always]))
        combination = rules.combination
        if isinstance(combination, Nearest):
            combination = Nearest(tuple(map(self._axis, combination.axes)))
        tested = dict.fromkeys(name for rule in restated for name in rule.features)
        return RuleSet(
            tuple(restated),
            fallback,
            tuple(schema.classes.by_code[code] for code in rules.classes),
            combination,
            numeric=schema.numeric_names(),
            fillers=tuple(filler for name in tested for filler in self._filler(name)),
        )

    def _conditions(self, test: Condition, schema: Schema) -> Iterator[Condition]:
        name, column = test.feature, self._columns[test.feature]
        if name in self._codes:
            codes = [code for code in map(float, test.categories) if code < POOLED]
            values = [_WORD_FOR_A_GAP if c == _GAP else schema.category(column, c) for c in codes]
            if len(values) == 1:
                yield Condition(name, Operator.EQUALS, values[0])
            else:
                yield Condition(name, Operator.ONE_OF, tuple(values))
            return
        cuts, is_upper = self._cuts(name), test.operator is Operator.AT_MOST
        edge = math.floor(test.value) - (test.operator is Operator.AT_LEAST)
        if 0 <= edge < len(cuts):
            yield Condition(name, Operator.AT_MOST if is_upper else Operator.ABOVE, cuts[edge])

    def _cuts(self, name: FeatureName) -> tuple[float, ...]:
        return tuple(map(cut_reaching, self._edges[name].tolist()))

    def _axis(self, axis: Axis) -> Axis:
        cuts = self._cuts(axis.feature) if axis.feature in self._edges else None
        return Axis(axis.feature, axis.span, cuts=cuts)

    def _filler(self, name: FeatureName) -> Iterator[Condition]:
        if name in self._edges:  # The edge of the median's bin is in that bin, and is rounder.
            median = float(self._fillers[name])
            value = next((cut for cut in self._cuts(name) if median <= reach(cut)), median)
            yield Condition(name, Operator.EQUALS, value)
        elif _GAP in self._codes[name]:
            yield Condition(name, Operator.EQUALS, _WORD_FOR_A_GAP)


@functools.lru_cache(maxsize=256)
def _positions(categories: tuple[str, ...]) -> Floats:
    """Return each code's position among an estimator's categories, or -1. A gap's comes last."""
    positions = np.full(POOLED + 2, -1.0)
    positions[np.array(categories, float).astype(np.int64)] = range(len(categories))
    return positions


def _certain(rule: Rule, conditions: Sequence[Condition]) -> Rule:
    """Return a rule that is sure of its class, as an estimator without probabilities is."""
    shares = np.array(rule.outcome.given({}))
    outcome = Distribution.of((np.arange(len(shares)) == shares.argmax()).tolist())
    return Rule(tuple(conditions), outcome, rule.support)
