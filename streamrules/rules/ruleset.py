"""The rule set: a whole model as data, with its exports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamrules.rules.export import document, text
from streamrules.rules.export.sql import query
from streamrules.rules.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class RuleSet(Predictor):
    """Rules, a fallback and a way of combining them: a model that predicts by itself.

    It is a snapshot, and answers as its learner did when it was taken.

    >>> from streamrules.rules import Condition, Distribution, Operator, Rule
    >>> senior = Rule((Condition("age", Operator.ABOVE, 60.0),), Distribution((0.2, 0.8)), 0.1)
    >>> rules = RuleSet((senior,), Rule((), Distribution((0.9, 0.1))), classes=("no", "yes"))
    >>> print(rules)
    IF age > 60 THEN yes 80%, no 20%  [support 10.0%]
    OTHERWISE no 90%, yes 10%
    >>> rules.predict_one({"age": 70})
    'yes'
    """

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<RuleSet of {len(self)} rules>"

    def changes_since(self, earlier: RuleSet) -> pd.DataFrame:
        """Return the rules that came, went or changed their verdict, widest first."""
        from streamrules.rules import changes

        return changes.between(earlier, self)

    def to_text(self, limit: int | None = None) -> str:
        """Write the rules for a reader, or only the leading `limit` of them."""
        return text.render(self, limit)

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a row per rule. The fallback is not among them."""
        from streamrules.rules.export import table

        return table.frame(self, self.rules)

    def to_csv(self) -> str:
        """Return the table with the fallback, safe to open in a spreadsheet."""
        from streamrules.rules.export import spreadsheet, table

        return spreadsheet.to_csv(table.whole_frame(self, self.rules))

    def to_json(self) -> str:
        """Return every field of the rule set, with no number rounded."""
        return document.to_json(self)

    def to_sql(self, table: str, dialect: str = "sqlite", scores: bool = False) -> str:
        """Return a SELECT of the table's columns and a column `prediction`.

        `dialect` is `"sqlite"`, `"postgresql"`, `"duckdb"` or `"spark"`. `scores` adds a card's
        `score`, and `probability_<class>` for each class.
        """
        return query.select(self, table, dialect, scores)

    def _repr_html_(self) -> str:
        from streamrules.rules.export import table

        frame = table.whole_frame(self, self.rules)
        return frame.to_html(index=False, border=0, max_rows=100, na_rep="", escape=True)
