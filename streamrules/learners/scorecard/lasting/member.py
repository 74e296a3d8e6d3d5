"""The lasting member: terms and points that hold over the whole past."""

import numpy as np

from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import RULE, Bins, CardArrays, State
from streamrules.learners.scorecard.lasting.fitting import Fit, Quadratic
from streamrules.learners.scorecard.lasting.selection import Selection
from streamrules.learners.scorecard.lasting.shortlist import add_candidates
from streamrules.learners.scorecard.search import editing
from streamrules.learners.scorecard.search.revision import least_gain

_HALVINGS = 4


def is_poor(loss: float, usual: float) -> bool:
    """Tell whether a loss is so far above another that the stream must have drifted."""
    return loss > c.DRIFT_RATIO * usual + c.DRIFT_MARGIN


def refit(state: State, max_rules: int, most: int, effort: c.Effort) -> None:
    """Revise the lasting member on the sample. It may have `most` terms."""
    if not len((held := sample.thinned(state, effort.rows)).rows):
        return
    card, fit = state.card, Fit(state.card, held, spare=sum(c.SHORTLIST))
    try:
        chosen = _improve(fit, state.bins, most, effort)
    except np.linalg.LinAlgError:  # Only absurd weights can do this. The old points then stay.
        return
    if np.isfinite(fit.points).all():
        _install(card, fit, chosen, max_rules)


def _improve(fit: Fit, bins: Bins, most: int, effort: c.Effort) -> list[int]:
    """Choose terms and fit their points. Return their slots, with the base."""
    card, n_on_card, info = fit.card, fit.used, fit.card.terms.info
    fit.measure_error()
    bars = add_candidates(fit, bins, effort)
    chosen = [0, *np.flatnonzero(card.terms.info["lasting"][:n_on_card]).tolist()]
    least = c.LEAST_IMPORTANCE * least_gain(card)
    selection = Selection(loss := fit.quadratic(), chosen, info[: fit.used], least)
    most = max(most, int(np.count_nonzero(info["pinned"][:n_on_card])))
    selection.prune(most)
    selection.extend(bars, most, effort)
    chosen, settled = _step(fit, loss, selection, n_on_card)
    if len(card.ranked):
        fit.score()
        fit.move_cutoffs()
        fit.score()
    elif settled:
        return chosen
    loss = fit.quadratic()
    return _step(fit, loss, Selection(loss, chosen, info[: fit.used], least), n_on_card)[0]


def _step(
    fit: Fit, loss: Quadratic, selection: Selection, n_on_card: int
) -> tuple[list[int], bool]:
    """Move to the selection's points, or part of the way if that overshoots.

    Return the chosen slots, and whether the step was small. If not, the rows are scored anew.
    """
    start, goal = fit.points, np.zeros_like(fit.points)
    goal[:, : fit.first], goal[:, selection.chosen] = start[:, : fit.first], selection.points
    move = (goal - start)[:, : fit.used]
    settled = np.einsum("si,sij,sj->", move, loss.hessian, move) < c.SETTLED
    before, fit.points = 0.0 if settled else fit.penalised_loss(), goal
    # The candidates that were not chosen go.
    new = sorted(slot for slot in selection.chosen if slot >= n_on_card)
    stop = fit.card.counters["used"] = n_on_card + len(new)
    for array in (*fit.card.terms.fields().values(), fit.design, goal.T, start.T):
        array[n_on_card:stop] = array[new]
    chosen = [slot for slot in selection.chosen if slot < n_on_card] + list(range(n_on_card, stop))
    for halving in range(0 if settled else _HALVINGS):
        if halving:
            goal[:, chosen] = (goal + start)[:, chosen] / 2
        fit.score()
        if fit.penalised_loss() <= before + c.SETTLED:
            break
    return chosen, settled


def _install(card: CardArrays, fit: Fit, chosen: list[int], max_rules: int) -> None:
    """Give the card the new points and terms. A term that is no longer lasting becomes current."""
    counters, info = card.counters[0], card.terms.info
    n_on_card = int(counters["used"])
    card.filters.weights[-1, :, :n_on_card] = fit.points[:, :n_on_card]
    info["lasting"][1:n_on_card] = [slot in chosen for slot in range(1, n_on_card)]
    info["lasting"] |= info["pinned"] > 0  # One that was left out wanted the wrong sign.
    for source in range(n_on_card, fit.used):
        if counters["used"] - fit.first >= max_rules:
            held = info[: counters["used"]]
            current = np.flatnonzero((held["kind"] >= RULE) & (held["lasting"] == 0))
            if not len(current):
                return
            direct[editing.drop](card, int(current[held["importance"][current].argmin()]))
        slot = int(counters["used"])
        direct[editing.append](card, fit.card.terms, source, c.LASTING_VARIANCE)
        info["lasting"][slot], info["importance"][slot] = 1, 0.0
        card.filters.weights[-1, :, slot] = fit.points[:, source]
