"""A recipe in SQL: how each feature is read from the table, which is called `t`, or derived.

A query is worked out in `Steps`, each of which names its results for the next.
"""

import itertools
import math
import re
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from streamrules.data.meaning import BOOLEANS, USUAL_MISSING, meaning
from streamrules.data.numerals import DECIMAL_MARKS, GROUP_MARKS, POINT, POINTS_AND_COMMA
from streamrules.data.times import EXCEL, EXCEL_1970, MONTHS, UNITS
from streamrules.data.values import FeatureName
from streamrules.errors import option, warn
from streamrules.logs.calendars import calendar_names
from streamrules.logs.history.names import HISTORY_PARTS, history_names
from streamrules.logs.recipe import Recipe
from streamrules.rules.export.sql.dialects import Dialect

MOST_COLUMNS = 1_000
"""For the steps of one part. SQLite allows 2,000 in a SELECT, and PostgreSQL 1,664."""
_ISO = "'____-__-__%'"
"""A column of timestamps is like this as text, whatever the pattern of the times was."""
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "I": 2, "M": 2, "S": 2, "f": 6}
_WORDS = "bBaAp"  # These directives of `strftime` stand for letters, and those above for digits.
_TOKEN = re.compile(r"%.|\s+|.", re.DOTALL)


class Steps:
    """The steps of one query, or of one part of it.

    Steps are lateral joins where an engine has those. In SQLite they are subqueries inside the
    expression for each added column. Either way the table's own columns come through unchanged.
    """

    def __init__(self, dialect: Dialect, numbers: Iterator[int] | None = None) -> None:
        self._dialect, self._numbers = dialect, numbers or itertools.count(1)
        self.selects: dict[str, str] = {}  # The SELECT of each, by name.
        self._latest: list[str] = []  # In SQLite, those that the next step reads from.

    def name(self, expressions: Sequence[str]) -> list[str]:
        """Work out expressions once, keeping the earlier results, and return their names."""
        step, lateral = f"step{next(self._numbers)}", self._dialect.lateral
        names = [f"{step}_{number}" for number in range(len(expressions))]
        columns = [f"{expression} AS {n}" for expression, n in zip(expressions, names, strict=True)]
        self.selects[step] = self.select(["*", *columns] if self._latest else columns)
        self._latest = [] if lateral else [step]
        return [f"{step}.{name}" if lateral else name for name in names]

    def part(self) -> "Steps":
        """Begin steps whose results are not carried along, but for those that `take` names."""
        return Steps(self._dialect, self._numbers)

    def take(self, part: "Steps", names: Sequence[str]) -> None:
        """Add the steps of a part, and carry these of its results along."""
        self.selects |= part.selects
        if not self._dialect.lateral:
            self._latest.append(step := f"step{next(self._numbers)}")
            self.selects[step] = part.select(names)

    def query(
        self,
        table: str,
        dates: "Steps",
        features: Mapping[str, str],
        added: Mapping[str, str],
        kept: str = "t.*",
        joins: str = "",
    ) -> str:
        """Return the SELECT of a table `t`. After the `dates`, steps know its features as `x`."""
        cleaned = [f"{expression} AS {name}" for name, expression in features.items()]
        inputs = {"x": dates.select(cleaned)} if cleaned else {}
        if dates.selects and not self._dialect.lateral:
            inputs["x"] = f"({dates.with_clause()} {inputs['x'][1:]}"
        if self._dialect.lateral:
            steps = {**dates.selects, **inputs, **self.selects}.items()
            joins += self._dialect.before_steps * bool(steps)
            joins += "".join(f"\nCROSS JOIN LATERAL {select} AS {name}" for name, select in steps)
        else:
            added = {name: self._subquery(value, inputs) for name, value in added.items()}
        columns = ",\n  ".join(f"{value} AS {name}" for name, value in added.items())
        return f"SELECT {kept},\n  {columns}\nFROM {table} AS t{joins}"

    def _subquery(self, value: str, inputs: Mapping[str, str]) -> str:
        if self.selects:
            value = f"({self.with_clause()}\n  SELECT {value}{self._from()})"
        return f"(SELECT {value}\n  FROM {inputs['x']} AS x)" if inputs else value

    def with_clause(self) -> str:
        """Return all the steps as common table expressions."""
        tables = [f"{name} AS {select}" for name, select in self.selects.items()]
        return "WITH " + ",\n  ".join(tables)

    def select(self, columns: Sequence[str]) -> str:
        """Return a subquery of these columns, which can use the results so far."""
        listed = ",\n    ".join(columns)
        return f"(SELECT\n    {listed}{self._from()}{self._dialect.fence})"

    def _from(self) -> str:
        return f"\n  FROM {', '.join(self._latest)}" if self._latest else ""


