"""How far the latest rows have shifted, and their shares of missing values and new categories.

The population stability index (PSI) is Σ (now - before) · ln(now / before) over the shares of bins.
"""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import (
    Categorical,
    Column,
    Estimates,
    as_categorical,
    join_columns,
    present,
)
from streamrules.data.float32 import cut_reaching, reach
from streamrules.data.meaning import is_blank, meaning, position_of, quantity
from streamrules.data.values import FeatureName, figure
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats
from streamrules.rules import Spread

WINDOW = 1000
MOST_FEATURES = 200
SHIFTED, CHANGED_SHARE = 0.25, 0.15
"""The index, and the change in a share, that count as a clear shift."""
_BINS = 10
_LEAST_SHARE = 0.002
"""Keeps an empty bin from making the index infinite."""
_MISSING, _UNSEEN = -2, -1
Part = tuple[int, dict[FeatureName, Floats]]
"""A number of rows, and each feature's `Reference.count` of them."""


class Figures(NamedTuple):
    """One feature in the latest window. `unseen` is the share of categories that are not known.

    Once the index is high, `change` says in words what has changed most.
    """

    psi: float
    missing: float
    missing_before: float
    unseen: float
    unseen_before: float
    change: str = ""


NUMBERS = Figures._fields[:-1]


@dataclass
class Reference:
    """A feature's bins, which are deciles or its commonest categories, and the share of each."""

    edges: list[float] | None
    categories: list[Any]
    shares: list[float]  # of the values that are present; the last is for all that is left
    missing: float
    known: list[Any]  # For a model that does not say which categories it knows.
    unknown: float

    @classmethod
    def of_spread(cls, spread: Spread, numeric: bool) -> "Reference":
        given = max(1 - spread.missing, 1e-9)
        shares, left = np.array(spread.shares) / given, max(1 - sum(spread.shares) / given, 0.0)
        if not numeric:
            common = np.argsort(-shares, kind="stable")[:_BINS].tolist()
            own, known = shares[common].tolist(), [meaning(value) for value in spread.values]
            rest = max(1 - sum(own), 0.0)
            return cls(None, [known[i] for i in common], [*own, rest], spread.missing, known, left)
        values, ends = list(map(float, spread.values)), shares.cumsum()
        places = sorted(
            {*ends.searchsorted(np.arange(1, _BINS) / _BINS - 1e-6).tolist()} - {len(values)}
        )
        # A decile that is the least value also gets an edge below it, so that a fall shows.
        edges = [reach(values[place]) for place in places]
        below = [values[0] - 1e-6 * abs(values[0]) - 1e-300] if places[:1] == [0] else []
        bins = np.searchsorted([*below, *edges], values)
        return cls(
            [*below, *edges],
            [],
            np.bincount(bins, shares, len(below) + len(edges) + 1).tolist(),
            spread.missing,
            [],
            0.0,
        )

    @classmethod
    def of_column(cls, column: Column, numeric: bool) -> "Reference":
        counts = _count_values(_numbers(column) if numeric else column)
        # A category that came once stands for those that have not come yet.
        values = sorted(counts) if numeric else [value for value, n in counts.items() if n > 1]
        shares = tuple(counts[value] / len(column) for value in values)
        return cls.of_spread(
            Spread("", tuple(values), shares, 1 - counts.total() / len(column)), numeric
        )

    def count(self, column: Column, known: Container[Any] | None) -> Floats:
        """Return the rows in each bin, then those that are missing, then those not known."""
        counts = np.zeros(len(self.shares) + 2)
        if self.edges is not None:
            numbers = _numbers(column)
            bins = np.searchsorted(self.edges, numbers[present(numbers)])
            counts[:_MISSING] = np.bincount(bins, minlength=len(self.shares))
        else:
            bins_of = {value: i for i, value in enumerate(self.categories)}
            known = set(self.known) if known is None else known
            for value, n in _count_values(column).items():
                counts[bins_of.get(value, len(bins_of))] += n
                counts[_UNSEEN] += n * (value not in known)
        counts[_MISSING] = len(column) - counts[:_MISSING].sum()
        return counts

    def figures(self, counts: Floats) -> Figures:
        n_present = counts[:_MISSING].sum()
        n_rows, psi, change = n_present + counts[_MISSING], math.nan, ""
        if n_present >= WINDOW / 4 and self.missing <= 3 / 4:  # With fewer, it is mostly noise.
            now, before = (
                np.maximum(s, _LEAST_SHARE) for s in (counts[:_MISSING] / n_present, self.shares)
            )
            psi = float((parts := (now - before) * np.log(now / before)).sum())
            change = self._change(counts[:_MISSING] / n_present, parts) if psi > SHIFTED / 2 else ""
        missing, unseen = (float(counts[place] / n_rows) for place in (_MISSING, _UNSEEN))
        unseen_before = self.unknown * (1 - self.missing)
        return Figures(psi, missing, self.missing, unseen, unseen_before, change)

    def _change(self, shares: Floats, parts: Floats) -> str:
        """Name the category that adds most to the index, or the cut whose sides changed most."""
        both = np.array([shares, self.shares])
        if self.edges is None:
            words = [*map(repr, self.categories), "one of its rarer categories"]
            place = int(parts.argmax())
        else:
            cuts, below = [figure(cut_reaching(own)) for own in self.edges], both.cumsum(1)[:, :-1]
            is_lower = below[0] > below[1]
            both = np.where(is_lower, below, 1 - below)
            words = [
                f"{'at most' if lower else 'over'} {cut}"
                for lower, cut in zip(is_lower, cuts, strict=True)
            ]
            if self.shares[0] == 0 and cuts[1:]:  # That edge is just below the least value.
                words[0] = f"under {cuts[1]}"
            place = int((both[0] - both[1]).argmax())
        now, before = both[:, place].clip(0)
        return f"it is {words[place]} in {now:.0%} of the rows, against {before:.0%}"


