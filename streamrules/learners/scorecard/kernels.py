"""The kernels that predict and learn one row. Each calls on the stages in turn."""

from streamrules.jit.arrays import Doubles, Floats, Packed
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.kernels.numeric import copy, fill, first_largest, softmax, total
from streamrules.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.learners.scorecard import blend, filters, sample, terms
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import CardArrays, ScorecardState


@inlined
def _locate(state: ScorecardState, row: Floats) -> None:
    terms.list_active(state.card, state.card.terms, state.card.counters[0]["used"], row)


@inlined
def _answer_ordered(state: ScorecardState, out: Floats) -> int:
    """Predict the median class, which cannot fall as the score rises."""
    ranked, median, below = state.card.ranked, 0, 0.0
    for grade in range(len(ranked) - 1):
        lead = blend.blended(state, grade)
        at_most = max(terms.logistic(-lead), below)
        out[ranked[grade]] = at_most - below
        median += int(lead > 0)
        below = at_most
    out[ranked[-1]] = 1 - below
    return int(ranked[median])


@inlined
def _answer_number(state: ScorecardState, out: Floats) -> int:
    """Write the prediction, the ends of its 90% interval, and the size of a usual error."""
    counters, errors = state.card.counters[0], state.blend.errors
    blend.score_members(state, state.card.filters.weights)
    score, tail = blend.blended(state, 0), (len(errors) - 1) // 20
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
def _answer(state: ScorecardState, row: Floats, out: Floats) -> int:
    """Write the probabilities of the row whose terms are listed, and return its class."""
    counters = state.card.counters[0]
    if counters["link"] == c.IDENTITY:
        return _answer_number(state, out)
    shares = out[: counters["classes"]]
    if len(shares) <= 1:
        fill(shares, 1.0)
        return len(shares) - 1
    blend.score_members(state, state.card.filters.weights)
    if counters["link"] == c.ORDINAL:
        return _answer_ordered(state, shares)
    if counters["link"] == c.LOGISTIC:
        shares[1] = terms.logistic(blend.blended(state, 0))
        shares[0] = 1 - shares[1]
    else:
        for score in range(len(shares)):
            shares[score] = blend.blended(state, score)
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
    terms.write_logits(card, points, card.recent.logits[place])
    terms.mark_covered(card, place)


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
    return terms.standardised(card, target)


@inlined
def _track_error(card: CardArrays, error: float) -> None:
    """Move the estimate of the leader's error variance."""
    variance = card.counters[0]["leader_error"]
    variance += c.ERROR_RATE * (terms.clipped(card, error, variance) ** 2 - variance)
    card.counters[0]["leader_error"] = max(variance, c.LEAST_ERROR)


@subroutine
def _update(state: ScorecardState, row: Floats, label: int, weight: float) -> bool:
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
        blend.update_blend(state, row, label, weight, frequency, pace)
    _remember(card, place, row, label)
    if numeric:
        _track_error(card, target - card.recent.logits[place, 0])
    for member in range(len(card.filters.info)):
        filters.drift(card, member, pace)
        trusted = filters.update_filter(card, member, label, target, weight, frequency)
        if member == counters["leader"]:
            card.recent.weights[place] = max(trusted, c.LEAST_TRUST * weight)
    terms.set_moments(card, place)
    filters.follow_leader(card)
    blend.renew_snapshots(card, state.blend)
    return bool(counters["rows"] >= counters["next_search"])


@kernel
def predict(state: ScorecardState, row: Packed, out: Doubles) -> int:
    """Answer one row."""
    return predict_row(_locate, _answer, state, row, out)


@kernel
def learn(state: ScorecardState, row: Packed, label: int, weight: float) -> int:
    """Learn one row."""
    return learn_row(_locate, _update, state, row, label, weight)


@kernel
def run(state: ScorecardState, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    """Answer and learn a batch's rows up to these counts, or until a search is due."""
    return run_rows(_locate, _answer, _update, state, batch, n_predicted, n_learned)


KERNELS = Kernels(predict=predict, learn=learn, run=run)
