"""ARFF files, and KEEL's variant of them.

No maintained library reads sparse rows, weights and KEEL's headers, so they are parsed here.
"""

import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrules.data.block import Categorical, Column, checked_weights
from streamrules.data.tables import column_from
from streamrules.data.values import FeatureName
from streamrules.errors import InputError, listing, option, unknown
from streamrules.readers.formats.delimited import SlabTable, count_rows, parse_rows
from streamrules.readers.formats.lines import NumberedLines
from streamrules.readers.table import Kind, TableChunk, check_width

_Cell = str | None
"""A cell's text without its quotes, or None if it is missing."""

_MISSING = ("?", "<null>")
_KIND_BY_TYPE = {
    **dict.fromkeys(["numeric", "real", "integer"], Kind.NUMBER),
    **dict.fromkeys(["string", "date"], Kind.CATEGORY),
}
_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])(?:[^,{{}}%]|(?<=[^\s,])%)*+)\s*+""")
_SIMPLE_CELL = r"""'[^'\\,]*+'|[^'"{}%,?<\s]*+"""
_SIMPLE_ROW = re.compile(rf"(?:{_SIMPLE_CELL})(?:,(?:{_SIMPLE_CELL}))*+")
"""No gaps, spaces between cells, escapes or quoted commas, so that a plain split will do."""
_NAME = re.compile(rf"""\s*+({_QUOTED}|[^\s{{'"][^\s{{]*+)\s*+""")
_INDEX = re.compile(r"\s*+(\d{1,9})\s++")
_WEIGHT = re.compile(r"\s*+,?\s*+\{([^{},]*+)\}")
_COMMENT = re.compile(r"\s*+(%.*)?", re.DOTALL)
_TABS = re.compile(rf"({_QUOTED})|(?<![,\s]) *+\t\s*+(?!,)(?=([%{{])?)")
_LIKE_SYNTAX = re.compile(r"""["'{}%\\\t]|^\s|\s$|^<null>$""")
_UNESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_ESCAPED = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
_JAVA_DATE_FIELD = re.compile(r"'[^']*'|([A-Za-z])\1*")
_STRFTIME_BY_JAVA = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m"},
    **{"dd": "%d", "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "a": "%p"},
    **{"mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%f"},
    **dict.fromkeys(["Z", "ZZ", "X", "XX", "XXX"], "%z"),
}


