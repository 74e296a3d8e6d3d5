"""What every row changes: the values of the terms, and the Kalman filters that move their points.

A term's value is 0 or 1 for a rule, and a clipped and centred number for a slope. A slope's first
test is its range, and any others are the conditions of a rule that it lies within. A link turns
the scores into probabilities, residuals and curvatures.

The filters assume different speeds of drift, and `member` says which is meant. They work on the
terms that `list_active` has listed, and estimate the share of random labels as they go.
"""

import math

import numpy as np

from streamrules.jit.arrays import Doubles, Floats, Records
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import as_array
from streamrules.jit.vectors import VECTOR_SIZE, load, store
from streamrules.kernels.conditions import passes
from streamrules.kernels.numeric import add_vector, copy, fill, softmax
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
def _apply_test(tests: Records, place: int, values: Floats, line: Floats) -> None:
    low, high = tests[place]["low"], tests[place]["high"]
    if np.isnan(low):
        for row in range(len(values)):
            line[row] *= np.isnan(values[row])
    else:
        for row in range(len(values)):
            line[row] *= (low < values[row]) & (values[row] <= high)


@kernel
def write_terms(terms: TermSlots, first: int, stop: int, columns: Floats, design: Floats) -> None:
    """Write these slots' values on many rows, given by column. A cut-off's line stays 0."""
    for slot in range(first, stop):
        term, line = terms.info[slot], design[slot, : columns.shape[1]]
        if term["kind"] == c.SLOPE:
            ends, centre, scale = terms.tests[slot, 0], term["centre"], term["scale"]
            values, low, high = columns[ends["column"]], ends["low"], ends["high"]
            for row in range(len(values)):
                value = centre if np.isnan(values[row]) else min(max(values[row], low), high)
                line[row] = (value - centre) * scale
        else:
            fill(line, 0.0 if term["kind"] == c.CUTOFF else 1.0)
        for place in range(int(term["kind"] == c.SLOPE), term["size"]):
            _apply_test(terms.tests[slot], place, columns[terms.tests[slot, place]["column"]], line)
        for row in range(len(line) if term["grouped"] else 0):
            line[row] *= in_group(terms, slot, columns[term["group_column"], row])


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
        shares = card.scratch.shares
        copy(logits, shares)
        softmax(shares)
        for score in range(len(shares)):
            error = int(score == label) - shares[score]
            moments[2 * score] = weight * error
            moments[2 * score + 1] = weight * curvature(shares[score], error)
        return
    ordered = counters["link"] == c.ORDINAL
    grade = grade_of(card, label) if ordered else label
    moments[0] = moments[1] = 0.0
    for cutoff in range(counters["cutoffs"] if ordered else 1):
        above = logistic(logits[cutoff])
        error = int(grade > cutoff) - above
        moments[0] += weight * error
        moments[1] += weight * curvature(above, error)


@kernel
def refresh_moments(card: CardArrays) -> None:
    """Work out the residuals and curvatures of all recent rows."""
    for row in range(held_rows(card)):
        set_moments(card, row)


@inlined
def chance_of_noise(card: CardArrays, noise: float, frequency: float) -> float:
    """Return the chance that a row has a random label, and that it is this one."""
    even = noise / max(card.counters[0]["classes"], 2)
    return float(min(even, frequency**2))  # Or chance could explain every row of a rare class.


@inlined
def updated_noise(noise: float, trust: float, most: float) -> float:
    """Return the share of random labels, after one that is genuine with the chance `trust`."""
    return min(max(noise + c.NOISE_RATE * (1 - trust - noise), c.LEAST_NOISE), most)


@kernel
def served_noise(card: CardArrays) -> float:
    """Return the blend's share of random labels, in whole percent so that it prints exactly."""
    return float(math.floor(100 * card.counters[0]["noise"]) / 100)


@inlined
def _n_vectors(length: int) -> int:
    return (length + VECTOR_SIZE - 1) // VECTOR_SIZE


@inlined
def add_scaled(target: Floats, scale: float, source: Floats, length: int) -> None:
    """Add a multiple of one padded array to another, in whole vectors that cover `length`."""
    for vector in range(_n_vectors(length)):
        add_vector(target, scale, source, vector * VECTOR_SIZE)


@inlined
def drift(card: CardArrays, member: int, pace: float) -> None:
    """Make a filter less sure of each term, as one row passes."""
    speed, covariance = card.filters.info[member], card.filters.covariance[member]
    for slot in range(card.counters[0]["used"]):
        is_rule = card.terms.info[slot]["kind"] == c.RULE
        room = covariance[slot, slot] < (c.MOST_RULE_VARIANCE if is_rule else c.MOST_OTHER_VARIANCE)
        growth = speed["term_drift"] if slot else speed["base_drift"]
        covariance[slot, slot] += room * pace * growth


