"""Checking a source's rows for leaks, copies and shifts, in a run or a validation."""

import math
from collections.abc import Container, Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evaluators.findings.leaks import find_leaks
from streamrules.data.block import Block, Categorical, Column, as_categorical
from streamrules.data.values import FeatureName
from streamrules.jit.arrays import Ints
from streamrules.logs.recipe import Recipe
from streamrules.measures.findings import Finding, shift_finding
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.streams.sampling import Sample, Sampler
from streamrules.streams.stream import Stream

_SAMPLED_ROWS = 8000
_MOST_HASHES = 1_000_000
_MANY_COPIES = 0.1
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_Hashes = NDArray[np.uint64]


class Checks:
    """Looks at each block once, in memory that does not grow."""

    def __init__(self, recipe: Recipe, numeric: bool) -> None:
        self._recipe = recipe
        self._sampler = Sampler(_SAMPLED_ROWS, numeric)
        self._duplicates = _Duplicates(recipe.derived)

    def observe(self, block: Block) -> None:
        """Take in the next rows."""
        self._sampler.add(block)
        self._duplicates.observe(block)

    def traps(self) -> Iterator[Finding]:
        """Find what makes any result look better than it is: leaks, and copies of rows."""
        if sample := self._sampler.sample():
            yield from find_leaks(sample, self._given_features(sample))
        yield from self._duplicates.findings(self._recipe.id)

    def shifts(self) -> Iterator[Finding]:
        """Compare the last half of the rows with the first."""
        if not (sample := self._sampler.sample()):
            return
        even = sample.block[even_rows(sample)]
        first, last = even[: len(even) // 2], even[len(even) // 2 :]
        if len(first) < WINDOW:
            return
        advice = "a model that learns follows that, but a fixed card may not"
        for name in self._given_features(sample)[:MOST_FEATURES]:
            column = first.columns[name]
            before = Reference.of_column(column, numeric=not isinstance(column, Categorical))
            figures = before.figures(before.count(last.columns[name]))
            if finding := shift_finding(name, figures, "in the first half of the source", advice):
                yield finding

    def _given_features(self, sample: Sample) -> list[FeatureName]:
        """Leave out derived features: they cannot leak, and some move with the calendar."""
        left_out = {*self._recipe.derived, *self._recipe.drop}
        return [name for name in sample.block.columns if name not in left_out]


def even_rows(sample: Sample) -> Ints:
    """Thin a sample that favours the rarer classes to one that has them as the stream does."""
    draws = np.random.default_rng(0).random(len(sample.block))
    return np.flatnonzero(draws * sample.stands_for.max() < sample.stands_for)


def warning_findings(stream: object, warnings: Iterable[str]) -> list[Finding]:
    """Return as findings the warnings given when a stream was opened, and these later ones."""
    earlier = stream.warnings if isinstance(stream, Stream) else ()
    return [Finding("input", None, text) for text in dict.fromkeys([*earlier, *warnings])]


class _Duplicates:
    """Notices repeated ids, and rows whose times and given features are all the same."""

    def __init__(self, derived: Container[FeatureName]) -> None:
        self._derived = derived
        self._ids = _Repeats()
        self._rows = _Repeats()
        self._n_rows = 0
        self._chance_alike = 1.0  # that two rows are the same without being copies

    def observe(self, block: Block) -> None:
        events = block.events
        columns = [column for name, column in block.columns.items() if name not in self._derived]
        if events and events.times is not None:
            columns.append(events.times)
        if not self._n_rows:
            self._chance_alike = math.prod(_chance_of_a_match(each[:1000]) for each in columns)
        self._n_rows += len(block)
        hashes = np.zeros(len(block), np.uint64)
        for column in columns:
            hashes = _mixed(hashes + _hashes(column))
        self._rows.add(hashes)
        if events and events.ids is not None:
            ids = events.ids[pd.notna(events.ids) & (events.ids != "")]
            self._ids.add(_mixed(np.fromiter(map(hash, ids), np.int64, len(ids)).view(np.uint64)))

    def findings(self, id_column: FeatureName) -> Iterator[Finding]:
        harm = "copies make any result look better or surer than it is"
        if share := self._ids.share():
            text = (
                f"{round(share * self._n_rows):,} of {self._n_rows:,} rows repeat an earlier row's "
                f"id; if they are copies, keep one of each, since {harm}"
            )
            yield Finding("duplicate", id_column, text)
        elif self._chance_alike * self._n_rows < 0.05 and self._rows.share() >= _MANY_COPIES:
            share = self._rows.share()
            text = f"{share:.0%} of the rows are copies; keep one of each, since {harm}"
            yield Finding("duplicate", None, text)


class _Repeats:
    """Counts repeated hashes. Of very many it keeps those below a limit, which repeats share."""

    def __init__(self) -> None:
        self._parts = [np.zeros(0, np.uint64)]
        self._limit = np.iinfo(np.uint64).max

    def add(self, hashes: _Hashes) -> None:
        self._parts.append(hashes[hashes <= self._limit])
        if sum(map(len, self._parts)) > _MOST_HASHES:
            self._limit //= 2
            held = np.concatenate(self._parts)
            self._parts = [held[held <= self._limit]]

    def share(self) -> float:
        held = np.sort(np.concatenate(self._parts))
        return float((held[1:] == held[:-1]).sum() / max(len(held), 1))


def _hashes(column: Column) -> _Hashes:
    if isinstance(column, Categorical):
        return column.mapped(list(map(hash, column.values)), 0, np.int64).view(np.uint64)
    return column.astype(np.float64 if column.dtype.kind == "f" else np.int64).view(np.uint64)


def _mixed(hashes: _Hashes) -> _Hashes:
    return (hashes ^ (hashes >> np.uint64(31))) * _MIXER


def _chance_of_a_match(column: Column) -> float:
    """Return the chance that two rows have the same value. Copies among few rows overstate it."""
    shares = np.bincount(as_categorical(column).codes + 1) / len(column)
    return float(shares @ shares)
