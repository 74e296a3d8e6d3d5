"""Times in SQL, from a column of any type.

Each engine reads text in its own way, and some by their settings. So a time is cut into its fields,
and only the one form that all read alike is cast. Text that is no time makes the query fail.
"""

from __future__ import annotations

import re
import string
from typing import TYPE_CHECKING, NamedTuple

from streamrules.data.times import DAY_FIRST, EXCEL, EXCEL_1970, MONTHS, SEVERAL_ZONES, UNITS
from streamrules.logs.recipe import Recipe
from streamrules.rules.export.sql.dialects import Dialect

if TYPE_CHECKING:
    from streamrules.rules.export.sql.inputs import Steps

_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "I": 2, "M": 2, "S": 2, "f": 6}
_WORDS = "bBaAp"  # These directives of `strftime` stand for letters, and those above for digits.
_TOKEN = re.compile(r"%.|\s+|.", re.DOTALL)
_FIELDS = ((4, "-/. "), (2, "-/. "), (4, ", t"), (2, ":"), (2, ":"), (2, ".,"), (18, " "))
"""From a date's first part to a second's fraction: the most digits, and what may follow them."""


class SqlTime(NamedTuple):
    """The expressions for one time."""

    clock: str  # What its clock showed, as in 2025-01-31 18:30:00.000000.
    offset: str  # The microseconds by which that clock was ahead of UTC.
    is_day: str  # Whether it has no time of day.


def column_text(column: str, zone: str | None, dialect: Dialect) -> str:
    """Read a column as text. A type that holds instants gives the clock of a `zone`, if any."""
    text = dialect.time_text(column)
    if zone is None or not dialect.zoned_type:
        return text
    if zone == SEVERAL_ZONES:
        shown = f"'its zone is lost; use text or local time, or set recipe.zone: ' || {text}"
    else:
        shown = dialect.time_text(dialect.in_zone(column, zone))
    return f"CASE WHEN {dialect.kind(column)} = '{dialect.zoned_type}' THEN {shown} ELSE {text} END"


def parsed(text: str, column: str, recipe: Recipe, dialect: Dialect, steps: Steps) -> SqlTime:
    """Read the text of a column of dates, as `TimeReader` does."""
    (written,) = steps.name([_without_pattern(text, column, recipe, dialect, steps)])
    is_plain = f"{written} LIKE '____-__-_____:__:__'"  # The usual forms are spared the cutting.
    is_date = f"{written} LIKE '____-__-__'"
    rest = f"CASE WHEN NOT ({is_plain} OR {is_date}) THEN lower({written}) END"
    numbers = []
    for width, separators in _FIELDS:
        number, after = _leading(rest, string.digits, width, dialect)
        numbers.append(number)
        (rest,) = steps.name([dialect.without_leading(after, separators)])
    half = f"CASE WHEN substr({rest}, 1, 2) IN ('am', 'pm') THEN substr({rest}, 1, 2) ELSE '' END"
    *numbers, half, zone = steps.name([*numbers, half, f"trim(substr({rest}, length({half}) + 1))"])
    first, second, third, hour, minute, seconds, fraction = numbers

    def padded(field: str) -> str:
        return dialect.last(f"'00' || {field}", 2)

    def date(year: str, month: str, day: str) -> str:
        return f"{year} || '-' || {padded(month)} || '-' || {padded(day)}"

    days = {f"length({first}) = 4": date(first, second, f"coalesce(nullif({third}, ''), '1')")}
    if recipe.date_order:
        day, month = (first, second) if recipe.date_order == DAY_FIRST else (second, first)
        days[f"length({third}) IN (2, 4)"] = date(_full_year(third), month, day)
    later = f"CASE WHEN {half} = 'pm' THEN 12 ELSE 0 END"
    by_halves = dialect.as_text(f"CAST('0' || {hour} AS INTEGER) % 12 + {later}")
    hours = f"CASE {half} WHEN '' THEN {hour} ELSE {by_halves} END"
    time = " || ':' || ".join(map(padded, (hours, minute, seconds)))
    time += f" || '.' || substr({fraction} || '000000', 1, 6)"
    ends_well = f"({zone} IN ('', 'z', 'utc', 'gmt') OR substr({zone}, 1, 1) IN ('+', '-'))"
    whens = [f"WHEN {is_plain} THEN {written}", f"WHEN {is_date} THEN {written} || ' 00:00:00'"]
    whens += (f"WHEN {fits} AND {ends_well} THEN {d} || ' ' || {time}" for fits, d in days.items())
    (clock,) = steps.name([f"CASE {' '.join(whens)} ELSE 'not a time: ' || {written} END"])
    return SqlTime(clock, offset_of(zone, dialect), f"({is_date} OR {hour} = '')")


