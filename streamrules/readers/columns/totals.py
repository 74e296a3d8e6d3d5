"""Noticing a last row that adds up the others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamrules.data.block import Categorical, Column
from streamrules.data.meaning import says_total
from streamrules.data.values import FeatureName
from streamrules.errors import listing, option, warn

_FEWEST_ROWS = 4
_ROUNDING = 1e-4


def total_advice(cell: Any, line: int) -> str | None:
    if says_total(cell):
        return f"if this row adds up the others, leave it out with {option('skip_lines', [line])}"
    return None


class Totals:
    """Adds up each column of numbers, chunk after chunk."""

    def __init__(self) -> None:
        self._sums: dict[FeatureName, float] = {}
        self._filled: dict[FeatureName, int] = {}
        self._latest: Mapping[FeatureName, Column] = {}

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, columns: Mapping[FeatureName, Column]) -> None:
        self._latest = columns
        for name, cells in columns.items():
            if not isinstance(cells, Categorical):
                self._sums[name] = self._sums.get(name, 0) + np.add.reduce(
                    cells, where=cells == cells
                )
                if self._filled.get(name, 0) < _FEWEST_ROWS:
                    self._filled[name] = self._filled.get(name, 0) + int((np.abs(cells) > 0).sum())

    def warn_of_last(self, place: str, skip: str) -> None:
        """Warn if most of the last row's numbers are sums, or one is and a title says so."""
        last = {name: own[-1:].tolist()[0] for name, own in self._latest.items()}
        numbers = {n: own for n, own in last.items() if isinstance(own, float) and abs(own) > 0}
        titled = any(map(says_total, last.values()))
        summed = [
            name
            for name, own in numbers.items()
            if abs(self._sums.get(name, 0) - 2 * own) <= _ROUNDING * abs(own)
            and (titled or self._filled[name] >= _FEWEST_ROWS)
        ]
        if summed and (titled or 2 * len(summed) >= len(numbers)):
            warn(
                f"{place} looks like a total, as it holds the sum of {listing(summed)}, but is "
                f"read as a row; leave it out{skip}"
            )
