"""Noticing ids and rows that come more than once."""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pandas as pd

from evaluators.findings import Finding
from streamrules.data.block import Block, Categorical, Column, as_categorical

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
