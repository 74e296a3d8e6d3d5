"""Scorecard's stages from their formulas, with dense NumPy algebra and no histograms."""

import math

import numpy as np
from scipy.special import expit, softmax

from streamrules.learners.scorecard import constants as c
from streamrules.rules import Operator


def term_value(rule, x):
    """A rule is 0 or 1; a slope is scaled so that its range spans SLOPE_SPAN."""
    if rule.slope is None:
        return float(rule.covers(x))
    slope = rule.slope
    return slope.units(x) * slope.unit * c.SLOPE_SPAN / (slope.high - slope.low)


class Filter:
    """Weights [score, term] and their covariance. Term 0 is the base."""

    def __init__(self, speed, weights, covariance, loss, noise):
        self.speed, self.loss, self.noise = speed, loss, noise
        self.weights, self.covariance = weights.copy(), covariance.copy()

    def drift(self, is_rule):
        for k, rule in enumerate(is_rule):
            if self.covariance[k, k] < (4 if rule else 50):
                self.covariance[k, k] += self.speed.term_drift if k else self.speed.base_drift

    def step(self, phi, errors, h, share=1.0):
        u = self.covariance @ phi
        v = phi @ u
        self.weights += np.outer(errors, u) / (1 + h * v)
        if h * v / (1 + h * v) >= 1e-4:
            self.covariance -= share * np.outer(u, u) * h / (1 + h * v)

    def learn(self, phi, y, weight, frequency):
        scores = self.weights @ phi
        p = softmax([0, *scores] if len(scores) == 1 else scores)
        likelihood = (1 - self.noise) * p[y] + min(self.noise / len(p), frequency**2)
        trust = (1 - self.noise) * p[y] / likelihood
        self.loss = 0.999 * self.loss - weight * math.log(max(likelihood, 0.001))
        if self.noise:
            noise = self.noise + 0.002 * (1 - trust - self.noise)
            self.noise = min(max(noise, 0.003), self.speed.most_noise)
        errors, weight = np.eye(len(p))[y] - p, weight * trust
        if len(scores) == 1:
            self.step(phi, weight * errors[1:], weight * max(p[0] * p[1], 0.1 * abs(errors[1])))
        else:
            h = max(*(p * (1 - p)), (1 - p[y]) ** 2 / 8)
            self.step(phi, weight * errors, weight * h, min(1, 3 / len(p)))

    def learn_grade(self, phi, grade, weight, n_cutoffs):
        cutoffs = slice(1, n_cutoffs + 1)
        at_most = [0, *expit(self.weights[0, cutoffs] - self.weights[0] @ phi), 1]
        likelihood = at_most[grade + 1] - at_most[grade]
        self.loss = 0.999 * self.loss - weight * math.log(max(likelihood, 0.001))
        for k in range(1, n_cutoffs + 1):
            extended = phi - np.eye(len(phi))[k]
            p = expit(self.weights[0] @ extended)
            error = (grade >= k) - p
            self.step(extended, [weight * error], weight * max(p * (1 - p), 0.1 * abs(error)))

    def restore_order(self, signs, n_cutoffs):
        worst = np.argmin(self.weights[0] * signs)
        if self.weights[0, worst] * signs[worst] < 0:
            self.weights = self.without(worst)[0]
            self.weights[0, self.weights[0] * signs < 0] = 0
        self.weights[0, 1 : n_cutoffs + 1].sort()

    def without(self, k):
        """Return the weights and covariance given that term k has no points."""
        column = self.covariance[:, k]
        return (
            self.weights - np.outer(self.weights[:, k], column) / column[k],
            self.covariance - np.outer(column, column) / column[k],
        )


def follow_leader(filters):
    leader = min(range(len(filters)), key=lambda f: filters[f].loss)
    best = filters[leader]
    for f, other in enumerate(filters):
        if other.loss - best.loss > (8 if f < leader else 48):
            other.weights, other.covariance = best.weights.copy(), best.covariance.copy()
            other.loss = best.loss + 4
    return leader


def best_split_gain(g, h, values, cuts, categorical):
    """Try every test on every feature of a parent's rows."""

    def worth(rows):
        return (g[rows].sum(axis=0) ** 2 / (h[rows].sum(axis=0) + 2)).sum()

    sides = []
    for column, column_cuts, is_category in zip(values.T, cuts, categorical, strict=True):
        sides.append(np.isnan(column))
        for cut in column_cuts[np.isfinite(column_cuts)]:
            sides += [column == cut] if is_category else [column <= cut, column > cut]
    return max(0, max(worth(side) + worth(~side) for side in sides) - worth(slice(None)))


def trial(g, h, phi):
    """Return the mean, step and gain of a term over its parent's rows."""
    mean = phi @ h / h.sum(axis=0)
    information = phi**2 @ h - mean * (phi @ h) + 2
    step = (phi @ g - mean * g.sum(axis=0)) / information
    return mean, step, (step**2 * information).sum()


def is_monotone(rules, directions):
    """Check the sign of every line of an ordered card against the directions of its features."""
    for rule in rules:
        signs = {directions.get(rule.slope.feature, 0)} if rule.slope else set()
        for test in rule.conditions:
            side = {Operator.ABOVE: 1, Operator.AT_MOST: -1}.get(test.operator, 0)
            signs.add(side * directions.get(test.feature, 0))
        signs.discard(0)
        if len(signs) > 1 or any(sign * rule.outcome.points[0] < 0 for sign in signs):
            return False
    return list(rules.combination.cutoffs) == sorted(rules.combination.cutoffs)
