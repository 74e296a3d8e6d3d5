"""The kernels that predict and learn one row, and the blend that they answer with.

The served card is a weighted sum of its members' points. Their shares are the state of a small
Kalman filter, whose inputs are the members' scores for a row. With late labels those scores come
from a snapshot that is about one horizon old, so a member is judged by what it would have said
when the row was asked.
"""

import math

from streamrules.data.schema import Layout
from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.objects import Object
from streamrules.jit.vectors import VECTOR_SIZE, load, store
from streamrules.kernels.numeric import add_vector, copy, fill, first_largest, softmax, total
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.scorecard import arrays, filters, sample
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import Blend, CardArrays, CardState, Snapshot

_GAIN, _MEAN, _GRADIENT = -1, -2, -3  # The spare lines of `CardState.scores`, from its end.


@inlined
def _dot(first: Floats, second: Floats) -> float:
    product = load(first, 0) * load(second, 0)
    return float((product[0] + product[1]) + (product[2] + product[3]))


@subroutine
def _score_members(state: CardState, weights: Floats) -> None:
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
def _blended(state: CardState, logit: int) -> float:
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
    """Return the blend's belief that a label is not random, and learn how many are."""
    counters = card.counters[0]
    genuine = (1 - counters["noise"]) * likelihood
    by_chance = filters.chance_of_noise(card, counters["noise"], frequency)
    trust = genuine / (genuine + by_chance) if by_chance > 0 else 1.0
    most_noise = card.filters.info[0]["most_noise"]
    counters["noise"] = filters.updated_noise(counters["noise"], trust, most_noise)
    return float(max(trust, c.LEAST_TRUST) if counters["horizon"] else trust)


@inlined
def _observe_classes(state: CardState, label: int, weight: float, frequency: float) -> None:
    """Add a row of one of several classes to the shares' gradient and covariance."""
    scores, shares = state.scores, state.card.scratch.shares
    mean, gradient = scores[len(scores) + _MEAN], scores[len(scores) + _GRADIENT]
    for score in range(len(shares)):
        shares[score] = _blended(state, score)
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
def _observe_logits(state: CardState, label: int, weight: float, frequency: float) -> None:
    """Do so for two classes, or for each cut-off between ordered ones."""
    scores, counters = state.scores, state.card.counters[0]
    ordered = counters["link"] == c.ORDINAL
    grade = filters.grade_of(state.card, label) if ordered else label
    for cutoff in range(counters["cutoffs"] if ordered else 1):
        above = filters.logistic(_blended(state, cutoff))
        error = int(grade > cutoff) - above
        weight *= _trust(state.card, 1 - abs(error), frequency)
        add_vector(scores[len(scores) + _GRADIENT], weight * error, scores[cutoff], 0)
        information = weight * filters.curvature(above, error)
        _absorb(state.blend, scores[cutoff], information, scores[len(scores) + _GAIN])


@inlined
def _observe_number(state: CardState, weight: float) -> None:
    """Do so for a number, and keep the forecast, from which the intervals are learned."""
    card, scores, counters = state.card, state.scores, state.card.counters[0]
    forecast, variance = _blended(state, 0), counters["blend_error"]
    place = (counters["rows"] - 1) % len(card.recent.forecasts)
    served = _dot(scores[0], state.blend.older.shares) if counters["horizon"] else forecast
    card.recent.forecasts[place] = counters["centre"] + counters["spread"] * served
    error = filters.clipped(card, filters.standardised(card, state.target[0]) - forecast, variance)
    counters["blend_error"] = max(variance + c.ERROR_RATE * (error**2 - variance), c.LEAST_ERROR)
    add_vector(scores[len(scores) + _GRADIENT], weight * error / variance, scores[0], 0)
    _absorb(state.blend, scores[0], weight / variance, scores[len(scores) + _GAIN])


@inlined
def _keep_in_bounds(blend: Blend, line: Floats) -> None:
    """Move the shares back along their covariance. Clipping would miscalibrate a rare class."""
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
def _copy_card(terms: arrays.TermSlots, used: int, weights: Floats, target: Snapshot) -> None:
    target.used[0] = used
    for slot in range(used):
        filters.copy_term(terms, slot, target.terms, slot)
    for member in range(len(weights)):
        for score in range(weights.shape[1]):
            copy(weights[member, score], target.weights[member, score])