class Stability:
    """Follows some columns. One that has no `references` yet takes its first window for that."""

    def __init__(self, references: Mapping[FeatureName, Reference] | None = None) -> None:
        self.references = dict(references or {})
        self._first: dict[FeatureName, list[Column]] = {}
        self.parts: deque[Part] = deque()
        self.rows = 0  # in the window

    def observe(
        self, columns: Mapping[FeatureName, Column], n_rows: int, kinds: Mapping[FeatureName, Any]
    ) -> list[Part]:
        """Take in some rows. `kinds` has a model's categories by feature, or None for a number."""
        found = []
        for start in range(0, n_rows, WINDOW):
            part = {name: column[start : start + WINDOW] for name, column in columns.items()}
            self._observe(part, min(WINDOW, n_rows - start), kinds)
            found.append(self.parts[-1])
        return found

    def figures(self) -> dict[FeatureName, Figures]:
        """Return those of each column that has been followed for a whole window."""
        if self.rows < WINDOW:
            return {}
        totals = {name: sum(own[name] for _, own in self.parts) for name in self.parts[0][1]}
        return {
            name: self.references[name].figures(np.asarray(own)) for name, own in totals.items()
        }

    def _observe(
        self, columns: Mapping[FeatureName, Column], n_rows: int, kinds: Mapping[FeatureName, Any]
    ) -> None:
        absent = np.full(n_rows, np.nan)
        counts = {
            n: own.count(columns.get(n, absent), kinds.get(n)) for n, own in self.references.items()
        }
        self.parts.append((n_rows, counts))
        self.rows += n_rows
        while self.rows - self.parts[0][0] >= WINDOW:
            self.rows -= self.parts.popleft()[0]
        for name in columns:
            if (
                name not in self.references
                and len(self.references) + len(self._first) < MOST_FEATURES
            ):
                self._first.setdefault(name, [])
        for name, parts in list(self._first.items()):
            parts.append(columns.get(name, absent))
            if sum(map(len, parts)) >= WINDOW:
                column = join_columns(self._first.pop(name))
                numeric = kinds[name] is None if name in kinds else _holds_numbers(column)
                self.references[name] = Reference.of_column(column, numeric)


def _count_values(column: Column) -> Counter[Any]:
    """Count the rows of each value that is present, by its meaning."""
    coded, counts = as_categorical(column), Counter[Any]()
    for value, n in zip(coded.values, np.bincount(coded.codes + 1)[1:].tolist(), strict=False):
        if n and not is_blank(value):
            counts[meaning(value)] += n
    return counts


def _holds_numbers(column: Column) -> bool:
    return not isinstance(column, Categorical) or all(
        type(v) in (int, float) for v in column.values
    )


def _numbers(column: Column) -> Floats:
    if not isinstance(column, Categorical):
        return column
    numbers = [math.nan] * len(column.values)
    for code in np.unique(column.codes[column.codes >= 0]).tolist():
        with contextlib.suppress(InputError):  # No model has said yet that this is a number.
            numbers[code] = quantity(column.values[code], "")
    return column.mapped(numbers, math.nan, np.float64)


def kinds_of(schema: Any) -> dict[FeatureName, Any]:
    return {name: schema.categories.get(column) for name, column in schema.names.items()}


def scores_of(answers: Any, label: Any) -> Floats:
    """Return the number that stands for each answer: the prediction, or one class's probability."""
    if isinstance(answers, Estimates):
        return answers.values
    if (place := position_of(label, answers.classes)) is None:
        return np.full(len(answers.choices), np.nan)
    return np.where(answers.choices < 0, np.nan, answers.probabilities[:, place])
