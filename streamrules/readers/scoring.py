"""Reading a file for a model that has already learned its columns."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamrules.data.block import Block, Column
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, lacking, option
from streamrules.logs.calendars import CALENDAR_PARTS
from streamrules.logs.features import warn_of_no_outcomes
from streamrules.logs.history.counting import Counting
from streamrules.logs.history.state import History
from streamrules.readers.columns.checks import TotalsCheck
from streamrules.readers.columns.kinds import LearnedReader, Place
from streamrules.readers.columns.roles import FeatureReader, no_labels, placed_chunks
from streamrules.readers.expected import Expected
from streamrules.readers.log import LogReader, check_history_columns, read_past
from streamrules.readers.options import ReadOptions
from streamrules.readers.outcomes import OutcomeTable
from streamrules.readers.settling import with_remembered
from streamrules.readers.sources import open_table
from streamrules.readers.table import Table, TableChunk

_Columns = dict[FeatureName, Column]


def read_for_scoring(
    path: Path, given: ReadOptions, expected: Expected, history: History | None = None
) -> Iterator[tuple[Block, Block]]:
    """Yield each chunk twice: as the file has it, and as the features that the model knows."""
    options = with_remembered(given, expected.recipe)
    recipe = options.recipe
    needed = [name for name in expected.kinds if name not in expected.recipe.set_aside]
    sources = {re.sub(f"_({'|'.join(CALENDAR_PARTS)})$", "", str(name)) for name in needed}
    with open_table(path, options, min(len(sources), 2)) as table:
        table.ensure(table.names)
        spelled = expected.features_in(table.names)
        brought = {column: name for column, name in spelled.items() if name in needed}
        kinds = {column: expected.kinds[name] for column, name in brought.items()}
        dates = [recipe.dated[name] for name in needed if name in recipe.dated]
        dates += expected.dates_in(table.names)
        options = options.with_recipe(calendar=list(dict.fromkeys(dates)))
        reader = FeatureReader(table, options, expected, kinds, LearnedReader)
        counted = [name for name in needed if name in recipe.counted and name not in table.names]
        available = {*brought.values(), *reader.made, *counted}
        if absent := [name for name in needed if name not in available]:
            wanted = dict.fromkeys(recipe.derived.get(name, name) for name in absent)
            raise InputError(f"the model needs the missing column {lacking(wanted, table.names)}")

        chunks = _some_chunks(table)
        histories: Iterator[_Columns] = itertools.repeat({})
        if counted:
            chunks, to_count = itertools.tee(chunks)
            histories = _histories(table, to_count, options, expected, counted, history)
        totals = TotalsCheck()
        for counts, (chunk, place) in zip(histories, chunks, strict=False):
            features = counts | reader.read(chunk, place, brought)
            totals.add({column: features[column] for column in brought})
            original = {name: chunk.columns[name] for name in table.names}
            renamed = {brought.get(name, name): column for name, column in features.items()}
            yield Block(original, no_labels(chunk)), Block(renamed, no_labels(chunk))
        totals.warn_of_last(place.of(-1), table.how_to_skip(place.lines[-1]))


def _some_chunks(table: Table) -> Iterator[tuple[TableChunk, Place]]:
    chunks = placed_chunks(table)
    if (first := next(chunks, None)) is None:
        raise InputError("there is a header, but no rows")
    yield first
    yield from chunks


def _histories(
    table: Table,
    chunks: Iterator[tuple[TableChunk, Place]],
    options: ReadOptions,
    expected: Expected,
    names: list[FeatureName],
    earlier: History | None,
) -> Iterator[_Columns]:
    """Yield these history features for each chunk. With `sort`, all of them are read first."""
    recipe = options.recipe
    keys = list(dict.fromkeys(recipe.counted[name] for name in names))
    for_keys = options.with_recipe(history=keys)
    check_history_columns(table, for_keys.recipe)
    outcomes = None if options.outcomes is None else OutcomeTable(options, expected)
    blocks = itertools.starmap(LogReader(table, options, expected, outcomes).read, chunks)
    past = read_past(for_keys, expected, outcomes)
    has_labels = outcomes or recipe.target in table.names
    if past is None and earlier is None and not has_labels:
        warn_of_no_outcomes(recipe, f"give the earlier rows with {option('past')}")
    counting = Counting(recipe, earlier, expected.since if has_labels else None)
    if not options.sort:
        for block in counting.over(blocks, past):
            yield {name: block.columns[name] for name in names}
        return
    parts = list(blocks)
    whole = Block.join(parts)
    assert whole.events is not None and whole.events.times is not None
    order = whole.events.times.argsort(kind="stable")
    (in_order,) = counting.over([whole[order]], past)
    for rows in np.split(order.argsort(), np.cumsum(list(map(len, parts)))[:-1]):
        yield {name: in_order.columns[name][rows] for name in names}
