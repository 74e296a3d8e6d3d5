"""How each SQL engine writes names, values, casts and times."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from streamrules.data.meaning import LARGEST_EXACT, USUAL_MISSING
from streamrules.data.values import Label
from streamrules.errors import InputError

_PART = r'"(?:[^"]|"")+"|[^."][^.]*'
_MOST_ARGUMENTS = 100  # SQLite's limit is 127.


def usual_forms(text: str) -> list[str]:
    """Return a text as it is, and in the usual cases and Unicode forms."""
    bare = text.strip()
    cases = [bare, bare.lower(), bare.upper(), bare.title(), bare.capitalize()]
    return [text, *(unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD"))]


class Dialect:
    """Standard SQL, as DuckDB takes it."""

    lateral = True
    """Whether a subquery in FROM can see the tables before it."""
    fence = ""
    """Keeps the planner from pasting a step into each place that uses it."""
    once = ""
    """Does the same for a subquery of many rows."""
    before_steps = ""
    text_type, double_type = "TEXT", "DOUBLE"
    greatest = "greatest"
    type_of = "typeof"
    zoned_type = "timestamp with time zone"
    first_group = "\\1"
    collation = '"C"'
    nul = "chr(0)"
    # Each `_form` is filled in by the method of that name.
    without_leading_form = "ltrim({text}, {characters})"
    last_form = "right({text}, {count})"
    clock_form = "CAST({iso} AS TIMESTAMP)"
    time_text_form = "{text}"
    in_zone_form = "timezone({zone}, CAST({text} AS TIMESTAMPTZ))"
    clock_at_form = "make_timestamp(CAST({seconds} * 1000000 AS BIGINT))"
    microseconds_form = "epoch_us({clock})"

    def name(self, name: object) -> str:
        return '"' + str(name).replace('"', '""') + '"'

    def table(self, name: str) -> str:
        """Quote each part of `schema.table`. A part that holds a dot is given in double quotes."""
        if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*", name):
            return self.name(name)
        parts = re.findall(_PART, name)
        bare = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts]
        return ".".join(map(self.name, bare))

    def text(self, value: str) -> str:
        return "'" + value.replace("'", "''").replace("\0", f"' || {self.nul} || '") + "'"

    def number(self, value: float) -> str:
        """Write a double. A plain decimal would be taken for a number of fixed precision."""
        written = repr(float(value))
        return written if "e" in written else f"{written}e0"

    def cut(self, value: float) -> str:
        """Write a double that must be right to the last bit."""
        return self.number(value)

    def label(self, value: Label) -> str:
        if isinstance(value, str):
            return self.text(value)
        return self.cut(value) if isinstance(value, float) else str(value).upper()

    def as_double(self, number: str) -> str:
        return f"CAST({number} AS {self.double_type})"

    def as_number(self, column: str, marks: Sequence[str]) -> str:
        """Read a column of any type as doubles. NaN is NULL, or it would be above every cut."""
        direct = f"try_cast({column} AS {self.double_type})"
        spelled = self._spelled(column, marks)
        return f"nullif(coalesce({direct}, {spelled}), {self.as_double(self.text('NaN'))})"

    def _spelled(self, column: str, marks: Sequence[str]) -> str:
        """Read a cell by its text. The engine refuses any that is no number, boolean or gap."""
        text = self.as_text(column)
        bare = f"replace(replace(lower({self.bare(text, marks)}), 'true', '1'), 'false', '0')"
        return f"CASE WHEN trim({text}) NOT IN ({self._gaps}) THEN {self.as_double(bare)} END"

    def bare(self, text: str, marks: Sequence[str]) -> str:
        """Remove the signs that stand beside numbers, such as `%`, and any spaces with them."""
        for mark in [*sorted(marks, key=len, reverse=True), *" \u00a0"] if marks else ():
            text = f"replace({text}, {self.text(mark)}, '')"
        return text

    def kind(self, column: str) -> str:
        """Return the name of a column's type, in lower case."""
        return f"lower({self.as_text(f'{self.type_of}({column})')})"

    def is_text(self, column: str) -> str:
        """Test whether a column has one of the engine's types of text."""
        kind = self.kind(column)
        return f"({kind} IN ('text', 'string') OR {kind} LIKE '%char%')"

    @property
    def _gaps(self) -> str:
        return ", ".join(map(self.text, sorted(USUAL_MISSING)))

    def as_code(self, column: str, padded: bool = False) -> str:
        """Read a category as text, with no zeros that only its column's type adds to a number."""
        text, zeros = self.as_text(column), self.text(r"[.]0*$|([.][0-9]*[1-9])0+$")
        whole = f"replace(regexp_replace({text}, '^[.]', '0.'), '-.', '-0.')"
        short = f"regexp_replace({whole}, {zeros}, {self.text(self.first_group)})"
        return f"CASE WHEN lower(typeof({column})) LIKE 'decimal%' THEN {short} ELSE {text} END"

    def as_text(self, column: str) -> str:
        return f"CAST({column} AS {self.text_type})"

    def spellings(self, number: float) -> list[str]:
        """Return the texts that `as_text` may give for a number that is a category."""
        if number != int(number):
            return list(dict.fromkeys([repr(number), f"{Decimal(repr(number)):f}"]))
        words = {0: ["false", "False", "FALSE"], 1: ["true", "True", "TRUE"]}.get(int(number), [])
        is_huge = 1e16 <= abs(number) < 1e300 and float(number) == number
        with_power = [repr(float(number))] if is_huge else []
        return [str(int(number)), f"{int(number)}.0", *words, *with_power]

    def largest(self, terms: Sequence[str]) -> str:
        if len(terms) > _MOST_ARGUMENTS:
            return self.largest([self.largest(terms[:_MOST_ARGUMENTS]), *terms[_MOST_ARGUMENTS:]])
        return terms[0] if len(terms) == 1 else f"{self.greatest}({', '.join(terms)})"

    def exp(self, power: str) -> str:
        """Raise e to a power of at most 0. PostgreSQL would refuse one that underflows."""
        return f"exp({self.largest([power, '-300'])})"

    def without_leading(self, text: str, characters: str) -> str:
        return self.without_leading_form.format(text=text, characters=self.text(characters))

    def last(self, text: str, count: int) -> str:
        """Return the last characters of a text."""
        return self.last_form.format(text=text, count=count)

    def time_text(self, column: str) -> str:
        """Read a column of any type as text, with a timestamp in ISO 8601."""
        return self.time_text_form.format(column=column, text=self.as_text(column))

    def in_zone(self, column: str, zone: str) -> str:
        """Return what the clock of a zone, such as "UTC" or "+01:00", showed at an instant."""
        if offset := re.fullmatch(r"([-+])(\d\d):(\d\d)", zone):  # Engines differ on its sign.
            minutes = 60 * int(offset[2]) + int(offset[3])
            return f"({self.in_zone(column, 'UTC')} {offset[1]} INTERVAL '{minutes}' MINUTE)"
        text = self.time_text(column)
        return self.in_zone_form.format(column=column, text=text, zone=self.text(zone))

    def clock(self, iso: str) -> str:
        """Read text such as `2025-01-31 18:30:00.000000` as a timestamp."""
        return self.clock_form.format(iso=iso)

    def clock_at(self, seconds: str) -> str:
        """Return the timestamp that is so many seconds after the start of 1970."""
        return self.clock_at_form.format(seconds=seconds)

    def microseconds(self, iso: str) -> str:
        """Return the microseconds from the start of 1970 to what a clock showed."""
        return self.microseconds_form.format(clock=self.clock(iso))

    def by_code_point(self, text: str) -> str:
        """Make a text compare exactly, whatever the collation of its column."""
        return f"{text} COLLATE {self.collation}"

    def calendar(self, clock: str) -> tuple[str, str, str]:
        """Return a timestamp's hour, its weekday from 0 for Monday, and its month."""
        hour, day, month = (f"extract({part} FROM {clock})" for part in ("hour", "isodow", "month"))
        return hour, f"{day} - 1", month