class _Attribute(NamedTuple):
    """A column, as the header declares it."""

    name: str
    kind: Kind
    values: list[str] | None = None
    time_format: str | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it has numbers, or declared values that cannot be mistaken for syntax."""
        if self.values:
            return not any(map(_LIKE_SYNTAX.search, self.values))
        return self.kind is Kind.NUMBER

    @property
    def omitted(self) -> _Cell:
        """What a sparse row means by leaving the attribute out."""
        return "0" if self.kind is Kind.NUMBER else next(iter(self.values or ()), None)

    def column(self, cells: Sequence[_Cell], lines: Sequence[int]) -> Column:
        """Make a column of its cells, refusing a value that was not declared."""
        if self.kind is Kind.NUMBER:
            with contextlib.suppress(ValueError):  # Then the column's reader names the cell.
                return np.array(cells, np.float64)
        column = Categorical.of(cells)
        if self.values is not None and (undeclared := {*column.values} - {"", *self.values}):
            row, value = next(pair for pair in column.first_rows() if pair[1] in undeclared)
            raise InputError(
                f"line {lines[row]}, column {self.name!r}: {value!r} is not among the declared "
                f"values, {listing(self.values)}"
            )
        return column


class ArffTable(SlabTable):
    """An ARFF or KEEL file, with dense or sparse rows."""

    padded = False  # Its own syntax has taken off the padding, so what is left was quoted.

    def __init__(self, lines: NumberedLines) -> None:
        self._lines = lines
        stripped = ((number, line.strip()) for number, line in lines)
        self._rows = ((number, line) for number, line in stripped if line and line[0] != "%")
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
        self.default_target = (outputs or self.names)[-1]
        used = {*inputs, self.default_target}
        self.ignored = [name for name in self.names if name not in used]

    def _read_header(self) -> dict[str, list[str]]:
        """Read up to `@data`. Return the names that KEEL lists as "input" and as "output"."""
        roles: dict[str, list[str]] = {}
        number = 0
        for number, line in self._rows:
            first_word = line.split(maxsplit=1)[0]
            keyword, rest = first_word.lower(), line[len(first_word) :].strip()
            if keyword == "@data" and self._attributes:
                return roles
            try:
                if keyword == "@attribute":
                    self._attributes.append(_parse_attribute(rest))
                    check_width(len(self._attributes) - 1)
                elif keyword in ("@input", "@inputs", "@output", "@outputs"):
                    roles[keyword.strip("@s")] = _parse_list(rest)
                elif keyword != "@relation":
                    raise InputError(
                        f"{line[:30]!r} does not belong in an ARFF or KEEL header; if this is a "
                        f"plain table, say {option('format', 'csv')}"
                    )
            except InputError as error:
                raise InputError(f"line {number}: {error}") from None
        raise InputError("there is no @data line" if number else "the file is empty")

    def _read_rows(self, lines: Sequence[int], texts: Sequence[str]) -> TableChunk:
        rows, weights = zip(*map(self._parse_row, lines, texts), strict=True)
        columns: dict[FeatureName, Column] = {
            a.name: Categorical.of(cells) if a.name in self.verbatim else a.column(cells, lines)
            for a, cells in zip(self._attributes, zip(*rows, strict=True), strict=True)
        }
        weighted = any(weight != 1 for weight in weights)
        return TableChunk(columns, lines, np.array(weights) if weighted else None)

    def _read_slab(self, slab: bytes, first_line: int) -> TableChunk | None:
        """Read rows as CSV. Any of ARFF's own syntax shows as a cell that was not declared."""
        attributes, width = self._attributes, len(self._attributes)
        all_plain = all(attribute.is_plain for attribute in attributes)
        if self.verbatim or not all_plain or b"'?'" in slab:
            return None
        if not (count := count_rows(slab, ",", "'", width)):
            return None
        nominal = {place for place, attribute in enumerate(attributes) if attribute.values}
        frame = parse_rows(slab, width, ",", nominal, set(), quotechar="'", na_values=["?"])
        columns: dict[FeatureName, Column] = {}
        for attribute, (_, cells) in zip(attributes, frame.items(), strict=True):
            column = column_from(cells)
            if not isinstance(column, Categorical):
                column = column.astype(np.float64, copy=False)
            elif not {*column.values} <= {*(attribute.values or ())}:
                return None
            columns[attribute.name] = column
        return TableChunk(columns, range(first_line, first_line + count))

    def _parse_row(self, number: int, text: str) -> tuple[list[_Cell], float]:
        """Return a row's cell for each attribute, and its weight."""
        width = len(self._attributes)
        try:
            if text.startswith("{"):
                given, weight = _split_sparse_row(text)
                if max(given, default=0) >= width:
                    raise InputError(f"index {max(given)} is past the last attribute")
                cells = [given.get(place, omitted) for place, omitted in enumerate(self._omitted)]
            else:
                cells, weight = _split_dense_row(text)
                if len(cells) < width and "\t" in text:
                    cells, weight = _split_dense_row(_tabs_to_commas(text))
                if "%" in text and len(cells) >= width:
                    cells = self._without_comment(cells)
                if len(cells) != width and set(cells[width:]) != {""}:
                    raise InputError(f"there are {len(cells)} cells where {width} are expected")
            return cells[:width], 1.0 if weight is None else float(checked_weights([weight])[0])
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None

    def _without_comment(self, cells: list[_Cell]) -> list[_Cell]:
        """Cut off a comment that touches the last cell, unless that is a value such as 5%."""
        *others, last = cells[: len(self._attributes)]
        attribute = self._attributes[-1]
        if not last or "%" not in last or last in (attribute.values or ()):
            return cells
        value, _, comment = last.partition("%")
        is_comment = attribute.values is not None or (attribute.kind is Kind.NUMBER and comment)
        return [*others, None if value in _MISSING else value] if is_comment else cells