class FeatureSql:
    """Writes the SQL that reads each feature, and adds to `steps` the parsing of any dates."""

    def __init__(self, recipe: Recipe, dialect: Dialect, steps: Steps) -> None:
        self._recipe, self._dialect = recipe, dialect
        self.steps = steps
        self.counted: dict[FeatureName, set[str]] = {}  # The parts of each key's history in use.
        self._dates: dict[FeatureName, str] = {}

    def feature(self, name: FeatureName, numeric: bool, known: Collection[Any] = ()) -> str:
        """Read a feature, from a column, a date or a history. `known` are its tested categories."""
        recipe, dialect = self._recipe, self._dialect
        read = dialect.as_double if numeric else dialect.as_text
        if (key := recipe.history_features.get(name)) is not None:
            part = HISTORY_PARTS[history_names(key).index(str(name))]
            self.counted.setdefault(key, set()).add(part)
            return read(f"history_{recipe.history.index(key) + 1}.h_{part}")
        if (source := recipe.derived.get(name)) is not None:
            parts = dialect.calendar(self._date(source))
            return read(f"({parts[calendar_names(source).index(str(name))]})")
        return read("NULL") if name in recipe.set_aside else self.column(name, numeric, known)

    def column(self, name: FeatureName, numeric: bool, known: Collection[Any] | None = None) -> str:
        """Read a column of the table, with NULL for the special codes."""
        dialect, codes = self._dialect, self._recipe.codes
        column = f"t.{dialect.name(name)}"  # Alone, SQLite takes an unknown name for text.
        padded = any(isinstance(value, str) and value.endswith(" ") for value in known or ())
        if numeric:
            cell = dialect.as_number(column, self._recipe.marks)
            if name in self._recipe.spelled:
                spelled = dialect.as_number(self._plain_number(name, column), ())
                cell = f"CASE WHEN {dialect.is_text(column)} THEN {spelled} ELSE {cell} END"
        elif known is None or padded or not all(isinstance(meaning(value), str) for value in known):
            cell = dialect.as_code(column, padded)
        else:
            cell = dialect.as_text(column)
        if not codes:
            return cell
        cell = f"CASE WHEN NOT ({self._among(column, self._codes())}) THEN {cell} END"
        for number in filter(math.isfinite, codes.numbers if numeric else ()):
            cell = f"nullif({cell}, {dialect.cut(number)})"
        return cell

    def _plain_number(self, name: FeatureName, column: str) -> str:
        """Rewrite the text of a number, as `Recipe.as_number` reads it."""
        recipe, dialect = self._recipe, self._dialect
        spelling, text = recipe.spelled[name], dialect.as_text(column)
        (bare,) = self.steps.name([dialect.bare(text, [*recipe.marks, "%", *GROUP_MARKS])])

        def may_group(mark: str) -> str:
            digits = f"replace(replace({bare}, '-', ''), '+', '')"
            shapes = " OR ".join(f"{digits} LIKE '{'_' * n}{mark}___'" for n in (1, 2, 3))
            return f"({shapes}) AND {digits} NOT LIKE '0%'"

        with_point = f"replace({bare}, ',', '')"
        with_comma = f"replace(replace({bare}, '.', ''), ',', '.')"
        cases = {"'%,%.%'": with_point, "'%,%,%'": with_point, "'%.%.%'": with_comma}
        cases = {f"{bare} LIKE {shape}": plain for shape, plain in cases.items()}
        if DECIMAL_MARKS.get(spelling or "") != ",":  # With no decimal mark, the cast refuses it.
            cases[may_group(",")] = with_point if spelling == POINT else bare
        if spelling == POINTS_AND_COMMA:
            cases[may_group(".")] = with_comma
        cases[f"{bare} LIKE '%,%'"] = with_comma
        whens = " ".join(f"WHEN {test} THEN {plain}" for test, plain in cases.items())
        plain = f"CASE {whens} ELSE {bare} END"
        if name in recipe.fractions:
            plain += f" || CASE WHEN replace({text}, '%', '') = {text} THEN '' ELSE 'e-2' END"
        return self.steps.name([plain])[0]

    def instant(self, source: FeatureName) -> str:
        """Read a time as the microseconds since the start of 1970, or NULL."""
        dialect, scale, text = self._dialect, self._recipe.scale, self._text(source)
        if not scale.dates:
            unit = dialect.number((scale.unit or 1) * 1e6)
            return f"CAST(round({dialect.as_double(text)} * {unit}) AS BIGINT)"
        iso = self._iso(text, source)
        clock = dialect.without_leading(f"substr({iso}, 12)", string.digits + ":. ")
        (zone,) = self.steps.name([clock])
        is_short = f"length({zone}) = 2 OR substr({zone}, 3, 1) = ':'"  # As in +5:30.
        padded = f"substr({zone}, 1, 1) || '0' || substr({zone}, 2)"
        zone = f"CASE WHEN {is_short} THEN {padded} ELSE {zone} END"
        (zone,) = self.steps.name([f"replace({zone}, ':', '') || '00'"])
        hours, minutes = (f"CAST(substr({zone}, {start}, 2) AS BIGINT)" for start in (2, 4))
        offset = f"({hours} * 60 + {minutes}) * 60000000"
        ahead = (
            f"CASE substr({zone}, 1, 1) WHEN '+' THEN {offset} WHEN '-' THEN -{offset} ELSE 0 END"
        )
        return f"CASE WHEN {iso} IS NOT NULL THEN {dialect.microseconds(iso)} - {ahead} END"

    def _date(self, source: FeatureName) -> str:
        """Read a time, once, as the timestamp that its clock showed."""
        dialect = self._dialect
        if source in self._dates:
            return self._dates[source]
        if self._recipe.zoned_times:
            warn(
                f"the model takes the hour of {source!r} as it was written, but a database that "
                "stores a time with its zone forgets that; keep it as text, or as local time"
            )
        text = self._text(source)
        clock = dialect.clock(self._iso(text, source))
        if unit := UNITS.get(self._recipe.time_format or ""):
            seconds = f"({dialect.as_double(text)} * {dialect.number(unit)} + 0.0005)"
            clock = (
                f"CASE WHEN {text} LIKE {_ISO} THEN {clock} ELSE {dialect.clock_at(seconds)} END"
            )
        (self._dates[source],) = self.steps.name([f"CASE WHEN {text} IS NOT NULL THEN {clock} END"])
        return self._dates[source]

    def _text(self, source: FeatureName) -> str:
        column = f"t.{self._dialect.name(source)}"
        gap = self._among(column, {*USUAL_MISSING, "NaT", *self._codes()})
        text = f"CASE WHEN NOT ({gap}) THEN trim({self._dialect.as_text(column)}) END"
        return self.steps.name([text])[0]

    def _iso(self, text: str, source: FeatureName) -> str:
        """Rewrite the text of a time in ISO 8601."""
        if not (pattern := self._recipe.time_format) or pattern in UNITS:
            return text
        iso: str | None
        if pattern == EXCEL:
            days = f"{self._dialect.as_double(text)} - {EXCEL_1970}"
            iso = self._dialect.as_text(self._dialect.clock_at(f"round(({days}) * {UNITS['d']})"))
        elif not (iso := _rewritten_as_iso(text, pattern, self._dialect, self.steps)):
            warn(
                f"SQL cannot read {option('time_format', pattern)}; store {source!r} as timestamps"
            )
            return text
        either = f"CASE WHEN {text} LIKE {_ISO} THEN {text} ELSE {iso} END"
        return self.steps.name([iso if pattern.startswith("%Y-%d") else either])[0]

    def _codes(self) -> set[str]:
        """Return the texts of the special codes, in a column of any type."""
        texts = set(self._recipe.codes.words)
        for number in self._recipe.codes.numbers:
            if math.isfinite(number):
                texts |= {t for t in self._dialect.spellings(number) if t.lower() not in BOOLEANS}
            else:
                texts |= {"-" * (number < 0) + word for word in ("inf", "Inf", "Infinity")}
        return texts

    def _among(self, column: str, texts: set[str]) -> str:
        listed = ", ".join(map(self._dialect.text, sorted(texts)))
        read = self._dialect.as_code if self._recipe.codes.numbers else self._dialect.as_text
        return f"{self._dialect.by_code_point(f'trim({read(column)})')} IN ({listed})"


