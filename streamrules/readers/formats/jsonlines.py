"""JSON Lines: one flat object per line. A key that is absent is missing."""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from streamrules.data.block import Categorical, columns_of
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, option
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Table, TableChunk, check_width


class JsonLines(Table):
    typed = True

    def __init__(self, lines: NumberedLines, outcomes: Sequence[FeatureName] = ()) -> None:
        """`outcomes` are keys that a log may lack in all its leading rows."""
        rows = ((number, _parse(number, line)) for number, line in lines if line.strip())
        leading = list(itertools.islice(rows, LEADING_ROWS))
        if not any(row for _, row in leading):
            raise InputError("the file is empty")
        late = outcomes if len(leading) == LEADING_ROWS else ()
        super().__init__(list(dict.fromkeys([*(key for _, row in leading for key in row), *late])))
        fullest = max((row for _, row in leading), key=len)
        self.default_target = list(fullest)[-1]
        self._rows = itertools.chain(leading, rows)

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        for size in self.chunk_sizes():
            if not (batch := list(itertools.islice(self._rows, size))):
                return
            columns = dict.fromkeys(self.names, Categorical(np.full(len(batch), -1), ()))
            found = {**columns, **columns_of([self._flat(*line) for line in batch])}
            check_width(len(found) - 1)
            yield TableChunk(found, [number for number, _ in batch])

    def _flat(self, number: int, row: dict[Any, Any]) -> dict[Any, Any]:
        if self.ignored:
            row = {name: cell for name, cell in row.items() if name not in self.ignored}
        for name, cell in row.items():
            if isinstance(cell, list | dict):
                raise InputError(
                    f"line {number}, column {name!r}: a value cannot be a list or object; flatten "
                    f"it, or leave it out with {option('drop', [name])}"
                )
        return row


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("duplicate column names")
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _parse(number: int, line: str) -> dict[str, Any]:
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
