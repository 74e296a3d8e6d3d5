"""DataFrames as tables."""

from collections.abc import Collection, Iterator

import pandas as pd

from streamrules.data.tables import holds_numbers
from streamrules.data.values import FeatureName
from streamrules.readers.table import Kind, Table, TableChunk


class Frames(Table):
    """A DataFrame in slices, or whichever `frames` with its columns are put in their place."""

    typed = True
    unit = "row"

    def __init__(self, head: pd.DataFrame) -> None:
        super().__init__(list(head.columns))
        self.frames = self._slices(head)
        for name, series in head.items():
            if isinstance(series.dtype, pd.CategoricalDtype):
                self.declared[name] = Kind.CATEGORY
            elif holds_numbers(series):
                self.declared[name] = Kind.NUMBER

    def _slices(self, frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
        for start in range(0, len(frame), self.chunk_rows):
            yield frame.iloc[start : start + self.chunk_rows]

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        start = 1
        for frame in self.frames:
            yield self.chunk_of(frame, range(start, start + len(frame)))
            start += len(frame)
