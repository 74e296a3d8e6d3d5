"""How far the latest rows have shifted, and their shares of missing values and new categories.

The population stability index (PSI) is Σ (now - before) · ln(now / before) over the shares of bins.
"""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Container, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamrules.data.block import Categorical, Column, as_categorical, join_columns, not_missing
from streamrules.data.float32 import cut_reaching, reach
from streamrules.data.meaning import is_blank, meaning, quantity
from streamrules.data.schema import Schema
from streamrules.data.values import FeatureName, format_measure
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats
from streamrules.rules import Spread

WINDOW = 1000
MOST_FEATURES = 200
SHIFTED, CHANGED_SHARE = 0.25, 0.15
"""The index, and the change in a share, that count as a clear shift."""
SCORE = "(score)"
"""The name under which a model's answers are followed, as if they were a feature."""
_BINS = 10
_LEAST_SHARE = 0.002
"""Keeps an empty bin from making the index infinite."""
_MISSING, _UNSEEN = -2, -1
"""The places of those two counts, which come after the counts of the bins."""
KnownCategories = Mapping[FeatureName, Container[Hashable] | None]
"""The categories that a model knows of each of its features, or None for a number."""


class Figures(NamedTuple):
    """One feature in the latest rows. `unseen` is the share of categories that are not known.

    Once the index is high, `change` says in words what has changed most.
    """

    psi: float
    missing: float
    missing_before: float
    unseen: float
    unseen_before: float
    change: str = ""


class BinCounts(NamedTuple):
    """A number of rows, and each feature's `Reference.count` of them."""

    n_rows: int
    by_feature: dict[FeatureName, Floats]

    @classmethod
    def total(cls, parts: Iterable["BinCounts"]) -> "BinCounts":
        """Add up some parts, which need not all have the same features."""
        n_rows = 0
        totals: dict[FeatureName, Floats] = {}
        for part in parts:
            n_rows += part.n_rows
            for feature, counts in part.by_feature.items():
                totals[feature] = totals.get(feature, 0) + counts
        return cls(n_rows, totals)


@dataclass
class Reference:
    """A feature's bins, which are deciles or its commonest categories, and the share of each."""

    edges: list[float] | None
    categories: list[Hashable]
    shares: list[float]  # of the values that are present; the last is for all that is left
    missing: float
    known: list[Hashable]  # For a model that does not say which categories it knows.
    unknown: float

    @classmethod
    def of_spread(cls, spread: Spread, numeric: bool) -> "Reference":
        """Bin a feature as a card describes it."""
        filled = max(1 - spread.missing, 1e-9)
        shares = np.array(spread.shares) / filled
        if numeric:
            values = list(map(float, spread.values))
            edges = _decile_edges(values, shares)
            by_bin = np.bincount(np.searchsorted(edges, values), shares, len(edges) + 1)
            return cls(edges, [], by_bin.tolist(), spread.missing, [], 0.0)
        known = [meaning(category) for category in spread.values]
        commonest = np.argsort(-shares, kind="stable")[:_BINS].tolist()
        common_shares = shares[commonest].tolist()
        common_shares.append(max(1 - sum(common_shares), 0.0))
        unknown = max(1 - sum(spread.shares) / filled, 0.0)
        categories = [known[place] for place in commonest]
        return cls(None, categories, common_shares, spread.missing, known, unknown)

    @classmethod
    def of_column(cls, column: Column, numeric: bool) -> "Reference":
        """Bin a feature by its values in some rows."""
        counts = _count_values(_numbers(column) if numeric else column)
        # A category that came once stands for those that have not come yet.
        values = sorted(counts) if numeric else [value for value, n in counts.items() if n > 1]
        shares = tuple(counts[value] / len(column) for value in values)
        missing = 1 - counts.total() / len(column)
        return cls.of_spread(Spread("", tuple(values), shares, missing), numeric)

    def count(self, column: Column, known: Container[Hashable] | None = None) -> Floats:
        """Return the rows in each bin, then those that are missing, then those not known."""
        counts = np.zeros(len(self.shares) + 2)
        if self.edges is not None:
            numbers = _numbers(column)
            bins = np.searchsorted(self.edges, numbers[not_missing(numbers)])
            counts[:_MISSING] = np.bincount(bins, minlength=len(self.shares))
        else:
            bin_of = Meanings(self.categories)
            known = Meanings(self.known) if known is None else known
            for category, n_rows in _count_values(column).items():
                counts[bin_of.get(category, len(bin_of))] += n_rows
                counts[_UNSEEN] += n_rows * (category not in known)
        counts[_MISSING] = len(column) - counts[:_MISSING].sum()
        return counts

    def figures(self, counts: Floats) -> Figures:
        """Compare a `count` of later rows with this reference."""
        n_present = counts[:_MISSING].sum()
        psi, change = math.nan, ""
        if n_present >= WINDOW / 4 and self.missing <= 3 / 4:  # With fewer, it is mostly noise.
            shares = counts[:_MISSING] / n_present
            now, before = np.maximum([shares, self.shares], _LEAST_SHARE)
            terms = (now - before) * np.log(now / before)
            psi = float(terms.sum())
            change = self._change(shares, terms) if psi > SHIFTED / 2 else ""
        missing, unseen = (counts[_MISSING:] / (n_present + counts[_MISSING])).tolist()
        unseen_before = self.unknown * (1 - self.missing)
        return Figures(psi, missing, self.missing, unseen, unseen_before, change)

    def _change(self, shares: Floats, terms: Floats) -> str:
        """Name the category that adds most to the index, or the cut whose sides changed most."""
        now_and_before = np.array([shares, self.shares])
        if self.edges is None:
            words = [*map(repr, self.categories), "one of its rarer categories"]
            place = int(terms.argmax())
        else:
            cuts = [format_measure(cut_reaching(edge)) for edge in self.edges]
            below = now_and_before.cumsum(axis=1)[:, :-1]
            has_fallen = below[0] > below[1]
            now_and_before = np.where(has_fallen, below, 1 - below)
            sides = np.where(has_fallen, "at most", "over")
            words = [f"{side} {cut}" for side, cut in zip(sides, cuts, strict=True)]
            if self.shares[0] == 0 and cuts[1:]:  # That edge is just below the least value.
                words[0] = f"under {cuts[1]}"
            place = int((now_and_before[0] - now_and_before[1]).argmax())
        now, before = now_and_before[:, place].clip(0)
        return f"it is {words[place]} in {now:.0%} of the rows, against {before:.0%}"


