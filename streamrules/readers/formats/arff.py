"""ARFF and KEEL files."""

import contextlib
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamrules.data.block import Categorical, Column, checked_weights
from streamrules.data.tables import column_from
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option, unknown
from streamrules.readers.formats import delimited
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.table import Kind, Table, TableChunk, check_width

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])(?:[^,{{}}%]|(?<=[^\s,])%)*+)\s*+""")
_SIMPLE_CELL = r"""'[^'\\,]*+'|[^'"{}%,?<\s]*+"""
_SIMPLE_ROW = re.compile(rf"(?:{_SIMPLE_CELL})(?:,(?:{_SIMPLE_CELL}))*+")
"""No gaps, spaces between cells, escapes or quoted commas, so that a plain split will do."""
_NAME = re.compile(rf"""\s*+({_QUOTED}|[^\s{{'"][^\s{{]*+)\s*+""")
_INDEX = re.compile(r"\s*+(\d{1,9})\s++")
_WEIGHT = re.compile(r"\s*+,?\s*+\{([^{},]*+)\}")
_END = re.compile(r"\s*+(%.*)?", re.DOTALL)
_TABS = re.compile(rf"({_QUOTED})|(?<![,\s]) *+\t\s*+(?!,)(?=([%{{])?)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_ESCAPED = str.maketrans({c: "\\" + c for c in "\\'"} | {c: "\\" + e for e, c in _ESCAPES.items()})
MISSING = ("?", "<null>")


def quote(text: str) -> str:
    return f"'{text.translate(_ESCAPED)}'"


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def split_name(text: str) -> tuple[str, str]:
    """Return the name that starts the text, and the rest."""
    if not (match := _NAME.match(text)):
        raise InputError("a name is missing, or its quotation is never closed")
    return _unquote(match[1]), text[match.end() :]


def _cell(text: str, start: int) -> tuple[str | None, int]:
    if not (match := _CELL.match(text, start)):
        raise InputError("a quotation is never closed")
    token = match[1].strip()
    return None if token in MISSING else _unquote(token), match.end()


def _cells(text: str, start: int) -> tuple[list[str | None], int]:
    cells = []
    while True:
        cell, start = _cell(text, start)
        cells.append(cell)
        if not text.startswith(",", start):
            return cells, start
        start += 1


def _finish(text: str, start: int) -> str | None:
    """Check that nothing but a weight and a comment follows, and return the weight."""
    weight = _WEIGHT.match(text, start)
    if not _END.fullmatch(text, weight.end() if weight else start):
        raise InputError(f"cannot read {text[start : start + 20].strip()!r}")
    return weight[1] if weight else None


def names(text: str) -> list[str]:
    """Read `a, b, c`, in braces or not."""
    braced = text.startswith("{")
    cells, end = _cells(text, int(braced))
    if braced and not text.startswith("}", end):
        raise InputError("a list of values is never closed")
    _finish(text, end + braced)
    return [cell for cell in cells if cell]


def with_commas(text: str) -> str:
    """Put commas for the tabs between cells, which ARFF allows too."""
    return _TABS.sub(lambda match: match[1] or ("," if match[2] is None else " "), text)


def dense_row(text: str) -> tuple[list[str | None], str | None]:
    """Return a row's cells, None where missing, and its weight."""
    if _SIMPLE_ROW.fullmatch(text):
        return list(text.replace("'", "").split(",")), None
    if not any(mark in text for mark in "'\"{}%"):
        return [None if cell in MISSING else cell for cell in map(str.strip, text.split(","))], None
    cells, end = _cells(text, 0)
    return cells, _finish(text, end)


def sparse_row(text: str) -> tuple[dict[int, str | None], str | None]:
    cells: dict[int, str | None] = {}
    start = 1
    while index := _INDEX.match(text, start):
        if int(index[1]) in cells:
            raise InputError(f"index {index[1]} is given twice")
        cells[int(index[1])], start = _cell(text, index.end())
        start += text.startswith(",", start)
    rest = text[start:].lstrip()
    if not rest.startswith("}"):
        raise InputError("a sparse row must be written {index value, index value}")
    return cells, _finish(rest, 1)


_TYPES = dict.fromkeys(["numeric", "real", "integer"], Kind.NUMBER)
_TYPES |= dict.fromkeys(["string", "date"], Kind.CATEGORY)
_LIKE_SYNTAX = re.compile(r"""["'{}%\\\t]|^\s|\s$|^<null>$""")
_JAVA_FIELD = re.compile(r"'[^']*'|([A-Za-z])\1*")
_STRFTIME = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "SSS": "%f",
    "a": "%p",
    "XXX": "%z",
}
_STRFTIME |= {
    java * n: f"%{own}" for java, own in zip("MdHhmsZX", "mdHIMSzz", strict=True) for n in (1, 2)
}


