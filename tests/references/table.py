"""Matching and counting in a rule table, from the definition."""

from collections import Counter


class Table:
    """Fixed rules, which are all added at the first revision."""

    def __init__(self, rules, check_every):
        self.rules, self.check_every = rules, check_every
        self.classes, self.n_rows = [], 0
        self.counts = [Counter() for _ in rules]
        self.covered, self.right = [0.0] * len(rules), [0.0] * len(rules)

    def learn_one(self, x, y, w):
        if y not in self.classes:
            self.classes.append(y)
        for i, (rule, counts) in enumerate(zip(self.rules, self.counts, strict=True)):
            if all(condition.holds(x) for condition in rule):
                self.covered[i] += w
                self.right[i] += w * (max(self.classes, key=counts.__getitem__) == y)
                counts[y] += w
        self.n_rows += 1
        if self.n_rows % self.check_every == 0:
            self.covered, self.right = [0.0] * len(self.rules), [0.0] * len(self.rules)

    def table_of_counts(self):
        return [[counts[label] for label in self.classes] for counts in self.counts]
