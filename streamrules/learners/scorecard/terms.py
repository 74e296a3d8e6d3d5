"""Terms and links: from a row to its scores, and from those to residuals and curvatures.

A term's value on a row is 0 or 1 for a rule, and a clipped and centred number for a slope. A
slope's first test is its range. Any others are the conditions of a rule that it lies within.
"""

import math

import numpy as np

from streamrules.jit.arrays import Doubles, Floats
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import as_array
from streamrules.kernels.conditions import passes
from streamrules.kernels.numeric import copy, softmax
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import CardArrays, TermSlots


@inlined
def in_group(terms: TermSlots, slot: int, code: float) -> bool:
    """Tell whether a category is in a term's group."""
    term, is_member = terms.info[slot], False
    for member in range(term["grouped"]):
        is_member |= term["group"][member] == code
    return is_member


@inlined
def term_value(terms: TermSlots, slot: int, row: Floats) -> float:
    """Return the value of a slot's term on a row."""
    term = terms.info[slot]
    if term["grouped"] and not in_group(terms, slot, row[term["group_column"]]):
        return 0.0
    if term["kind"] == c.SLOPE:
        ends = terms.tests[slot, 0]
        value = row[ends["column"]]
        if np.isnan(value) or not passes(terms.tests[slot, 1:], term["size"] - 1, row):
            return 0.0
        return float((min(max(value, ends["low"]), ends["high"]) - term["centre"]) * term["scale"])
    return 1.0 if passes(terms.tests[slot], term["size"], row) else 0.0


@subroutine
def list_active(card: CardArrays, terms: TermSlots, used: int, row: Floats) -> None:
    """List in the card's scratch space the base and the terms that are not 0 on this row."""
    active, values = card.scratch.active, card.scratch.values
    active[0], values[0] = 0, 1.0
    count = 1
    for slot in range(1 + card.counters[0]["cutoffs"], used):
        value = term_value(terms, slot, row)
        active[count], values[count] = slot, value
        count += int(value != 0)
    active[-1] = count


@inlined
def dot_active(card: CardArrays, by_slot: Floats) -> float:
    """Return the sum over the listed terms of each one's value times its entry in a vector."""
    result = 0.0
    for i in range(card.scratch.active[-1]):
        result += by_slot[card.scratch.active[i]] * card.scratch.values[i]
    return result


@kernel
def write_values(terms: TermSlots, last: int, row: Doubles, out: Doubles) -> None:
    """Write the value on a row of each term up to the slot `last`."""
    for slot in range(last + 1):
        out[slot] = term_value(terms, slot, as_array(row))


@inlined
def copy_term(source: TermSlots, source_slot: int, target: TermSlots, target_slot: int) -> None:
    """Copy a term, without its points, from one slot to another."""
    target.info[target_slot] = source.info[source_slot]
    for place in range(source.tests.shape[1]):
        target.tests[target_slot, place] = source.tests[source_slot, place]


@inlined
def write_logits(card: CardArrays, weights: Floats, logits: Floats) -> None:
    """Write one member's score for each class, or its lead on each cut-off."""
    for score in range(len(weights)):
        logits[score] = dot_active(card, weights[score])
    for cutoff in range(card.counters[0]["cutoffs"], 0, -1):
        logits[cutoff - 1] = logits[0] - weights[0, cutoff]


@inlined
def mark_covered(card: CardArrays, row: int) -> None:
    """Note that the listed terms, and no others, cover a recent row."""
    covered = card.recent.covered[row]
    for slot in range(card.counters[0]["used"]):
        covered[slot] = False
    for i in range(card.scratch.active[-1]):
        covered[card.scratch.active[i]] = True


@inlined
def logistic(score: float) -> float:
    """Turn log odds into a probability, without overflow."""
    return 1 / (1 + math.exp(min(-score, 700.0)))


@inlined
def curvature(probability: float, error: float) -> float:
    """Return the second derivative of the log loss, kept up where the error is large."""
    return max(probability * (1 - probability), c.LEAST_CURVATURE * abs(error))


@inlined
def standardised(card: CardArrays, target: float) -> float:
    """Return a numeric target in the card's units."""
    counters = card.counters[0]
    score = (target - counters["centre"]) / counters["spread"]
    return float(min(max(score, -c.FARTHEST), c.FARTHEST))


@inlined
def clipped(card: CardArrays, error: float, variance: float) -> float:
    """Limit an error, so that one wild target does little harm.

    One within the targets' usual range is believed, or a few claims among zeros would count as 0.
    """
    fence_span = card.counters[0]["fence_high"] - card.counters[0]["fence_low"]
    usual_range = fence_span / (1 + 2 * c.FENCE) if fence_span < math.inf else 0.0
    limit = max(c.ERROR_CLIP * math.sqrt(variance), usual_range)
    return min(max(error, -limit), limit)


@inlined
def grade_of(card: CardArrays, label: int) -> int:
    """Return a class's place in the order of the classes."""
    grade = 0
    while card.ranked[grade] != label:
        grade += 1
    return grade


@inlined
def held_rows(card: CardArrays) -> int:
    """Return how many rows the window holds."""
    return int(min(card.counters[0]["rows"], len(card.recent.labels)))


@subroutine
def set_moments(card: CardArrays, row: int) -> None:
    """Work out a recent row's residuals and curvatures from its logits."""
    recent, counters = card.recent, card.counters[0]
    logits, moments = recent.logits[row], recent.moments[row]
    label, weight = recent.labels[row], recent.weights[row]
    if counters["link"] == c.IDENTITY:
        target = standardised(card, recent.targets[row])
        weight *= counters["fence_low"] <= target <= counters["fence_high"]
        moments[1] = weight / counters["leader_error"]
        moments[0] = moments[1] * (target - logits[0])
        return
    if counters["link"] == c.SOFTMAX:
        copy(logits, card.scratch.shares)
        softmax(card.scratch.shares)
        _write_softmax_moments(card.scratch.shares, label, weight, moments)
        return
    ordered = counters["link"] == c.ORDINAL
    grade = grade_of(card, label) if ordered else label
    moments[0] = moments[1] = 0.0
    for cutoff in range(counters["cutoffs"] if ordered else 1):
        above = logistic(logits[cutoff])
        error = int(grade > cutoff) - above
        moments[0] += weight * error
        moments[1] += weight * curvature(above, error)


@inlined
def _write_softmax_moments(shares: Floats, label: int, weight: float, moments: Floats) -> None:
    for score in range(len(shares)):
        error = int(score == label) - shares[score]
        moments[2 * score] = weight * error
        moments[2 * score + 1] = weight * curvature(shares[score], error)


@kernel
def refresh_moments(card: CardArrays) -> None:
    """Work out the residuals and curvatures of all recent rows."""
    for row in range(held_rows(card)):
        set_moments(card, row)
