"""Reading what a log says of its rows besides their features: ids, times, keys and outcomes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamrules.data.block import Block
from streamrules.data.times import TimeScale
from streamrules.errors import InputError, lacking, option, warn
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.events import EventReader
from streamrules.readers.columns.kinds import ColumnReader, Place
from streamrules.readers.columns.labels import Labels
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.outcomes import OutcomeTable
from streamrules.readers.reordering import reordered
from streamrules.readers.sources import as_source, open_table
from streamrules.readers.table import Chunk, Kind, Table


class LogReader:
    """Makes blocks whose only columns are the keys of the history. `options` are complete."""

    def __init__(
        self, table: Table, options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
    ) -> None:
        if outcomes and options.id not in table.names:
            raise InputError(f"{option('outcomes')} need the missing column {options.id!r}")
        is_timed = options.label_time in (None, *table.names) or (outcomes and outcomes.has_times)
        if not is_timed and (outcomes or options.target in table.names):
            raise InputError(
                f"the column {options.label_time!r} is missing, which says when outcomes count"
            )
        recipe = expected.recipe
        self._knows_dates = expected.learned and recipe.time is not None and recipe.scale.dates
        self._untimed = options.label_time not in (None, *table.names)
        absent: Any = {role: None for role, name in options.log_columns if name not in table.names}
        options, cells = replace(options, **absent), Cells(options)
        self._labels, self._outcomes = Labels(table, options, expected), outcomes
        self.events = EventReader(options, cells, table.time_formats)
        self._keys = [
            ColumnReader(key, Kind.CATEGORY, cells, table)
            for key in options.history
            if key in table.names
        ]
        table.ensure([options.target, *options.history])

    @property
    def task(self) -> str | None:
        return self._labels.task or (self._outcomes.task if self._outcomes else None)

    def read(self, chunk: Chunk, place: Place) -> Block:
        keys = {own.name: own.read(chunk.column(own.name), place) for own in self._keys}
        events = self.events.read(chunk, place)
        if self._knows_dates and events and events.scale == TimeScale(dates=False):
            raise InputError(
                "the model learned from dates, but these times are plain numbers; say what they "
                f"count, as in {option('time_format', 'ms')} or {option('time_format', 'excel')}"
            )
        if self._untimed and events and events.scale:
            events = replace(events, label_times=np.full(len(chunk.lines), events.scale.never))
        block = Block(keys, self._labels.read(chunk, place), None, events)
        return self._outcomes.joined(block) if self._outcomes else block


def check_columns(table: Table, options: ReadOptions) -> None:
    if absent := [name for name in (options.time, *options.history) if name not in table.names]:
        raise InputError(f"the history needs the missing column {lacking(absent, table.names)}")


def read_past(
    options: ReadOptions, expected: Expected, outcomes: OutcomeTable | None
) -> Iterator[Block] | None:
    """Return the rows of the option `past`, if it is given."""

    def blocks() -> Iterator[Block]:
        with open_table(source, options.for_companion(source, alike=True)) as table:
            check_columns(table, options)
            table.ignored = list(table.names)
            table.verbatim += [name for _, name in options.log_columns if name in table.names]
            reader = LogReader(table, options, expected, outcomes)
            if outcomes is None and options.target not in table.names:
                warn(
                    f"the past has no {options.target!r}, so its outcomes are missing from the "
                    f"history; add that column, or give {option('outcomes')}"
                )
            for number, chunk in enumerate(table.chunks(numeric=())):
                yield reader.read(chunk, Place(table.unit, chunk.lines, at_start=number == 0))

    if options.past is None:
        return None
    source = as_source(options.past)
    return iter(reordered(blocks(), options)) if options.sort else blocks()
