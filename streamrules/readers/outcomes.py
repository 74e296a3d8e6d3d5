"""A separate table of outcomes, which are joined to a log's rows by id."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamrules.data.block import Block, Categorical, as_categorical, join_columns
from streamrules.data.meaning import as_key, meaning
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.jit.arrays import Ints
from streamrules.logs.times import TimeReader
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.kinds import Place
from streamrules.readers.columns.labels import Labels
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.sources import as_source, open_table, source_name
from streamrules.readers.table import Table


class OutcomeTable:
    """Each id's label and its time, all in memory. It notes which of them have found a row."""

    def __init__(self, options: ReadOptions, expected: Expected) -> None:
        source, options = as_source(options.outcomes), options.with_recipe(expected.recipe)
        if options.id is None:
            raise InputError(f"{option('outcomes')} are matched to rows by id; give {option('id')}")
        self.name = source_name(source)
        with open_table(source, options.for_companion(source)) as table:
            options = options.spelled_as(table.names)
            self.target = self._target_of(table, options)
            self._read(table, replace(options, target=self.target), expected)
            self._merge_repeats()
        self._matched = np.zeros(len(self._ids), np.bool_)

    def joined(self, block: Block) -> Block:
        """Give rows their outcomes. One that they have already must agree."""
        events = block.events
        assert events is not None and events.ids is not None
        found = self._ids.get_indexer(pd.Index(list(map(as_key, events.ids)), dtype=object))
        self._matched[found[has := found >= 0]] = True
        given = Categorical(np.append(self._labels.codes, -1)[found], self._labels.values).compact()
        _refuse_conflicts(events.ids, block.labels, given)
        both = as_categorical(join_columns([block.labels, given]))
        labels = both[np.arange(len(block)) + len(block) * has]
        if self.has_times and events.scale and events.times is not None:
            if self._scale and self._scale != events.scale:
                raise InputError(f"the times of {self.name} {self._scale.unlike(events.scale)}")
            never = np.full(len(block), events.scale.never)
            own = never if events.label_times is None else events.label_times
            times = np.append(self._times, never[:1])[found] if self._scale else never
            if (early := times < events.times).any():
                row = int(early.argmax())
                came, asked = (events.scale.written(each[row]) for each in (times, events.times))
                raise InputError(
                    f"{self.name} has the outcome of id {events.ids[row]!r} at {came}, which is "
                    f"before its row at {asked}"
                )
            events = replace(events, label_times=np.minimum(own, times))
        return replace(block, labels=labels, events=events)

    def warn_of_strays(self) -> None:
        if not len(self._ids):
            warn(f"{self.name} holds no outcomes")
        if strays := self._ids[~self._matched].tolist():
            warn(
                f"{len(strays):,} of the {len(self._ids):,} outcomes in {self.name} have no row "
                f"here or waiting, and are not used; their ids include {listing(strays[:3])}"
            )

    def _target_of(self, table: Table, options: ReadOptions) -> Any:
        others = [name for name in table.names if name not in (options.id, options.label_time)]
        if (target := options.target) is None:
            if len(others) != 1 and options.id in table.names:
                raise InputError(
                    f"name the column of outcomes with {option('target')}; besides the id and the "
                    f"label time there is {listing(others) or 'none'}"
                )
            target = others[-1]
        for role, name in (("id", options.id), ("target", target)):
            if name not in table.names:
                raise unknown(f"{role} column", name, table.names)
        self.has_times = options.label_time in table.names
        self.columns = [target, *[options.label_time] * self.has_times]
        table.verbatim += [options.id, *[options.label_time] * self.has_times]
        table.ignored = [name for name in others if name != target]
        table.ensure([target])
        return target

    def _read(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        labels, cells = Labels(table, options, expected), Cells(options)
        pattern = table.time_formats.get(options.label_time, options.time_format)
        clock = TimeReader(options.label_time, pattern, cells.missing, cells.number)
        ids, found, times = list[Any](), [Categorical(np.zeros(0, np.int64), ())], list[Any]()
        for chunk in table.chunks(numeric=()):
            place = Place(table.unit, chunk.lines, at_start=not times)
            rows = np.flatnonzero((own := labels.read(chunk, place)).codes >= 0)
            ids += (keys := list(map(as_key, chunk.series(options.id).iloc[rows].tolist())))
            if None in keys:
                raise InputError(f"{place.of(rows[keys.index(None)])}: an outcome has no id")
            came = clock.read(chunk.series(clock.name), place.of) if self.has_times else None
            found.append(own[rows])
            times.append(len(rows) if came is None else came[rows])
        self.task, self._scale = labels.task, clock.scale
        never = clock.scale.never if clock.scale else 0
        parts = [np.full(own, never) if isinstance(own, int) else own for own in [0, *times]]
        self._ids, self._times = pd.Index(ids, dtype=object), np.concatenate(parts)
        self._labels = as_categorical(join_columns(found))

    def _merge_repeats(self) -> None:
        """Keep each id's earliest outcome, if the others agree with it."""
        order = self._times.argsort(kind="stable")
        ids, labels = self._ids[order], self._labels[order]
        first: Ints = np.flatnonzero(~ids.duplicated())
        _refuse_conflicts(ids, labels[first[ids[first].get_indexer(ids)]], labels)
        self._ids, self._labels, self._times = ids[first], labels[first], self._times[order][first]


def _refuse_conflicts(ids: Any, first: Categorical, second: Categorical) -> None:
    def numbered(labels: Iterable[Any]) -> list[int]:
        return [classes.setdefault(meaning(label), len(classes)) for label in labels]

    classes: dict[Any, int] = {}
    one, other = (own.mapped(numbered(own.values), -1, np.int64) for own in (first, second))
    if (differ := (one != other) & (one >= 0) & (other >= 0)).any():
        row = int(differ.argmax())
        labels = (repr(own.values[own.codes[row]]) for own in (first, second))
        raise InputError(f"id {ids[row]!r} has two outcomes, {' and '.join(labels)}; keep only one")
