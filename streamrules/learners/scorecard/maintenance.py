"""The work that falls due every few hundred rows: reviews, refits and searches.

It also decides how the card's terms are shared between the lasting member and the search.
"""

import numpy as np

from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import lasting, numeric, sample
from streamrules.learners.scorecard.arrays import ScorecardState
from streamrules.learners.scorecard.search import search
from streamrules.learners.scorecard.terms import refresh_moments


def reviewed(state: ScorecardState) -> ScorecardState:
    """Once per window, see how the lasting member fares. If the past misleads it, forget that."""
    counters = state.card.counters[0]
    if counters["rows"] < max(counters["next_review"], c.WINDOW) or not counters["loss_weight"]:
        return state
    card, loss = state.card, counters["loss_sum"] / counters["loss_weight"]
    usual = counters["usual_loss"] or loss
    is_poor = lasting.is_poor(loss, usual) and not numeric.is_sparse(card)
    updated = card.counters.copy()
    if _has_runs(state):  # That is no drift, and the past is all that could make up for it.
        updated["in_runs"] = 1
        is_poor = False
        loss = usual = counters["usual_loss"]
    updated["next_review"] = counters["rows"] + c.WINDOW
    updated["loss_sum"] = updated["loss_weight"] = 0.0
    updated["poor_windows"] = counters["poor_windows"] + 1 if is_poor else 0
    updated["usual_loss"] = usual if is_poor else usual + c.USUAL_RATE * (loss - usual)
    patience = c.NUMBER_DRIFT_WINDOWS if state.card.is_numeric else c.DRIFT_WINDOWS
    if updated["poor_windows"][0] >= patience and _lasting_share(state) < c.DISTRUST:
        updated["usual_loss"] = 0.0
        return sample.restarted(state.replace(card=card.replace(counters=updated)))
    if updated["in_runs"][0] > counters["in_runs"]:
        return state.replace(card=card.replace(counters=updated))
    card.counters[:] = updated
    return state


def _excuse_lost_terms(state: ScorecardState, most_terms: int) -> None:
    """Reset the usual loss of a sound member that must lose terms. A rise is then no drift."""
    counters = state.card.counters[0]
    loss = counters["loss_sum"] / (counters["loss_weight"] or 1)
    is_poor = counters["poor_windows"] or lasting.is_poor(loss, counters["usual_loss"] or loss)
    if not is_poor and state.card.terms.info["lasting"][1 : counters["used"]].sum() > most_terms:
        counters["usual_loss"] = counters["loss_sum"] = counters["loss_weight"] = 0.0


def _has_runs(state: ScorecardState) -> bool:
    """Tell whether the class changes from row to row far less often than it would by chance."""
    labels, seen = state.card.recent.labels, state.sample.seen
    expected = len(labels) - seen[labels].sum() / seen.sum()
    return bool(np.count_nonzero(np.diff(labels)) + 2 < c.RUN_CHANGES * expected)


def revise(state: ScorecardState, max_rules: int) -> None:
    """Refit the lasting member if that is due, and search for current terms."""
    counters = state.card.counters[0]
    rows, leans_on_past = int(counters["rows"]), _leans_on_past(state)
    schedule_search(state)
    if not state.card.can_be_searched:
        return
    if not counters["next_refit"]:  # A class has come.
        direct[refresh_moments](state.card)
    n_current = round(max_rules * _current_share(state))
    if rows >= counters["next_refit"]:
        past = rows - int(counters["sample_start"])
        growth = c.LATE_REFIT_GROWTH if leans_on_past and past > c.YOUNG_PAST else c.REFIT_GROWTH
        counters["next_refit"] = rows + min(int(growth * past), c.LATEST_REFIT)
        # Of a rare class, a category may have only a case or two, and still be worth naming.
        name_price = direct[sample.pace](state) ** 0.5
        effort = (c.LATE if leans_on_past else c.INSTANT)._replace(name_price=name_price)
        _excuse_lost_terms(state, max_rules - n_current)
        lasting.refit(state, max_rules, max_rules - n_current, effort)
    search(state.window, max_rules, n_current if leans_on_past else max_rules)


def schedule_search(state: ScorecardState) -> None:
    """Set the row of the next search. A young card is searched more often."""
    counters = state.card.counters[0]
    longest = c.NUMBER_SEARCH_EVERY if state.card.is_numeric else c.SEARCH_EVERY
    wait = min(longest, max(c.SOONEST_SEARCH, counters["rows"] // 8))
    counters["next_search"] = counters["rows"] + wait


def has_too_many_classes(state: ScorecardState) -> bool:
    """Tell whether so few labels have come twice that a search, which is then slow, is futile."""
    counters = state.card.counters[0]
    return bool(counters["classes"] > max(c.FIRST_SEARCH, counters["rows"] / 2))


def _leans_on_past(state: ScorecardState) -> bool:
    """Tell whether the latest rows are of little use: their labels are late, or mostly alike."""
    return bool(state.card.counters["horizon"][0] or direct[sample.pace](state) < 1)


def _current_share(state: ScorecardState) -> float:
    """Return the share of the lines to keep for current terms, which serve only the filters."""
    counters, share = state.card.counters[0], _lasting_share(state)
    if not _leans_on_past(state):
        return 1 - share
    # What only the latest rows call for is often gone by the time that it is used. So terms that
    # have earned their share over a long past, and still do well, are left in peace.
    is_proven = share * (counters["rows"] - counters["sample_start"]) >= c.PROVEN_PAST
    holds = is_proven and share >= c.DISTRUST and counters["poor_windows"] <= 1
    return 0.0 if holds else (1 - share) / 2


def _lasting_share(state: ScorecardState) -> float:
    """Return the lasting member's share of the blend."""
    shares = state.blend.shares[: len(state.card.filters.weights)].tolist()
    return float(shares[-1] / sum(shares)) if sum(shares) > 0 else 0.0
