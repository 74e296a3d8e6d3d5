"""A recipe in SQL: how each feature is read from the table, which is called `t`, or derived.

A query is worked out in `Steps`, each of which names its results for the next.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from streamrules.data.meaning import BOOLEANS, USUAL_MISSING, meaning
from streamrules.data.numerals import DECIMAL_MARKS, GROUP_MARKS, POINT, POINTS_AND_COMMA
from streamrules.data.times import SEVERAL_ZONES, UTC_ZONE
from streamrules.data.values import FeatureName
from streamrules.logs.calendars import calendar_names
from streamrules.logs.events.tables import EventFeature
from streamrules.logs.history.names import HISTORY_PARTS, history_names
from streamrules.logs.recipe import Recipe
from streamrules.rules.export.sql import times
from streamrules.rules.export.sql.dialects import Dialect

MOST_COLUMNS = 1_000
"""For the steps of one part. SQLite allows 2,000 in a SELECT, and PostgreSQL 1,664."""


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
        self.of_events: dict[tuple[str, FeatureName], list[EventFeature]] = {}  # By table and key.
        self._dates: dict[FeatureName, str] = {}

    def query(self, table: str, kept: str, read: Mapping[str, str]) -> str:
        """Return a SELECT of the `kept` columns, and by name of what is `read` after the steps."""
        added = {name: f"x.{name}" for name in read}
        return Steps(self._dialect).query(table, self.steps, read, added, kept)

    def feature(self, name: FeatureName, numeric: bool, known: Collection[Any] = ()) -> str:
        """Read a feature, from a column or derived. `known` are its categories."""
        recipe, dialect = self._recipe, self._dialect
        read = dialect.as_double if numeric else dialect.as_text
        if (key := recipe.history_features.get(name)) is not None:
            part = HISTORY_PARTS[history_names(key).index(str(name))]
            self.counted.setdefault(key, set()).add(part)
            return read(f"history_{recipe.history.index(key) + 1}.h_{part}")
        if feature := recipe.event_features.get(name):
            (used := self.of_events.setdefault((feature.table, feature.key), [])).append(feature)
            number = list(self.of_events).index((feature.table, feature.key)) + 1
            return read(f"events_{number}.e_{len(used)}")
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

    def instant(self, source: FeatureName) -> tuple[str, str]:
        """Read a time as the microseconds since 1970, or NULL, and whether it is only a date."""
        recipe, dialect = self._recipe, self._dialect
        column, text = self._time_text(source, UTC_ZONE if recipe.zoned_times else None)
        if not recipe.scale.dates:
            unit = dialect.number((recipe.scale.unit or 1) * 1e6)
            return f"CAST(round({dialect.as_double(text)} * {unit}) AS BIGINT)", "1 = 0"
        time = times.parsed(text, column, recipe, dialect, self.steps)
        clock, offset = time.clock, time.offset
        if recipe.zoned_times and recipe.zone != UTC_ZONE:  # A date alone is in the log's zone.
            ahead = times.offset_of(dialect.text(recipe.zone or ""), dialect)
            offset = f"CASE WHEN {time.is_day} THEN {ahead} ELSE {offset} END"
            if ":" not in (recipe.zone or ""):
                fault = f"CASE WHEN {time.is_day} THEN 'give a time and a zone: ' ELSE '' END"
                clock = f"{fault} || {clock}"
        instant = f"{dialect.microseconds(clock)} - {offset}"
        return f"CASE WHEN {text} IS NOT NULL THEN {instant} END", time.is_day

    def _date(self, source: FeatureName) -> str:
        """Read a time, once, as the timestamp that its clock showed."""
        recipe, dialect = self._recipe, self._dialect
        if source not in self._dates:
            zone = (recipe.zone or SEVERAL_ZONES) if recipe.zoned_times else None
            column, text = self._time_text(source, zone)
            clock = dialect.clock(times.parsed(text, column, recipe, dialect, self.steps).clock)
            (self._dates[source],) = self.steps.name([f"CASE WHEN {text} <> '' THEN {clock} END"])
        return self._dates[source]

    def _time_text(self, source: FeatureName, zone: str | None) -> tuple[str, str]:
        """Return a column of times, and its text, which is NULL for a gap."""
        dialect = self._dialect
        column = f"t.{dialect.name(source)}"
        gap = self._among(column, {*USUAL_MISSING, "NaT", *self._codes()})
        text = f"CASE WHEN NOT ({gap}) THEN trim({times.column_text(column, zone, dialect)}) END"
        return column, self.steps.name([text])[0]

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
