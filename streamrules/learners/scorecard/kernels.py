"""What Scorecard does with each row."""

from streamrules.core.arrays import Doubles, Floats, Packed
from streamrules.core.compiled import inlined, kernel, subroutine
from streamrules.core.numeric import copy, fill, first_largest, softmax
from streamrules.core.protocol import Kernels, Lessons, ask, interleave, teach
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
    clock = card.clock[0]
    weights, shares = card.filters.weights[clock["leader"]], out[: clock["classes"]]
    if len(shares) <= 1:
        fill(shares, 1.0)
        return len(shares) - 1
    if clock["link"] == ORDINAL:
        return _answer_ordered(card, weights[0], shares)
    if clock["link"] == LOGISTIC:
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
    recent, clock = card.recent, card.clock[0]
    weights, logits = card.filters.weights[clock["leader"]], recent.logits[place]
    copy(row, recent.rows[place])
    recent.labels[place] = label
    for score in range(len(weights)):
        logits[score] = dot_active(card, weights[score])
    for cutoff in range(clock["cutoffs"], 0, -1):
        logits[cutoff - 1] = logits[0] - weights[0, cutoff]
    for slot in range(clock["used"]):
        recent.covered[place, slot] = False
    for i in range(card.scratch.active[-1]):
        recent.covered[place, card.scratch.active[i]] = True


@subroutine
def _teach(card: Card, row: Floats, label: int, weight: float) -> bool:
    clock, window = card.clock[0], len(card.recent.labels)
    place = clock["rows"] % window
    clock["rows"] += 1
    # Weights are relative: taken as counts, survey weights would make noise look significant.
    clock["mean_weight"] += (weight - clock["mean_weight"]) / min(clock["rows"], window)
    weight /= clock["mean_weight"]
    _remember(card, place, row, label)
    for f in range(len(card.filters.info)):
        trusted = update_filter(card, f, label, weight)
        if f == clock["leader"]:
            card.recent.weights[place] = max(trusted, LEAST_TRUST * weight)
    set_moments(card, place)
    follow_leader(card)
    return bool(clock["rows"] >= clock["next_search"])


@inlined
def _update(state: State, row: Floats, label: int, weight: float) -> bool:
    return _teach(state.card, row, label, weight)


@kernel
def predict(state: State, row: Packed, out: Doubles) -> int:
    return ask(_locate, _answer, state, row, out)


@kernel
def learn(state: State, row: Packed, label: int, weight: float) -> int:
    return teach(_locate, _update, state, row, label, weight)


@kernel
def run(state: State, lessons: Lessons, start: int, stop: int) -> tuple[int, bool]:
    return interleave(_locate, _answer, _update, state, lessons, start, stop)


KERNELS = Kernels(predict, learn, run)
