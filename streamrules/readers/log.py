"""Reading a log's ids, times, keys and outcomes, and its past; and putting its rows in order."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamrules.data.block import Block
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, lacking, option, warn
from streamrules.logs.recipe import Recipe
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.kinds import ColumnReader, Place
from streamrules.readers.columns.roles import EventReader, TargetColumn, placed_chunks
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.outcomes import OutcomeTable
from streamrules.readers.sources import as_source, open_table
from streamrules.readers.table import Kind, Table, TableChunk

MAX_CELLS = 100_000_000
"""The most that are sorted or shuffled, which is done in memory."""


class LogReader:
    """Makes blocks whose only columns are the keys of the history. Its options are settled."""

    def __init__(
        self, table: Table, options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
    ) -> None:
        recipe, remembered = options.recipe, expected.recipe
        if outcomes and recipe.id not in table.names:
            raise InputError(f"{option('outcomes')} need the missing column {recipe.id!r}")
        self._lacks_label_times = recipe.label_time not in (None, *table.names)
        needs_them = not outcomes.has_times if outcomes else recipe.target in table.names
        if self._lacks_label_times and needs_them:
            raise InputError(
                f"the column {recipe.label_time!r} is missing, which says when outcomes count"
            )
        self._needs_dates = (
            expected.learned and remembered.time is not None and remembered.scale.dates
        )
        self._outcomes = outcomes
        self._target = TargetColumn(table, options, expected)
        cells = CellParser(options.layout, recipe.missing)
        self.events = EventReader(table, options, cells)
        keys = [key for key in recipe.history if key in table.names]
        self._keys = [ColumnReader(key, Kind.CATEGORY, cells, table) for key in keys]
        table.ensure([recipe.target, *recipe.history])

    @property
    def task(self) -> str | None:
        """The task, if it is stated or the labels have shown it."""
        return self._target.task or (self._outcomes.task if self._outcomes else None)

    def read(self, chunk: TableChunk, place: Place) -> Block:
        """Return the keys, labels and events of a chunk."""
        keys = {key.name: key.read(chunk.column(key.name), place) for key in self._keys}
        events = self.events.read(chunk, place)
        if self._needs_dates and events and events.scale == TimeScale(dates=False):
            raise InputError(
                "the model learned from dates, but these times are plain numbers; say what they "
                f"count, as in {option('time_format', 'ms')} or {option('time_format', 'excel')}"
            )
        if self._lacks_label_times and events and events.scale:
            events = replace(events, label_times=np.full(len(chunk.lines), events.scale.never))
        block = Block(keys, self._target.read(chunk, place), None, events)
        return self._outcomes.joined(block) if self._outcomes else block


def check_history_columns(table: Table, recipe: Recipe) -> None:
    """Refuse a table that lacks the time or a key, without which its rows cannot be counted."""
    if absent := [name for name in (recipe.time, *recipe.history) if name not in table.names]:
        raise InputError(f"the history needs the missing column {lacking(absent, table.names)}")


def read_past(
    options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
) -> Iterator[Block] | None:
    """Return the keys, labels and events of the option `past`, if it is given."""

    def blocks() -> Iterator[Block]:
        with open_table(source, options.for_companion(source, alike=True)) as table:
            check_history_columns(table, options.recipe)
            table.ignored = list(table.names)
            table.verbatim += [name for name in options.log_columns.values() if name in table.names]
            reader = LogReader(table, options, expected, outcomes)
            if outcomes is None and options.recipe.target not in table.names:
                warn(
                    f"the past has no {options.recipe.target!r}, so its outcomes are missing from "
                    f"the history; add that column, or give {option('outcomes')}"
                )
            yield from itertools.starmap(reader.read, placed_chunks(table))

    if options.past is None:
        return None
    source = as_source(options.past)
    return iter(reordered(blocks(), options)) if options.sort else blocks()


def reordered(blocks: Iterator[Block], options: ReadOptions) -> list[Block]:
    """Return the rows by time, with ties as they came, or in a random order."""
    parts = []
    n_cells = 0
    for block in blocks:
        parts.append(block)
        n_cells += len(block) * (len(block.columns) + 1)
        if n_cells > MAX_CELLS:
            raise InputError(
                f"{option('sort' if options.sort else 'shuffle', True)} works in memory, on up to "
                f"{MAX_CELLS:,} cells; put a larger file in order beforehand, in a database for one"
            )
    if not parts:
        return []
    size = max(map(len, parts))
    whole = Block.join(parts)
    parts.clear()
    if whole.events and whole.events.times is not None:
        order = whole.events.times.argsort(kind="stable")
    else:
        order = np.random.default_rng(options.seed).permutation(len(whole))
    return [whole.take(order[start : start + size]) for start in range(0, len(order), size)]
