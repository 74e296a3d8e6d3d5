"""Clashes, EHSMC's fitness, and the answers of OSDL and kNN, straight from their definitions."""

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


def osdl_probabilities(X, y, query, variant):
    groups = [y[(row == X).all(axis=1)] for row in X]
    below, above = (query >= X).all(axis=1), (query <= X).all(axis=1)
    at_most = []
    for grade in range(y.max()):
        shares = np.array([(group <= grade).mean() for group in groups])
        low, high = shares[below].min(initial=1), shares[above].max(initial=0)
        n_low, n_high = (y[below] > grade).sum(), (y[above] <= grade).sum()
        if variant != "plain" and low < high:
            at_most.append((n_low * low + n_high * high) / (n_low + n_high))
        elif variant == "double_balanced" and n_low + n_high:
            at_most.append((n_high * low + n_low * high) / (n_low + n_high))
        else:
            at_most.append((low + high) / 2)
    return np.diff([0, *at_most, 1])


def knn_grade(X, labels, top, query, in_range):
    """Let three rows vote. Features are scaled to [0, 1], and the labels are monotone."""
    low = labels[(query >= X).all(axis=1)].max(initial=0)
    high = labels[(query <= X).all(axis=1)].min(initial=top)
    by_distance = labels[((X - query) ** 2).sum(axis=1).round(12).argsort(kind="stable")]
    candidates = by_distance if in_range else by_distance[:3]
    votes = [label for label in candidates if low <= label <= high][:3]
    return np.bincount(votes).argmax() if votes else (low + high) // 2
