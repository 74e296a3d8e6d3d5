"""Fitting a card for use without further learning."""

import math

import numpy as np

from streamrules.base.readable import ReadableLearner
from streamrules.data.schema import Schema
from streamrules.errors import option
from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import direct
from streamrules.kernels.numeric import cut_between
from streamrules.learners.page.constants import MOST_ROWS
from streamrules.learners.page.rows import decoded, in_order_of_arrival
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import editing, lasting, sample
from streamrules.learners.scorecard.arrays import (
    IDENTITY,
    RULE,
    CardArrays,
    EncodedRows,
    State,
    can_be_searched,
)
from streamrules.learners.scorecard.filters import served_noise
from streamrules.learners.scorecard.loss import Fit
from streamrules.streams.sampling import Sample


def freeze(state: State, max_rules: int) -> None:
    """Give the lasting member the whole card, and search until that stops changing."""
    card = state.card
    if not can_be_searched(card):
        return
    # Terms that were chosen on fewer rows may be a cut off, and would be patched, not mended.
    card.terms.info["lasting"] = card.terms.info["pinned"] > 0
    _drop_current_terms(card)
    card.filters.weights[-1, :, 1 + card.counters["cutoffs"][0] :] = 0.0
    _search(state, max_rules)
    given = state.sample.weights.copy()
    _discount_random_labels(state, max_rules)
    for _ in range(c.POLISHINGS):
        _polish(state)
        _search(state, max_rules)
    state.sample.weights[:] = given  # The card's shares of rows are those of all labels.
    state.blend.shares[:] = np.arange(len(state.blend.shares)) == len(card.filters.weights) - 1


def warning_of_forgetting(learning: State) -> str | None:
    counters = learning.card.counters[0]
    if (forgotten := int(counters["sample_start"])) > c.NOTABLE_SHARE * counters["rows"]:
        return (
            f"the card is fitted to the last {counters['rows'] - forgotten:,} rows only: the "
            f"{forgotten:,} before them no longer matched, and were forgotten; to weigh all rows "
            f"alike, learn them again with {option('shuffle', True)}"
        )
    return None


def warning(learning: State, frozen: State) -> str | None:
    """Say so if the stream has drifted, in which case no one card fits all of it."""
    if forgotten := warning_of_forgetting(learning):
        return forgotten
    counters = learning.card.counters[0]
    if counters["rows"] < 2 * c.WINDOW or counters["in_runs"] or not can_be_searched(learning.card):
        return None
    own, slow = _recent_loss(frozen, -1), _recent_loss(learning, 0)
    if not lasting.is_poor(own, slow):
        return None
    return (
        f"the stream has drifted: on the latest rows this card of the whole past has a loss of "
        f"{own:.2f}, where one that goes on learning has {slow:.2f}; keep the model learning, or "
        "learn only the rows that still hold and freeze that"
    )


def _recent_loss(state: State, member: int) -> float:
    """Return a member's mean loss on the latest rows."""
    fit = Fit(state.card, sample.latest(state), spare=0)
    fit.card.counters["leader_error"] = 0.5  # For a number, the loss is then the squared error.
    fit.points[:] = state.card.filters.weights[member]
    fit.score()
    return fit.loss() / max(float(fit.card.recent.weights.sum()), 1e-300)


def _search(state: State, max_rules: int) -> None:
    points = state.card.filters.weights[-1]
    for _ in range(c.FREEZE_ROUNDS):
        before = points.copy()
        lasting.refit(state, max_rules, max_rules, c.FREEZING)
        _drop_current_terms(state.card)
        if np.allclose(before, points, atol=1e-3):
            return


def _discount_random_labels(state: State, max_rules: int) -> None:
    """Fit the rest of the labels alone, or the card's answers would allow for those twice."""
    if not (noise := direct[served_noise](state.card)):
        return
    weights = state.sample.weights[: sample.size(state)]
    given, random = weights.copy(), noise / state.card.counters["classes"][0]
    for _ in range(c.NOISE_ROUNDS):
        held = state.sample.rows[: len(given)], state.sample.labels[: len(given)]
        rows = EncodedRows(*held, np.ones(len(given)), given, state.sample.rates)
        (fit := Fit(state.card, rows, spare=0)).score()
        genuine = (1 - noise) * np.exp(-fit.losses(fit.card.recent.logits))
        weights[:] = given * genuine / (genuine + random)
        lasting.refit(state, max_rules, max_rules, c.FREEZING)
        _drop_current_terms(state.card)


def _drop_current_terms(card: CardArrays) -> None:
    while slot := direct[editing.weakest](card, -1, np.inf):
        direct[editing.drop](card, slot)


def _polish(state: State) -> None:
    """Move each cut off the grid of bins, to the roundest number that is about the best."""
    fit = Fit(state.card, sample.thinned(state, c.FREEZING.rows), spare=0)
    terms, numeric = fit.card.terms, state.bins.features["categorical"] == 0
    fit.measure_error()
    for slot in np.flatnonzero((terms.info["kind"] == RULE) & (terms.info["pinned"] == 0)):
        for test in terms.tests[slot, : terms.info["size"][slot] * (slot < fit.used)]:
            for end in ("low", "high") if numeric[test["column"]] else ():
                if math.isfinite(test[end]):
                    _move_cut(fit, int(slot), test, end)
    state.card.terms.tests[: fit.used] = terms.tests[: fit.used]


def _move_cut(fit: Fit, slot: int, test: np.void, end: str) -> None:
    logits, points, used = fit.card.recent.logits, fit.points[:, slot], fit.used
    line, cut = fit.design[slot, : len(logits)], float(test[end])
    logits -= line[:, None] * points
    test[end] = -math.inf if end == "low" else math.inf
    fit.take_terms(slot, slot + 1)
    rows = np.flatnonzero(line)
    costs = fit.losses(logits[rows] + points, rows) - fit.losses(logits[rows], rows)
    values, groups = np.unique(fit.columns[test["column"], rows], return_inverse=True)
    losses = np.bincount(groups, costs).cumsum()[:-1] * (-1 if end == "low" else 1)
    test[end] = _best_cut(values, losses, cut)
    fit.take_terms(slot, slot + 1)
    fit.card.counters["used"] = used
    logits += line[:, None] * points


def _best_cut(values: Floats, losses: Floats, cut: float) -> float:
    """Choose a cut, given the loss of one after each of the rising values but the last."""
    place = int(values.searchsorted(cut, "right")) - 1
    if not 0 <= place < len(losses):
        return cut
    place = int(losses.argmin()) if losses.min() < losses[place] - c.LEAST_POLISH else place
    worse = np.flatnonzero(losses > losses[place] + c.ROUNDING_LOSS)
    first, stop = (
        worse[worse < place].max(initial=-1) + 1,
        worse[worse > place].min(initial=len(losses)),
    )
    return cut_between(float(values[first]), float(values[stop]))


def page_sample(state: State, schema: Schema, learner: ReadableLearner) -> Sample:
    held, counters = sample.thinned(state, MOST_ROWS), state.card.counters[0]
    held = held if len(held.rows) else sample.latest(state)
    numeric = bool(counters["link"] == IDENTITY)
    outcomes = held.targets if numeric else held.labels
    return Sample(
        decoded(schema, held.rows, outcomes, held.weights, numeric),
        numeric,
        places=in_order_of_arrival(len(outcomes), learner),
        rates=held.rates[held.labels],
        n_rows=int(counters["rows"] - counters["sample_start"]),
    )