class Stability:
    """Compares columns' latest rows with their `references`, or else with their first rows."""

    def __init__(self, references: Mapping[FeatureName, Reference] | None = None) -> None:
        self.references = dict(references or {})
        self.parts: deque[BinCounts] = deque()  # They make up the latest window.
        self.rows = 0  # in those
        self._first_rows: dict[FeatureName, list[Column]] = {}

    def observe(
        self, columns: Mapping[FeatureName, Column], n_rows: int, known: KnownCategories
    ) -> list[BinCounts]:
        """Take in some rows, and return their counts in parts of at most a window."""
        added = []
        for start in range(0, n_rows, WINDOW):
            absent = np.full(min(WINDOW, n_rows - start), np.nan)
            part = {name: column[start : start + WINDOW] for name, column in columns.items()}
            counts = {
                name: reference.count(part.get(name, absent), known.get(name))
                for name, reference in self.references.items()
            }
            added.append(BinCounts(len(absent), counts))
            self.parts.append(added[-1])
            self.rows += len(absent)
            while self.rows - self.parts[0].n_rows >= WINDOW:
                self.rows -= self.parts.popleft().n_rows
            self._gather_references(part, absent, known)
        return added

    def figures(self) -> dict[FeatureName, Figures]:
        """Return the figures of each column that has been followed for a whole window."""
        if self.rows < WINDOW:
            return {}
        totals = BinCounts.total(self.parts).by_feature
        followed = self.parts[0].by_feature
        return {name: self.references[name].figures(totals[name]) for name in followed}

    def _gather_references(
        self, columns: Mapping[FeatureName, Column], absent: Floats, known: KnownCategories
    ) -> None:
        for name in columns:
            has_room = len(self.references) + len(self._first_rows) < MOST_FEATURES
            if has_room and name not in self.references:
                self._first_rows.setdefault(name, [])
        for name, parts in list(self._first_rows.items()):
            parts.append(columns.get(name, absent))
            if sum(map(len, parts)) >= WINDOW:
                column = join_columns(self._first_rows.pop(name))
                numeric = known[name] is None if name in known else _holds_numbers(column)
                self.references[name] = Reference.of_column(column, numeric)


def known_categories(schema: Schema | None) -> KnownCategories:
    """Return what a learner knows of its features, if it has a schema."""
    if schema is None:
        return {}
    return {name: schema.categories.get(column) for name, column in schema.names.items()}


def _decile_edges(values: list[float], shares: Floats) -> list[float]:
    """Return the upper edges of the bins for rising values that have these shares."""
    reached = shares.cumsum().searchsorted(np.arange(1, _BINS) / _BINS - 1e-6)
    places = sorted({*reached.tolist()} - {len(values)})
    edges = [reach(values[place]) for place in places]
    if places[:1] == [0]:  # The least value also gets an edge below it, so that a fall shows.
        edges.insert(0, values[0] - 1e-6 * abs(values[0]) - 1e-300)
    return edges


def _count_values(column: Column) -> Counter[Any]:
    """Count the rows of each value that is present, by its meaning."""
    coded = as_categorical(column)
    counts = Counter[Any]()
    for cell, n_rows in zip(coded.values, np.bincount(coded.codes + 1)[1:].tolist(), strict=False):
        if n_rows and not is_blank(cell):
            counts[meaning(cell)] += n_rows
    return counts


def _holds_numbers(column: Column) -> bool:
    if not isinstance(column, Categorical):
        return True
    return all(type(cell) in (int, float) for cell in column.values)


def _numbers(column: Column) -> Floats:
    if not isinstance(column, Categorical):
        return column
    numbers = [math.nan] * len(column.values)
    for code in np.unique(column.codes[column.codes >= 0]).tolist():
        with contextlib.suppress(InputError):  # No model has said yet that this is a number.
            numbers[code] = quantity(column.values[code], "")
    return column.mapped(numbers, math.nan, np.float64)
