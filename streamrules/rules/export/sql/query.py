"""From a rule set's scores to its probabilities and its prediction, in SQL."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from streamrules.data.values import Label, display_order
from streamrules.errors import InputError
from streamrules.rules.combinations import (
    FirstHit,
    MostConfident,
    OrderedPoints,
    ScaledPoints,
    SumOfPoints,
    Total,
    Vote,
)
from streamrules.rules.export.sql import dialects, history
from streamrules.rules.export.sql.expressions import Expressions, case, total
from streamrules.rules.export.sql.steps import MOST_COLUMNS, Steps
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Distribution, Rule


def select(rules: Predictor, table: str, dialect: str, scores: bool, columns: Iterable[Any]) -> str:
    return _Query(rules, dialects.named(dialect), scores).over(table, columns)


class _Query:
    def __init__(self, rules: Predictor, dialect: dialects.Dialect, scores: bool) -> None:
        self._rules, self._dialect, self._scores = rules, dialect, scores
        self._steps = Steps(dialect)
        self._terms = Expressions(rules, dialect, self._steps.part())
        self._totals: list[str] = []

    def over(self, table: str, columns: Iterable[Any]) -> str:
        rules, terms, dialect = self._rules, self._terms, self._dialect
        prediction, shares = self._answer() if rules.has_learned else ("NULL", [])
        outputs = {"prediction": prediction}
        if self._scores:
            outputs |= dict(zip(rules.score_columns, self._totals, strict=True))
            order = display_order(rules.classes)
            outputs |= {f"probability_{rules.classes[i]}": shares[i] for i in order}
        features, table = terms.features(), dialect.table(table)
        # Most engines ignore the case of names.
        own = [*columns, *rules.features(), *rules.recipe.set_aside, *rules.recipe.nominal]
        added, taken = {}, {str(name).lower() for name in own}
        for name, value in outputs.items():
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            added[name if name == "prediction" else dialect.name(name)] = value
        start, joins = history.clauses(rules.recipe, dialect, table, terms.inputs.counted)
        return start + self._steps.query(table, terms.inputs.steps, features, added, joins=joins)

    def _answer(self) -> tuple[str, list[str]]:
        """Return the prediction, and each class's probability if that is needed."""
        rules, terms, classes = self._rules, self._terms, range(len(self._rules.classes))
        every = (*rules, rules.fallback)
        match rules.combination:
            case FirstHit() if all(isinstance(rule.outcome, Distribution) for rule in every):
                lines = [map(self._dialect.number, rule.outcome.given({})) for rule in every]
                verdicts = self._first_hit(self._labels([rules.verdict(rule) for rule in every]))
                return verdicts, [self._first_hit(column) for column in zip(*lines, strict=True)]
            case FirstHit():
                logs = [self._first_hit([terms.log_share(r, i) for r in every]) for i in classes]
                return self._from_logits(self._steps.name(logs))
            case SumOfPoints() as card:
                return self._from_logits(self._logits(card), card.noise)
            case ScaledPoints() as card:
                even, per_logit = map(self._dialect.number, (card.even, card.per_logit))
                logits = ["0", f"({self._add_up()[0]} - {even}) / {per_logit}"]
                return self._from_logits(logits if card.favoured else logits[::-1], card.noise)
            case Total(floor=floor):
                ends = [] if floor is None else [self._dialect.number(floor)]
                return self._dialect.largest([*self._add_up(), *ends]), []
            case OrderedPoints() as card:
                return self._graded(card)
            case Vote() | MostConfident():
                shares = voted_shares(rules, terms, self._steps)
                return self._decision(shares), shares
        raise InputError(f"{type(rules.combination).__name__} rules cannot be written as SQL")

    def _first_hit(self, values: Sequence[str]) -> str:
        tests = map(self._terms.covers, self._rules)
        return case(list(zip(tests, values, strict=False)), values[-1])

    def _add_up(self) -> list[str]:
        every, scores = (self._rules.fallback, *self._rules), range(len(self._rules.score_names))
        sums = [total([self._terms.points(rule, score) for rule in every]) for score in scores]
        self._totals = self._steps.name(sums)
        return self._totals

    def _logits(self, card: SumOfPoints) -> list[str]:
        by_class, number = dict(zip(card.scored, self._add_up(), strict=True)), self._dialect.number
        return [by_class.get(label, number(0)) for label in range(len(self._rules.classes))]

    def _from_logits(self, logits: list[str], noise: float = 0.0) -> tuple[str, list[str]]:
        shares = []
        if self._scores or self._rules.costs:
            (shares,) = softmax([logits], self._terms, self._steps)
        if noise:
            kept, even = map(self._dialect.number, (1 - noise, noise / len(logits)))
            shares = [f"({kept} * ({share}) + {even})" for share in shares]
        return self._decision(shares if self._rules.costs else logits), shares

    def _graded(self, card: OrderedPoints) -> tuple[str, list[str]]:
        (score,), dialect, shares = self._add_up(), self._dialect, []
        cutoffs = [dialect.number(cutoff) for cutoff in card.cutoffs]
        if self._scores or self._rules.costs:
            tails = [dialect.exp(f"-abs({score} - {cutoff})") for cutoff in cutoffs]
            sides = zip(cutoffs, tails, strict=True)
            below = [f"{case([(f'{score} > {c}', tail)], '1')} / (1 + {tail})" for c, tail in sides]
            ends = itertools.pairwise(["0", *below, "1"])
            by_grade = self._steps.name([f"{high} - {low}" for low, high in ends])
            shares = [by_grade[card.order.index(label)] for label in range(len(by_grade))]
        if self._rules.costs:
            return self._decision(shares), shares
        *labels, top = self._labels([self._rules.classes[position] for position in card.order])
        tests = [f"{score} <= {cutoff}" for cutoff in cutoffs]
        return case(list(zip(tests, labels, strict=True)), top), shares

    def _decision(self, shares: list[str]) -> str:
        """Pick the largest share, or with costs the cheapest decision. The first wins a tie."""
        choices, number = self._rules.classes, self._dialect.number
        if costs := self._rules.costs:
            pairs = list(zip(shares, map(costs.line, choices), strict=True))
            choices = costs.decisions
            gains = [
                [f"{s} * {number(-line[j])}" for s, line in pairs] for j in range(len(choices))
            ]
            shares = self._steps.name(list(map(total, gains)))
        rivals = [self._dialect.largest(shares[i + 1 :]) for i in range(len(shares) - 1)]
        wins = [f"{share} >= {best}" for share, best in zip(shares, rivals, strict=False)]
        labels = self._labels(choices)
        return case(list(zip(wins, labels, strict=False)), labels[-1])

    def _labels(self, labels: Sequence[Label]) -> list[str]:
        """Write labels. Outside SQLite a column has one type, so mixed ones become text."""
        kinds = {float if type(label) is int else type(label) for label in labels}
        as_text = len(kinds) > 1 and not isinstance(self._dialect, dialects.SQLite)
        return [self._dialect.label(str(label) if as_text else label) for label in labels]


