"""The kernels that predict and learn one row in Scorecard."""

from streamrules.core.kernels.numeric import copy, fill, first_largest, softmax
from streamrules.core.kernels.steps import EncodedBatch, Kernels, learn_row, predict_row, run_rows
from streamrules.jit.arrays import Doubles, Floats, Packed
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.learners.scorecard.constants import LEAST_TRUST
from streamrules.learners.scorecard.filters import follow_leader, update_filter
from streamrules.learners.scorecard.links import logistic, set_moments
from streamrules.learners.scorecard.state import LOGISTIC, ORDINAL, Card, State
from streamrules.learners.scorecard.terms import dot_active, list_active


@inlined
def _locate(state: State, row: Floats) -> None:
    list_active(state.card, row)


@inlined
def _answer_ordered(card: Card, weights: Floats, out: Floats) -> int:
    """Predict the median class, which cannot fall as the score rises."""
    score, median, below = dot_active(card, weights), 0, 0.0
    for grade in range(len(card.ranked) - 1):
        at_most = max(logistic(weights[grade + 1] - score), below)
        out[card.ranked[grade]] = at_most - below
        median += int(weights[grade + 1] < score)
        below = at_most
    out[card.ranked[-1]] = 1 - below
    return int(card.ranked[median])


@inlined
def _answer(state: State, row: Floats, out: Floats) -> int:
    card = state.card
    counters = card.counters[0]
    weights, shares = card.filters.weights[counters["leader"]], out[: counters["classes"]]
    if len(shares) <= 1:
        fill(shares, 1.0)
        return len(shares) - 1
    if counters["link"] == ORDINAL:
        return _answer_ordered(card, weights[0], shares)
    if counters["link"] == LOGISTIC:
        shares[1] = logistic(dot_active(card, weights[0]))
        shares[0] = 1 - shares[1]
    else:
        for score in range(len(shares)):
            shares[score] = dot_active(card, weights[score])
        softmax(shares)
    return first_largest(shares)


@inlined
def _remember(card: Card, place: int, row: Floats, label: int) -> None:
    """Keep a row for the search, with the leader's opinion of it."""
    recent, counters = card.recent, card.counters[0]
    weights, logits = card.filters.weights[counters["leader"]], recent.logits[place]
    copy(row, recent.rows[place])
    recent.labels[place] = label
    for score in range(len(weights)):
        logits[score] = dot_active(card, weights[score])
    for cutoff in range(counters["cutoffs"], 0, -1):
        logits[cutoff - 1] = logits[0] - weights[0, cutoff]
    for slot in range(counters["used"]):
        recent.covered[place, slot] = False
    for i in range(card.scratch.active[-1]):
        recent.covered[place, card.scratch.active[i]] = True


@subroutine
def _teach(card: Card, row: Floats, label: int, weight: float) -> bool:
    counters, window = card.counters[0], len(card.recent.labels)
    place = counters["rows"] % window
    counters["rows"] += 1
    # Weights are relative: taken as counts, survey weights would make noise look significant.
    counters["mean_weight"] += (weight - counters["mean_weight"]) / min(counters["rows"], window)
    weight /= counters["mean_weight"]
    _remember(card, place, row, label)
    for f in range(len(card.filters.info)):
        trusted = update_filter(card, f, label, weight)
        if f == counters["leader"]:
            card.recent.weights[place] = max(trusted, LEAST_TRUST * weight)
    set_moments(card, place)
    follow_leader(card)
    return bool(counters["rows"] >= counters["next_search"])


@inlined
def _update(state: State, row: Floats, label: int, weight: float) -> bool:
    return _teach(state.card, row, label, weight)


@kernel
def predict(state: State, row: Packed, out: Doubles) -> int:
    return predict_row(_locate, _answer, state, row, out)


@kernel
def learn(state: State, row: Packed, label: int, weight: float) -> int:
    return learn_row(_locate, _update, state, row, label, weight)


@kernel
def run(state: State, batch: EncodedBatch, n_predicted: int, n_learned: int) -> bool:
    return run_rows(_locate, _answer, _update, state, batch, n_predicted, n_learned)


KERNELS = Kernels(predict=predict, learn=learn, run=run)
