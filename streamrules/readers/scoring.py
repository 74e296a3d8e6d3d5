"""Reading a file for a model that has already learned its columns."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamrules.core.block import Block, Categorical
from streamrules.errors import InputError, listing
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.events import CalendarReader, dated_columns
from streamrules.readers.columns.kinds import LearnedReader, Place
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.sources import open_table
from streamrules.recipe.times import CALENDAR_PARTS


def read_for_scoring(
    path: Path, options: ReadOptions, expected: Expected
) -> Iterator[tuple[Block, Block]]:
    """Yield each chunk twice: as the file has it, and as the features that the model knows."""
    kinds = expected.kinds
    sources = {re.sub(f"_({'|'.join(CALENDAR_PARTS)})$", "", str(name)) for name in kinds}
    with open_table(path, options, min(len(sources), 2)) as table:
        table.ensure(table.names)
        by_text = {str(name): name for name in table.names}
        cells, rows = Cells(options), 0
        # A model that was trained with `calendar` needs those features made again.
        lacking = {name for name in kinds if str(name) not in by_text}
        calendars = [
            CalendarReader(name, table.time_formats.get(name, options.time_format), cells)
            for name in dated_columns(table.names, kinds)
        ]
        made = {name for each in calendars for name in each.features}
        if absent := [name for name in kinds if name in lacking - made]:
            raise InputError(f"the model needs the missing column {listing(absent)}")
        readers = [
            LearnedReader(name, kind, cells, table)
            for name, kind in kinds.items()
            if name not in lacking
        ]
        for chunk in table.chunks(numeric=()):
            place = Place(table.unit, chunk.lines, at_start=rows == 0)
            features = {r.name: r.read(chunk.columns[by_text[str(r.name)]], place) for r in readers}
            for calendar in calendars:
                features = calendar.read(chunk, place) | features
            labels = Categorical(np.full(len(chunk.lines), -1), ())
            rows += len(labels)
            yield (
                Block({name: chunk.columns[name] for name in table.names}, labels),
                Block(features, labels),
            )
        if rows == 0:
            raise InputError("there is a header, but no rows")
