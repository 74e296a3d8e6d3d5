"""JSON Lines: one flat object per line. A key that is absent is missing."""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from streamrules.data.block import Categorical, Column, columns_of
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Table, TableChunk, check_width


class JsonLinesTable(Table):
    """A JSON Lines file. Its columns are the keys of its leading rows, and any that come later.

    `late_keys` count as columns from the start: a log may lack outcomes in all its leading rows.
    """

    typed = True

    def __init__(self, lines: NumberedLines, late_keys: Sequence[FeatureName] = ()) -> None:
        rows = ((number, _parse_object(number, line)) for number, line in lines if line.strip())
        leading = list(itertools.islice(rows, LEADING_ROWS))
        if not any(row for _, row in leading):
            raise InputError("the file is empty")
        keys: list[FeatureName] = [key for _, row in leading for key in row]
        if len(leading) == LEADING_ROWS:
            keys += late_keys
        super().__init__(list(dict.fromkeys(keys)))
        fullest = max((row for _, row in leading), key=len)
        self.default_target = list(fullest)[-1]
        self._rows = itertools.chain(leading, rows)

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        for batch in self._batches(self._rows):
            empty: Column = Categorical.missing(len(batch))
            columns = dict.fromkeys(self.names, empty)
            columns |= columns_of([self._checked_row(number, row) for number, row in batch])
            check_width(len(columns) - 1)
            yield TableChunk(columns, [number for number, _ in batch])

    def _checked_row(self, number: int, row: dict[str, Any]) -> dict[str, Any]:
        """Return a row without its ignored keys, refusing a list or an object in any other."""
        if self.ignored:
            row = {name: cell for name, cell in row.items() if name not in self.ignored}
        for name, cell in row.items():
            if isinstance(cell, list | dict):
                raise InputError(
                    f"line {number}, column {name!r}: a value cannot be a list or object; flatten "
                    f"it, or leave it out with {option('drop', [name])}"
                )
        return row


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("duplicate column names")
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates)


def _parse_object(number: int, line: str) -> dict[str, Any]:
    if line.lstrip().startswith("["):
        raise InputError(
            f"line {number} is not one JSON object but starts a JSON array; JSON Lines has an "
            "object on each line, as jq -c '.[]' would write them"
        )
    try:
        row = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"line {number} is not one JSON object: {reason}") from None
    if not isinstance(row, dict):
        raise InputError(f"line {number} is not one JSON object, as JSON Lines requires")
    return row
