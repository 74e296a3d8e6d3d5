"""A recipe in SQL: how each feature is read from the table, which is called `t`, or derived."""

import math

from streamrules.errors import option, warn
from streamrules.recipe import Recipe
from streamrules.recipe.names import calendar_names
from streamrules.rules.export.sql import patterns
from streamrules.rules.export.sql.dialects import Dialect
from streamrules.rules.export.sql.steps import Steps
from streamrules.values import FeatureName
from streamrules.values.durations import UNITS
from streamrules.values.meaning import BOOLEANS, USUAL_MISSING


class Inputs:
    """Writes features, and in `steps` reads the dates that they need."""

    def __init__(self, recipe: Recipe, dialect: Dialect, steps: Steps) -> None:
        self._recipe, self._dialect = recipe, dialect
        self.steps = steps
        self._dates: dict[FeatureName, str] = {}

    def feature(self, name: FeatureName, numeric: bool) -> str:
        recipe, dialect = self._recipe, self._dialect
        read = dialect.as_number if numeric else dialect.as_text
        if (source := recipe.derived.get(name)) is not None:
            parts = dialect.calendar(self._date(source))
            return read(f"({parts[calendar_names(source).index(str(name))]})")
        if name in recipe.set_aside:
            return read("NULL")
        column = f"t.{dialect.name(name)}"  # Alone, SQLite takes an unknown name for text.
        if not recipe.codes:
            return read(column)
        found = f"CASE WHEN NOT ({self._among(column, self._codes())}) THEN {read(column)} END"
        for number in filter(math.isfinite, recipe.codes.numbers if numeric else ()):
            found = f"nullif({found}, {dialect.cut(number)})"
        return found

    def _date(self, source: FeatureName) -> str:
        dialect, pattern = self._dialect, self._recipe.time_format
        if source in self._dates:
            return self._dates[source]
        if self._recipe.zoned_times:
            warn(
                f"the model takes the hour of {source!r} as it was written, but a database that "
                "stores a time with its zone forgets that; keep it as text, or as local time"
            )
        column = f"t.{dialect.name(source)}"
        gap = self._among(column, {*USUAL_MISSING, "NaT", *self._codes()})
        (text,) = self.steps.name(
            [f"CASE WHEN NOT ({gap}) THEN trim({dialect.as_text(column)}) END"]
        )
        clock = dialect.clock(text)
        is_iso = f"{text} LIKE '____-__-__%'"  # A column of timestamps is so, whatever the pattern.
        if unit := UNITS.get(pattern or ""):
            seconds = f"(CAST({text} AS {dialect.double_type}) * {dialect.number(unit)} + 0.0005)"
            clock = f"CASE WHEN {is_iso} THEN {clock} ELSE {dialect.clock_at(seconds)} END"
        elif pattern and (iso := patterns.as_iso(text, pattern, dialect, self.steps)):
            either = f"CASE WHEN {is_iso} THEN {text} ELSE {iso} END"
            clock = dialect.clock(
                *self.steps.name([iso if pattern.startswith("%Y-%d") else either])
            )
        elif pattern:
            warn(
                f"SQL cannot read {option('time_format', pattern)}; store {source!r} as timestamps"
            )
        (self._dates[source],) = self.steps.name([f"CASE WHEN {text} IS NOT NULL THEN {clock} END"])
        return self._dates[source]

    def _codes(self) -> set[str]:
        """Return the texts of the special codes, in a column of any type."""
        found = set(self._recipe.codes.words)
        for number in self._recipe.codes.numbers:
            if math.isfinite(number):
                found |= {t for t in self._dialect.spellings(number) if t.lower() not in BOOLEANS}
            else:
                found |= {"-" * (number < 0) + word for word in ("inf", "Inf", "Infinity")}
        return found

    def _among(self, column: str, texts: set[str]) -> str:
        listed = ", ".join(map(self._dialect.text, sorted(texts)))
        return f"trim({self._dialect.as_text(column)}) IN ({listed})"
