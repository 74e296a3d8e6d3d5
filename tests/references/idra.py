"""CREA and IDRA on categorical features, from their definitions, with dicts and scans."""

import math
from collections import Counter
from statistics import fmean


def entropy(counts):
    total = sum(counts.values())
    return -sum(n / total * math.log2(n / total) for n in counts.values() if n)


def gain_ratio(rows, feature):
    sizes = Counter(x[feature] for x, _ in rows)
    remaining = sum(
        size / len(rows) * entropy(Counter(y for x, y in rows if x[feature] == value))
        for value, size in sizes.items()
    )
    gain = entropy(Counter(y for _, y in rows)) - remaining
    return round(gain / entropy(sizes), 12) if len(sizes) > 1 else 0


def extract(rows, features, tests=frozenset()):
    """Return {antecedent: class counts}; an antecedent is a set of (feature, value)."""
    counts = Counter(y for _, y in rows)
    if tests and (len(counts) == 1 or not features):
        return {tests: counts}
    best = max(sorted(features), key=lambda feature: gain_ratio(rows, feature))
    rules = {}
    for value in {x[best] for x, _ in rows}:
        covered = [(x, y) for x, y in rows if x[best] == value]
        rules |= extract(covered, set(features) - {best}, tests | {(best, value)})
    return rules


def axes(values, even):
    low = [value for value in values if value <= even + 1e-12]
    high = [value for value in values if value > even + 1e-12]
    return fmean(low or [0]), fmean(high or [0])


class Reference:
    """With `check_every=None` this is CREA."""

    def __init__(self, features, warmup, check_every=None, fading=1.0, significance="support"):
        self.features, self.warmup, self.check_every = features, warmup, check_every
        self.fading, self.significance = fading, significance
        self.rows, self.classes = [], Counter()
        self.rules, self.children, self.deciding = {}, {}, set()

    def covering(self, x):
        covering = [tests for tests in self.rules if tests <= set(x.items())]
        assert len(covering) <= 1, "rules overlap"
        return covering[0] if covering else None

    def predict(self, x):
        tests = self.covering(x)
        counts = self.rules[tests] if tests in self.deciding else self.classes
        return {y: counts[y] / sum(counts.values()) for y in self.classes}

    def learn(self, x, y):
        if len(self.rows) >= self.warmup and self.check_every is None:
            self.classes[y] += 0
            return
        self.rows.append((x, y))
        self.classes[y] += 1
        if len(self.rows) == self.warmup:
            self.rules = extract(self.rows, self.features)
            self.divide()
        elif len(self.rows) > self.warmup:
            full = frozenset(x.items())
            tests = self.covering(x) or full
            self.rules.setdefault(tests, Counter())[y] += 1
            if tests != full:
                self.children.setdefault(tests, {}).setdefault(full, Counter())[y] += 1
            if (len(self.rows) - self.warmup) % self.check_every == 0:
                self.check()

    def check(self):
        for tests, counts in list(self.rules.items()):
            if len(tests) < len(self.features) and entropy(counts) > 0.1:
                del self.rules[tests]
                self.rules |= self.children.pop(tests, {})
        children = [counts for family in self.children.values() for counts in family.values()]
        for counts in [self.classes, *self.rules.values(), *children]:
            for y in counts:
                counts[y] *= self.fading
        self.divide()

    def divide(self):
        even = 1 / math.prod(len({x[f] for x, _ in self.rows}) for f in self.features)
        support = {t: c.total() / self.classes.total() for t, c in self.rules.items()}
        confidence = {t: max(c.values()) / c.total() for t, c in self.rules.items()}
        low, high = axes(support.values(), even)
        unsure, sure = axes(confidence.values(), 1 / len(self.classes))

        def kept(s, c):
            if self.significance == "regions":
                extreme = c <= unsure + 1e-12 or c >= sure - 1e-12
                return s <= low + 1e-12 or (s >= high - 1e-12 and extreme)
            return self.significance == "none" or s >= low - 1e-12

        self.deciding = {tests for tests in self.rules if kept(support[tests], confidence[tests])}