@inlined
def _load_gain(card: CardArrays, member: int) -> float:
    """Put P·φ in the scratch space, and return the variance of the score, φ·P·φ."""
    scratch, covariance = card.scratch, card.filters.covariance[member]
    for vector in range(_n_vectors(card.counters[0]["used"])):
        start = vector * VECTOR_SIZE
        total = scratch.values[0] * load(covariance[scratch.active[0]], start)
        for i in range(1, scratch.active[-1]):
            total = total + scratch.values[i] * load(covariance[scratch.active[i]], start)
        store(scratch.gain, start, total)
    return max(dot_active(card, scratch.gain), 0.0)


@inlined
def _shrink(
    card: CardArrays, member: int, information: float, variance: float, share: float
) -> None:
    """Take what a row has taught out of the covariance. This uses up the loaded gain."""
    certainty = information / (1 + information * variance)
    if certainty * variance < c.NEGLIGIBLE_SHRINKAGE:
        return
    gain, used = card.scratch.gain, card.counters[0]["used"]
    root = math.sqrt(certainty * share)  # Split evenly, so that P stays exactly symmetric.
    for vector in range(_n_vectors(used)):
        store(gain, vector * VECTOR_SIZE, load(gain, vector * VECTOR_SIZE) * root)
    for vector in range(_n_vectors(used)):
        start = vector * VECTOR_SIZE
        gains = load(gain, start)
        for slot in range(used):
            line = card.filters.covariance[member, slot]
            store(line, start, load(line, start) - gain[slot] * gains)


@inlined
def _charge(
    card: CardArrays, member: int, likelihood: float, weight: float, frequency: float
) -> float:
    """Add a label to a filter's loss. Return its belief that the label is not random."""
    info = card.filters.info[member]
    genuine = (1 - info["noise"]) * likelihood
    mixed = genuine + chance_of_noise(card, info["noise"], frequency)
    loss = -math.log(max(mixed, c.LEAST_LIKELIHOOD))
    info["loss"] = c.LOSS_MEMORY * info["loss"] + weight * loss
    if info["noise"] == 0:
        return 1.0
    trust = genuine / mixed
    info["noise"] = updated_noise(info["noise"], trust, info["most_noise"])
    return float(trust)


@inlined
def _step(card: CardArrays, member: int, error: float, information: float, variance: float) -> None:
    """Take a Kalman step for a card with one score, by the gain that is loaded."""
    step = error / (1 + information * variance)
    add_scaled(card.filters.weights[member, 0], step, card.scratch.gain, card.counters[0]["used"])
    _shrink(card, member, information, variance, 1.0)


@inlined
def _update_logistic(
    card: CardArrays, member: int, label: int, weight: float, frequency: float
) -> float:
    positive = logistic(dot_active(card, card.filters.weights[member, 0]))
    error = label - positive
    weight *= _charge(card, member, 1 - abs(error), weight, frequency)
    information = weight * curvature(positive, error)
    _step(card, member, weight * error, information, _load_gain(card, member))
    return weight


@inlined
def _update_softmax(
    card: CardArrays, member: int, label: int, weight: float, frequency: float
) -> float:
    """Move the points of every class. They share one covariance."""
    shares, weights = card.scratch.shares, card.filters.weights[member]
    for score in range(len(shares)):
        shares[score] = dot_active(card, weights[score])
    softmax(shares)
    weight *= _charge(card, member, shares[label], weight, frequency)
    information = (1 - shares[label]) ** 2 / 8
    for score in range(len(shares)):
        information = max(information, shares[score] * (1 - shares[score]))
    information *= weight
    variance = _load_gain(card, member)
    rate = weight / (1 + information * variance)
    for score in range(len(shares)):
        error = int(score == label) - shares[score]
        add_scaled(weights[score], rate * error, card.scratch.gain, card.counters[0]["used"])
    _shrink(card, member, information, variance, min(1.0, c.CLASSES_PER_COVARIANCE / len(shares)))
    return weight


