"""The class probabilities of rules that each give their own, as SQL."""

from collections.abc import Sequence

from streamrules.rules.combinations import Vote
from streamrules.rules.export.sql.steps import MOST_COLUMNS, Steps
from streamrules.rules.export.sql.terms import Expressions, case, total
from streamrules.rules.outcomes import Distribution
from streamrules.rules.predictor import Predictor
from streamrules.rules.rule import Rule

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


def shares(rules: Predictor, terms: Expressions, steps: Steps) -> list[str]:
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
