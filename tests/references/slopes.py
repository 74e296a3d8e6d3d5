"""Slopes as small least-squares problems, solved row by row with no histograms."""

import itertools

import numpy as np


def binned(values, cuts, low, high):
    """Replace each value by the middle of its bin, with the bins cut off at these ends."""
    edges = [-np.inf, *cuts, np.inf]
    middles = np.full(len(values), np.nan)
    for below, above in itertools.pairwise(edges):
        middles[(below < values) & (values <= above)] = (max(below, low) + min(above, high)) / 2
    return middles


def slope_gain(g, h, values, low, high, centre, direction=0):
    """Return twice the loss that a slope and a free base save, over what the base saves alone."""
    phi = np.nan_to_num(3 * (values.clip(low, high) - np.clip(centre, low, high)) / (high - low))
    X, gain = np.column_stack([np.ones(len(phi)), phi]), 0.0
    for residuals, curvatures in zip(g.T, h.T, strict=True):
        points = np.linalg.solve(X.T * curvatures @ X + np.diag([0, 2]), X.T @ residuals)
        if points[1] * direction < 0:
            return 0.0
        gain += points @ X.T @ residuals - residuals.sum() ** 2 / curvatures.sum()
    return gain


def knots(cuts, low, high):
    """Return the cuts at the inner octiles that leave a hundredth of the range on either side."""
    octiles = [cuts[k * len(cuts) // 8] for k in range(1, 8)]
    return [knot for knot in octiles if 0.01 < (knot - low) / (high - low) < 0.99]


def mimicking(old, new):
    """Return the intercept and factor by which `new` best mimics `old`, and the share it misses."""
    factor, intercept = np.polyfit(new, old, 1)
    return intercept, factor, np.var(old - factor * new) / np.var(old)