def _rewritten_as_iso(text: str, pattern: str, dialect: Dialect, steps: Steps) -> str | None:
    """Rewrite a time that follows a `strftime` pattern, or return None if SQL cannot.

    Each engine has patterns of its own, and SQLite none, so the text is taken apart field by field.
    """
    if (fields := _fields(f"lower({text})", pattern, dialect, steps)) is None:
        return None

    def padded(field: str, default: str = "'00'") -> str:
        return dialect.last(f"'0' || {fields[field]}", 2) if field in fields else default

    year, month, hour = fields.get("Y", "'1900'"), padded("m", "'01'"), padded("H")
    if short := fields.get("y"):
        year = f"CASE WHEN {short} < '69' THEN '20' ELSE '19' END || {short}"
    if name := fields.get("b", fields.get("B")):
        whens = " ".join(f"WHEN '{word[:3]}' THEN '{n:02}'" for n, word in enumerate(MONTHS, 1))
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
    """Cut a text into the fields of a pattern, and return each by its directive's letter."""
    fields, tokens = {}, _TOKEN.findall(pattern)
    names = [token[1:] if token[0] == "%" and token != "%%" else None for token in tokens]
    known = {*_WIDTHS, *_WORDS, None}
    if not known.issuperset(names[:-1] if names[-1] == "z" else names):  # A zone must come last.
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
            characters = string.digits if name in _WIDTHS else string.ascii_lowercase
            after = dialect.without_leading(rest, characters)
            fields[name], rest = f"substr({rest}, 1, length({rest}) - length({after}))", after
    return dict(zip(fields, steps.name(list(fields.values())), strict=True))