class _Attribute(NamedTuple):
    name: str
    kind: Kind
    values: list[str] | None
    time_format: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it has numbers, or declared values that cannot be mistaken for syntax."""
        if self.values:
            return not any(map(_LIKE_SYNTAX.search, self.values))
        return self.kind is Kind.NUMBER

    @property
    def omitted(self) -> str | None:
        """What a sparse row means by leaving the attribute out."""
        return "0" if self.kind is Kind.NUMBER else self.values[0] if self.values else None


@contextlib.contextmanager
def _on_line(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None


def _attribute(text: str) -> _Attribute:
    name, declaration = split_name(text)
    if declaration.startswith("{"):
        return _Attribute(name, Kind.CATEGORY, names(declaration))
    word = re.split(r"[\s\[%]", declaration.lower(), maxsplit=1)[0]
    if word not in _TYPES:
        raise unknown("attribute type", word, _TYPES)
    if word == "date" and (rest := declaration[len(word) :].partition("%")[0].strip()):
        pattern = split_name(rest)[0]
        return _Attribute(name, Kind.CATEGORY, None, _JAVA_FIELD.sub(_as_strftime, pattern))
    return _Attribute(name, _TYPES[word], None)


def _as_strftime(field: re.Match[str]) -> str:
    """Translate one field of a Java date pattern. One that is not known then matches nothing."""
    return field[0].strip("'") if field[0][0] == "'" else _STRFTIME.get(field[0], field[0])


class Arff(Table):
    padded = False  # Its own syntax has taken off the padding, so what is left was quoted.

    def __init__(self, lines: NumberedLines) -> None:
        self._source = lines
        stripped = ((number, line.strip()) for number, line in lines)
        self._lines = ((n, line) for n, line in stripped if line and not line.startswith("%"))
        self._attributes: list[_Attribute] = []
        roles = self._read_header()
        super().__init__([attribute.name for attribute in self._attributes])
        self.declared = {a.name: a.kind for a in self._attributes}
        self.declared_values = {a.name: a.values for a in self._attributes if a.values}
        self.time_formats = {a.name: a.time_format for a in self._attributes if a.time_format}
        self._omitted = [attribute.omitted for attribute in self._attributes]
        inputs, outputs = roles.get("input", self.names), roles.get("output", [])
        for name in {*inputs, *outputs}.difference(self.names):
            raise unknown("attribute in @inputs or @outputs", name, self.names)
        self.default_target = outputs[-1] if outputs else self.default_target
        self.ignored = [n for n in self.names if n not in inputs and n != self.default_target]

    def _read_header(self) -> dict[str, list[str]]:
        roles: dict[str, list[str]] = {}
        number = 0
        for number, line in self._lines:
            keyword = line.split(maxsplit=1)[0]
            rest, keyword = line[len(keyword) :].strip(), keyword.lower()
            with _on_line(number):
                if keyword == "@data" and self._attributes:
                    return roles
                if keyword == "@attribute":
                    self._attributes.append(_attribute(rest))
                    check_width(len(self._attributes) - 1)
                elif keyword in ("@input", "@inputs", "@output", "@outputs"):
                    roles[keyword.strip("@s")] = names(rest)
                elif keyword != "@relation":
                    raise InputError(
                        f"{line[:30]!r} does not belong in an ARFF or KEEL header; if this is a "
                        f"plain table, say {option('format', 'csv')}"
                    )
        raise InputError("there is no @data line" if number else "the file is empty")

    def chunks(self, numeric: Collection[FeatureName]) -> Iterator[TableChunk]:
        return delimited.chunks(self._source, self._at_once, self._one_by_one, self.chunk_rows)

    def _one_by_one(self, size: int) -> TableChunk | None:
        if not (batch := list(itertools.islice(self._lines, size))):
            return None
        lines = [number for number, _ in batch]
        rows, weights = zip(*itertools.starmap(self._row, batch), strict=True)
        pairs = zip(self._attributes, zip(*rows, strict=True), strict=True)
        columns: dict[FeatureName, Column] = {
            a.name: Categorical.of(cells) if a.name in self.verbatim else _column(a, cells, lines)
            for a, cells in pairs
        }
        weighted = any(weight != 1 for weight in weights)
        return TableChunk(columns, lines, np.array(weights) if weighted else None)

    def _at_once(self, slab: bytes, first: int) -> TableChunk | None:
        """Read rows as CSV. ARFF's own syntax would leave a cell that its attribute cannot have."""
        width = len(self._attributes)
        if self.verbatim or not all(a.is_plain for a in self._attributes) or b"'?'" in slab:
            return None
        if not (count := delimited.count_rows(slab, ",", "'", width)):
            return None
        nominal = {place for place, own in enumerate(self._attributes) if own.values}
        frame = delimited.parse(slab, width, ",", nominal, set(), quotechar="'", na_values=["?"])
        columns: dict[FeatureName, Column] = {}
        for own, (_, cells) in zip(self._attributes, frame.items(), strict=True):
            column = columns[own.name] = column_from(cells)
            if isinstance(column, Categorical):
                if not {*column.values} <= {*(own.values or ())}:
                    return None
            else:
                columns[own.name] = column.astype(np.float64, copy=False)
        return TableChunk(columns, range(first, first + count))

    def _row(self, number: int, text: str) -> tuple[list[str | None], float]:
        width = len(self._attributes)
        try:  # `_on_line` would take as long as the rest.
            if text.startswith("{"):
                given, weight = sparse_row(text)
                if max(given, default=0) >= width:
                    raise InputError(f"index {max(given)} is past the last attribute")
                cells = [given.get(i, omitted) for i, omitted in enumerate(self._omitted)]
            else:
                cells, weight = dense_row(text)
                if len(cells) < width and "\t" in text:
                    cells, weight = dense_row(with_commas(text))
                if "%" in text and len(cells) >= width:
                    cells = self._without_comment(cells)
                if len(cells) != width and set(cells[width:]) != {""}:
                    raise InputError(f"there are {len(cells)} cells where {width} are expected")
            return cells[:width], 1.0 if weight is None else float(checked_weights([weight])[0])
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None

    def _without_comment(self, cells: list[str | None]) -> list[str | None]:
        """Cut off a comment that touches the last cell, unless that is a value such as 5%."""
        *others, last = cells[: len(self._attributes)]
        declared = self._attributes[-1]
        if not last or "%" not in last or last in (declared.values or ()):
            return cells
        if declared.kind is not Kind.NUMBER and declared.values is None:
            return cells
        value, _, comment = last.partition("%")
        if declared.kind is Kind.NUMBER and not comment:
            return cells
        return [*others, None if value in MISSING else value]


def _column(attribute: _Attribute, cells: Sequence[str | None], lines: list[int]) -> Column:
    if attribute.kind is Kind.NUMBER:
        with contextlib.suppress(ValueError):  # Then the column's reader names the cell.
            return np.array(cells, np.float64)
    column = Categorical.of(cells)
    if attribute.values is not None and (strangers := {*column.values} - {"", *attribute.values}):
        row, value = next(pair for pair in column.first_rows() if pair[1] in strangers)
        raise InputError(
            f"line {lines[row]}, column {attribute.name!r}: {value!r} is not among the declared "
            f"values, {listing(attribute.values)}"
        )
    return column
