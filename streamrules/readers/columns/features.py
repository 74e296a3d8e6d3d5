"""Reading the features of a table's rows, for learning and for scoring alike."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from streamrules.data.block import Column
from streamrules.data.values import FeatureName
from streamrules.logs.calendars import calendar_names, calendar_of_column
from streamrules.logs.times import TimeReader
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.kinds import ColumnReader, Place
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Chunk, Kind, Table


class FeatureReader:
    """Reads a table's own features, and derives those that it does not bring itself."""

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        expected: Expected,
        kinds: Mapping[FeatureName, Kind],
        reader: type[ColumnReader] = ColumnReader,
    ) -> None:
        self._table, self._kinds, self._reader = table, kinds, reader
        self.cells = cells = Cells(options, usual=expected.learned)
        self._marks = expected.recipe.marks if expected.learned else None
        self.own: dict[FeatureName, ColumnReader] = {}
        # A model of release 2 has no recipe, but its features tell which dates it needs.
        lacking = {*expected.kinds} - {*map(str, table.names)}
        needed = [name for name in table.names if lacking.intersection(calendar_names(name))]
        self.dated = list(dict.fromkeys([*(options.calendar or ()), *needed]))
        self._derived: set[FeatureName] = {
            name for column in self.dated for name in calendar_names(column)
        }
        self._derived |= options.recipe.counted.keys()
        self._plain_cells = Cells(replace(options, missing=None))  # No code hides a derived value.
        brought = set(table.names) - set(options.drop)
        self.dates = [
            TimeReader(
                name, table.time_formats.get(name, options.time_format), cells.missing, cells.number
            )
            for name in self.dated
            if name in table.names and not brought.issuperset(calendar_names(name))
        ]
        self.made = [n for own in self.dates for n in calendar_names(own.name) if n not in brought]

    def read(
        self, chunk: Chunk, place: Place, names: Iterable[FeatureName]
    ) -> dict[FeatureName, Column]:
        """Return these columns of the table, and then the derived features."""
        found = {name: self._reader_of(name).read(chunk.columns[name], place) for name in names}
        for dates in self.dates:
            parts = calendar_of_column(dates, chunk.series(dates.name), place.of)
            found |= {name: part for name, part in parts.items() if name in self.made}
        return found

    def _reader_of(self, name: FeatureName) -> ColumnReader:
        if name not in self.own:
            cells = self._plain_cells if name in self._derived else self.cells
            self.own[name] = self._reader(name, self._kinds.get(name), cells, self._table)
            self.own[name].learned_marks = self._marks
        return self.own[name]
