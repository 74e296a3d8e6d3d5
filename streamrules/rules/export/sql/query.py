"""A rule set as one SELECT: from its conditions to its scores, probabilities and prediction."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from streamrules.data.float32 import reach
from streamrules.data.meaning import meaning
from streamrules.data.values import FeatureName, Label, display_order
from streamrules.errors import InputError, unknown
from streamrules.rules import (
    Condition,
    Distribution,
    Frequencies,
    Gaussian,
    Rule,
    combinations,
    decisions,
)
from streamrules.rules.card import phrases, reasons
from streamrules.rules.combinations import FirstHit, OrderedPoints, SumOfPoints, Total, Vote
from streamrules.rules.export.sql import events, history
from streamrules.rules.export.sql.dialects import DIALECTS, Dialect, SQLite, usual_forms
from streamrules.rules.export.sql.inputs import MOST_COLUMNS, FeatureSql, Steps
from streamrules.rules.rule import BOUNDS, FARTHEST, PRESENCE, Operator, Points

if TYPE_CHECKING:
    from streamrules.rules.ruleset import RuleSet

_IMPOSSIBLE, _FIRST = -1e300, 1e300
_TERMS_PER_GROUP, _LONGEST_NAME = 30, 63
_Value = TypeVar("_Value")
_Answer = tuple[str, list[str]]
"""The prediction, and each class's probability if that is needed."""
_Ballot = list[str]
"""How much some rules have to say, which is 0 if none applies, and then a share for each class."""


