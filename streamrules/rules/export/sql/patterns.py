"""Rewriting a time that follows a `strftime` pattern as ISO 8601, in SQL.

Each engine has patterns of its own, and SQLite none, so the text is taken apart field by field.
"""

import re
import string

from streamrules.logs.spellings import MONTHS
from streamrules.rules.export.sql.dialects import Dialect
from streamrules.rules.export.sql.steps import Steps

_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "I": 2, "M": 2, "S": 2, "f": 6}
_WORDS = "bBaAp"
_TOKEN = re.compile(r"%.|\s+|.", re.DOTALL)


def as_iso(text: str, pattern: str, dialect: Dialect, steps: Steps) -> str | None:
    """Return None if the pattern has a directive that is not known here."""
    if (fields := _fields(f"lower({text})", pattern, dialect, steps)) is None:
        return None

    def padded(field: str, default: str = "'00'") -> str:
        return dialect.last(f"'0' || {fields[field]}", 2) if field in fields else default

    year, month, hour = fields.get("Y", "'1900'"), padded("m", "'01'"), padded("H")
    if short := fields.get("y"):
        year = f"CASE WHEN {short} < '69' THEN '20' ELSE '19' END || {short}"
    if name := fields.get("b", fields.get("B")):
        whens = " ".join(f"WHEN '{own[:3]}' THEN '{n:02}'" for n, own in enumerate(MONTHS, 1))
        month = f"CASE substr({name}, 1, 3) {whens} ELSE {name} END"
    if half := fields.get("I"):
        later = f"CASE WHEN {fields['p']} LIKE 'p%' THEN 12 ELSE 0 END" if "p" in fields else "0"
        number = dialect.as_text(f"CAST({half} AS INTEGER) % 12 + {later}")
        hour = dialect.last(f"'0' || {number}", 2)
    parts = [year, "'-'", month, "'-'", padded("d", "'01'"), "' '", hour, "':'", padded("M")]
    parts += ["':'", padded("S"), *(["'.'", fields["f"]] if "f" in fields else [])]
    if zone := fields.get("z"):
        offset = f"substr({zone}, 1, 3) || ':' || {dialect.last(zone, 2)}"
        parts.append(f"CASE WHEN {zone} = 'z' THEN '+00:00' ELSE {offset} END")
    return " || ".join(parts)


def _fields(rest: str, pattern: str, dialect: Dialect, steps: Steps) -> dict[str, str] | None:
    fields, tokens = {}, _TOKEN.findall(pattern)
    names = [token[1:] if token[0] == "%" and token != "%%" else None for token in tokens]
    if not {*names[:-1]} <= {*_WIDTHS, *_WORDS, None} or names[-1] not in {
        *_WIDTHS,
        *_WORDS,
        "z",
        None,
    }:
        return None
    for token, name, following in zip(tokens, names, [*tokens[1:], ""], strict=True):
        if name is None:
            rest = dialect.without_leading(rest, " ") if token.isspace() else f"substr({rest}, 2)"
            continue
        (rest,) = steps.name([rest])
        if name == "z":
            fields[name] = rest
        elif name in _WIDTHS and (following[1:] in _WIDTHS or following.isdigit()):
            width = _WIDTHS[name]  # Nothing marks where it ends.
            fields[name], rest = f"substr({rest}, 1, {width})", f"substr({rest}, {width + 1})"
        else:
            own = string.digits if name in _WIDTHS else string.ascii_lowercase
            after = dialect.without_leading(rest, own)
            fields[name], rest = f"substr({rest}, 1, length({rest}) - length({after}))", after
    return dict(zip(fields, steps.name(list(fields.values())), strict=True))
