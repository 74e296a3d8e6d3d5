"""Reading a file for a model that has already learned its columns."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamrules.core.block import Block, Categorical
from streamrules.errors import InputError, listing
from streamrules.readers.columns.features import FeatureReader
from streamrules.readers.columns.kinds import LearnedReader, Place
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.sources import open_table
from streamrules.recipe.names import CALENDAR_PARTS


def read_for_scoring(
    path: Path, options: ReadOptions, expected: Expected
) -> Iterator[tuple[Block, Block]]:
    """Yield each chunk twice: as the file has it, and as the features that the model knows."""
    options = options.with_recipe(expected.recipe)
    kinds = {n: kind for n, kind in expected.kinds.items() if n not in expected.recipe.set_aside}
    sources = {re.sub(f"_({'|'.join(CALENDAR_PARTS)})$", "", str(name)) for name in kinds}
    with open_table(path, options, min(len(sources), 2)) as table:
        table.ensure(table.names)
        names = {n: own for n, own in expected.names_for(table.names).items() if own in kinds}
        by_column = {name: kinds[own] for name, own in names.items()}
        needed = {column for name, column in options.recipe.derived.items() if name in kinds}
        options = replace(options, calendar=list(needed))
        reader, rows = FeatureReader(table, options, expected, by_column, LearnedReader), 0
        if absent := [name for name in kinds if name not in {*names.values(), *reader.made}]:
            wanted = dict.fromkeys(options.recipe.derived.get(name, name) for name in absent)
            raise InputError(f"the model needs the missing column {listing(wanted)}")
        for chunk in table.chunks(numeric=()):
            found = reader.read(chunk, Place(table.unit, chunk.lines, at_start=rows == 0), names)
            labels = Categorical(np.full(len(chunk.lines), -1), ())
            rows += len(labels)
            yield (
                Block({name: chunk.columns[name] for name in table.names}, labels),
                Block({names.get(name, name): own for name, own in found.items()}, labels),
            )
        if rows == 0:
            raise InputError("there is a header, but no rows")
