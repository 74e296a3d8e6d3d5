"""Splitting lines of ARFF, and of KEEL's format, into names and cells.

No maintained library reads sparse rows, weights and KEEL's headers, so this is parsed here.
"""

import re

from streamrules.errors import InputError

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