def offset_of(zone: str, dialect: Dialect) -> str:
    """Count the microseconds of an ending such as `+01:00`, `-0500` or `+5:30`. Others have 0."""
    hours, after = _leading(f"substr({zone}, 2)", string.digits, 2, dialect)
    hours, minutes = (f"CAST('0' || {n} AS BIGINT)" for n in (hours, f"replace({after}, ':', '')"))
    ahead = f"({hours} * 60 + {minutes}) * 60000000"
    return f"CASE substr({zone}, 1, 1) WHEN '+' THEN {ahead} WHEN '-' THEN -{ahead} ELSE 0 END"


def _leading(text: str, characters: str, most: int, dialect: Dialect) -> tuple[str, str]:
    """Split a text after its leading `characters`, of which at `most` so many count."""
    head = f"substr({text}, 1, {most})"
    others = dialect.without_leading(head, characters)
    leading = f"substr({text}, 1, length({head}) - length({others}))"
    return leading, f"({others} || substr({text}, {most + 1}))"


def _full_year(year: str) -> str:
    century = f"CASE WHEN length({year}) = 4 THEN '' WHEN {year} < '69' THEN '20' ELSE '19' END"
    return f"{century} || {year}"


def _without_pattern(text: str, column: str, recipe: Recipe, dialect: Dialect, steps: Steps) -> str:
    """Rewrite a time that follows the `time_format`, with its year first. Plain ISO 8601 stays."""
    pattern = recipe.time_format or ""
    if unit := UNITS.get(pattern):
        seconds = f"({dialect.as_double(text)} * {dialect.number(unit)} + 0.0005)"
        rewritten = dialect.time_text(dialect.clock_at(seconds))
    elif pattern == EXCEL:
        seconds = f"round(({dialect.as_double(text)} - {EXCEL_1970}) * {UNITS['d']})"
        rewritten = dialect.time_text(dialect.clock_at(seconds))
    elif "%" not in pattern:
        return text
    elif fields := _fields(f"lower({text})", pattern, dialect, steps):
        rewritten = _year_first(fields)
    else:
        rewritten = f"'SQL cannot read this time_format; store timestamps: ' || {text}"
    stays = f"{dialect.kind(column)} LIKE 'date%' OR {dialect.kind(column)} LIKE 'timestamp%'"
    if not pattern.startswith("%Y-%d"):
        others = dialect.without_leading(text, string.digits + "-:.+ TZ")
        is_shaped = f"({text} LIKE '____-__-__' OR {text} LIKE '____-__-_____:__%')"
        stays += f" OR {is_shaped} AND {others} = ''"
    return f"CASE WHEN {stays} THEN {text} ELSE {rewritten} END"


def _year_first(fields: dict[str, str]) -> str:
    """Put the fields of a pattern in the order of ISO 8601."""
    year = _full_year(fields["y"]) if "y" in fields else fields.get("Y", "'1900'")
    month = fields.get("m", "'1'")
    if name := fields.get("b", fields.get("B")):
        whens = " ".join(f"WHEN '{word[:3]}' THEN '{n}'" for n, word in enumerate(MONTHS, 1))
        month = f"CASE substr({name}, 1, 3) {whens} ELSE {name} END"
    hour, minute, second, fraction, zone = (fields.get(letter, "''") for letter in "HMSfz")
    if "I" in fields:
        hour, zone = fields["I"], " || ".join([fields.get("p", "'am'"), zone])
    parts = [year, "'-'", month, "'-'", fields.get("d", "'1'"), "' '", hour, "':'", minute, "':'"]
    return " || ".join([*parts, second, "'.'", fraction, zone])


def _fields(rest: str, pattern: str, dialect: Dialect, steps: Steps) -> dict[str, str]:
    """Cut a text into the fields of a pattern, by their directives' letters, if SQL can."""
    fields, tokens = {}, _TOKEN.findall(pattern)
    names = [token[1:] if token[0] == "%" and token != "%%" else None for token in tokens]
    known = {*_WIDTHS, *_WORDS, None}
    if not known.issuperset(names[:-1] if names[-1] == "z" else names):  # A zone must come last.
        return {}
    for token, name in zip(tokens, names, strict=True):
        if name is None:
            rest = dialect.without_leading(rest, " ") if token.isspace() else f"substr({rest}, 2)"
            continue
        (rest,) = steps.name([rest])
        if name == "z":
            fields[name] = rest
        else:
            characters = string.digits if name in _WIDTHS else string.ascii_lowercase
            fields[name], rest = _leading(rest, characters, _WIDTHS.get(name, 9), dialect)
    return dict(zip(fields, steps.name(list(fields.values())), strict=True))
