"""Freezing: fitting a card to the sample of the whole past, for use without further learning."""

import math

import numpy as np

from streamrules.errors import option
from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import direct
from streamrules.kernels.numeric import cut_between
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import lasting, maintenance, sample, search
from streamrules.learners.scorecard.arrays import CardArrays, CardState, EncodedRows
from streamrules.learners.scorecard.filters import served_noise
from streamrules.learners.scorecard.lasting import LastingFit


def freeze(state: CardState, max_rules: int) -> None:
    """Give the lasting member the whole card, and search until that stops changing."""
    card = state.card
    if not card.can_be_searched:
        return
    # Terms that were chosen on fewer rows may be a cut off, and would be patched, not mended.
    card.terms.info["lasting"] = card.terms.info["pinned"] > 0
    _drop_current_terms(card)
    card.filters.weights[-1, :, card.first_term :] = 0.0
    _refit_until_settled(state, max_rules)
    weights = state.sample.weights.copy()
    _discount_random_labels(state, max_rules)
    for _ in range(c.POLISHINGS):
        _polish(state)
        _refit_until_settled(state, max_rules)
    state.sample.weights[:] = weights  # The card's shares of rows are those of all labels.
    state.blend.shares[:] = np.arange(len(state.blend.shares)) == len(card.filters.weights) - 1


def warning_of_forgetting(learning: CardState) -> str | None:
    """Say so if a notable part of the past has been forgotten, and is not in the sample."""
    counters = learning.card.counters[0]
    if (forgotten := int(counters["sample_start"])) > c.NOTABLE_SHARE * counters["rows"]:
        return (
            f"the card is fitted to the last {counters['rows'] - forgotten:,} rows only: the "
            f"{forgotten:,} before them no longer matched, and were forgotten; to weigh all rows "
            f"alike, learn them again with {option('shuffle', True)}"
        )
    return None


def warning_of_drift(learning: CardState, frozen: CardState) -> str | None:
    """Say so if the stream has drifted, in which case no one card fits all of it."""
    if forgotten := warning_of_forgetting(learning):
        return forgotten
    counters = learning.card.counters[0]
    if counters["rows"] < 2 * c.WINDOW or counters["in_runs"] or not learning.card.can_be_searched:
        return None
    frozen_loss, learning_loss = _recent_loss(frozen, -1), _recent_loss(learning, 0)
    if not maintenance.is_drift(frozen_loss, learning_loss):
        return None
    return (
        f"the stream has drifted: on the latest rows this card of the whole past has a loss of "
        f"{frozen_loss:.2f}, where one that goes on learning has {learning_loss:.2f}; keep the "
        "model learning, or learn only the rows that still hold and freeze that"
    )


def _recent_loss(state: CardState, member: int) -> float:
    """Return a member's mean loss on the latest rows."""
    fit = LastingFit(state.card, sample.latest(state), spare=0)
    fit.card.counters["leader_error"] = 0.5  # For a number, the loss is then the squared error.
    fit.points[:] = state.card.filters.weights[member]
    fit.score()
    return fit.loss() / max(float(fit.card.recent.weights.sum()), 1e-300)


def _refit_until_settled(state: CardState, max_rules: int) -> None:
    points = state.card.filters.weights[-1]
    for _ in range(c.FREEZE_ROUNDS):
        before = points.copy()
        lasting.refit(state, max_rules, max_rules, c.FREEZING)
        _drop_current_terms(state.card)
        if np.allclose(before, points, atol=1e-3):
            return


def _discount_random_labels(state: CardState, max_rules: int) -> None:
    """Refit without the random labels, or the card's answers would allow for them twice."""
    if not (noise := direct[served_noise](state.card)):
        return
    past, n_rows = state.sample, sample.size(state)
    weights, by_chance = past.weights[:n_rows].copy(), noise / state.card.counters["classes"][0]
    rows, labels = past.rows[:n_rows], past.labels[:n_rows]
    unweighted = EncodedRows(rows, labels, np.ones(n_rows), past.targets[:n_rows], past.rates)
    for _ in range(c.NOISE_ROUNDS):
        fit = LastingFit(state.card, unweighted, spare=0)
        fit.score()
        genuine = (1 - noise) * np.exp(-fit.losses(fit.card.recent.logits))
        past.weights[:n_rows] = weights * genuine / (genuine + by_chance)
        lasting.refit(state, max_rules, max_rules, c.FREEZING)
        _drop_current_terms(state.card)


def _drop_current_terms(card: CardArrays) -> None:
    while slot := direct[search.weakest](card, -1, np.inf):
        direct[search.drop](card, slot)


def _polish(state: CardState) -> None:
    """Move each cut off the grid of bins, to the roundest number that is about the best."""
    fit = LastingFit(state.card, sample.thinned(state, c.FREEZING.rows), spare=0)
    terms, used = fit.card.terms, fit.card.n_used
    info, categorical = terms.info[:used], state.bins.features["categorical"]
    fit.measure_error()
    for slot in np.flatnonzero((info["kind"] == c.RULE) & (info["pinned"] == 0)).tolist():
        for test in terms.tests[slot, : info["size"][slot]]:
            for end in ("low", "high"):
                if math.isfinite(test[end]) and not categorical[test["column"]]:
                    _move_cut(fit, slot, test, end)
    state.card.terms.tests[:used] = terms.tests[:used]


def _move_cut(fit: LastingFit, slot: int, test: np.void, end: str) -> None:
    """Move one end of a rule's test, with all the points held still."""
    logits, points, used = fit.card.recent.logits, fit.points[:, slot], fit.card.n_used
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
    first = worse[worse < place].max(initial=-1) + 1
    stop = worse[worse > place].min(initial=len(losses))
    return cut_between(float(values[first]), float(values[stop]))
