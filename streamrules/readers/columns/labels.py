"""Reading a table's target, and telling from its leading rows whether it is a number."""

import numpy as np

from streamrules.data.block import Categorical, as_categorical
from streamrules.readers.columns import checks
from streamrules.readers.columns.cells import CellParser
from streamrules.readers.columns.kinds import LabelReader, Place, TargetReader
from streamrules.readers.expected import Expected
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.table import Kind, Table, TableChunk
from streamrules.streams.targets import REGRESSION, look_measured


class TargetColumn:
    """Reads the target, as classes or as numbers. If the table lacks it, no row has a label.

    `task` is None until it is stated, or the leading rows show that the target is a number.
    """

    def __init__(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        recipe = options.recipe
        self.task = recipe.task or expected.task
        self._name = name = recipe.target
        self._table = table
        self._cells = CellParser(options.layout, recipe.missing, usual=expected.learned)
        known_kind = expected.kinds.get(name, table.declared.get(name))
        self._are_codes = name in recipe.nominal or known_kind is Kind.CATEGORY
        as_text = expected.text_labels or name in recipe.nominal
        self._classes = LabelReader(name, Kind.CATEGORY if as_text else None, self._cells, table)
        if not as_text and (values := table.declared_values.get(name)):
            self._classes.kind = self._classes.infer_kind(Categorical.of(values), declared=True)

    def read(self, chunk: TableChunk, place: Place) -> Categorical:
        """Return the labels of a chunk."""
        column = chunk.columns.get(self._name, no_labels(chunk))
        if self.task != REGRESSION:
            labels = self._classes.read(column, place)
            if self.task or not place.at_start:
                return labels
            leading = [label for _, label in labels[:LEADING_ROWS].first_rows()]
            if self._are_codes or not look_measured(leading):
                checks.warn_of_measured_target(self._name, leading)
                return labels
            self.task = REGRESSION
        reader = TargetReader(self._name, Kind.NUMBER, self._cells, self._table)
        return as_categorical(reader.read(column, place))


def no_labels(chunk: TableChunk) -> Categorical:
    """Return a missing label for each row of a chunk."""
    return Categorical(np.full(len(chunk.lines), -1), ())
