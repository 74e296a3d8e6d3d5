"""A separate table of outcomes, which are joined to a log's rows by id."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from streamrules.data.block import Block, Categorical, Events, as_categorical, join_columns
from streamrules.data.meaning import as_key, meaning
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option, unknown, warn
from streamrules.jit.arrays import Ints
from streamrules.logs.recipe import Recipe
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.roles import TargetColumn, placed_chunks, time_reader
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.settling import spelled_as
from streamrules.readers.sources import as_source, open_table, source_name
from streamrules.readers.table import Table


class OutcomeTable:
    """Each id's label and its time, all in memory. It notes which of them have found a row.

    `columns` are those that it adds to a log: the target, and then the label time if it has that.
    """

    def __init__(self, options: ReadOptions, expected: Expected) -> None:
        source = as_source(options.outcomes)
        if options.recipe.id is None:
            raise InputError(f"{option('outcomes')} are matched to rows by id; give {option('id')}")
        self.name = source_name(source)
        with open_table(source, options.for_companion(source)) as table:
            options = spelled_as(options, table.names)
            target = _outcome_column(table, options.recipe)
            self.has_times = options.recipe.label_time in table.names
            self.columns = [target, options.recipe.label_time] if self.has_times else [target]
            self._read(table, options.with_recipe(target=target), expected)
            self._merge_repeats()
        self._matched = np.zeros(len(self._ids), np.bool_)

    def joined(self, block: Block) -> Block:
        """Give rows their outcomes. One that they have already must agree."""
        events = block.events
        assert events is not None and events.ids is not None
        places = self._ids.get_indexer(pd.Index(list(map(as_key, events.ids)), dtype=object))
        has_outcome = places >= 0
        self._matched[places[has_outcome]] = True
        codes = np.append(self._labels.codes, -1)[places]
        outcomes = Categorical(codes, self._labels.values).compact()
        _refuse_conflicts(events.ids, block.labels, outcomes)
        both = as_categorical(join_columns([block.labels, outcomes]))
        labels = both[np.arange(len(block)) + len(block) * has_outcome]
        return replace(block, labels=labels, events=self._with_label_times(events, places))

    def warn_of_strays(self) -> None:
        """Warn of the outcomes that have found no row."""
        if not len(self._ids):
            warn(f"{self.name} holds no outcomes")
        if strays := self._ids[~self._matched].tolist():
            warn(
                f"{len(strays):,} of the {len(self._ids):,} outcomes in {self.name} have no row "
                f"here or waiting, and are not used; their ids include {listing(strays[:3])}"
            )

    def _with_label_times(self, events: Events, places: Ints) -> Events:
        """Give each row the earlier of its label time and that of the outcome at its place."""
        scale = events.scale
        if not self.has_times or scale is None or events.times is None or events.ids is None:
            return events
        if self._scale and self._scale != scale:
            raise InputError(f"the times of {self.name} {self._scale.unlike(scale)}")
        never = np.full(len(places), scale.never)
        times = np.append(self._times, never[:1])[places] if self._scale else never
        if (early := times < events.times).any():
            row = int(early.argmax())
            raise InputError(
                f"{self.name} has the outcome of id {events.ids[row]!r} at "
                f"{scale.written(times[row])}, which is before its row at "
                f"{scale.written(events.times[row])}"
            )
        in_log = never if events.label_times is None else events.label_times
        return replace(events, label_times=np.minimum(in_log, times))

    def _read(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        recipe = options.recipe
        table.verbatim += [recipe.id, *self.columns[1:]]
        table.ignored = [name for name in table.names if name not in (recipe.id, *self.columns)]
        target = TargetColumn(table, options, expected)
        clock = time_reader(
            recipe.label_time, table, options, CellParser(options.layout, recipe.missing)
        )
        ids: list[object] = []
        labels = [Categorical(np.zeros(0, np.int64), ())]
        times: list[NDArray[Any] | None] = [None]  # None stands for times that are all missing.
        for chunk, place in placed_chunks(table):
            chunk_labels = target.read(chunk, place)
            rows = np.flatnonzero(chunk_labels.codes >= 0)
            chunk_ids = list(map(as_key, chunk.series(recipe.id).iloc[rows].tolist()))
            if None in chunk_ids:
                raise InputError(f"{place.of(rows[chunk_ids.index(None)])}: an outcome has no id")
            chunk_times = clock.read(chunk.series(clock.name), place.of) if self.has_times else None
            ids += chunk_ids
            labels.append(chunk_labels[rows])
            times.append(None if chunk_times is None else chunk_times[rows])
        self.task = target.task
        self._scale = clock.scale
        self._ids = pd.Index(ids, dtype=object)
        self._labels = as_categorical(join_columns(labels))
        never = clock.scale.never if clock.scale else 0
        parts = zip(times, map(len, labels), strict=True)
        self._times = np.concatenate(
            [np.full(n, never) if part is None else part for part, n in parts]
        )

    def _merge_repeats(self) -> None:
        """Keep each id's earliest outcome, if the others agree with it."""
        order = self._times.argsort(kind="stable")
        ids, labels = self._ids[order], self._labels[order]
        first: Ints = np.flatnonzero(~ids.duplicated())
        _refuse_conflicts(ids, labels[first[ids[first].get_indexer(ids)]], labels)
        self._ids, self._labels, self._times = ids[first], labels[first], self._times[order][first]


def _outcome_column(table: Table, recipe: Recipe) -> FeatureName:
    """Return the target of a table of outcomes, which by default is its only other column."""
    others = [name for name in table.names if name not in (recipe.id, recipe.label_time)]
    if recipe.id not in table.names:
        raise unknown("id column", recipe.id, table.names)
    if recipe.target not in (None, *table.names):
        raise unknown("target column", recipe.target, table.names)
    if recipe.target is None and len(others) != 1:
        raise InputError(
            f"name the column of outcomes with {option('target')}; besides the id and the "
            f"label time there is {listing(others) or 'none'}"
        )
    return others[0] if recipe.target is None else recipe.target


def _refuse_conflicts(
    ids: NDArray[Any] | pd.Index, first: Categorical, second: Categorical
) -> None:
    """Refuse a row that has a label in both columns, unless the two mean the same."""
    classes: dict[object, int] = {}

    def class_codes(labels: Categorical) -> Ints:
        codes = [classes.setdefault(meaning(label), len(classes)) for label in labels.values]
        return labels.mapped(codes, -1, np.int64)

    one, other = class_codes(first), class_codes(second)
    if (differ := (one != other) & (one >= 0) & (other >= 0)).any():
        row = int(differ.argmax())
        both = " and ".join(repr(labels.values[labels.codes[row]]) for labels in (first, second))
        raise InputError(f"id {ids[row]!r} has two outcomes, {both}; keep only one")