def _parse_attribute(text: str) -> _Attribute:
    """Read what follows `@attribute`."""
    name, declaration = _split_name(text)
    if declaration.startswith("{"):
        return _Attribute(name, Kind.CATEGORY, _parse_list(declaration))
    type_name = re.split(r"[\s\[%]", declaration.lower(), maxsplit=1)[0]
    if type_name not in _KIND_BY_TYPE:
        raise unknown("attribute type", type_name, _KIND_BY_TYPE)
    rest = declaration[len(type_name) :].partition("%")[0].strip()
    if type_name == "date" and rest:
        pattern = _JAVA_DATE_FIELD.sub(_as_strftime, _split_name(rest)[0])
        return _Attribute(name, Kind.CATEGORY, time_format=pattern)
    return _Attribute(name, _KIND_BY_TYPE[type_name])


def _as_strftime(match: re.Match[str]) -> str:
    """Translate one field of a Java date pattern. One that is not known then matches nothing."""
    field = match[0]
    return field.strip("'") if field.startswith("'") else _STRFTIME_BY_JAVA.get(field, field)


def _parse_list(text: str) -> list[str]:
    """Read `a, b, c`, in braces or not."""
    braced = text.startswith("{")
    cells, end = _scan_cells(text, int(braced))
    if braced and not text.startswith("}", end):
        raise InputError("a list of values is never closed")
    _scan_end(text, end + braced)
    return [cell for cell in cells if cell]


def _split_name(text: str) -> tuple[str, str]:
    """Return the name that starts the text, and the rest."""
    if not (match := _NAME.match(text)):
        raise InputError("a name is missing, or its quotation is never closed")
    return _unquote(match[1]), text[match.end() :]


def _split_dense_row(text: str) -> tuple[list[_Cell], str | None]:
    """Return the cells of a row such as `1, 'a b', ?, {2}`, and its weight."""
    if _SIMPLE_ROW.fullmatch(text):
        return list(text.replace("'", "").split(",")), None
    if not any(mark in text for mark in "'\"{}%"):
        stripped = map(str.strip, text.split(","))
        return [None if cell in _MISSING else cell for cell in stripped], None
    cells, end = _scan_cells(text, 0)
    return cells, _scan_end(text, end)


def _split_sparse_row(text: str) -> tuple[dict[int, _Cell], str | None]:
    """Return the cells of a row such as `{0 1, 3 'a b'}` by position, and its weight."""
    cells: dict[int, _Cell] = {}
    start = 1
    while index := _INDEX.match(text, start):
        if int(index[1]) in cells:
            raise InputError(f"index {index[1]} is given twice")
        cells[int(index[1])], start = _scan_cell(text, index.end())
        start += text.startswith(",", start)
    rest = text[start:].lstrip()
    if not rest.startswith("}"):
        raise InputError("a sparse row must be written {index value, index value}")
    return cells, _scan_end(rest, 1)


def _tabs_to_commas(text: str) -> str:
    """Put commas for the tabs between cells, which ARFF allows too."""
    return _TABS.sub(lambda match: match[1] or ("," if match[2] is None else " "), text)


def _scan_cell(text: str, start: int) -> tuple[_Cell, int]:
    """Return the cell that starts here, and where it ends."""
    if not (match := _CELL.match(text, start)):
        raise InputError("a quotation is never closed")
    token = match[1].strip()
    return None if token in _MISSING else _unquote(token), match.end()


def _scan_cells(text: str, start: int) -> tuple[list[_Cell], int]:
    """Return the cells from here on that commas separate, and where they end."""
    cells = []
    while True:
        cell, end = _scan_cell(text, start)
        cells.append(cell)
        if not text.startswith(",", end):
            return cells, end
        start = end + 1


def _scan_end(text: str, start: int) -> str | None:
    """Check that nothing but a weight and a comment follows, and return the weight."""
    weight = _WEIGHT.match(text, start)
    if not _COMMENT.fullmatch(text, weight.end() if weight else start):
        raise InputError(f"cannot read {text[start : start + 20].strip()!r}")
    return weight[1] if weight else None


def quote(text: str) -> str:
    """Write a name or a value as ARFF quotes it."""
    return f"'{text.translate(_ESCAPED)}'"


def _unquote(token: str) -> str:
    if not token.startswith(("'", '"')):
        return token
    return re.sub(r"\\(.)", lambda match: _UNESCAPED.get(match[1], match[1]), token[1:-1])
