"""The blend: the served card is a weighted sum of its members' points.

The shares are the state of a small Kalman filter, whose inputs are the members' scores for a row.
With late labels those scores come from a snapshot that is about one horizon old, so a member is
judged by what it would have said when the row was asked.
"""

import math

from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import inlined, subroutine
from streamrules.jit.vectors import VECTOR_SIZE, load, store
from streamrules.kernels.numeric import add_vector, copy, fill, softmax
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import terms
from streamrules.learners.scorecard.arrays import (
    Blend,
    CardArrays,
    ScorecardState,
    Snapshot,
    TermSlots,
)
from streamrules.learners.scorecard.filters import chance_of_noise, updated_noise

_GAIN, _MEAN, _GRADIENT = -1, -2, -3
"""The spare lines of `ScorecardState.scores`, counted from its end."""


@inlined
def _dot(first: Floats, second: Floats) -> float:
    product = load(first, 0) * load(second, 0)
    return float((product[0] + product[1]) + (product[2] + product[3]))


@subroutine
def score_members(state: ScorecardState, weights: Floats) -> None:
    """Write each member's logits for the listed terms in `state.scores`."""
    card, scores = state.card, state.scores
    active, values = card.scratch.active, card.scratch.values
    last = len(weights) - 1  # With two members it is repeated, in places that have no share.
    for score in range(weights.shape[1]):
        one, two = weights[0, score], weights[1, score]
        three, four = weights[min(2, last), score], weights[last, score]
        s0 = s1 = s2 = s3 = 0.0  # Four sums at once, so that none waits for the last addition.
        for i in range(active[-1]):
            slot, value = active[i], values[i]
            s0, s1 = s0 + one[slot] * value, s1 + two[slot] * value
            s2, s3 = s2 + three[slot] * value, s3 + four[slot] * value
        scores[score, 0], scores[score, 1], scores[score, 2], scores[score, 3] = s0, s1, s2, s3
    for cutoff in range(card.counters[0]["cutoffs"], 0, -1):
        for member in range(VECTOR_SIZE):
            scores[cutoff - 1, member] = scores[0, member] - weights[min(member, last), 0, cutoff]


@inlined
def blended(state: ScorecardState, logit: int) -> float:
    """Return one logit of the served card, from the members' in `state.scores`."""
    return _dot(state.scores[logit], state.blend.shares)


@inlined
def _absorb(blend: Blend, inputs: Floats, information: float, gain: Floats) -> None:
    """Take what a row tells about one direction out of the covariance."""
    for member in range(VECTOR_SIZE):
        gain[member] = _dot(blend.covariance[member], inputs)
    certainty = information / (1 + information * max(_dot(gain, inputs), 0.0))
    for member in range(VECTOR_SIZE):
        line = blend.covariance[member]
        store(line, 0, load(line, 0) - gain[member] * load(gain, 0) * certainty)


@inlined
def _trust(card: CardArrays, likelihood: float, frequency: float) -> float:
    """Return the blend's belief that a label is not by_chance, and learn how many are."""
    counters = card.counters[0]
    genuine = (1 - counters["noise"]) * likelihood
    by_chance = chance_of_noise(card, counters["noise"], frequency)
    trust = genuine / (genuine + by_chance) if by_chance > 0 else 1.0
    counters["noise"] = updated_noise(counters["noise"], trust, card.filters.info[0]["most_noise"])
    return float(max(trust, c.LEAST_TRUST) if counters["horizon"] else trust)


@inlined
def _observe_classes(state: ScorecardState, label: int, weight: float, frequency: float) -> None:
    """Add a row of one of several classes to the shares' gradient and covariance."""
    scores, shares = state.scores, state.card.scratch.shares
    mean, gradient = scores[len(scores) + _MEAN], scores[len(scores) + _GRADIENT]
    for score in range(len(shares)):
        shares[score] = blended(state, score)
    softmax(shares)
    weight *= _trust(state.card, shares[label], frequency)
    fill(mean, 0.0)
    for score in range(len(shares)):
        add_vector(mean, shares[score], scores[score], 0)
    for score in range(len(shares)):
        add_vector(scores[score], -1.0, mean, 0)
        information = shares[score]
        if score == label:
            add_vector(gradient, weight, scores[score], 0)
            information = max(information, c.LEAST_CURVATURE)
        _absorb(state.blend, scores[score], weight * information, scores[len(scores) + _GAIN])


@inlined
def _observe_logits(state: ScorecardState, label: int, weight: float, frequency: float) -> None:
    """Do so for two classes, or for each cut-off between ordered ones."""
    scores, counters = state.scores, state.card.counters[0]
    ordered = counters["link"] == c.ORDINAL
    grade = terms.grade_of(state.card, label) if ordered else label
    for cutoff in range(counters["cutoffs"] if ordered else 1):
        above = terms.logistic(blended(state, cutoff))
        error = int(grade > cutoff) - above
        weight *= _trust(state.card, 1 - abs(error), frequency)
        add_vector(scores[len(scores) + _GRADIENT], weight * error, scores[cutoff], 0)
        information = weight * terms.curvature(above, error)
        _absorb(state.blend, scores[cutoff], information, scores[len(scores) + _GAIN])