@inlined
def _update_ordinal(card: CardArrays, member: int, label: int, weight: float) -> float:
    """Take a step for each cut-off, as if it were a question of its own."""
    scratch, weights = card.scratch, card.filters.weights[member, 0]
    cutoffs = card.counters[0]["cutoffs"]
    grade, score = grade_of(card, label), dot_active(card, weights)
    at_most = logistic(weights[grade + 1] - score) if grade < cutoffs else 1.0
    below = logistic(weights[grade] - score) if grade > 0 else 0.0
    _charge(card, member, at_most - below, weight, 1.0)
    last = scratch.active[-1]
    scratch.active[-1] += 1
    for cutoff in range(1, cutoffs + 1):
        scratch.active[last], scratch.values[last] = cutoff, -1.0
        above = logistic(dot_active(card, weights))
        error = int(grade >= cutoff) - above
        information = weight * curvature(above, error)
        _step(card, member, weight * error, information, _load_gain(card, member))
    scratch.active[-1] = last
    restore_order(card, member)
    return weight


@inlined
def _update_number(card: CardArrays, member: int, target: float, weight: float) -> float:
    """Take an exact Kalman step. The filter's `noise` is a target's variance around its score."""
    info, leader_error = card.filters.info[member], card.counters[0]["leader_error"]
    error = target - dot_active(card, card.filters.weights[member, 0])
    variance = _load_gain(card, member)
    loss = weight * clipped(card, error, leader_error) ** 2 / (2 * leader_error)
    info["loss"] = c.LOSS_MEMORY * info["loss"] + loss
    noise = info["noise"]
    error = clipped(card, error, noise + variance)
    _step(card, member, weight * error / noise, weight / noise, variance)
    latest = error * error * noise / (noise + variance)
    info["noise"] = max(noise + c.ERROR_RATE * (latest - noise), c.LEAST_ERROR)
    restore_order(card, member)
    return weight


@inlined
def update_filter(
    card: CardArrays, member: int, label: int, target: float, weight: float, frequency: float
) -> float:
    """Teach one filter a row. Return the row's weight, less the filter's doubt of the label.

    `frequency` is the share of all rows that have had this label. A number is the `target`.
    """
    if card.counters[0]["link"] == c.LOGISTIC:
        return _update_logistic(card, member, label, weight, frequency)
    if card.counters[0]["link"] == c.SOFTMAX:
        return _update_softmax(card, member, label, weight, frequency)
    if card.counters[0]["link"] == c.IDENTITY:
        return _update_number(card, member, target, weight)
    return _update_ordinal(card, member, label, weight)


@inlined
def follow_leader(card: CardArrays) -> None:
    """Make the filter with the lowest loss the leader. One that trails far behind copies it."""
    filters, leader = card.filters, 0
    for member in range(1, len(filters.info)):
        if filters.info[member]["loss"] < filters.info[leader]["loss"]:
            leader = member
    card.counters[0]["leader"] = leader
    best = filters.info[leader]["loss"]
    # With late labels, what a faster filter has just learned is stale by the time it is used.
    for member in range(leader if card.counters[0]["horizon"] else 0, len(filters.info)):
        patience = c.SLOWER_PATIENCE if member < leader else c.FASTER_PATIENCE
        if filters.info[member]["loss"] - best > patience:
            filters.info[member]["loss"] = best + c.COPY_PENALTY
            for score in range(filters.weights.shape[1]):
                copy(filters.weights[leader, score], filters.weights[member, score])
            for slot in range(card.counters[0]["used"]):
                copy(filters.covariance[leader, slot], filters.covariance[member, slot])


@inlined
def zero_weight(card: CardArrays, member: int, slot: int) -> None:
    """Set a term's points to 0, and let the terms that vary with it make up for that."""
    column = card.filters.covariance[member, slot]
    for score in range(card.filters.weights.shape[1]):
        weights = card.filters.weights[member, score]
        if column[slot] > 0:
            add_scaled(weights, -weights[slot] / column[slot], column, card.counters[0]["used"])
        weights[slot] = 0.0


@subroutine
def restore_order(card: CardArrays, member: int) -> None:
    """Give every constrained term its sign, and sort the cut-offs."""
    weights, info = card.filters.weights[member, 0], card.terms.info
    worst = 0
    for slot in range(card.counters[0]["used"]):
        if weights[slot] * info[slot]["sign"] < weights[worst] * info[worst]["sign"]:
            worst = slot
    if worst:
        zero_weight(card, member, worst)
        for slot in range(card.counters[0]["used"]):
            if weights[slot] * info[slot]["sign"] < 0:
                weights[slot] = 0.0
    for cutoff in range(2, card.counters[0]["cutoffs"] + 1):
        slot = cutoff
        while slot > 1 and weights[slot] < weights[slot - 1]:
            weights[slot], weights[slot - 1] = weights[slot - 1], weights[slot]
            slot -= 1
