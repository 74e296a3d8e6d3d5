"""The checks of a source's rows, which a run and a validation share."""

from collections.abc import Container, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from evaluators.findings import Finding, leaks, shifts
from streamrules.data.block import Block, Categorical, Column, as_categorical
from streamrules.logs.recipe import Recipe
from streamrules.measures.stability import MOST_FEATURES, WINDOW, Reference
from streamrules.streams.sampling import Sample, Sampler
from streamrules.streams.stream import Stream

_ROWS = 8000


class Checks:
    """Looks at each block once, in memory that does not grow."""

    def __init__(self, recipe: Recipe, numeric: bool) -> None:
        self._recipe, self._numeric = recipe, numeric
        self._sampler, self._duplicates = Sampler(_ROWS, numeric), Duplicates(recipe.derived)

    def observe(self, block: Block) -> None:
        self._sampler.add(block)
        self._duplicates.observe(block)

    def traps(self) -> Iterator[Finding]:
        if sample := self._sampler.sample():
            yield from leaks.of(sample, self._numeric, self._own_columns(sample))
        yield from self._duplicates.findings(self._recipe.id)

    def shifts(self) -> Iterator[Finding]:
        """Compare the last half of the rows with the first."""
        if not (sample := self._sampler.sample()):
            return
        draws = np.random.default_rng(0).random(len(sample.block))
        even = sample.block[np.flatnonzero(draws * sample.stands_for.max() < sample.stands_for)]
        first, last = even[: len(even) // 2], even[len(even) // 2 :]
        for name in self._own_columns(sample)[:MOST_FEATURES] if len(first) >= WINDOW else ():
            column = first.columns[name]
            before = Reference.of_column(column, numeric=not isinstance(column, Categorical))
            figures = before.figures(before.count(last.columns[name], None))
            advice = "a model that learns follows that, but a fixed card may not"
            if found := shifts.of(name, figures, "in the first half of the source", advice):
                yield found

    def _own_columns(self, sample: Sample) -> list[Any]:
        """Our own features cannot leak, and some of them move with the calendar by design."""
        derived = self._recipe.derived
        return [name for name in sample.block.columns if name not in (*derived, *self._recipe.drop)]


def of_warnings(messages: Iterable[str]) -> list[Finding]:
    return [Finding("input", None, message) for message in messages]


def said_of(stream: object) -> dict[str, None]:
    """Return the warnings that were given when a stream was opened."""
    return dict.fromkeys(stream.warnings if isinstance(stream, Stream) else ())


_MOST_HELD = 1_000_000
_MANY_ROWS = 0.1
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Repeats:
    """Counts repeated hashes. Of very many it keeps those below a limit, which repeats share."""

    def __init__(self) -> None:
        self._parts, self._limit = list[Any](), np.iinfo(np.uint64).max

    def add(self, hashes: Any) -> None:
        self._parts.append(hashes[hashes <= self._limit])
        if sum(map(len, self._parts)) > _MOST_HELD:
            self._limit //= 2
            held = np.concatenate(self._parts)
            self._parts = [held[held <= self._limit]]

    def share(self) -> float:
        held = np.sort(np.concatenate(self._parts or [[]]))
        return float((held[1:] == held[:-1]).sum() / max(len(held), 1))


class Duplicates:
    """Follows a stream's ids, and its rows' times and features, but for the `derived` ones."""

    def __init__(self, derived: Container[Any]) -> None:
        self._ids, self._rows, self._derived = Repeats(), Repeats(), derived
        self._n_rows, self._chance = 0, 1.0

    def observe(self, block: Block) -> None:
        events = block.events
        columns = [own for name, own in block.columns.items() if name not in self._derived]
        columns += [events.times] if events and events.times is not None else []
        if not self._n_rows:
            self._chance = float(np.prod([_chance_of_a_match(own[:1000]) for own in columns]))
        self._n_rows += len(block)
        hashes = np.zeros(len(block), np.uint64)
        for column in columns:
            hashes = _mixed(hashes + _hashes(column))
        self._rows.add(hashes)
        if events and events.ids is not None:
            ids = events.ids[pd.notna(events.ids) & (events.ids != "")]
            self._ids.add(_mixed(np.fromiter(map(hash, ids), np.int64, len(ids)).view(np.uint64)))

    def findings(self, id_name: Any) -> Iterator[Finding]:
        harm = "copies make any result look better or surer than it is"
        if share := self._ids.share():
            text = (
                f"{round(share * self._n_rows):,} of {self._n_rows:,} rows repeat an earlier row's "
                f"id; if they are copies, keep one of each, since {harm}"
            )
            yield Finding("duplicate", id_name, text)
        elif (share := self._rows.share()) >= _MANY_ROWS and self._chance * self._n_rows < 0.05:
            text = f"{share:.0%} of the rows are copies; keep one of each, since {harm}"
            yield Finding("duplicate", None, text)


def _hashes(column: Column) -> Any:
    if isinstance(column, Categorical):
        return column.mapped(list(map(hash, column.values)), 0, np.int64).view(np.uint64)
    return column.astype(np.float64 if column.dtype.kind == "f" else np.int64).view(np.uint64)


def _mixed(hashes: Any) -> Any:
    return (hashes ^ (hashes >> np.uint64(31))) * _MIXER


def _chance_of_a_match(column: Column) -> float:
    """Return the chance that two rows have the same value. Copies among few rows overstate it."""
    counts = np.bincount(as_categorical(column).codes + 1)
    return float((counts / counts.sum()) @ (counts / counts.sum()))


def warning_findings(stream: object, warnings: Iterable[str]) -> list[Finding]:
    """Return as findings the warnings given when a stream was opened, and these later ones."""
    earlier = stream.warnings if isinstance(stream, Stream) else ()
    return [Finding("input", None, text) for text in dict.fromkeys([*earlier, *warnings])]
