"""How far the latest rows have shifted, and their shares of missing values and new categories.

The population stability index (PSI) is Σ (now - before) · ln(now / before) over the shares of bins.
"""

import contextlib
import functools
import itertools
import math
from collections import Counter, deque
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
RECENT = 200
"""The rows in which an input may be seen to be broken."""
_FAR = 4
"""A number is far outside if it is so many times larger, or smaller, than any usual one."""
KnownCategories = Mapping[FeatureName, Container[Hashable] | None]
"""The categories that a model knows of each of its features, or None for a number."""


class Figures(NamedTuple):
    """One feature in the latest rows. `unseen` is the share of categories that are not known.

    Once the index is not small, `change` says in words what has changed most.
    """

    psi: float
    missing: float
    missing_before: float
    unseen: float
    unseen_before: float
    change: str = ""


class FeatureCounts(NamedTuple):
    """The parts of a `Reference.count`. A 0 cannot show a change of unit, so `nonzero` matters."""

    by_bin: Floats
    missing: float
    unseen: float
    outside: float
    nonzero: float
    distinct: float

    @classmethod
    def of(cls, counts: Floats) -> "FeatureCounts":
        return cls(counts[:-5], *counts[-5:].tolist())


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
    """A feature's bins, and the share of each: a card's lines, or deciles or common categories."""

    edges: list[float] | None
    categories: list[Hashable]
    shares: list[float]  # of the values that are present; the last is for all that is left
    missing: float
    known: list[Hashable]  # For a model that does not say which categories it knows.
    unknown: float
    lines: list[int] = field(default_factory=list)  # The bin of each category, if some share one.
    words: list[str] = field(default_factory=list)  # For each such bin.
    points: list[float] = field(default_factory=list)  # Of each bin, and then of missing values.
    special: list[float] = field(default_factory=list)  # Codes, which are no amounts.
    span: list[float] = field(default_factory=list)  # The least and the greatest usual number.
    limits: list[float] = field(default_factory=list)  # Far outside: under, over, or nearer to 0.
    is_steady: bool | None = None  # Whether a few rows on end have a fair sample of it, if known.

    @classmethod
    def of_spread(cls, spread: Spread, numeric: bool, special: Sequence[float] = ()) -> "Reference":
        """Bin a feature as a card describes it."""
        filled = max(1 - spread.missing, 1e-9)
        shares = np.array(spread.shares) / filled
        if numeric:
            values = list(map(float, spread.values))
            edges = _decile_edges(values, shares)
            by_bin = np.bincount(np.searchsorted(edges, values), shares, len(edges) + 1)
            reference = cls(edges, [], by_bin.tolist(), spread.missing, [], 0.0, special=[*special])
            usual = ~np.isin(values, special)
            return reference.with_limits(np.array(values)[usual], shares[usual])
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

    def with_limits(self, values: Floats, shares: Floats) -> "Reference":
        """Say where a number is far outside these rising values, which have these shares."""
        if not (is_nonzero := values != 0).any():
            return self
        low, high = values[[0, -1]].tolist()
        order = abs(values[is_nonzero]).argsort()
        sizes, reached = abs(values[is_nonzero])[order], shares[is_nonzero][order].cumsum()
        tiny = sizes[reached.searchsorted(0.02 * reached[-1])] / _FAR
        room = (_FAR - 1) * max(high - low, 0.0 if high > low else abs(high))
        return replace(self, span=[low, high], limits=[low - room / 3, high + room, float(tiny)])

    def count(self, column: Column, known: Container[Hashable] | None = None) -> Floats:
        """Return the `FeatureCounts` of a column, laid end to end so that they can be added up."""
        n_unseen = n_outside = n_nonzero = 0
        if self.edges is not None:
            numbers = _numbers(column)
            numbers = np.sort(numbers[not_missing(numbers)])
            by_bin = np.diff([0, *numbers.searchsorted(self.edges, "right").tolist(), len(numbers)])
            n_distinct = int(np.count_nonzero(numbers[1:] != numbers[:-1]))
            if self.limits:
                amounts, (low, high, tiny) = numbers[numbers != 0], self.limits
                amounts = amounts[~np.isin(amounts, self.special)] if self.special else amounts
                is_outside = (amounts < low) | (amounts > high) | (abs(amounts) < tiny)
                n_outside, n_nonzero = int(is_outside.sum()), len(amounts)
        else:
            by_bin, by_value = np.zeros(len(self.shares)), _count_values(column)
            known, n_distinct = self._known if known is None else known, max(len(by_value) - 1, 0)
            for category, n_rows in by_value.items():
                by_bin[self._bin_of(category)] += n_rows
                n_unseen += n_rows * (category not in known)
        rest = len(column) - by_bin.sum(), n_unseen, n_outside, n_nonzero, n_distinct
        return np.append(by_bin, rest).astype(float)

    def figures(self, counts: Floats) -> Figures:
        """Compare a `count` of later rows with this reference."""
        now, psi, change = FeatureCounts.of(counts), math.nan, ""
        n_present = now.by_bin.sum()
        if n_present >= WINDOW / 4 and self.missing <= 3 / 4:  # With fewer, it is mostly noise.
            shares = now.by_bin / n_present
            later, before = np.maximum([shares, self.shares], _LEAST_SHARE)
            terms = (later - before) * np.log(later / before)
            psi = float(terms.sum())
            change = self._change(shares, terms) if psi > SHIFTED / 20 else ""
        missing, unseen = (count / (n_present + now.missing) for count in (now.missing, now.unseen))
        unseen_before = self.unknown * (1 - self.missing)
        return Figures(psi, float(missing), self.missing, float(unseen), unseen_before, change)

    def moved(self, counts: Floats) -> float:
        """Return the points by which later rows have moved the mean score, or 0 if unknown."""
        if not self.points:
            return 0.0
        now = counts[: len(self.points)]
        before = [*(share * (1 - self.missing) for share in self.shares), self.missing]
        return float((now / now.sum() - before) @ self.points)

    def bin_words(self, place: int) -> str:
        """Word one of the bins."""
        if self.edges is None:
            words = self.words or [*map(repr, self.categories), "one of its rarer categories"]
            return words[place]
        ends = [f"over {_written(edge)}" for edge in self.edges[:place][-1:]]
        ends += [f"at most {_written(edge)}" for edge in self.edges[place : place + 1]]
        return " and ".join(ends) or "filled in"

    def _bin_of(self, category: Hashable) -> int:
        if (place := self._named.get(category)) is None:
            return len(self.shares) - 1
        return self.lines[place] if self.lines else int(place)

    @functools.cached_property
    def _named(self) -> Meanings:
        return Meanings(self.categories)

    @functools.cached_property
    def _known(self) -> Meanings:
        return Meanings(dict.fromkeys([*self.known, *self.categories]))

    def _change(self, shares: Floats, terms: Floats) -> str:
        """Name the category that adds most to the index, or the cut whose sides changed most."""
        now_and_before = np.array([shares, self.shares])
        if not self.edges:
            words = [self.bin_words(place) for place in range(len(shares))]
            place = int(terms.argmax())
        else:
            cuts = list(map(_written, self.edges))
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