def batches(values: Sequence[_Value], size: int) -> list[Sequence[_Value]]:
    """Cut a sequence into parts of this size. The last may be shorter."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    """Write a CASE from pairs of a test and a value."""
    whens = [f"WHEN {test} THEN {value}" for test, value in branches]
    gap = " " if len(whens) == 1 else "\n    "
    return gap.join(["CASE", *whens, f"ELSE {otherwise} END"]) if whens else otherwise


def total(terms: Sequence[str]) -> str:
    """Add up, in groups: SQLite limits the depth of an expression."""
    while len(terms) > _TERMS_PER_GROUP:
        terms = [f"({total(group)})" for group in batches(terms, _TERMS_PER_GROUP)]
    return "\n    + ".join(terms)


def _is_blank(text: str) -> str:
    return f"coalesce(trim({text}), '') IN ('', 'NaN', 'nan')"


class Expressions:
    """Writes the parts of some rules, and notes which features they use."""

    def __init__(self, rules: RuleSet, dialect: Dialect, inputs: Steps) -> None:
        self.dialect, self._numeric = dialect, rules.numeric_features()
        self._categories = rules.categories
        self.inputs = FeatureSql(rules.recipe, dialect, inputs)
        self._fillers = {filler.feature: filler.value for filler in rules.fillers}
        self._tested: dict[FeatureName, set[Any]] = {}  # The categories of each feature in use.

    def features(self) -> dict[str, str]:
        """Return how to read each feature that has been used, by its name in SQL."""
        features = {}
        for name, categories in self._tested.items():
            is_numeric = name in self._numeric
            cell = self.inputs.feature(name, is_numeric, categories)
            if name in self._fillers:
                cell = self._filled(cell, self._fillers[name], is_numeric)
            exact = cell if is_numeric else self.dialect.by_code_point(cell)
            if self._is_lowered(name):
                exact = f"lower(trim({exact}))"
            features[self._name(name)] = exact
        return features

    def covers(self, rule: Rule) -> str:
        """Write whether all a rule's conditions hold."""
        return " AND ".join(map(self._test, rule.conditions)) or "1 = 1"

    def points(self, rule: Rule, score: int) -> str:
        """Write the points that a row earns from a rule, for one score."""
        number = self.dialect.number
        amount = number(rule.points[score])
        if slope := rule.slope:
            column = self._column(slope.feature)
            low, high, centre = map(number, (slope.low, slope.high, slope.centre))
            ends = f"WHEN {column} < {low} THEN {low} WHEN {column} > {high} THEN {high}"
            held = f"CASE WHEN {column} IS NULL THEN {centre} {ends} ELSE {column} END"
            amount = f"({held} - {centre}) / {number(slope.unit)} * {amount}"
        return case([(self.covers(rule), amount)], "0") if rule.conditions else amount

    def log_share(self, rule: Rule, label: int) -> str:
        """Write the log of a rule's probability of a class, but for a term that all share."""
        assert not isinstance(rule.outcome, Points)
        prior = rule.outcome.probabilities[label]
        if prior == 0:
            return self.dialect.number(_IMPOSSIBLE)
        likelihoods = [self._log_likelihood(model, label) for model in rule.evidence]
        return total([self.dialect.number(math.log(prior)), *likelihoods])

    def _filled(self, cell: str, filler: Any, is_numeric: bool) -> str:
        if is_numeric:
            return f"coalesce({cell}, {self.dialect.cut(filler)})"
        return case([(_is_blank(cell), self.dialect.text(str(filler)))], cell)

    def _column(self, feature: FeatureName) -> str:
        self._tested.setdefault(feature, set())
        return f"x.{self._name(feature)}"

    def _name(self, feature: FeatureName) -> str:
        """Name a feature. PostgreSQL would cut a long name short, and so confuse two of them."""
        if len(str(feature).encode()) > _LONGEST_NAME:
            feature = f"{str(feature)[:12]} {list(self._tested).index(feature)}"
        return self.dialect.name(feature)

    def _test(self, condition: Condition) -> str:
        column, operator = self._column(condition.feature), condition.operator
        if operator in BOUNDS:
            cut = condition.value if operator is Operator.AT_LEAST else reach(condition.value)
            return f"{column} {operator} {self.dialect.cut(cut)}"
        missing = f"{column} IS NULL" if condition.feature in self._numeric else _is_blank(column)
        if operator not in PRESENCE:
            listed = self._among(condition.feature, condition.categories)
            return f"NOT ({missing} OR {listed})" if operator is Operator.NONE_OF else listed
        return missing if operator is Operator.MISSING else f"NOT ({missing})"

    def _among(self, feature: FeatureName, categories: Sequence[Any]) -> str:
        values = [meaning(value) for value in categories]
        if feature in self._numeric:
            written = [self.dialect.cut(float(value)) for value in values]
        else:
            forms = (form for value in values for form in self._forms(feature, value))
            written = list(dict.fromkeys(forms))
        test = f"= {written[0]}" if len(written) == 1 else f"IN ({', '.join(written)})"
        column = self._column(feature)
        self._tested[feature].update(categories)
        return f"{column} {test}"

    def _is_lowered(self, feature: FeatureName) -> bool:
        """Tell whether a feature is read trimmed and in lower case, which blurs no two values."""
        if not (known := self._categories(feature)) or known.exact or known.twins:
            return False
        return any(isinstance(meaning(category), str) for category in known)

    def _forms(self, feature: FeatureName, category: Any) -> list[str]:
        """Write the texts that stand for a category, as its feature is read."""
        known, text = self._categories(feature), self.dialect.text
        if not isinstance(category, str):
            return list(map(text, self.dialect.spellings(category)))
        assert known is not None
        forms = [form for form in usual_forms(category) if known.get(form) == known[category]]
        if not self._is_lowered(feature):
            return list(map(text, forms))
        # Some engines lower every letter, and others only those of ASCII.
        lowered = [text(form.strip(" ").encode().lower().decode()) for form in forms]
        return lowered if category.isascii() else [*lowered, *(f"lower({f})" for f in lowered)]

    def _log_likelihood(self, model: Gaussian | Frequencies, label: int) -> str:
        number = self.dialect.number
        if isinstance(model, Frequencies):
            tests = [self._among(model.feature, [value]) for value in model.categories]
            logs = [number(math.log(line[label])) for line in model.likelihoods]
            return case(zip(tests, logs, strict=True), "0")
        mean, deviation = self.dialect.cut(model.means[label]), model.deviations[label]
        gap = f"abs({self._column(model.feature)} - {mean})"
        far = f"{gap} > {number(FARTHEST * deviation)}"
        distance = case([(far, number(FARTHEST))], f"{gap} / {number(deviation)}")
        return f"coalesce(-power({distance}, 2) / 2 - {number(math.log(deviation))}, 0)"


