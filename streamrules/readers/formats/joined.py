"""Files as one table, whose columns are named as a model or the first file names them."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import pandas as pd

from streamrules.data.block import Block, Categorical
from streamrules.data.names import matching_names
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Table, TableChunk

_Renames = Mapping[FeatureName, FeatureName]


class JoinedTable(Table):
    """The rows of some `parts`, each opened in turn, under the renamed header of the `first`."""

    may_have_totals = False  # Each part leaves out its own.

    def __init__(
        self, first: Table, renames: _Renames, parts: Iterable[AbstractContextManager[Table]]
    ) -> None:
        names = {name: renames.get(name, name) for name in first.names}
        super().__init__(list(names.values()))
        self.written_names = first.names
        self.typed, self.padded, self.unit = first.typed, first.padded, first.unit
        self.has_header_row = first.has_header_row
        self.default_target = names.get(first.default_target)
        self.declared = {names[name]: kind for name, kind in first.declared.items()}
        self.declared_values = {names[name]: kept for name, kept in first.declared_values.items()}
        self.time_formats = {names[name]: form for name, form in first.time_formats.items()}
        self.ignored = [names[name] for name in first.ignored]
        self.percentages = [names[name] for name in first.percentages]
        self.first_day, self.is_sparse = first.first_day, first.is_sparse
        self._first, self._renames, self._parts = first, renames, parts

    def check_header(self) -> None:
        self._pass_settings(self._first, self._renames)
        self._first.check_header()

    def _chunks(self) -> Iterator[TableChunk]:
        chunks = itertools.chain.from_iterable(map(self._chunks_of, self._parts))
        leading: list[TableChunk] = []  # Types are settled from these, however small the files.
        for chunk in chunks:
            leading.append(chunk)
            if sum(map(len, leading)) >= LEADING_ROWS:
                break
        if leading:
            yield _join(leading) if len(leading) > 1 else leading[0]
        yield from chunks

    def _chunks_of(self, part: AbstractContextManager[Table]) -> Iterator[TableChunk]:
        with part as table:
            renames = matching_names(table.names, self.names)
            absent = self._check_columns(table, renames)
            if table.first_day != self.first_day:
                raise InputError("only some of the workbooks count days from 1904; save them alike")
            self._pass_settings(table, renames)
            for chunk in table.chunks(may_be_empty=True):
                columns = {renames.get(name, name): cells for name, cells in chunk.columns.items()}
                columns |= dict.fromkeys(absent, Categorical.missing(len(chunk)))
                verbatim = {renames.get(name, name): ids for name, ids in chunk.verbatim.items()}
                yield replace(chunk, columns=columns, verbatim=verbatim)
                self._pass_settings(table, renames)

    def _check_columns(self, table: Table, renames: _Renames) -> list[FeatureName]:
        """Return the columns that a part lacks, and refuse it unless its format allows that."""
        names = dict.fromkeys(renames.get(name, name) for name in table.names)
        absent = [name for name in self.names if name not in names]
        if not table.is_sparse and (odd := absent or sorted(names.keys() - {*self.names}, key=str)):
            raise InputError(
                f"it {'lacks' if absent else 'has'} the column {listing(odd)}, unlike the first "
                "file; give the files the same columns, or choose among them with a pattern"
            )
        return absent

    def _pass_settings(self, table: Table, renames: _Renames) -> None:
        """Tell a part how its columns are to be read, under its own names for them."""
        written = {name: column for column, name in renames.items()}
        table.ignored = [written.get(name, name) for name in self.ignored]
        table.verbatim = [written.get(name, name) for name in self.verbatim]
        table.numeric = {written.get(name, name) for name in self.numeric}


def _join(chunks: list[TableChunk]) -> TableChunk:
    """Lay chunks end to end. A column is missing in the rows of a chunk that lacks it."""
    cells = Block.join([Block(c.columns, Categorical.missing(len(c)), c.weights) for c in chunks])
    verbatim = {
        name: pd.concat([chunk.series(name) for chunk in chunks], ignore_index=True)
        for name in chunks[0].verbatim
    }
    lines = [line for chunk in chunks for line in chunk.lines]
    return TableChunk(cells.columns, lines, cells.weights, verbatim)
