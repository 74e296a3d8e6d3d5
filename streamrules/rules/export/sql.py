"""A rule set as one SELECT.

Where a prediction takes several steps, each is a subquery that names its results for the next.
They sit inside the expression for `prediction`, so the table's own columns come through unchanged.
"""

import itertools
from collections.abc import Sequence

from streamrules.rules.combinations import FirstHit, MostConfident, OrderedPoints, SumOfPoints, Vote
from streamrules.rules.export.sql_terms import (
    case,
    covers,
    identifier,
    literal,
    log_share,
    points,
    total,
)
from streamrules.rules.outcomes import Distribution
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule


class _Steps:
    def __init__(self) -> None:
        self._source = ""
        self._names = (f"v{number}" for number in itertools.count())

    def name(self, expressions: Sequence[str]) -> list[str]:
        """Work out expressions once, keeping the earlier results, and return their names."""
        names = [next(self._names) for _ in expressions]
        columns = [f"{expression} AS {n}" for expression, n in zip(expressions, names, strict=True)]
        listed = ",\n    ".join(["*", *columns] if self._source else columns)
        self._source = f"\n  FROM (SELECT\n    {listed}{self._source}) AS step"
        return names

    def finish(self, expression: str) -> str:
        return f"(SELECT {expression}{self._source})" if self._source else expression


def select(rules: Predictor, table: str) -> str:
    return f"SELECT t.*, {_prediction(rules)} AS prediction\nFROM {identifier(table)} AS t"


def _prediction(rules: Predictor) -> str:
    if not rules.classes:
        return "NULL"
    steps, combination, every = _Steps(), rules.combination, (*rules, rules.fallback)
    fixed = all(isinstance(rule.outcome, Distribution) for rule in every)
    match combination:
        case FirstHit() if fixed:
            *labels, otherwise = (literal(rules.verdict(rule)) for rule in every)
            return case(list(zip(map(covers, rules), labels, strict=True)), otherwise)
        case OrderedPoints():
            return steps.finish(_graded(rules, combination, steps))
        case FirstHit() | SumOfPoints():
            shares = steps.name([_log_score(rules, label) for label in range(len(rules.classes))])
            if rules.costs:
                shares = steps.name([f"exp({score} - {_largest(shares)})" for score in shares])
        case Vote() | MostConfident():
            shares = _merged(rules, _rule_shares(every, len(rules.classes), steps, fixed), steps)
        case _:
            raise ValueError(f"{type(combination).__name__} rules cannot be written as SQL")
    return steps.finish(_decision(rules, shares, steps))


def _log_score(rules: Predictor, label: int) -> str:
    if not isinstance(rules.combination, SumOfPoints):
        branches = [(covers(rule), log_share(rule, label)) for rule in rules]
        return case(branches, log_share(rules.fallback, label))
    if label not in (scored := rules.combination.scored):
        return "0"
    return total([points(rule, scored.index(label)) for rule in (rules.fallback, *rules)])


def _graded(rules: Predictor, card: OrderedPoints, steps: _Steps) -> str:
    (score,) = steps.name([total([points(rule, 0) for rule in (rules.fallback, *rules)])])
    if not rules.costs:
        *labels, top = (literal(rules.classes[position]) for position in card.order)
        tests = [f"{score} <= {cutoff!r}" for cutoff in card.cutoffs]
        return case(list(zip(tests, labels, strict=True)), top)
    at_most = ["0", *(f"1 / (1 + exp({score} - {cutoff!r}))" for cutoff in card.cutoffs), "1"]
    by_grade = steps.name([f"{high} - {low}" for low, high in itertools.pairwise(at_most)])
    return _decision(rules, [by_grade[card.order.index(i)] for i in range(len(by_grade))], steps)


def _rule_shares(
    every: Sequence[Rule], n_classes: int, steps: _Steps, fixed: bool
) -> list[list[str]]:
    if fixed:
        return [list(map(repr, rule.outcome.given({}))) for rule in every]
    logs = iter(steps.name([log_share(rule, i) for rule in every for i in range(n_classes)]))
    lines = [list(itertools.islice(logs, n_classes)) for _ in every]
    return [[f"1 / ({total([f'exp({b} - {a})' for b in line])})" for a in line] for line in lines]


def _merged(rules: Predictor, shares: list[list[str]], steps: _Steps) -> list[str]:
    *lines, fallback = shares
    tests = list(map(covers, rules))
    if isinstance(rules.combination, Vote):
        *hits, _ = steps.name([*(case([(test, "1")], "0") for test in tests), "0"])
        votes = [
            total(
                [
                    *(
                        case([(f"{hit} = 1", line[i])], "0")
                        for hit, line in zip(hits, lines, strict=True)
                    ),
                    "0",
                ]
            )
            for i in range(len(fallback))
        ]
        none = f"{total([*hits, '0'])} = 0"
        return steps.name(
            [case([(none, own)], vote) for own, vote in zip(fallback, votes, strict=True)]
        )
    sure = [case([(test, _largest(line))], "-1") for test, line in zip(tests, lines, strict=True)]
    *confidences, floor = steps.name([*sure, "0"])
    (best,) = steps.name([_largest([*confidences, floor])])
    ranked = list(zip(confidences, lines, strict=True))[::-1]
    return steps.name(
        [
            case([(f"{c} = {best}", line[i]) for c, line in ranked], own)
            for i, own in enumerate(fallback)
        ]
    )


def _decision(rules: Predictor, shares: list[str], steps: _Steps) -> str:
    """Pick the largest share, or with costs the cheapest decision. The first wins a tie."""
    labels = rules.classes
    if costs := rules.costs:
        lines, labels = [costs.line(label) for label in rules.classes], costs.decisions
        terms = [
            [f"{s} * {-line[j]!r}" for s, line in zip(shares, lines, strict=True)]
            for j in range(len(labels))
        ]
        shares = steps.name(list(map(total, terms)))
    wins = [" AND ".join(f"{a} >= {b}" for b in shares[i + 1 :]) for i, a in enumerate(shares[:-1])]
    return case(list(zip(wins, map(literal, labels), strict=False)), literal(labels[-1]))


def _largest(terms: Sequence[str]) -> str:
    if len(terms) > 100:  # SQLite limits the number of arguments.
        return _largest([_largest(terms[:100]), *terms[100:]])
    return terms[0] if len(terms) == 1 else f"max({', '.join(terms)})"