class PostgreSQL(Dialect):
    """PostgreSQL, which is strict about types and has no cast that may fail quietly."""

    # Steps refer to a point, which has no hash, so that the planner cannot cache their results.
    # No two rows are alike, and such a cache can take quadratic time.
    before_steps = "\nCROSS JOIN (SELECT point(0, 0) AS p OFFSET 0) AS uncached"
    fence = " WHERE uncached.p IS NOT NULL OFFSET 0"
    double_type = "float8"
    type_of = "pg_typeof"
    # A cast would follow the session's DateStyle.
    time_text_form = "(to_json({column}) #>> '{{}}')"
    clock_at_form = "timestamp '1970-01-01' + {seconds} * interval '1 second'"
    microseconds_form = "CAST(extract(epoch FROM {clock}) * 1000000 AS bigint)"

    def number(self, value: float) -> str:
        return f"{float(value)!r}::float8"

    def as_number(self, column: str, marks: Sequence[str]) -> str:
        """Go by the text, since a query may not even name a cast that the column's type lacks."""
        single = self.as_double(f"nullif({self.as_text(column)}, 'NaN')::real")
        is_single = f"pg_typeof({column}) = 'real'::regtype"
        return f"CASE WHEN {is_single} THEN {single} ELSE {self._spelled(column, marks)} END"

    def as_code(self, column: str, padded: bool = False) -> str:
        """A cast drops the blanks of a `char(4)`, which a driver keeps, so `padded` does too."""
        text, kind = self.as_text(column), f"CAST(pg_typeof({column}) AS TEXT)"
        numbers = "'numeric', 'real', 'double precision'"
        whens = f"WHEN {kind} IN ({numbers}) THEN {self.as_text(f'trim_scale({text}::numeric)')}"
        if padded:
            whens += f" WHEN {kind} = 'character' AND {column} IS NOT NULL THEN concat({column})"
        return f"CASE {whens} ELSE {text} END"