Ballot = list[str]
"""How much some rules have to say, which is 0 if none applies, and then a share for each class."""


def softmax(lines: Sequence[Sequence[str]], terms: Expressions, steps: Steps) -> list[list[str]]:
    """Return the probabilities for each line of named scores."""
    dialect = terms.dialect
    tops = steps.name([dialect.largest(line) for line in lines])
    pairs = zip(lines, tops, strict=True)
    names = iter(steps.name([dialect.exp(f"{s} - {top}") for line, top in pairs for s in line]))
    powers = [[next(names) for _ in line] for line in lines]
    sums = steps.name([total(line) for line in powers])
    return [[f"{p} / {own}" for p in line] for line, own in zip(powers, sums, strict=True)]


def voted_shares(rules: Predictor, terms: Expressions, steps: Steps) -> list[str]:
    """Work out the answer of `Vote` or `MostConfident`, for a few rules at a time."""
    n_classes, merge = len(rules.classes), _sum if isinstance(rules.combination, Vote) else _best
    size, ballots = max(MOST_COLUMNS // (2 * n_classes + 4), 1), []
    for group in [*(rules.rules[i : i + size] for i in range(0, len(rules), size)), None]:
        part = steps.part()
        own = _ballots(group or [rules.fallback], n_classes, terms, part, merge is _best)
        ballots.append(merge(own, terms, part))
        steps.take(part, ballots[-1])
    *covering, (_, *fallback) = ballots
    if not covering:
        return fallback
    weight, *merged = merge(covering, terms, steps) if len(covering) > 1 else covering[0]
    merged = [f"{share} / {weight}" for share in merged] if merge is _sum else merged
    pairs = zip(fallback, merged, strict=True)
    return steps.name([case([(f"{weight} = 0", otherwise)], share) for otherwise, share in pairs])


def _ballots(
    rules: Sequence[Rule], n_classes: int, terms: Expressions, steps: Steps, by_confidence: bool
) -> list[Ballot]:
    if all(isinstance(rule.outcome, Distribution) for rule in rules):
        lines = [list(map(terms.dialect.number, rule.outcome.given({}))) for rule in rules]
    else:
        logs = iter(steps.name([terms.log_share(r, i) for r in rules for i in range(n_classes)]))
        lines = softmax([[next(logs) for _ in range(n_classes)] for _ in rules], terms, steps)
    weights = [terms.dialect.largest(line) if by_confidence else "1" for line in lines]
    pairs = zip(rules, weights, strict=True)
    names = steps.name([case([(terms.covers(rule), weight)], "0") for rule, weight in pairs])
    return [[name, *line] for name, line in zip(names, lines, strict=True)]


def _sum(ballots: list[Ballot], terms: Expressions, steps: Steps) -> Ballot:
    places = range(len(ballots[0]))
    return steps.name(
        [total([case([(f"{b[0]} > 0", b[i])], "0") for b in ballots]) for i in places]
    )


def _best(ballots: list[Ballot], terms: Expressions, steps: Steps) -> Ballot:
    """Take the most confident ballot. The last wins a tie."""
    (top,) = steps.name([terms.dialect.largest([ballot[0] for ballot in ballots])])
    places, latest_first = range(len(ballots[0])), ballots[::-1]
    return steps.name(
        [case([(f"{b[0]} = {top}", b[i]) for b in latest_first], "0") for i in places]
    )
