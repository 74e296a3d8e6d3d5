"""Clashes and EHSMC's fitness, straight from their definitions."""

import numpy as np


def clash_matrix(points, grades):
    below = (points[:, None] <= points[None]).all(axis=2)
    return below & (grades[:, None] > grades[None])


def nmi(points, grades):
    return 2 * clash_matrix(points, grades).sum() / (len(points) * (len(points) - 1))


def predict(X, lows, highs, box_grades):
    """Return each row's class, and whether a box covers it. Features are scaled to [0, 1]."""
    gaps = np.maximum(np.maximum(lows - X[:, None], X[:, None] - highs), 0)
    distances = (gaps**2).sum(axis=2).round(12)
    volumes = np.where(highs > lows, highs - lows, 1).prod(axis=1)
    covered = (distances == 0).any(axis=1)
    smallest = np.where(distances == 0, volumes, np.inf).argmin(axis=1)
    return box_grades[np.where(covered, smallest, distances.argmin(axis=1))], covered


def fitness(X, y, boxes, selected, full_nmi):
    if not selected.any():
        return -np.inf
    predicted, covered = predict(X, *(part[selected] for part in boxes))
    right, reduction = 100 * (predicted == y).mean(), 100 * (1 - selected.mean())
    order = 50 * (full_nmi - nmi(X, predicted)) / (full_nmi or 2 / (len(X) * (len(X) - 1)))
    return (
        0.75 * (0.66 * (0.5 * right + 0.5 * reduction) + 0.34 * 100 * covered.mean()) + 0.25 * order
    )