@inlined
def _observe_number(state: ScorecardState, weight: float) -> None:
    """Do so for a number, and keep the forecast, from which the intervals are learned."""
    card, scores, counters = state.card, state.scores, state.card.counters[0]
    forecast, variance = blended(state, 0), counters["blend_error"]
    place = (counters["rows"] - 1) % len(card.recent.forecasts)
    served = _dot(scores[0], state.blend.older.shares) if counters["horizon"] else forecast
    card.recent.forecasts[place] = counters["centre"] + counters["spread"] * served
    error = terms.clipped(card, terms.standardised(card, state.target[0]) - forecast, variance)
    counters["blend_error"] = max(variance + c.ERROR_RATE * (error**2 - variance), c.LEAST_ERROR)
    add_vector(scores[len(scores) + _GRADIENT], weight * error / variance, scores[0], 0)
    _absorb(state.blend, scores[0], weight / variance, scores[len(scores) + _GAIN])


@inlined
def _keep_in_bounds(blend: Blend, line: Floats) -> None:
    """Bring the shares back within bounds, along their covariance.

    Merely clipping them would undo the calibration of a rare class.
    """
    shares, covariance = blend.shares, blend.covariance
    for _round in range(c.PROJECTIONS):
        moved = False
        for member in range(VECTOR_SIZE):
            if shares[member] < 0 < covariance[member, member]:
                step = -shares[member] / covariance[member, member]
                add_vector(shares, step, covariance[member], 0)
                shares[member], moved = 0.0, True
        excess = _sum(shares) - c.MOST_TOTAL_SHARE
        if excess > 0:
            for member in range(VECTOR_SIZE):
                line[member] = _sum(covariance[member])
            add_vector(shares, -excess / max(_sum(line), 1e-300), line, 0)
        elif not moved:
            return
    for member in range(VECTOR_SIZE):
        shares[member] = shares[member] if shares[member] > 0 else 0.0
    store(shares, 0, load(shares, 0) * min(c.MOST_TOTAL_SHARE / _sum(shares), 1.0))


@inlined
def _sum(values: Floats) -> float:
    return float((values[0] + values[1]) + (values[2] + values[3]))


@subroutine
def _copy_card(slots: TermSlots, used: int, weights: Floats, target: Snapshot) -> None:
    target.used[0] = used
    for slot in range(used):
        terms.copy_term(slots, slot, target.terms, slot)
    for member in range(len(weights)):
        for score in range(weights.shape[1]):
            copy(weights[member, score], target.weights[member, score])


@inlined
def renew_snapshots(card: CardArrays, blend: Blend) -> None:
    """Take a snapshot if one is due. While a card is young, its horizon counts as shorter."""
    counters, newer = card.counters[0], blend.newer
    spacing = min(c.SNAPSHOT_SPACING * counters["horizon"], counters["rows"] / 4)
    if counters["horizon"] and counters["rows"] - counters["snapshot_at"] >= spacing:
        counters["snapshot_at"] = counters["rows"]
        _copy_card(newer.terms, newer.used[0], newer.weights, blend.older)
        _copy_card(card.terms, counters["used"], card.filters.weights, newer)
        copy(newer.shares, blend.older.shares)
        copy(blend.shares, newer.shares)


@inlined
def _lasting_loss(state: ScorecardState, label: int) -> float:
    """Return the lasting member's loss on the row; with cut-offs, summed over them."""
    card, scores, member = state.card, state.scores, len(state.card.filters.info)
    if card.counters[0]["link"] == c.IDENTITY:
        target = terms.standardised(card, state.target[0])
        return terms.clipped(card, target - scores[0, member], 1.0) ** 2
    if card.counters[0]["link"] == c.SOFTMAX:
        for score in range(len(card.scratch.shares)):
            card.scratch.shares[score] = scores[score, member]
        softmax(card.scratch.shares)
        return -math.log(max(card.scratch.shares[label], c.LEAST_LIKELIHOOD))
    grade, loss = terms.grade_of(card, label) if len(card.ranked) else label, 0.0
    for cutoff in range(card.recent.logits.shape[1]):
        lead = scores[cutoff, member] if grade > cutoff else -scores[cutoff, member]
        loss -= math.log(max(terms.logistic(lead), c.LEAST_LIKELIHOOD))
    return loss


@subroutine
def update_blend(
    state: ScorecardState, row: Floats, label: int, weight: float, frequency: float, pace: float
) -> None:
    """Teach the shares a row, before the members learn it. Its terms stay listed."""
    card, blend, scores = state.card, state.blend, state.scores
    late, numeric = card.counters[0]["horizon"] > 0, card.counters[0]["link"] == c.IDENTITY
    late_drift = c.NUMBER_SHARE_DRIFT if numeric else c.LATE_SHARE_DRIFT
    # However rare a class, the shares must move a little: their total keeps it calibrated.
    drift = late_drift if late else max(pace * c.SHARE_DRIFT, c.LATE_SHARE_DRIFT)
    if late:
        terms.list_active(card, blend.older.terms, blend.older.used[0], row)
    score_members(state, blend.older.weights if late else card.filters.weights)
    for member in range(len(card.filters.weights)):
        if blend.covariance[member, member] < c.FIRST_SHARE_VARIANCE:
            blend.covariance[member, member] += drift
    if card.counters[0]["rows"] % c.REVIEW_STRIDE == 0:
        card.counters[0]["loss_sum"] += weight * _lasting_loss(state, label)
        card.counters[0]["loss_weight"] += weight
    gradient = scores[len(scores) + _GRADIENT]
    fill(gradient, 0.0)
    if card.counters[0]["link"] == c.SOFTMAX:
        _observe_classes(state, label, weight, frequency)
    elif numeric:
        _observe_number(state, weight)
    else:
        _observe_logits(state, label, weight, frequency)
    for member in range(VECTOR_SIZE):
        blend.shares[member] += _dot(blend.covariance[member], gradient)
    _keep_in_bounds(blend, gradient)
    if late:
        terms.list_active(card, card.terms, card.counters[0]["used"], row)
