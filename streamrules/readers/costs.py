"""A costs file: a table with the columns truth, decision and cost."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamrules.data.values import Label
from streamrules.errors import InputError
from streamrules.readers.expected import Expected
from streamrules.readers.formats.lines import open_lines
from streamrules.readers.options import ReadOptions
from streamrules.readers.read import TableStream
from streamrules.readers.sources import format_of, open_table
from streamrules.readers.table import Kind

_COLUMNS = ("truth", "decision", "cost")
_MOST_TITLE_LINES = 10


def read_costs(
    path: Path, text_labels: bool = False, locale: ReadOptions | None = None
) -> dict[Label, dict[Label, float]]:
    """Truths are typed as a target's labels are, and so is a decision that is spelled like one.

    `locale` gives the encoding and the marks within numbers.
    """
    like = locale or ReadOptions()
    shared = ReadOptions(decimal=like.decimal, thousands=like.thousands, encoding=like.encoding)
    shared.skip, names = _header(path, shared)

    def read(*as_text: str) -> Iterator[tuple[dict[str, Any], Label]]:
        options = replace(shared, target=names["truth"], nominal=[names[n] for n in as_text])
        for x, truth in TableStream(path, options, Expected({names["cost"]: Kind.NUMBER})):
            yield {role: x[name] for role, name in names.items() if name in x}, truth

    as_text = read("truth", "decision")
    typed = read("truth", "decision") if text_labels else read("decision")
    rows = [(x, text, label) for (x, text), (_, label) in zip(as_text, typed, strict=True)]
    labels = {text: label for _, text, label in rows}
    costs: dict[Label, dict[Label, float]] = {}
    for x, _, truth in rows:
        if truth is None or not {"decision", "cost"} <= set(x):
            raise InputError(f"{path}: each row needs a truth, a decision and a cost")
        decision, line = labels.get(x["decision"], x["decision"]), costs.setdefault(truth, {})
        if decision in line:
            raise InputError(f"{path}: deciding {decision!r} when it is {truth!r} is listed twice")
        line[decision] = x["cost"]
    return costs


def _header(path: Path, options: ReadOptions) -> tuple[int, dict[str, Any]]:
    """Return how many lines stand above the header, and its spelling of each column."""
    if format_of(path) not in ("csv", "tsv"):
        skip = 0
    else:
        try:
            with open_lines(path, options) as lines:
                leading = itertools.islice(lines, _MOST_TITLE_LINES)
                headers = (
                    n for n, line in leading if {*_COLUMNS} <= {*re.split(r"\W+", line.lower())}
                )
                skip = max(headers, default=1) - 1
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    with open_table(path, replace(options, skip=skip)) as table:
        names = {str(name).lower(): name for name in table.names}
        if absent := [role for role in _COLUMNS if role not in names]:
            raise InputError(
                f"each row needs a truth, a decision and a cost; {absent[0]!r} is no column"
            )
    return skip, {role: names[role] for role in _COLUMNS}
