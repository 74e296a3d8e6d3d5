"""JSON Lines: one flat object per line. A key that is absent is missing."""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from streamrules.core.block import Categorical, Column
from streamrules.core.errors import InputError
from streamrules.readers.formats.lines import Lines
from streamrules.readers.options import LEADING_ROWS
from streamrules.readers.table import Chunk, Table, check_width
from streamrules.rules.values import FeatureName


class JsonLines(Table):
    typed = True

    def __init__(self, lines: Lines, outcomes: Sequence[FeatureName] = ()) -> None:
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

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[Chunk]:
        for size in self.chunk_sizes():
            if not (batch := list(itertools.islice(self._rows, size))):
                return
            names = dict.fromkeys([*self.names, *(key for _, row in batch for key in row)])
            check_width(len(names) - 1)
            columns = {name: _column(name, batch) for name in names if name not in self.ignored}
            yield Chunk(columns, [number for number, _ in batch])


def _column(name: FeatureName, batch: list[tuple[int, dict[Any, Any]]]) -> Column:
    for number, row in batch:
        if isinstance(row.get(name), list | dict):
            raise InputError(
                f"line {number}, column {name!r}: a value cannot be a list or object; flatten it, "
                f"or leave it out with --drop {name}"
            )
    return Categorical.of(row.get(name) for _, row in batch)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(row := dict(pairs)) < len(pairs):
        raise ValueError("duplicate column names")
    return row


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _parse(number: int, line: str) -> dict[str, Any]:
    try:
        row = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", error)
        raise InputError(f"line {number} is not one JSON object: {reason}") from None
    if not isinstance(row, dict):
        raise InputError(f"line {number} is not one JSON object, as JSON Lines requires")
    return row