def _written(edge: float) -> str:
    return format_measure(cut_reaching(edge))


class Stability:
    """Compares columns' latest rows with their `references`, or else with their first rows."""

    def __init__(
        self, references: Mapping[FeatureName, Reference] | None = None, parts_recent: bool = False
    ) -> None:
        self._parts_recent = parts_recent  # Whether a list's last rows get a part of their own.
        self.references = dict(references or {})
        self.parts: deque[BinCounts] = deque()  # They make up the latest window.
        self.rows = 0  # in those
        self._first_rows: dict[FeatureName, list[Column]] = {}

    def observe(
        self, columns: Mapping[FeatureName, Column], n_rows: int, known: KnownCategories
    ) -> list[BinCounts]:
        """Take in some rows, and return their counts in parts of at most a window."""
        added = []
        ends = {*range(0, n_rows, WINDOW), max(n_rows - RECENT, 0) * self._parts_recent, n_rows}
        for start, stop in itertools.pairwise(sorted(ends)):
            absent = np.full(stop - start, np.nan)
            part = {name: column[start:stop] for name, column in columns.items()}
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

    def recent(self) -> BinCounts:
        """Return the counts of the fewest latest parts that have `RECENT` rows, or none."""
        sizes = np.cumsum([part.n_rows for part in reversed(self.parts)])
        count = int(np.searchsorted(sizes, RECENT)) + 1
        parts = list(self.parts)[-count:] if count <= len(sizes) else []
        total = BinCounts.total(parts)
        followed = parts[0].by_feature if parts else ()
        return BinCounts(total.n_rows, {name: total.by_feature[name] for name in followed})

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
