"""The rule set: a whole model as data, with its exports."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamrules import arguments
from streamrules.data.values import FeatureName, Label, Row
from streamrules.files import write_text
from streamrules.pickling import picklable
from streamrules.rules import merging
from streamrules.rules.export import document, text
from streamrules.rules.export.sql import query
from streamrules.rules.predictor import Predictor, check_card

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from streamrules.rules.card.lines import Lines, PrintedLine


@picklable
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

    @property
    def fingerprint(self) -> str:
        """The name of these very rules: the start of the SHA-256 of the file that `save` writes."""
        return document.fingerprint(self)

    @property
    def n_lines(self) -> int:
        """The number of printed lines, without headings or the base.

        Lines with 0 points count, and a group of categories counts once for each 8 names.
        """
        return len(self._lines.wording.every_line) if self.score_names else len(self.merged())

    def lines_for(self, x: Row) -> list[PrintedLine]:
        """Return the printed lines of a card that apply to a row. They add up to its score.

        The base comes first. Each has a `feature`, its `text` and its `points`.
        """
        return self._lines.of_row(self.prepared(x))

    @functools.cached_property
    def _lines(self) -> Lines:
        from streamrules.rules.card.lines import lines_of

        return lines_of(self, "lines_for")

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name != "_lines"}

    def predict_many(self, X: Any) -> pd.Series:
        """Return the prediction for each row of a table: pandas, polars, Arrow or NumPy."""
        from streamrules.data import tables
        from streamrules.rules import scoring

        return scoring.predictions(self, tables.as_frame(X))

    def predict_proba_many(self, X: Any) -> pd.DataFrame:
        """Return a column of probabilities for each class."""
        from streamrules.data import tables
        from streamrules.rules import scoring

        return scoring.probabilities(self, tables.as_frame(X))

    def score_many(self, X: Any) -> pd.Series | pd.DataFrame:
        """Return a card's total for each row. With a score per class, that is a table."""
        from streamrules.data import tables
        from streamrules.rules import scoring

        return scoring.scores(self, tables.as_frame(X))

    def scaled(
        self, score: float = 600, odds: float = 50, double: float = 20, positive: Label = None
    ) -> RuleSet:
        """Return a card of two classes in whole points, with steps in place of its slopes.

        A total of `score` means `odds` to 1 against `positive`, which is by default the rarer
        class. `double` more points mean twice those odds.
        """
        from streamrules.rules.card import scaling

        return scaling.scaled(self, score, odds, double, positive)

    def reasons(
        self, x: Row, n: int = 4, positive: Label = None
    ) -> list[tuple[FeatureName, float]]:
        """Return up to `n` features, each with the points that it cost this row, largest first.

        The cost is what the row would gain, against `positive`, if that feature alone had its
        best value. On a one-page card it is what the row has lost against the average row.
        """
        from streamrules.rules.card import reasons

        return reasons.of_row(self, x, arguments.whole("n", n), positive)

    def reasons_many(self, X: Any, n: int = 4, positive: Label = None) -> pd.DataFrame:
        """Return `reasons` for a table, in the columns `reason_1`, `reason_1_points` and so on."""
        from streamrules.data import tables
        from streamrules.rules.card import reasons

        return reasons.of_table(
            self, tables.as_frame(X), arguments.whole("n", n, 0, 1000), positive
        )

    def by_feature(self) -> pd.DataFrame:
        """Return a card's ranges, with `feature`, `range` and `points`, most important first.

        Within a range of numbers the points change by `slope` for each 1 above `low`. The base is
        in `attrs["base"]`. Lines on several features are in `to_frame`.
        """
        from streamrules.rules.export import table

        check_card(self, "by_feature")
        return table.by_feature(self)

    def plot(self) -> Figure:
        """Return a figure with each feature's points against its values."""
        from streamrules.rules.card import plots

        check_card(self, "plot")
        return plots.figure_of(self)

    def merged(self) -> RuleSet:
        """Return IDRA's or CREA's rules with neighbours that agree joined, as they are printed.

        Every prediction stays the same. The probabilities of joined rules are averaged.
        """
        return merging.merged(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON to a file, which `streamrules.load_rules` opens."""
        write_text(Path(path), self.to_json() + "\n")

    def changes_since(self, earlier: RuleSet) -> pd.DataFrame:
        """Return the rules that came, went or changed their verdict, widest first."""
        from streamrules.rules import changes

        return changes.between(earlier, self)

    def to_text(self, limit: int | None = None) -> str:
        """Write the rules for a reader, or only the `limit` that matter most."""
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

    def to_html(self, title: str = "Rules") -> str:
        """Return one self-contained page, with a card's plots and a place to sign.

        By default its title names the target, if that is known.
        """
        from streamrules.rules.export import page

        return page.render(self, page.title_of(self, title) if title == "Rules" else title)

    def to_sql(
        self,
        table: str,
        dialect: str = "sqlite",
        scores: bool = False,
        *,
        columns: Iterable[Any] = (),
    ) -> str:
        """Return a SELECT of the table's columns and a column `prediction`.

        `dialect` is `"sqlite"`, `"postgresql"`, `"duckdb"` or `"spark"`. `scores` adds a card's
        `score`, and `probability_<class>` for each class. An output gains an underscore if a
        column that the rules know, or one of the table's other `columns`, has its name.
        """
        return query.select(self, table, dialect, scores, arguments.names("columns", columns) or ())

    def _repr_html_(self) -> str:
        from streamrules.rules.export import table

        frame = table.whole_frame(self, self.rules)
        return frame.to_html(index=False, border=0, max_rows=100, na_rep="", escape=True)
