"""The one-page fit's searches, by trying everything."""

import itertools
import math

RIDGE = 3.0


def worth(gradients, curvatures, ridge=RIDGE):
    return sum(gradients) ** 2 / (2 * (sum(curvatures) + ridge))


def partitions(count):
    for size in range(count):
        for inner in itertools.combinations(range(1, count), size):
            yield list(itertools.pairwise([0, *inner, count]))


def best_ranges(gradients, curvatures, price, direction):
    """Return the best profit of ranges whose means rise, fall, or for one more price, turn once."""
    best = -math.inf
    for runs in partitions(len(gradients)):
        means = [sum(gradients[a:b]) / sum(curvatures[a:b]) for a, b in runs]
        signs = [1 if after > before else -1 for before, after in itertools.pairwise(means)]
        turns = sum(a != b for a, b in itertools.pairwise(signs))
        if turns <= 1 and not (direction and -direction in signs):
            total = sum(worth(gradients[a:b], curvatures[a:b]) for a, b in runs)
            best = max(best, total - price * (len(runs) + turns))
    return best
