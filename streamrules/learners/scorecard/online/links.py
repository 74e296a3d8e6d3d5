"""Link functions, and the residuals and curvatures that the search sums."""

import math

from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.kernels.numeric import copy, softmax
from streamrules.learners.scorecard.arrays import IDENTITY, ORDINAL, SOFTMAX, CardArrays
from streamrules.learners.scorecard.constants import ERROR_CLIP, FARTHEST, FENCE, LEAST_CURVATURE


@inlined
def logistic(score: float) -> float:
    return 1 / (1 + math.exp(min(-score, 700.0)))


@inlined
def curvature(probability: float, error: float) -> float:
    return max(probability * (1 - probability), LEAST_CURVATURE * abs(error))


@inlined
def standardised(card: CardArrays, target: float) -> float:
    counters = card.counters[0]
    return float(min(max((target - counters["centre"]) / counters["spread"], -FARTHEST), FARTHEST))


@inlined
def clipped(card: CardArrays, error: float, variance: float) -> float:
    """Limit an error, so that one wild target does little harm.

    One within the targets' usual range is believed, or a few claims among zeros would count as 0.
    """
    fenced = card.counters[0]["fence_high"] - card.counters[0]["fence_low"]
    usual_range = fenced / (1 + 2 * FENCE) if fenced < math.inf else 0.0
    limit = max(ERROR_CLIP * math.sqrt(variance), usual_range)
    return min(max(error, -limit), limit)


@inlined
def grade_of(card: CardArrays, label: int) -> int:
    grade = 0
    while card.ranked[grade] != label:
        grade += 1
    return grade


@inlined
def held_rows(card: CardArrays) -> int:
    return int(min(card.counters[0]["rows"], len(card.recent.labels)))


@subroutine
def set_moments(card: CardArrays, row: int) -> None:
    """Work out a recent row's residuals and curvatures from its logits."""
    recent, counters = card.recent, card.counters[0]
    logits, moments = recent.logits[row], recent.moments[row]
    label, weight = recent.labels[row], recent.weights[row]
    if counters["link"] == IDENTITY:
        target = standardised(card, recent.targets[row])
        weight *= counters["fence_low"] <= target <= counters["fence_high"]
        moments[1] = weight / counters["leader_error"]
        moments[0] = moments[1] * (target - logits[0])
        return
    if counters["link"] == SOFTMAX:
        copy(logits, card.scratch.shares)
        softmax(card.scratch.shares)
        write_moments(card.scratch.shares, label, weight, moments)
        return
    ordered = counters["link"] == ORDINAL
    grade = grade_of(card, label) if ordered else label
    moments[0] = moments[1] = 0.0
    for cutoff in range(counters["cutoffs"] if ordered else 1):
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
def refresh_moments(card: CardArrays) -> None:
    for row in range(held_rows(card)):
        set_moments(card, row)
