"""Reading a file for a model that has already learned its columns."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamrules.data.block import Block, Categorical
from streamrules.errors import InputError, lacking, option
from streamrules.logs.calendars import CALENDAR_PARTS
from streamrules.logs.history.counting import Counting
from streamrules.readers.columns.features import FeatureReader
from streamrules.readers.columns.kinds import LearnedReader, Place
from streamrules.readers.columns.totals import Totals
from streamrules.readers.expected import Expected
from streamrules.readers.log import LogReader, check_columns, read_past
from streamrules.readers.options import ReadOptions
from streamrules.readers.outcomes import OutcomeTable
from streamrules.readers.sources import open_table
from streamrules.readers.table import Chunk, Table


def read_for_scoring(
    path: Path, options: ReadOptions, expected: Expected, history: Any = None
) -> Iterator[tuple[Block, Block]]:
    """Yield each chunk twice: as the file has it, and as the features that the model knows."""
    options = options.with_recipe(expected.recipe)
    recipe = options.recipe
    kinds = {n: kind for n, kind in expected.kinds.items() if n not in expected.recipe.set_aside}
    sources = {re.sub(f"_({'|'.join(CALENDAR_PARTS)})$", "", str(name)) for name in kinds}
    with open_table(path, options, min(len(sources), 2)) as table:
        table.ensure(table.names)
        names = {n: own for n, own in expected.names_for(table.names).items() if own in kinds}
        by_column = {name: kinds[own] for name, own in names.items()}
        needed = [recipe.derived[n] for n in kinds if n in recipe.derived.keys() - recipe.counted]
        options = replace(options, calendar=list(dict.fromkeys(needed)))
        reader = FeatureReader(table, options, expected, by_column, LearnedReader)
        counted = [name for name in kinds if name in recipe.counted and name not in table.names]
        if absent := [n for n in kinds if n not in {*names.values(), *reader.made, *counted}]:
            wanted = dict.fromkeys(recipe.derived.get(name, name) for name in absent)
            raise InputError(f"the model needs the missing column {lacking(wanted, table.names)}")
        chunks, own = _placed(table), itertools.repeat(dict[Any, Any]())
        if counted:
            chunks, twins = itertools.tee(chunks)
            own = _history(table, twins, options, expected, counted, history)  # type: ignore[assignment]
        totals = Totals()
        for found, (chunk, place) in zip(own, chunks, strict=False):
            found = found | reader.read(chunk, place, names)
            totals.add({name: found[name] for name in names})
            labels = Categorical(np.full(len(chunk.lines), -1), ())
            yield (
                Block({name: chunk.columns[name] for name in table.names}, labels),
                Block({names.get(name, name): each for name, each in found.items()}, labels),
            )
        totals.warn_of_last(place.of(-1), table.how_to_skip(place.lines[-1]))


def _placed(table: Table) -> Iterator[tuple[Chunk, Place]]:
    at_start = True
    for chunk in table.chunks(numeric=()):
        yield chunk, Place(table.unit, chunk.lines, at_start)
        at_start = False
    if at_start:
        raise InputError("there is a header, but no rows")


def _history(
    table: Table,
    chunks: Iterator[tuple[Chunk, Place]],
    options: ReadOptions,
    expected: Expected,
    names: list[Any],
    earlier: Any,
) -> Iterator[dict[Any, Any]]:
    """Yield these history features for each chunk. With `sort`, all of them are read first."""
    from streamrules.logs.history.lookup import warn_of_no_outcomes

    recipe = options.recipe
    needed = replace(options, history=list(dict.fromkeys(recipe.counted[name] for name in names)))
    check_columns(table, needed)
    outcomes = None if options.outcomes is None else OutcomeTable(options, expected)
    reader, past = (
        LogReader(table, options, expected, outcomes),
        read_past(needed, expected, outcomes),
    )
    labelled = outcomes or options.target in table.names
    if past is None and earlier is None and not labelled:
        warn_of_no_outcomes(recipe, f"give the earlier rows with {option('past')}")
    blocks = itertools.starmap(reader.read, chunks)
    counting = Counting(recipe, earlier, expected.since if labelled else None)
    if not options.sort:
        yield from ({n: own.columns[n] for n in names} for own in counting.over(blocks, past))
        return
    whole = Block.join(parts := list(blocks))
    order = whole.events.times.argsort(kind="stable")  # type: ignore[union-attr]
    (found,), places = counting.over([whole[order]], past), order.argsort()
    for rows in np.split(places, np.cumsum(list(map(len, parts)))[:-1]):
        yield {name: found.columns[name][rows] for name in names}
