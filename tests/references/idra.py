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
    """Return the final antecedents. Each is a set of (feature, value)."""
    if tests and (len({y for _, y in rows}) == 1 or not features):
        return {tests}
    best = max(sorted(features), key=lambda feature: gain_ratio(rows, feature))
    rules = set()
    for value in {x[best] for x, _ in rows}:
        covered = [(x, y) for x, y in rows if x[best] == value]
        rules |= extract(covered, set(features) - {best}, tests | {(best, value)})
    return rules


def axes(values, even):
    low = [value for value in values if value <= even + 1e-12]
    high = [value for value in values if value > even + 1e-12]
    return fmean(low or [0]), fmean(high or [0])


class Reference:
    """With `check_every=None` this is CREA. `select` is then its significance.

    A rule is a list of the numbers of its rows, and each row has a weight that forgetting lowers.
    """

    def __init__(self, features, warmup, check_every=None, select="support", **options):
        self.features, self.warmup, self.select = features, warmup, select
        self.fading, self.window = options.get("fading", 1), options.get("window")
        self.check_every = min(check_every, self.window) if self.window else check_every
        self.generalises = check_every and options.get("fallback") != "majority"
        self.rows, self.weights, self.classes, self.period_ends = [], [], {}, []
        self.rules, self.children, self.deciding = {}, {}, set()
        self.leading, self.general = [], set()

    @property
    def n_rules(self):
        return len(self.deciding) + len(self.general)

    def counts(self, numbers):
        counts = Counter(dict.fromkeys(self.classes, 0))
        for number in numbers:
            counts[self.rows[number][1]] += self.weights[number]
        return counts

    def matching(self, tests):
        return [number for number, (x, _) in enumerate(self.rows) if tests <= set(x.items())]

    def covering(self, x):
        covering = [tests for tests in self.rules if tests <= set(x.items())]
        assert len(covering) <= 1, "rules overlap"
        return covering[0] if covering else None

    def general_rules(self, x):
        """Return a row's general rules, from the one that tests nothing to the longest."""
        pairs = [(feature, x[feature]) for feature in self.leading]
        return [frozenset(pairs[:length]) for length in range(len(pairs) + 1)]

    def predict(self, x):
        if (tests := self.covering(x)) in self.deciding:
            counts = self.counts(self.rules[tests])
        else:
            general = [tests for tests in self.general_rules(x) if tests in self.general]
            counts = self.counts(self.matching(general[-1] if general else frozenset()))
        return {y: counts[y] / counts.total() for y in self.classes}

    def learn(self, x, y):
        self.classes[y] = None
        if len(self.rows) >= self.warmup and self.check_every is None:
            return
        number = len(self.rows)
        self.rows.append((x, y))
        self.weights.append(1)
        if len(self.rows) == self.warmup:
            self.rules = {t: self.matching(t) for t in extract(self.rows, self.features)}
            ranked = sorted(self.features, key=lambda f: (-gain_ratio(self.rows, f), f))
            self.leading = ranked[:-1][:4] if self.generalises else []
            self.period_ends.append(len(self.rows))
            self.divide()
        elif len(self.rows) > self.warmup:
            full = frozenset(x.items())
            tests = self.covering(x) or full
            self.rules.setdefault(tests, []).append(number)
            if tests != full:
                self.children.setdefault(tests, {}).setdefault(full, []).append(number)
            if (len(self.rows) - self.warmup) % self.check_every == 0:
                self.check()

    def check(self):
        for tests, numbers in list(self.rules.items()):
            if len(tests) < len(self.features) and entropy(self.counts(numbers)) > 0.1:
                del self.rules[tests]
                self.rules |= self.children.pop(tests, {})
        self.weights = [weight * self.fading for weight in self.weights]
        if self.window:
            checks_per_period = math.ceil(self.window / self.check_every / 16)
            if (len(self.rows) - self.warmup) % (checks_per_period * self.check_every) == 0:
                self.period_ends.append(len(self.rows))
                for end in self.period_ends:
                    if len(self.rows) - end >= self.window:
                        self.weights[:end] = [0] * end
        self.divide()

    def divide(self):
        counts = {tests: self.counts(numbers) for tests, numbers in self.rules.items()}
        self.deciding = self.selected({t: c for t, c in counts.items() if c.total() > 0})
        self.general = set()
        for chain in {tuple(self.general_rules(x)) for x, _ in self.rows}:
            answer = None
            for tests in chain:
                counts = self.counts(self.matching(tests))
                if counts.total() >= 5 or not tests:
                    verdict = max(self.classes, key=counts.get)
                    if tests and verdict != answer:
                        self.general.add(tests)
                    answer = verdict

    def selected(self, counts):
        confidence = {t: max(c.values()) / c.total() for t, c in counts.items()}
        if self.select in ("none", "all"):
            return set(counts)
        if self.select in ("confidence", "entropy"):
            negentropy = {t: -entropy(c) for t, c in counts.items()}
            purity = confidence if self.select == "confidence" else negentropy
            judged = {t: purity[t] for t, c in counts.items() if c.total() >= 5}
            return {t for t in judged if judged[t] >= fmean(judged.values()) - 1e-12}
        even = 1 / math.prod(len({x[f] for x, _ in self.rows}) for f in self.features)
        support = {t: c.total() / sum(self.weights) for t, c in counts.items()}
        low, high = axes(support.values(), even)
        unsure, sure = axes(confidence.values(), 1 / len(self.classes))

        def kept(s, c):
            if self.select == "regions":
                extreme = c <= unsure + 1e-12 or c >= sure - 1e-12
                return s <= low + 1e-12 or (s >= high - 1e-12 and extreme)
            return s >= low - 1e-12

        return {tests for tests in counts if kept(support[tests], confidence[tests])}
