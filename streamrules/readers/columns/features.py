"""Reading the features of a table's rows, for learning and for scoring alike."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from streamrules.data.block import Column
from streamrules.data.values import FeatureName
from streamrules.logs.calendars import calendar_of_column
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.events import time_reader
from streamrules.readers.columns.kinds import ColumnReader, Place
from streamrules.readers.expected import Expected
from streamrules.readers.options import ReadOptions
from streamrules.readers.table import Kind, Table, TableChunk


def placed_chunks(
    table: Table, numeric: Collection[FeatureName] = ()
) -> Iterator[tuple[TableChunk, Place]]:
    """Yield each chunk of a table, with where its rows stand in the source."""
    n_rows = 0
    for chunk in table.chunks(numeric):
        yield chunk, Place(table.unit, chunk.lines, at_start=n_rows == 0)
        n_rows += len(chunk.lines)


class FeatureReader:
    """Reads a table's features, and makes those of the calendar that it does not bring itself.

    Attributes
    ----------
    readers
        The reader of each column that has been met.
    dates, made
        The readers of the columns of dates, and the names of the features made from those.
    """

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        expected: Expected,
        kinds: Mapping[FeatureName, Kind],
        reader_class: type[ColumnReader] = ColumnReader,
    ) -> None:
        recipe = options.recipe
        self._table = table
        self._kinds = kinds
        self._reader_class = reader_class
        self._derived = recipe.derived
        self._marks = expected.recipe.marks if expected.learned else None
        self._cells_without_codes = CellParser(options.layout)  # No code hides a derived value.
        self.cells = CellParser(options.layout, recipe.missing, usual=expected.learned)
        self.readers: dict[FeatureName, ColumnReader] = {}

        brought = set(table.names) - set(recipe.drop)
        self.made = [
            name
            for name, column in recipe.dated.items()
            if column in table.names and name not in brought
        ]
        columns = dict.fromkeys(recipe.dated[name] for name in self.made)
        self.dates = [time_reader(column, table, options, self.cells) for column in columns]

    def read(
        self, chunk: TableChunk, place: Place, names: Iterable[FeatureName]
    ) -> dict[FeatureName, Column]:
        """Return these columns of the table, and then the features that are made from dates."""
        features = {name: self._reader_of(name).read(chunk.columns[name], place) for name in names}
        for dates in self.dates:
            parts = calendar_of_column(dates, chunk.series(dates.name), place.of)
            features |= {name: part for name, part in parts.items() if name in self.made}
        return features

    def _reader_of(self, name: FeatureName) -> ColumnReader:
        if name not in self.readers:
            cells = self._cells_without_codes if name in self._derived else self.cells
            self.readers[name] = self._reader_class(name, self._kinds.get(name), cells, self._table)
            self.readers[name].learned_marks = self._marks
        return self.readers[name]
