"""Reading a file that is only to be scored, whose rows are written out again as they were."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamrules.data.block import Block, Categorical, Column
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, lacking
from streamrules.logs.calendars import CALENDAR_PARTS
from streamrules.logs.counting import Counting
from streamrules.logs.history.state import History
from streamrules.readers.event_join import EventJoin, check_keys
from streamrules.readers.log import LogReader, OutcomeTable, check_history_columns, read_past
from streamrules.readers.options import ReadOptions
from streamrules.readers.reading import FeatureReader
from streamrules.readers.settling import Expected, with_remembered
from streamrules.readers.sources import open_table
from streamrules.readers.table import Table, TableChunk

_Columns = dict[FeatureName, Column]


def read_for_scoring(
    path: Path, given: ReadOptions, expected: Expected, history: History | None = None
) -> Iterator[tuple[Block, Block]]:
    """Yield each chunk twice: as the file has it, and as the features that the model knows."""
    options = with_remembered(given, expected.recipe)
    recipe = options.recipe
    needed = dict.fromkeys(name for name in expected.kinds if name not in expected.recipe.set_aside)
    sources = {re.sub(f"_({'|'.join(CALENDAR_PARTS)})$", "", str(name)) for name in needed}
    with open_table(path, options, expected.columns, min(len(sources), 2)) as table:
        table.include(table.names)
        date_of = recipe.calendar_features
        dates = [date_of[name] for name in needed if name in date_of]
        dates += expected.dates_in(table.names)
        options = options.with_recipe(calendar=list(dict.fromkeys(dates)))
        reader = FeatureReader(table, options, expected, scoring=True)
        brought = {column: name for column, name in reader.renamed.items() if name in needed}
        to_derive = [name for name in needed if name not in table.names]
        counted = [name for name in to_derive if name in recipe.history_features]
        looked_up = [name for name in to_derive if name in recipe.event_features]
        available = {*brought.values(), *reader.made, *counted, *looked_up}
        if absent := [name for name in needed if name not in available]:
            wanted = dict.fromkeys(recipe.derived.get(name, name) for name in absent)
            raise InputError(f"the model needs the missing column {lacking(wanted, table.names)}")

        chunks = table.chunks()
        histories: Iterator[_Columns] = itertools.repeat({})
        if counted:
            chunks, to_count = itertools.tee(chunks)
            histories = _histories(table, to_count, options, expected, counted, history)
        of_events: Iterator[_Columns] = itertools.repeat({})
        if looked_up:
            chunks, to_join = itertools.tee(chunks)
            of_events = _of_events(table, to_join, options, expected, looked_up)
        for counts, joined, chunk in zip(histories, of_events, chunks, strict=False):
            features = counts | joined | reader.read(chunk, brought)
            names = zip(table.written_names, table.names, strict=True)
            original = {written: chunk.columns[name] for written, name in names}
            renamed = {brought.get(name, name): column for name, column in features.items()}
            no_labels = Categorical.missing(len(chunk))
            yield Block(original, no_labels), Block(renamed, no_labels)
        next(of_events, None)  # Some of its checks come at its end.


def _of_events(
    table: Table,
    chunks: Iterator[TableChunk],
    options: ReadOptions,
    expected: Expected,
    names: list[FeatureName],
) -> Iterator[_Columns]:
    """Yield these features of the events for each chunk. The rows may be in any order."""
    check_keys(options.recipe, names, table.names)
    unlabelled = replace(options, sort=True).with_recipe(target=None, label_time=None)
    blocks = map(LogReader(table, unlabelled, expected, None).read, chunks)
    first = next(blocks)
    join = EventJoin(options, names, first, only_those=True)
    is_strict = not (expected.needs and expected.needs.short_events)
    for block in join.over(itertools.chain([first], blocks), is_strict):
        yield {name: block.columns[name] for name in names}


def _histories(
    table: Table,
    chunks: Iterator[TableChunk],
    options: ReadOptions,
    expected: Expected,
    names: list[FeatureName],
    earlier: History | None,
) -> Iterator[_Columns]:
    """Yield these history features for each chunk. With `sort`, all of them are read first."""
    recipe = options.recipe
    keys = list(dict.fromkeys(recipe.history_features[name] for name in names))
    for_keys = options.with_recipe(history=keys)
    check_history_columns(table, for_keys.recipe)
    outcomes = None if options.outcomes is None else OutcomeTable(options, expected)
    blocks = map(LogReader(table, options, expected, outcomes).read, chunks)
    past = read_past(for_keys, expected, outcomes)
    counting = Counting(recipe, earlier, expected.needs)
    if not options.sort:
        for block in counting.over(blocks, past):
            yield {name: block.columns[name] for name in names}
    else:
        parts = list(blocks)
        whole = Block.join(parts)
        assert whole.stamps is not None and whole.stamps.times is not None
        order = whole.stamps.times.argsort(kind="stable")
        (in_order,) = counting.over([whole[order]], past)
        for rows in np.split(order.argsort(), np.cumsum(list(map(len, parts)))[:-1]):
            yield {name: in_order.columns[name][rows] for name in names}
    if outcomes and recipe.otherwise is not None:
        outcomes.check_ids()
