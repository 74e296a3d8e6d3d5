"""VFDR from its definition. Each rule keeps its rows, and everything is recounted from them."""

import math
from collections import Counter
from statistics import fmean, pvariance

from tests.references.idra import entropy


def holds(literal, x):
    name, operator, value = literal
    cell = x.get(name)
    return (
        cell is not None and {"=": cell == value, "<=": cell <= value, ">": cell > value}[operator]
    )


def classes_of(rows):
    return Counter(y for _, y in rows)


class Rule:
    def __init__(self, literals=(), inherited=()):
        self.literals, self.inherited, self.rows = literals, Counter(inherited), []
        self.mistakes, self.lowest = [], None

    def distribution(self, x, classes, bayes):
        counts = classes_of(self.rows) or self.inherited or Counter(classes)
        logs = {y: math.log(n) for y, n in counts.items()}
        for name, value in x.items() if bayes and self.rows else ():
            seen = {y: [r[name] for r, c in self.rows if c == y and name in r] for y in counts}
            every = [cell for cells in seen.values() for cell in cells]
            for y, cells in seen.items():
                if isinstance(value, str) and value in every:
                    logs[y] += math.log((cells.count(value) + 1) / (len(cells) + len(set(every))))
                elif not isinstance(value, str) and all(seen.values()) and len(set(every)) > 1:
                    variance = pvariance(cells) + pvariance(every) / len(cells)
                    logs[y] -= ((value - fmean(cells)) ** 2 / variance + math.log(variance)) / 2
        powers = {y: math.exp(logs.get(y, -math.inf) - max(logs.values())) for y in classes}
        return {y: power / sum(powers.values()) for y, power in powers.items()}

    def alarm(self, mistake):
        """Return how many deviations the error rate is above its lowest."""
        self.mistakes.append(mistake)
        if (n := len(self.mistakes)) < 30:
            return 0
        rate = (sum(self.mistakes) + 1) / (n + 2)
        spread = math.sqrt(rate * (1 - rate) / n)
        self.lowest = min(self.lowest or (rate, spread), (rate, spread), key=sum)
        return (rate + spread - self.lowest[0]) / self.lowest[1]

    def best_literal(self, name, order):
        rows = [(x, y) for x, y in self.rows if name in x]
        values = {x[name] for x, _ in rows}

        def side(literal):
            counts = classes_of((x, y) for x, y in rows if holds(literal, x))
            return round(entropy(counts), 10), literal, counts

        if len(values) < 2:
            return None
        if isinstance(rows[0][0][name], str):
            return min((side((name, "=", v)) for v in order if v in values), key=lambda s: s[0])
        cuts = [[side((name, operator, v)) for operator in ("<=", ">")] for v in sorted(values)]
        cuts = [cut for cut in cuts if all(s[2].total() > 0.1 * len(rows) + 1e-9 for s in cut)]
        cut = min(
            cuts, key=lambda c: round(sum(entropy(s[2]) * s[2].total() for s in c), 9), default=None
        )
        return cut and min(cut, key=lambda s: s[0])


class Reference:
    def __init__(
        self, ordered, rule_prediction, combination, adaptive, grace_period, tie_threshold
    ):
        self.ordered, self.combination, self.adaptive = ordered, combination, adaptive
        self.bayes, self.grace, self.tie = rule_prediction == "nb", grace_period, tie_threshold
        self.default, self.rules, self.classes, self.values = Rule(), [], {}, {}

    def covering(self, x):
        rules = [rule for rule in self.rules if all(holds(test, x) for test in rule.literals)]
        return rules[: 1 if self.ordered else None] or [self.default]

    def predict(self, x):
        if not self.classes:
            return {}
        votes = [rule.distribution(x, list(self.classes), self.bayes) for rule in self.covering(x)]
        if self.combination == "weighted_sum":
            return {y: fmean(vote[y] for vote in votes) for y in self.classes}
        if self.combination == "weighted_max":
            return max(reversed(votes), key=lambda vote: round(max(vote.values()), 13))
        return votes[0]

    def learn(self, x, y):
        self.classes[y] = None
        self.values |= dict.fromkeys(x.values())
        taught = []
        for rule in self.covering(x):
            vote = rule.distribution(x, list(self.classes), self.bayes)
            alarm = self.adaptive and rule.alarm(max(vote, key=lambda c: round(vote[c], 13)) != y)
            if alarm > 3 and rule is self.default:
                self.default = Rule(inherited=classes_of(rule.rows))
            elif alarm > 3:
                self.rules.remove(rule)
            elif alarm <= 2:
                rule.rows.append((x, y))
                taught.append(rule)
        for rule in taught:
            if len(rule.rows) % self.grace == 0:
                self.expand(rule)

    def expand(self, rule):
        names = sorted({name for x, _ in rule.rows for name in x})
        literals = filter(None, (rule.best_literal(name, self.values) for name in names))
        best, second, *_ = [*sorted(literals, key=lambda s: s[0]), (math.inf,), (math.inf,)]
        bound = math.log2(len(self.classes)) * math.sqrt(math.log(1e6) / (2 * len(rule.rows)))
        if best[0] >= round(entropy(classes_of(rule.rows)), 10):
            return
        literals = {*(test for test in rule.literals if test[:2] != best[1][:2]), best[1]}
        duplicate = any(literals == other.literals for other in self.rules)
        if duplicate or not (second[0] - best[0] > bound or bound < self.tie):
            return
        if rule is self.default:
            self.default = Rule(inherited=classes_of(rule.rows) - best[2])
            self.rules.append(Rule(literals, best[2]))
        else:
            self.rules[self.rules.index(rule)] = Rule(literals, best[2])
