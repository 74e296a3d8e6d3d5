"""From scores to probabilities, and back to the residuals and curvatures that search sums."""

import math

from streamrules.core.arrays import Floats
from streamrules.core.compiled import inlined, kernel, subroutine
from streamrules.core.numeric import copy, softmax
from streamrules.learners.scorecard.constants import LEAST_CURVATURE
from streamrules.learners.scorecard.state import ORDINAL, SOFTMAX, Card


@inlined
def logistic(score: float) -> float:
    return 1 / (1 + math.exp(min(-score, 700.0)))


@inlined
def curvature(probability: float, error: float) -> float:
    return max(probability * (1 - probability), LEAST_CURVATURE * abs(error))


@inlined
def grade_of(card: Card, label: int) -> int:
    grade = 0
    while card.ranked[grade] != label:
        grade += 1
    return grade


@inlined
def held_rows(card: Card) -> int:
    return int(min(card.clock[0]["rows"], len(card.recent.labels)))


@subroutine
def set_moments(card: Card, row: int) -> None:
    """Work out a recent row's residuals and curvatures from its logits."""
    recent, clock = card.recent, card.clock[0]
    logits, moments = recent.logits[row], recent.moments[row]
    label, weight = recent.labels[row], recent.weights[row]
    if clock["link"] == SOFTMAX:
        copy(logits, card.scratch.shares)
        softmax(card.scratch.shares)
        write_moments(card.scratch.shares, label, weight, moments)
        return
    ordered = clock["link"] == ORDINAL
    grade = grade_of(card, label) if ordered else label
    moments[0] = moments[1] = 0.0
    for cutoff in range(clock["cutoffs"] if ordered else 1):
        above = logistic(logits[cutoff])
        error = int(grade > cutoff) - above
        moments[0] += weight * error
        moments[1] += weight * curvature(above, error)


@inlined
def write_moments(shares: Floats, label: int, weight: float, moments: Floats) -> None:
    for score in range(len(shares)):
        error = int(score == label) - shares[score]
        moments[2 * score] = weight * error
        moments[2 * score + 1] = weight * curvature(shares[score], error)


@kernel
def refresh_moments(card: Card) -> None:
    for row in range(held_rows(card)):
        set_moments(card, row)
