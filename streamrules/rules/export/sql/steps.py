"""A calculation in several steps, each of which names its results for the next.

Steps are lateral joins where an engine has those. In SQLite they are subqueries inside the
expression for each added column. Either way the table's own columns come through unchanged.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from streamrules.rules.export.sql.dialects import Dialect

MOST_COLUMNS = 1_000
"""For the steps of one part. SQLite allows 2,000 in a SELECT, and PostgreSQL 1,664."""


class Steps:
    """The steps of one query, or of one part of it."""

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
