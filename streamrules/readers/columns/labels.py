"""Reading a table's target, and telling from its leading rows whether it is a number."""

import numpy as np

from streamrules.data.block import Categorical, as_categorical
from streamrules.readers.columns import type_inference
from streamrules.readers.columns.cells import Cells
from streamrules.readers.columns.kinds import LabelReader, Place, TargetReader
from streamrules.readers.expected import Expected
from streamrules.readers.options import LEADING_ROWS, ReadOptions
from streamrules.readers.table import Chunk, Kind, Table
from streamrules.streams.targets import REGRESSION, look_measured


class Labels:
    """Reads the column `options.target`, whose labels are all missing if the table lacks it."""

    def __init__(self, table: Table, options: ReadOptions, expected: Expected) -> None:
        self._name, self._table = options.target, table
        self._cells = Cells(options, usual=expected.learned)
        nominal = Kind.CATEGORY if self._name in options.nominal else None
        kinds = {**table.declared, **expected.kinds}
        self._are_codes = (nominal or kinds.get(self._name)) is Kind.CATEGORY
        kind = Kind.CATEGORY if expected.text_labels else nominal
        self._classes = LabelReader(self._name, kind, self._cells, table)
        if (values := table.declared_values.get(self._name)) and not kind:
            self._classes.kind = self._classes.infer_kind(Categorical.of(values), declared=True)
        self.task = options.task or expected.task

    def read(self, chunk: Chunk, place: Place) -> Categorical:
        column = chunk.columns.get(self._name, Categorical(np.full(len(chunk.lines), -1), ()))
        if self.task != REGRESSION:
            labels = self._classes.read(column, place)
            leading = [y for _, y in labels[:LEADING_ROWS].first_rows()] if place.at_start else []
            if self.task or self._are_codes or not look_measured(leading):
                if place.at_start and not self.task:
                    type_inference.warn_of_measured_target(self._name, leading)
                return labels
            self.task = REGRESSION
        reader = TargetReader(self._name, Kind.NUMBER, self._cells, self._table)
        return as_categorical(reader.read(column, place))
