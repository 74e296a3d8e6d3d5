"""Warnings about what can be read but is probably a mistake: ids as features, a row of totals."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrules.data.block import Categorical, Column, not_missing
from streamrules.data.meaning import USUAL_MISSING, lookalike_key, same_value, says_total
from streamrules.data.values import FeatureName, Label
from streamrules.data.vocabulary import MANY_VALUES
from streamrules.errors import listing, option, warn
from streamrules.readers.columns.cells import DATE, CellParser, number_advice
from streamrules.readers.table import TableChunk

_MANY_KEYS = 200
"""In a log, a column with more categories than this may name customers or the like."""
_NEARLY_ALL = 0.9
_ALIKE = "differ only by case or spaces, by zeros or a point at an end, or by their Unicode form"
_FEWEST_ROWS = 4
"""Among fewer numbers than this, one may be the sum of the others by chance."""
_ROUNDING = 1e-4


def warn_of_feature(name: FeatureName, column: Column, parser: CellParser, timed: bool) -> None:
    """Warn of a column that looks like an id or a date. `timed` says that the rows have times."""
    if not isinstance(column, Categorical):
        _warn_of_numeric_id(name, column[not_missing(column)], timed)
        return
    counts = parser.value_counts(column)
    n_values, n_cells = len(counts), sum(counts.values())
    is_unique = n_values > max(MANY_VALUES, _NEARLY_ALL * n_cells)
    is_key = timed and n_values > max(_MANY_KEYS, n_cells / 3)
    if counts and all(DATE.fullmatch(str(value)) for value in counts):
        _suggest_drop(name, "a date")
    elif is_unique or is_key:
        _suggest_history(name, timed)
    else:
        warn_of_lookalikes(f"values of {name!r}", counts)


def _warn_of_numeric_id(name: FeatureName, numbers: NDArray[Any], timed: bool) -> None:
    whole_and_rising = (numbers == numbers.round()).all() and (numbers[1:] > numbers[:-1]).all()
    named_id = re.search(r"(^|[\W_])id$", str(name), re.I) or str(name).endswith(("Id", "ID"))
    n_distinct = len(np.unique(numbers))
    if len(numbers) > MANY_VALUES and whole_and_rising:
        _suggest_drop(name, "an identifier")
    elif n_distinct > MANY_VALUES and named_id and (n_distinct == len(numbers) or timed):
        _suggest_history(name, timed)


def _suggest_drop(name: FeatureName, what: str) -> None:
    warn(f"column {name!r} looks like {what}; leave it out with {option('drop', [name])}")


def _suggest_history(name: FeatureName, timed: bool) -> None:
    history = option("history", [name]) + ("" if timed else f" and {option('time')}")
    warn(
        f"column {name!r} looks like an identifier; leave it out with {option('drop', [name])}, "
        f"and if it names a customer or the like, learn from their past with {history}"
    )


def warn_of_kept_blanks(name: FeatureName, categories: Iterable[object]) -> None:
    """Warn of categories such as `NA`, which among numbers would have been missing."""
    if kept := [category for category in categories if category in USUAL_MISSING]:
        warn(
            f"column {name!r} holds {listing(kept)}, which is kept as text; "
            f"if it means missing, say {option('missing', kept[:1])}"
        )


def warn_of_lookalikes(what: str, values: Iterable[object]) -> bool:
    """Warn of the first two values that are nearly the same. Return whether there are any."""
    first_by_likeness: dict[object, object] = {}
    for value in values:
        first = first_by_likeness.setdefault(lookalike_key(value), value)
        if first != value:
            how = "are taken for one" if same_value(first, value) else _ALIKE
            warn(f"the {what} {first!r} and {value!r} {how}")
            return True
    return False


def warn_of_measured_target(name: FeatureName, classes: Sequence[Label]) -> None:
    """Warn of a target whose many classes look like measurements."""
    if len(classes) <= 2 * MANY_VALUES:
        return
    formatted = [label for label in classes if number_advice(label)]
    if 2 * len(formatted) > len(classes):
        warn(
            f"the target {name!r} has {len(classes):,} different values such as {formatted[0]!r}, "
            f"and each is taken for a class; to predict the number: {number_advice(formatted[0])}"
        )
    elif not any(isinstance(label, str) for label in classes):
        warn(
            f"the target {name!r} looks continuous, with {len(classes):,} different numbers, and "
            "to a classifier each is a class; to predict the number, say "
            f"{option('task', 'regression')}"
        )


class TotalsCheck:
    """Adds up each column of numbers, chunk after chunk, to notice a last row of totals."""

    def __init__(self) -> None:
        self._sums: dict[FeatureName, float] = defaultdict(int)
        self._n_nonzero: Counter[FeatureName] = Counter()  # Only up to `_FEWEST_ROWS`.
        self._last_chunk: Mapping[FeatureName, Column] = {}

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, columns: Mapping[FeatureName, Column]) -> None:
        """Take in the next chunk."""
        self._last_chunk = columns
        for name, column in columns.items():
            if not isinstance(column, Categorical):
                self._sums[name] += np.add.reduce(column, where=not_missing(column))
                if self._n_nonzero[name] < _FEWEST_ROWS:
                    self._n_nonzero[name] += int((np.abs(column) > 0).sum())

    def warn_of_last(self, chunk: TableChunk, can_skip: bool) -> None:
        """Warn if most of the last row's numbers are sums, or one is and a title says so."""
        last_row = {name: column[-1:].tolist()[0] for name, column in self._last_chunk.items()}
        floats = {name: cell for name, cell in last_row.items() if isinstance(cell, float)}
        numbers = {name: number for name, number in floats.items() if abs(number) > 0}
        titled = any(map(says_total, last_row.values()))
        summed = [
            name
            for name, number in numbers.items()
            if abs(self._sums[name] - 2 * number) <= _ROUNDING * abs(number)
            and (titled or self._n_nonzero[name] >= _FEWEST_ROWS)
        ]
        if summed and (titled or 2 * len(summed) >= len(numbers)):
            how = f" with {option('skip_lines', [chunk.lines[-1]])}" if can_skip else ""
            warn(
                f"{chunk.place(-1)} looks like a total, as it holds the sum of {listing(summed)}, "
                f"but is read as a row; leave it out{how}"
            )