class RulesQuery:
    """Writes one query for a rule set. With `scores`, it has the totals and probabilities too."""

    def __init__(self, rules: RuleSet, dialect: str, scores: bool, n_reasons: int) -> None:
        if dialect not in DIALECTS:
            raise unknown("dialect", dialect, DIALECTS)
        self._n_reasons = n_reasons
        self._rules, self._dialect, self._with_scores = rules, DIALECTS[dialect], scores
        self._steps = Steps(self._dialect)
        self._expressions = Expressions(rules, self._dialect, self._steps.part())
        self._is_vote = isinstance(rules.combination, Vote)
        self._totals: list[str] = []

    def select(
        self, table: str, other_columns: Iterable[FeatureName], places: Mapping[str, str]
    ) -> str:
        """Return the SELECT of a table's columns and the outputs, whose names avoid theirs.

        `places` says where any table of events is.
        """
        rules, dialect, inputs = self._rules, self._dialect, self._expressions.inputs
        prediction, shares = self._answer() if rules.has_learned else ("NULL", [])
        outputs = {"prediction": self._by_design(prediction)}
        if self._with_scores:
            outputs |= dict(zip(rules.score_columns, self._totals, strict=True))
            order = display_order(rules.classes)
            outputs |= {f"probability_{rules.classes[i]}": shares[i] for i in order}
        if self._n_reasons:
            outputs |= self._reasons()
        known = [*other_columns, *rules.features(), *rules.recipe.set_aside, *rules.recipe.nominal]
        taken = {str(name).lower() for name in known}  # Most engines ignore the case of names.
        added = {}
        for name, expression in outputs.items():
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            added[name if name == "prediction" else dialect.name(name)] = expression
        features, table = self._expressions.features(), dialect.table(table)
        tables, joins = history.clauses(rules.recipe, dialect, table, inputs.counted)
        more, more_joins = events.clauses(rules.recipe, dialect, table, inputs.of_events, places)
        defined = [f"{name} AS (\n{query}\n)" for name, query in (tables | more).items()]
        start = "WITH " + ",\n".join(defined) + "\n" if defined else ""
        joins += more_joins
        return start + self._steps.query(table, inputs.steps, features, added, joins=joins)

    def _answer(self) -> _Answer:
        rules, number = self._rules, self._dialect.number
        every, classes = (*rules, rules.fallback), range(len(rules.classes))
        match rules.combination:
            case FirstHit() if all(isinstance(rule.outcome, Distribution) for rule in every):
                by_rule = [map(number, rule.outcome.given({})) for rule in every]
                verdict = self._first_hit(self._labels([rules.verdict(rule) for rule in every]))
                return verdict, [self._first_hit(shares) for shares in zip(*by_rule, strict=True)]
            case FirstHit():
                log_share = self._expressions.log_share
                logits = [self._first_hit([log_share(rule, i) for rule in every]) for i in classes]
                return self._from_logits(self._steps.name(logits))
            case SumOfPoints(scored, noise):
                by_class = dict(zip(scored, self._add_up(), strict=True))
                return self._from_logits([by_class.get(i, number(0)) for i in classes], noise)
            case combinations.ScaledPoints(favoured, noise=noise) as scale:
                (score,) = self._add_up()
                logits = ["0", f"({score} - {number(scale.even)}) / {number(scale.per_logit)}"]
                return self._from_logits(logits if favoured else logits[::-1], noise)
            case Total(floor=floor):
                floors = [] if floor is None else [number(floor)]
                return self._dialect.largest([*self._add_up(), *floors]), []
            case OrderedPoints() as grading:
                return self._graded(grading)
            case Vote() | combinations.MostConfident():
                shares = self._voted_shares()
                return self._decision(shares), shares
        raise InputError(f"{type(rules.combination).__name__} rules cannot be written as SQL")

    def _by_design(self, otherwise: str) -> str:
        """Put the decisions of a card's design before what it would answer without them."""
        card, text = self._rules, self._dialect.text
        covers = self._expressions.covers
        branches = [(covers(rule), text(name)) for rule, name in decisions.overruling(card)]
        if bands := [text(band.name) for band in card.blueprint.decisions]:
            tests = [f"{self._totals[0]} <= {self._dialect.cut(cut)}" for cut in card.cutoffs]
            branches, otherwise = [*branches, *zip(tests, bands, strict=False)], bands[-1]
        return case(branches, otherwise)

    def _reasons(self) -> dict[str, str]:
        """Rank what each factor costs a row, as `reasons_many` does."""
        card, dialect, steps = self._rules, self._dialect, self._steps
        factors = reasons.factors_of(card)
        if len(card.score_names) > 1:
            raise InputError("SQL gives reasons only for a card with one score")
        costs, ruled = [], list[tuple[str, str]]()
        for factor in factors:
            if factor.overrules:
                covers = self._expressions.covers(factor.rules[0])
                costs.append(case([*ruled, (covers, dialect.number(_FIRST))], "0"))
                ruled.append((covers, "0"))
            else:
                costs.append(self._cost(factor))
        costs = steps.name(costs) if costs else []
        beats = [
            [f"{other} {'>=' if j < i else '>'} {cost}" for j, other in enumerate(costs)]
            for i, cost in enumerate(costs)
        ]
        counts = [total([case([(test, "1")], "0") for test in tests]) for tests in beats]
        least = dialect.number(reasons.negligible(card))
        ranked = [case([(f"{c} > {least}", n)], "-1") for c, n in zip(costs, counts, strict=True)]
        ranks, titles = steps.name(ranked) if costs else [], phrases.derived_titles(card)
        labels = [dialect.text(str(titles.get(each.label, each.label))) for each in factors]
        points = ["0" if each.overrules else c for each, c in zip(factors, costs, strict=True)]
        outputs = [
            case(zip([f"{name} = {rank}" for name in ranks], values, strict=True), "NULL")
            for rank in range(self._n_reasons)
            for values in (labels, points)
        ]
        return dict(zip(reasons.column_names(self._n_reasons), outputs, strict=True))

    def _cost(self, factor: reasons.Factor) -> str:
        """Write the points that a factor costs a row."""
        card, number, points = self._rules, self._dialect.number, self._expressions.points
        (sign,) = reasons.favourable_sign(card, None).tolist()
        if factor.par is not None:  # In whole units of the last decimal, so that ties are exact.
            unit = 10.0 ** reasons.decimals_of(card)
            terms = [number(round(sign * factor.par * unit))]
            for rule in factor.rules:
                whole = Points((round(-sign * rule.points[0] * unit),))
                terms.append(points(replace(rule, outcome=whole), 0))
            return f"({total(terms)}) / {number(unit)}"
        within_reach = []
        for rule in factor.rules:
            tests = tuple(test for test in rule.conditions if test.feature != factor.feature)
            slope = rule.slope if rule.slope and rule.slope.feature != factor.feature else None
            within_reach.append(points(Rule(tests, Points(rule.points, slope)), 0))
        options = []
        for multiples in dict.fromkeys(map(tuple, reasons.multiples(card, factor).T.tolist())):
            pairs = zip(multiples, within_reach, strict=True)
            options.append(total([f"{number(sign * m)} * ({t})" for m, t in pairs if m] or ["0"]))
        earned = total([points(rule, 0) for rule in factor.rules])
        return f"{self._dialect.largest(options)} - {number(sign)} * ({earned})"

    def _first_hit(self, values: Sequence[str]) -> str:
        """Choose the value of the first covering rule, or else the last, the fallback's."""
        tests = map(self._expressions.covers, self._rules)
        return case(zip(tests, values, strict=False), values[-1])

    def _add_up(self) -> list[str]:
        """Add up each of a card's scores, and return their names."""
        every, scores = (self._rules.fallback, *self._rules), range(len(self._rules.score_names))
        sums = [total([self._expressions.points(rule, i) for rule in every]) for i in scores]
        self._totals = self._steps.name(sums)
        return self._totals

    def _from_logits(self, logits: list[str], noise: float = 0.0) -> _Answer:
        shares = []
        if self._with_scores or self._rules.decides_by_costs:
            (shares,) = self._softmax([logits], self._steps)
        if noise:
            kept, even = map(self._dialect.number, (1 - noise, noise / len(logits)))
            shares = [f"({kept} * ({share}) + {even})" for share in shares]
        return self._decision(shares if self._rules.decides_by_costs else logits), shares

    def _softmax(self, lines: Sequence[Sequence[str]], steps: Steps) -> list[list[str]]:
        """Return the probabilities for each line of named logits."""
        tops = steps.name([self._dialect.largest(line) for line in lines])
        gaps = [f"{logit} - {top}" for line, top in zip(lines, tops, strict=True) for logit in line]
        powers = batches(steps.name(list(map(self._dialect.exp, gaps))), len(lines[0]))
        pairs = zip(powers, steps.name(list(map(total, powers))), strict=True)
        return [[f"{power} / {divisor}" for power in line] for line, divisor in pairs]

    def _graded(self, grading: OrderedPoints) -> _Answer:
        (score,) = self._add_up()
        cutoffs, shares = list(map(self._dialect.number, grading.cutoffs)), []
        if self._with_scores or self._rules.decides_by_costs:
            at_most = []  # The chance of each grade or a lower one.
            for cutoff in cutoffs:
                tail = self._dialect.exp(f"-abs({score} - {cutoff})")
                at_most.append(f"{case([(f'{score} > {cutoff}', tail)], '1')} / (1 + {tail})")
            ends = itertools.pairwise(["0", *at_most, "1"])
            by_grade = self._steps.name([f"{high} - {low}" for low, high in ends])
            shares = [by_grade[grading.order.index(i)] for i in range(len(by_grade))]
        if self._rules.costs:
            return self._decision(shares), shares
        *lower, top = self._labels([self._rules.classes[position] for position in grading.order])
        tests = [f"{score} <= {cutoff}" for cutoff in cutoffs]
        return case(zip(tests, lower, strict=True), top), shares

    def _voted_shares(self) -> list[str]:
        """Work out the probabilities of `Vote` or `MostConfident`, for a few rules at a time."""
        rules, steps = self._rules, self._steps
        group_size = max(MOST_COLUMNS // (2 * len(rules.classes) + 4), 1)
        ballots = []
        for group in [*batches(rules.rules, group_size), [rules.fallback]]:
            part = steps.part()
            ballots.append(self._merged(self._ballots(group, part), part))
            steps.take(part, ballots[-1])
        *covering, (_, *fallback) = ballots
        if not covering:
            return fallback
        weight, *shares = self._merged(covering, steps) if len(covering) > 1 else covering[0]
        if self._is_vote:
            shares = [f"{share} / {weight}" for share in shares]
        pairs = zip(fallback, shares, strict=True)
        return steps.name([case([(f"{weight} = 0", default)], share) for default, share in pairs])

    def _ballots(self, rules: Sequence[Rule], steps: Steps) -> list[_Ballot]:
        expressions, n_classes = self._expressions, len(self._rules.classes)
        if all(isinstance(rule.outcome, Distribution) for rule in rules):
            lines = [list(map(self._dialect.number, rule.outcome.given({}))) for rule in rules]
        else:
            logits = [expressions.log_share(rule, i) for rule in rules for i in range(n_classes)]
            lines = self._softmax(batches(steps.name(logits), n_classes), steps)
        weights = []
        for rule, line in zip(rules, lines, strict=True):
            weight = "1" if self._is_vote else self._dialect.largest(line)
            weights.append(case([(expressions.covers(rule), weight)], "0"))
        return [[name, *line] for name, line in zip(steps.name(weights), lines, strict=True)]

    def _merged(self, ballots: list[_Ballot], steps: Steps) -> _Ballot:
        """Add up a vote's ballots. Otherwise take the most confident, and the last in a tie."""
        columns = list(zip(*ballots, strict=True))
        if self._is_vote:
            counts = [f"{weight} > 0" for weight in columns[0]]
            cast = [zip(counts, column, strict=True) for column in columns]
            return steps.name([total([case([vote], "0") for vote in votes]) for votes in cast])
        (top,) = steps.name([self._dialect.largest(columns[0])])
        wins = [f"{weight} = {top}" for weight in reversed(columns[0])]
        return steps.name([case(zip(wins, column[::-1], strict=True), "0") for column in columns])

    def _decision(self, shares: list[str]) -> str:
        """Pick the largest share, or with costs the cheapest decision. The first wins a tie."""
        choices, number = self._rules.classes, self._dialect.number
        if self._rules.decides_by_costs and (costs := self._rules.costs):
            gains = [
                [f"{share} * {number(-cost)}" for cost in costs.line(label)]
                for share, label in zip(shares, choices, strict=True)
            ]
            choices = costs.decisions
            shares = self._steps.name(list(map(total, zip(*gains, strict=True))))
        largest = self._dialect.largest
        wins = [f"{share} >= {largest(shares[i + 1 :])}" for i, share in enumerate(shares[:-1])]
        *earlier, last = self._labels(choices)
        return case(zip(wins, earlier, strict=True), last)

    def _labels(self, labels: Sequence[Label]) -> list[str]:
        """Write labels. Outside SQLite a column has one type, so mixed ones become text."""
        kinds = {float if type(label) is int else type(label) for label in labels}
        kinds |= {str} if self._rules.blueprint.decision_names else set()
        as_text = len(kinds) > 1 and not isinstance(self._dialect, SQLite)
        return [self._dialect.label(str(label) if as_text else label) for label in labels]
