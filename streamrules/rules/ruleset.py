"""A whole model as data: a rule set, which predicts by itself, or those of an ensemble.

Each export is imported when it is called, so that a learner starts without any of them.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from streamrules import arguments
from streamrules.data.meaning import is_blank, is_gap
from streamrules.data.names import renamed
from streamrules.data.values import FeatureName, Label, Row, first_largest
from streamrules.data.vocabulary import Meanings
from streamrules.files import write_text
from streamrules.logs.recipe import NO_RECIPE, Recipe
from streamrules.pickling import picklable
from streamrules.rules import combinations, spelling
from streamrules.rules.combinations import Costs, Explanation, Reason, Total, check_card
from streamrules.rules.population import Population, Spread
from streamrules.rules.rule import BOUNDS, Condition, Distribution, Gaussian, Operator, Points, Rule

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from streamrules.rules.card.lines import CardScorer, PrintedLine
    from streamrules.rules.scoring import HistoryOptions

CHANGE_COLUMNS = ["change", "rule", "before", "after", "support"]
_NO_ANSWER = Rule((), Distribution(()))


@picklable
@dataclass(frozen=True, repr=False)
class RuleSet:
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

    rules: tuple[Rule, ...] = ()
    fallback: Rule = _NO_ANSWER
    classes: tuple[Label, ...] = ()
    combination: combinations.Combination = field(default_factory=combinations.FirstHit)
    costs: Costs | None = None
    numeric: tuple[FeatureName, ...] = field(default=(), compare=False)  # Where `NA` means missing.
    population: Population | None = field(default=None, compare=False)
    recipe: Recipe = field(default=NO_RECIPE, compare=False)
    page: bool = field(default=False, compare=False)  # Its rules are its printed lines.
    fillers: tuple[Condition, ...] = ()  # Each says what a feature equals if it is missing.
    exact: tuple[Condition, ...] = ()  # A cell that passes one is a category just as written.

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self.rules)

    def __getitem__(self, position: int) -> Rule:
        return self.rules[position]

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<RuleSet of {len(self)} rules>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def has_learned(self) -> bool:
        return bool(self.classes) or isinstance(self.combination, Total)

    @property
    def score_names(self) -> tuple[Label, ...]:
        """What each of a rule's points counts towards; empty unless this is a card."""
        if isinstance(self.combination, combinations.SumOfPoints):
            return tuple(self.classes[position] for position in self.combination.scored)
        if isinstance(self.combination, combinations.ScaledPoints):
            return (self.classes[self.combination.favoured],)
        if isinstance(self.combination, Total):
            return (combinations.PREDICTION,)
        return ("score",) if isinstance(self.combination, combinations.OrderedPoints) else ()

    @property
    def score_columns(self) -> list[str]:
        """The names of a card's totals in a table."""
        names = self.score_names
        return ["score"] if len(names) == 1 else [f"score_{name}" for name in names]

    @property
    def fingerprint(self) -> str:
        """The name of these very rules: the start of the SHA-256 of the file that `save` writes."""
        return hashlib.sha256(f"{self.to_json()}\n".encode()).hexdigest()[:16]

    @property
    def n_lines(self) -> int:
        """The number of printed lines, without headings or the base.

        Lines with 0 points count, and a group of categories counts once for each 8 names.
        """
        return len(self._scorer.lines) if self.score_names else len(self.merged())

    def features(self) -> list[FeatureName]:
        """Return the features that the answers depend on."""
        names: list[FeatureName] = []
        for rule in (*self.rules, self.fallback):
            names += [*rule.features, *(model.feature for model in rule.evidence)]
        return list(dict.fromkeys(names))

    def numeric_features(self) -> set[FeatureName]:
        """Return the features that are known to be numbers, or are used as such."""
        names = set(self.numeric)
        for rule in (*self.rules, self.fallback):
            names.update(test.feature for test in rule.conditions if test.operator in BOUNDS)
            names.update(model.feature for model in rule.evidence if isinstance(model, Gaussian))
            if rule.slope:
                names.add(rule.slope.feature)
        return names

    def spread(self, feature: FeatureName) -> Spread | None:
        """Return a feature's values among the rows that were learned, if those are known."""
        return self.population.spread(feature) if self.population else None

    def categories(self, feature: FeatureName) -> Meanings | None:
        """Return the categories that are known of a feature, or None if the rules test none."""
        return self._categories.get(feature)

    def prepared(self, cells: Any) -> Any:
        """Return a row or a DataFrame under the rules' own names, with the recipe applied.

        A row's categories are spelled as the rules have them, too.
        """
        is_row, features = isinstance(cells, Mapping), self._features
        if not is_row or not (cells.keys() >= features or cells.keys() <= features):
            cells = renamed(cells, [*features, *self.recipe.set_aside, *self.recipe.history])
        if self.recipe.set_aside or self.recipe.changes_features:
            cells = self.recipe.apply(cells, features)
        return spelling.respelled_row(cells, self._categories) if is_row else cells

    def without_recipe(self) -> RuleSet:
        """Return the rules for rows to which the recipe has been applied already."""
        codes = [name for name, known in self._categories.items() if known.exact]
        exact = (*self.exact, *(Condition(name, Operator.PRESENT) for name in codes))
        return replace(self, recipe=NO_RECIPE, exact=exact)

    @functools.cached_property
    def _features(self) -> set[FeatureName]:
        return set(self.features())

    @functools.cached_property
    def _categories(self) -> dict[FeatureName, Meanings]:
        return spelling.known_categories(self)

    def predict_one(self, x: Row) -> Label:
        """Return a row's class or number, or with costs the decision."""
        return self.explain_one(x).prediction

    def predict_proba_one(self, x: Row) -> dict[Label, float]:
        """Return each class's probability for a row."""
        return self.explain_one(x).probabilities

    def explain_one(self, x: Row) -> Explanation:
        """Return a row's prediction and probabilities, with the rules behind them."""
        if not self.has_learned:
            return Explanation(None, {}, ())
        x = self.prepared(x)
        if gaps := [name for name in self.numeric if name in x and is_gap(x[name])]:
            x = {name: cell for name, cell in x.items() if name not in gaps}
        if self.fillers:
            x = {**x, **{c.feature: c.value for c in self.fillers if is_blank(x.get(c.feature))}}
        selected = self.combination.select(self.rules, self.fallback, x)
        is_card = isinstance(self.combination, combinations.PointsCombination)
        names = self.score_names if is_card else self.classes
        amounts, reasons = [rule.outcome.given(x) for rule in selected], []
        for rule, figures in zip(selected, amounts, strict=True):
            by_name = dict(zip(names, figures, strict=True))
            reasons.append(Reason(rule, points=by_name) if is_card else Reason(rule, by_name))
        if isinstance(self.combination, Total):
            (total,) = combinations.add_up(amounts)
            floor = self.combination.floor
            return Explanation(total if floor is None else max(total, floor), {}, tuple(reasons))
        choice, probabilities = self.combination.merge(selected, x, len(self.classes))
        by_class = dict(zip(self.classes, probabilities, strict=True))
        decision = self.costs.decide(by_class) if self.costs else self.classes[choice]
        return Explanation(decision, by_class, tuple(reasons))

    def verdict(self, rule: Rule) -> Label:
        """Return what a rule says by itself: its decision, or on a card, the class it favours."""
        if not isinstance(rule.outcome, Points):
            shares = rule.outcome.probabilities
            if self.costs:
                return self.costs.decide(dict(zip(self.classes, shares, strict=True)))
            return self.classes[first_largest(shares)]
        if isinstance(self.combination, combinations.OrderedPoints | Total):
            return "lower" if rule.points[0] < 0 else "higher"
        points = dict(zip(self.score_names, rule.points, strict=True))
        return max(self.classes, key=lambda label: points.get(label, 0.0))

    def lines_for(self, x: Row) -> list[PrintedLine]:
        """Return the printed lines of a card that apply to a row. They add up to its score.

        The base comes first. Each has a `feature`, its `text` and its `points`.
        """
        from streamrules.rules.card.lines import PrintedLine

        return [PrintedLine(**item) for item in self._scorer.score_row(self.prepared(x)).items]

    @functools.cached_property
    def _scorer(self) -> CardScorer:
        from streamrules.rules.card.lines import CardScorer

        check_card(self, "lines_for")
        return CardScorer(self)

    def predict_many(self, X: Any, **history: Unpack[HistoryOptions]) -> pd.Series:
        """Return the prediction for each row of a table: pandas, polars, Arrow or NumPy."""
        from streamrules.rules import scoring

        return scoring.predictions(self, scoring.with_history(self, X, **history))

    def predict_proba_many(self, X: Any, **history: Unpack[HistoryOptions]) -> pd.DataFrame:
        """Return a column of probabilities for each class."""
        from streamrules.rules import scoring

        return scoring.probabilities(self, scoring.with_history(self, X, **history))

    def score_many(self, X: Any, **history: Unpack[HistoryOptions]) -> pd.Series | pd.DataFrame:
        """Return a card's total for each row. With a score per class, that is a table.

        A history is counted in `X` and in `past`, a table of earlier rows. Too little of it is
        refused unless `short_history`, and so is an unknown outcome unless `new_classes`.
        """
        from streamrules.rules import scoring

        return scoring.scores(self, scoring.with_history(self, X, **history))

    def scaled(
        self, score: float = 600, odds: float = 50, double: float = 20, positive: Label = None
    ) -> RuleSet:
        """Return a card of two classes in whole points, with steps in place of its slopes.

        A total of `score` means `odds` to 1 against `positive`, which is by default the rarer
        class. `double` more points mean twice those odds.
        """
        from streamrules.rules.card import layout

        return layout.scaled(self, score, odds, double, positive)

    def reasons(
        self, x: Row, n: int = 4, positive: Label = None
    ) -> list[tuple[FeatureName, float]]:
        """Return up to `n` features, each with the points that it cost this row, largest first.

        The cost is what the row would gain, against `positive`, if that feature alone had its
        best value. On a one-page card it is what the row has lost against the average row.
        """
        from streamrules.rules import scoring

        return scoring.row_reasons(self, x, arguments.whole("n", n), positive)

    def reasons_many(
        self, X: Any, n: int = 4, positive: Label = None, **history: Unpack[HistoryOptions]
    ) -> pd.DataFrame:
        """Return `reasons` for a table, in the columns `reason_1`, `reason_1_points` and so on."""
        from streamrules.rules import scoring

        X = scoring.with_history(self, X, **history)
        return scoring.table_reasons(self, X, arguments.whole("n", n, 0, 1000), positive)

    def by_feature(self) -> pd.DataFrame:
        """Return a card's ranges, with `feature`, `range` and `points`, most important first.

        Within a range of numbers the points change by `slope` for each 1 above `low`. The base is
        in `attrs["base"]`. Lines on several features are in `to_frame`.
        """
        from streamrules.rules.export import plain

        check_card(self, "by_feature")
        return plain.by_feature(self)

    def plot(
        self,
        x: FeatureName = None,
        y: FeatureName = None,
        *,
        at: Row | None = None,
        limits: Mapping[FeatureName, Sequence[Any]] | None = None,
        ax: Axes | None = None,
        width: float | None = None,
    ) -> Axes | Figure:
        """Draw a map of the answers over two features, by default those tested most.

        `at` holds other features at given values. `limits` has an axis's two ends, or its
        categories, by feature. `width` is that of a new figure in inches. The result is the axes.
        A card without arguments returns a figure with each feature's points against its values.
        """
        from streamrules.rules import maps
        from streamrules.rules.card import plots

        if self.score_names and all(given is None for given in (x, y, at, limits, ax, width)):
            return plots.figure_of(self)
        return maps.draw(self, x, y, at or {}, limits or {}, ax, width)

    def merged(self) -> RuleSet:
        """Return IDRA's or CREA's rules with neighbours that agree joined, as they are printed.

        Every prediction stays the same. The probabilities of joined rules are averaged.
        """
        from streamrules.rules import merging

        return merging.merged(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the JSON to a file, which `streamrules.load_rules` opens."""
        write_text(Path(path), self.to_json() + "\n")

    def changes_since(self, earlier: RuleSet) -> pd.DataFrame:
        """Return the rules that came, went or changed their verdict, widest first."""
        import pandas as pd

        old, new = by_identity(earlier), by_identity(self)
        records = []
        for key, rule in (old | new).items():
            before = earlier.verdict(old[key]) if key in old else None
            after = self.verdict(rule) if key in new else None
            if before != after:
                change = "came" if key not in old else "went" if key not in new else "changed"
                records.append([change, str(rule), before, after, rule.support])
        changes = pd.DataFrame(records, columns=CHANGE_COLUMNS, dtype=object)
        changes = changes.astype({"support": float})
        return changes.sort_values("support", ascending=False, kind="stable", ignore_index=True)

    def to_text(self, limit: int | None = None) -> str:
        """Write the rules for a reader, or only the `limit` that matter most."""
        from streamrules.rules.export import plain

        return plain.render(self, limit)

    def to_frame(self) -> pd.DataFrame:
        """Return a table with a row per rule. The fallback is not among them."""
        from streamrules.rules.export import plain

        return plain.frame(self, self.rules)

    def to_csv(self) -> str:
        """Return the table with the fallback, safe to open in a spreadsheet."""
        from streamrules.data import tables
        from streamrules.rules.export import plain

        return tables.to_csv(plain.whole_frame(self, self.rules))

    def to_json(self) -> str:
        """Return every field of the rule set, with no number rounded."""
        from streamrules.rules.export import plain

        return plain.to_json(self)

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
        columns: Iterable[FeatureName] = (),
    ) -> str:
        """Return a SELECT of the table's columns and a column `prediction`.

        `dialect` is `"sqlite"`, `"postgresql"`, `"duckdb"` or `"spark"`. `scores` adds a card's
        `score`, and `probability_<class>` for each class. An output gains an underscore if a
        column that the rules know, or one of the table's other `columns`, has its name.
        """
        from streamrules.rules.export.sql.query import RulesQuery

        other_columns = arguments.names("columns", columns) or ()
        return RulesQuery(self, dialect, scores).select(table, other_columns)

    def _repr_html_(self) -> str:
        from streamrules.rules.export import page

        return page.for_notebook(self)


def by_identity(rules: RuleSet) -> dict[Hashable, Rule]:
    """Key each rule by its conditions, in any order, and each slope by its feature.

    A slope may move and stay the same line. Further slopes of one feature are known by their ends.
    """
    keyed: dict[Hashable, Rule] = {}
    for rule in rules:
        key: Hashable = (rule.slope and rule.slope.feature, frozenset(rule.conditions))
        if rule.slope and key in keyed:
            key = (key, rule.slope.low, rule.slope.high)
        keyed[key] = rule
    return keyed


@picklable
@dataclass(frozen=True)
class EnsembleRules:
    """The rules of each member of an ensemble, with None for a member that has none.

    It does not predict, since each kind of ensemble weighs its members in its own way.

    >>> print(EnsembleRules((RuleSet(), None)))
    Member 1
    No rules: nothing has been learned yet.
    """

    members: tuple[Rules | None, ...]
    costs: Costs | None = None
    classes: tuple[str, ...] = ()  # What each member means by True, if each is for a class.

    def by_member(self) -> dict[str, RuleSet]:
        """Return each rule set under its member's class or number: "2", or when nested, "2.1"."""
        rule_sets: dict[str, RuleSet] = {}
        names = self.classes or range(1, len(self.members) + 1)
        for name, member in zip(names, self.members, strict=True):
            if isinstance(member, EnsembleRules):
                nested = member.by_member().items()
                rule_sets |= {f"{name}.{inner}": rules for inner, rules in nested}
            elif member is not None:
                rule_sets[str(name)] = member
        return rule_sets

    def by_title(self) -> dict[str, RuleSet]:
        """Return each rule set under the words that follow "Member" in its heading."""
        prefix = "for class " if self.classes else ""
        return {prefix + name: rules for name, rules in self.by_member().items()}

    def __len__(self) -> int:
        return sum(map(len, self.by_member().values()))

    def __iter__(self) -> Iterator[Rule]:
        return itertools.chain.from_iterable(self.by_member().values())

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        from streamrules.rules.export import page

        members = self.by_title().items()
        return "".join(page.for_notebook(rules, f"Member {name}", 5) for name, rules in members)

    def to_text(self, limit: int | None = None) -> str:
        """Write each member's rules, or only the leading `limit` of them."""
        members = self.by_title().items()
        return "\n\n".join(f"Member {title}\n{rules.to_text(limit)}" for title, rules in members)

    def changes_since(self, earlier: Rules) -> pd.DataFrame:
        """Return each member's changes, with its class or number in a column `member`."""
        import pandas as pd

        old = earlier.by_member() if isinstance(earlier, EnsembleRules) else {}
        frames = [
            rules.changes_since(old.get(name, RuleSet())).assign(member=name)
            for name, rules in self.by_member().items()
        ]
        return pd.concat(frames, ignore_index=True)


Rules = RuleSet | EnsembleRules
