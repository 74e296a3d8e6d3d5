"""A whole model as data: a rule set, which predicts by itself.

Each export is imported when it is called, so that a learner starts without any of them.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from streamrules import arguments
from streamrules.data.meaning import is_blank, is_gap, position_of
from streamrules.data.names import renamed
from streamrules.data.values import FeatureName, Label, Row, first_largest
from streamrules.data.vocabulary import Meanings
from streamrules.errors import InputError
from streamrules.files import write_text
from streamrules.logs.recipe import NO_RECIPE, Recipe
from streamrules.pickling import picklable
from streamrules.rules import combinations, decisions, spelling
from streamrules.rules.combinations import Costs, Explanation, Reason, Total, check_card
from streamrules.rules.design import NO_DESIGN, Design, PolicyRule
from streamrules.rules.population import Population, Spread
from streamrules.rules.rule import BOUNDS, Condition, Distribution, Gaussian, Operator, Points, Rule

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from streamrules.rules.card.lines import CardScorer, PrintedLine
    from streamrules.rules.scoring import HistoryOptions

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
    cutoffs: tuple[float, ...] = ()  # The score up to which each of a design's decisions holds.
    # These two are JSON, which a caller cannot change in place. Its file has them under these keys.
    design_text: str = field(default="", metadata={"key": "design"})
    record_text: str = field(default="", compare=False, metadata={"key": "record"})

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
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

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
        """The name of these very rules: the start of the SHA-256 of the file that `save` writes.

        That is without the file's line `record`, which has `candidates` and `validation`.
        """
        rules = replace(self, record_text="") if self.record_text else self
        return hashlib.sha256(f"{rules.to_json()}\n".encode()).hexdigest()[:16]

    @property
    def design(self) -> dict[str, Any]:
        """The choices that the card's fit had to follow, in a form that `fit_card` takes."""
        return json.loads(self.design_text or "{}")  # type: ignore[no-any-return]

    @functools.cached_property
    def blueprint(self) -> Design:
        """The `design`, as the package's own code reads it."""
        return Design.of(self.design) if self.design_text else NO_DESIGN

    @functools.cached_property
    def policy(self) -> dict[int, PolicyRule]:
        """The design's rules, in its order, by their places among the card's own."""
        places: dict[int, PolicyRule] = {}
        for stated in reversed(self.blueprint.rules):
            alike = (n for n, rule in enumerate(self) if rule.conditions == stated.conditions)
            places[max(set(alike) - places.keys(), default=-1)] = stated
        return dict(reversed(places.items()))

    def fitted_rules(self) -> list[Rule]:
        """Return the rules that are not of the design's policy."""
        return [rule for place, rule in enumerate(self) if place not in self.policy]

    @property
    def decides_by_costs(self) -> bool:
        """Whether its answer is the cheapest decision. With a design's, costs only price those."""
        return self.costs is not None and not self.cutoffs

    def with_costs(self, costs: Any) -> RuleSet:
        """Return it with `costs[truth][decision]` in the place of any that it has."""
        if not self.classes:
            raise InputError("costs choose among classes, but this card has none")
        table = Costs.checked(costs, self.classes)
        for name in self.blueprint.decision_names:
            if position_of(name, table.decisions) is None:
                raise InputError(f"the costs have no price for the card's decision {name!r}")
        return replace(self, costs=table)

    @property
    def candidates(self) -> pd.DataFrame:
        """Each `feature` of the fit, its `information_value`, if `used`, and else a `reason`."""
        import pandas as pd

        columns = ["feature", "information_value", "used", "reason"]
        table = pd.DataFrame(self._record.get("candidates", []), columns=columns)
        return table.set_axis(table["feature"].tolist())

    @property
    def validation(self) -> dict[str, float]:
        """The card's measures on the rows that its fit kept back, if it kept any."""
        return self._record.get("validation", {})  # type: ignore[no-any-return]

    @property
    def design_cost(self) -> dict[str, Any]:
        """The `card`'s AUC, or its R squared, beside that of a `free` one, and the `difference`."""
        return self._record.get("design_cost", {})  # type: ignore[no-any-return]

    @property
    def habits(self) -> dict[str, list[str]] | None:
        """Which features came `clumped` in the fitted rows, and which were `growing`, if known."""
        return self._record.get("habits")

    def with_record(self, **parts: object) -> RuleSet:
        """Return the same card, with these parts in the record that its fingerprint leaves out."""
        return replace(self, record_text=json.dumps(self._record | parts, ensure_ascii=False))

    @property
    def _record(self) -> dict[str, Any]:
        return json.loads(self.record_text or "{}")  # type: ignore[no-any-return]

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
        """Return a row's class or number, or the decision of its design or its costs."""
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
        if self.costs or self.design_text:
            totals = np.array([combinations.add_up(amounts)])
            verdicts = np.array([choice]), np.array([probabilities])
            (choice,) = decisions.decided(self, *verdicts, totals, selected.__contains__)
        return Explanation(decisions.answers_of(self)[choice], by_class, tuple(reasons))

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

        A history is counted in `X` and in `past`, a table of earlier rows. `events` is as for
        `read`. Too little of either is refused unless `short_history`, and so is an unknown
        outcome unless `new_classes`.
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
        best value. On a one-page card it is what the row has lost against the average row. A
        design gives the features' names, and its rules are reasons too.
        """
        from streamrules.rules.card import reasons

        return reasons.row_reasons(self, x, arguments.whole("n", n), positive)

    def reasons_many(
        self, X: Any, n: int = 4, positive: Label = None, **history: Unpack[HistoryOptions]
    ) -> pd.DataFrame:
        """Return `reasons` for a table, in the columns `reason_1`, `reason_1_points` and so on."""
        from streamrules.rules import scoring
        from streamrules.rules.card import reasons

        X = scoring.with_history(self, X, **history)
        return reasons.table_reasons(self, X, arguments.whole("n", n, 0, 1000), positive)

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
        """Return the rules that came, went or changed their verdict, widest first.

        Between two cards in whole points, or two pages, `before` and `after` are points.
        """
        from streamrules.rules import changes

        return changes.between(earlier, self)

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

    def to_design(self) -> str:
        """Return a one-page card as a design in TOML, with all its cuts and groups written out."""
        from streamrules.rules.export import design

        return design.to_toml(self)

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
        reasons: int = 0,
        events: Mapping[str, str] | None = None,
    ) -> str:
        """Return a SELECT of the table's columns and a column `prediction`.

        `dialect` is `"sqlite"`, `"postgresql"`, `"duckdb"` or `"spark"`. `scores` adds a card's
        `score`, and `probability_<class>` for each class. `reasons` adds so many reason codes. An
        output gains an underscore if a column that the rules know, or one of the table's other
        `columns`, has its name. `events` says where each table of events is, if not under its own
        name, as in `{"lines": "shop.lines"}`.
        """
        from streamrules.rules.export.sql.query import RulesQuery

        other_columns = arguments.names("columns", columns) or ()
        n_reasons = arguments.whole("reasons", reasons, 0, 30)
        if not isinstance(events, Mapping | None):
            raise InputError("events must say where each table is, as in {'lines': 'shop.lines'}")
        query = RulesQuery(self, dialect, scores, n_reasons)
        return query.select(table, other_columns, events or {})

    def _repr_html_(self) -> str:
        from streamrules.rules.export import page

        return page.for_notebook(self)