@inlined
def _renew_snapshots(card: CardArrays, blend: Blend) -> None:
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
def _lasting_loss(state: CardState, label: int) -> float:
    """Return the lasting member's loss on the row; with cut-offs, summed over them."""
    card, scores, member = state.card, state.scores, len(state.card.filters.info)
    if card.counters[0]["link"] == c.IDENTITY:
        target = filters.standardised(card, state.target[0])
        return filters.clipped(card, target - scores[0, member], 1.0) ** 2
    if card.counters[0]["link"] == c.SOFTMAX:
        for score in range(len(card.scratch.shares)):
            card.scratch.shares[score] = scores[score, member]
        softmax(card.scratch.shares)
        return -math.log(max(card.scratch.shares[label], c.LEAST_LIKELIHOOD))
    grade, loss = filters.grade_of(card, label) if len(card.ranked) else label, 0.0
    for cutoff in range(card.recent.logits.shape[1]):
        lead = scores[cutoff, member] if grade > cutoff else -scores[cutoff, member]
        loss -= math.log(max(filters.logistic(lead), c.LEAST_LIKELIHOOD))
    return loss


@subroutine
def _update_blend(
    state: CardState, row: Floats, label: int, weight: float, frequency: float, pace: float
) -> None:
    """Teach the shares a row, before the members learn it. Its terms stay listed."""
    card, blend, scores = state.card, state.blend, state.scores
    late, numeric = card.counters[0]["horizon"] > 0, card.counters[0]["link"] == c.IDENTITY
    late_drift = c.NUMBER_SHARE_DRIFT if numeric else c.LATE_SHARE_DRIFT
    # However rare a class, the shares must move a little: their total keeps it calibrated.
    drift = late_drift if late else max(pace * c.SHARE_DRIFT, c.LATE_SHARE_DRIFT)
    if late:
        filters.list_active(card, blend.older.terms, blend.older.used[0], row)
    _score_members(state, blend.older.weights if late else card.filters.weights)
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
        filters.list_active(card, card.terms, card.counters[0]["used"], row)


@inlined
def _locate(state: CardState, row: Floats) -> None:
    filters.list_active(state.card, state.card.terms, state.card.counters[0]["used"], row)


@inlined
def _answer_ordered(state: CardState, out: Floats) -> int:
    """Predict the median class, which cannot fall as the score rises."""
    ranked, median, below = state.card.ranked, 0, 0.0
    for grade in range(len(ranked) - 1):
        lead = _blended(state, grade)
        at_most = max(filters.logistic(-lead), below)
        out[ranked[grade]] = at_most - below
        median += int(lead > 0)
        below = at_most
    out[ranked[-1]] = 1 - below
    return int(ranked[median])


@inlined
def _answer_number(state: CardState, out: Floats) -> int:
    """Write the prediction, the ends of its 90% interval, and the size of a usual error."""
    counters, errors = state.card.counters[0], state.blend.errors
    _score_members(state, state.card.filters.weights)
    score, tail = _blended(state, 0), (len(errors) - 1) // 20
    usual = max(counters["width"] + counters["width_slope"] * score, counters["least_width"])
    out[0] = min(max(counters["centre"] + counters["spread"] * score, -c.LARGEST), c.LARGEST)
    if counters["signs"] == c.NONE_NEGATIVE:
        out[0] = max(out[0], 0.0)
    out[3] = counters["spread"] * usual
    out[1] = out[0] + out[3] * errors[tail]
    out[2] = out[0] + out[3] * errors[len(errors) - 1 - tail]
    for place in range(1, 3 if counters["signs"] == c.NONE_NEGATIVE else 0):
        out[place] = 0.0 if out[place] < 0 else out[place]
    return 0