class Spark(Dialect):
    """Spark SQL, which quotes and escapes in its own way, and writes numbers as Java does."""

    text_type = "STRING"
    first_group = "$1"
    collation = "UTF8_BINARY"
    without_leading_form = "trim(LEADING {characters} FROM {text})"
    zoned_type = "timestamp"
    clock_form = "CAST({iso} AS TIMESTAMP_NTZ)"
    in_zone_form = (
        "convert_timezone('UTC', {zone}, TIMESTAMP_NTZ '1970-01-01' + make_dt_interval("
        "0, 0, 0, CAST(unix_micros(CAST({column} AS TIMESTAMP)) * 0.000001 AS DECIMAL(18, 6))))"
    )
    clock_at_form = "TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, {seconds})"
    microseconds_form = "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', {clock})"

    def name(self, name: object) -> str:
        if "${" in str(name):
            raise InputError(f"Spark would take part of the name {name!r} for a variable")
        return "`" + str(name).replace("`", "``") + "`"

    def text(self, value: str) -> str:
        escapes = {"\\": "\\\\", "'": "\\'", "$": "\\u0024", "\0": "\\u0000"}
        return "'" + value.translate(str.maketrans(escapes)) + "'"

    def calendar(self, clock: str) -> tuple[str, str, str]:
        return f"extract(hour FROM {clock})", f"weekday({clock})", f"month({clock})"

    def spellings(self, number: float) -> list[str]:
        if 1e-3 <= abs(number) < 1e7 or not 0 < abs(number) < 1e300 or float(number) != number:
            return super().spellings(number)
        # As Java writes it.
        digits, power = f"{Decimal(repr(float(number))).normalize():e}".split("e")
        return [*super().spellings(number), f"{digits}{'' if '.' in digits else '.0'}E{int(power)}"]


def _refusal(kind: str, cell: str) -> str:
    """SQLite gives 0 or NULL for what it cannot read, so make it fail on a JSON path."""
    return f"json_extract('{{}}', 'not {kind}: ' || {cell})"


class SQLite(Dialect):
    """SQLite, which has no lateral joins and no timestamps, and refuses no cast."""

    double_type = "REAL"
    zoned_type = ""
    lateral = False
    fence, once = " LIMIT 1 OFFSET 0", " LIMIT -1 OFFSET 0"
    greatest = "max"
    collation = "BINARY"
    last_form = "substr({text}, -{count})"
    clock_at_form = "datetime({seconds}, 'unixepoch')"
    nul = "char(0)"

    def number(self, value: float) -> str:
        return repr(float(value))

    def cut(self, value: float) -> str:
        """Write a double as arithmetic on integers: SQLite misreads some decimals by one bit."""
        if float(value).is_integer() and abs(value) <= LARGEST_EXACT:
            return str(int(value))
        written = Decimal(repr(value))
        places = -int(written.as_tuple().exponent)
        if 0 < places <= 15 and abs(digits := int(written.scaleb(places))) <= LARGEST_EXACT:
            return f"({digits} / {10**places}.0)"
        fraction, exponent = math.frexp(value)
        sign, shift = ("*", exponent - 53) if exponent >= 53 else ("/", 53 - exponent)
        powers = [62] * (shift // 62) + [shift % 62]
        scaling = "".join(f" {sign} {2**power}" for power in powers)
        return f"(CAST({int(fraction * 2**53)} AS REAL){scaling})"

    def as_number(self, column: str, marks: Sequence[str]) -> str:
        """SQLite casts any text to a number, but only a number's text then equals the result."""
        cells = dict.fromkeys([column, self.bare(column, marks)])
        whens = [f"CAST({cell} AS NUMERIC) = {cell} THEN CAST({cell} AS REAL)" for cell in cells]
        whens += [
            f"lower({column}) IN ('true', 'false') THEN (lower({column}) = 'true') + 0.0",
            f"trim({column}) NOT IN ({self._gaps}) THEN {_refusal('a number', column)}",
        ]
        return f"CASE WHEN {' WHEN '.join(whens)} END"

    def as_code(self, column: str, padded: bool = False) -> str:
        whole = f"CAST({column} AS INTEGER)"
        is_whole = f"typeof({column}) = 'real' AND {column} = {whole}"
        return self.as_text(f"CASE WHEN {is_whole} THEN {whole} ELSE {column} END")

    def spellings(self, number: float) -> list[str]:
        spellings = super().spellings(number)
        if "e" in repr(number) and "." not in repr(number):  # SQLite writes 1e-05 as 1.0e-05.
            spellings.append(repr(number).replace("e", ".0e"))
        return spellings

    def clock(self, iso: str) -> str:
        return f"coalesce(datetime(substr({iso}, 1, 16)), {_refusal('a time in ISO 8601', iso)})"

    def microseconds(self, iso: str) -> str:
        minute = f"CAST(strftime('%s', {self.clock(iso)}) AS INTEGER) * 1000000"
        return f"({minute} + CAST(round(CAST(substr({iso}, 18) AS REAL) * 1000000) AS INTEGER))"

    def calendar(self, clock: str) -> tuple[str, str, str]:
        hour, day, month = (f"CAST(strftime('%{part}', {clock}) AS INTEGER)" for part in "Hwm")
        return hour, f"({day} + 6) % 7", month


DIALECTS = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "duckdb": Dialect(), "spark": Spark()}
