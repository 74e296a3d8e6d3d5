"""How a card's features behave over time, so that a service can tell their nature from a fault."""

from collections.abc import Mapping

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Floats
from streamrules.rules import RuleSet
from streamrules.rules.scoring import Columns

_LONGEST_RUN, _MOST, _GROWS = 80, 0.8, 0.6


def habits_of(
    card: RuleSet, columns: Mapping[FeatureName, Column], n_rows: int
) -> dict[str, list[str]]:
    """Name the features that stay in one line for many rows on end, and those that grow with time.

    The rows are those of the fit, in their order. The weather is clumped, and so is the month.
    """
    cells = Columns(columns, n_rows, card)
    habits: dict[str, list[str]] = {"clumped": [], "growing": []}
    for name in card.features():
        column, lines = columns[name], np.zeros(n_rows, np.int64)
        rules = (rule for rule in card if any(test.feature == name for test in rule.conditions))
        for number, rule in enumerate(rules, 1):
            lines[cells.covered(rule)] = number
        starts = np.flatnonzero(np.diff(lines, prepend=-1))
        is_minor = np.bincount(lines)[lines[starts]] <= _MOST * n_rows
        if (np.diff(starts, append=n_rows)[is_minor] > _LONGEST_RUN).any():
            habits["clumped"].append(str(name))
        if not isinstance(column, Categorical) and _grows(column):
            habits["growing"].append(str(name))
    return habits


def _grows(numbers: Floats) -> bool:
    """Tell whether the high values of each tenth of the rows mostly exceed the earlier ones."""
    tenths = [part[~np.isnan(part)] for part in np.array_split(numbers, 10)]
    tops = [np.quantile(part, 0.9) for part in tenths if len(part)]
    if len(tops) < 2:
        return False
    rises = np.sign(np.subtract.outer(tops, tops))[np.tril_indices(len(tops), -1)]
    spread = np.nanquantile(numbers, 0.9) - np.nanquantile(numbers, 0.1)
    return bool(rises.mean() > _GROWS and tops[-1] - tops[0] > spread / 2)