@inlined
def _answer(state: CardState, row: Floats, out: Floats) -> int:
    """Write the probabilities of the row whose terms are listed, and return its class."""
    state.by_rule[0] = state.card.scratch.active[-1] > 1  # The base is always listed.
    counters = state.card.counters[0]
    if counters["link"] == c.IDENTITY:
        return _answer_number(state, out)
    shares = out[: counters["classes"]]
    if len(shares) <= 1:
        fill(shares, 1.0)
        return len(shares) - 1
    _score_members(state, state.card.filters.weights)
    if counters["link"] == c.ORDINAL:
        return _answer_ordered(state, shares)
    if counters["link"] == c.LOGISTIC:
        shares[1] = filters.logistic(_blended(state, 0))
        shares[0] = 1 - shares[1]
    else:
        for score in range(len(shares)):
            shares[score] = _blended(state, score)
        softmax(shares)
    likeliest, noise = first_largest(shares), filters.served_noise(state.card)
    for label in range(len(shares) if noise else 0):
        shares[label] = (1 - noise) * shares[label] + noise / len(shares)
    return likeliest


@inlined
def _remember(card: CardArrays, place: int, row: Floats, label: int) -> None:
    """Keep a row for the search, with the leader's opinion of it."""
    copy(row, card.recent.rows[place])
    card.recent.labels[place] = label
    points = card.filters.weights[card.counters[0]["leader"]]
    filters.write_logits(card, points, card.recent.logits[place])
    filters.mark_covered(card, place)


@inlined
def _take_target(card: CardArrays, place: int, target: float) -> float:
    """Keep a number, and return it in the card's units. The first one sets those."""
    counters = card.counters[0]
    if counters["rows"] == 1:
        counters["centre"], counters["spread"] = target, abs(target) if target else 1.0
        counters["signs"] = c.NONE_NEGATIVE
    if target < 0:
        counters["signs"] = c.SOME_NEGATIVE
    card.recent.targets[place] = target
    return filters.standardised(card, target)


@subroutine
def _update(state: CardState, row: Floats, label: int, weight: float) -> bool:
    """Learn the row whose terms are listed. Return whether a search is due."""
    card = state.card
    counters, window = card.counters[0], len(card.recent.labels)
    place = counters["rows"] % window
    counters["rows"] += 1
    # Weights are relative: taken as counts, survey weights would make noise look significant.
    counters["mean_weight"] += (weight - counters["mean_weight"]) / min(counters["rows"], window)
    weight /= counters["mean_weight"]
    sample.offer_row(state, row, label, weight)
    frequency = state.sample.seen[label] / total(state.sample.seen)
    numeric, pace = counters["link"] == c.IDENTITY, sample.pace(state)
    target = _take_target(card, place, state.target[0]) if numeric else 0.0
    if counters["classes"] > 1 or numeric:
        _update_blend(state, row, label, weight, frequency, pace)
    _remember(card, place, row, label)
    if numeric:
        variance = counters["leader_error"]
        error = filters.clipped(card, target - card.recent.logits[place, 0], variance)
        variance += c.ERROR_RATE * (error**2 - variance)
        counters["leader_error"] = max(variance, c.LEAST_ERROR)
    for member in range(len(card.filters.info)):
        filters.drift(card, member, pace)
        trusted = filters.update_filter(card, member, label, target, weight, frequency)
        if member == counters["leader"]:
            card.recent.weights[place] = max(trusted, c.LEAST_TRUST * weight)
    filters.set_moments(card, place)
    filters.follow_leader(card)
    _renew_snapshots(card, state.blend)
    return bool(counters["rows"] >= counters["next_search"])


@kernel
def predict(state: CardState, x: Object, layout: Layout, out: bytearray) -> int:
    """Answer one row."""
    return predict_row(_locate, _answer, state, x, layout, out)


@kernel
def learn(
    state: CardState, x: Object, layout: Layout, label: int, weight: float, target: float
) -> int:
    """Learn one row."""
    return learn_row(_locate, _update, state, x, layout, label, weight, target)


@kernel
def run(state: CardState, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    """Answer and learn a batch's rows up to these counts, or until a search is due."""
    return run_rows(_locate, _answer, _update, state, batch, n_predicted, n_learned)


KERNELS = Kernels(predict=predict, learn=learn, run=run)
