"""The work between rows: making room for what is new, and reviews, refits and searches.

It also decides how the card's terms are shared between the lasting member and the search.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streamrules.data.schema import POOLED, Schema
from streamrules.data.vocabulary import Overflow
from streamrules.jit.arrays import Flags, Ints, enlarged
from streamrules.jit.compiling import direct
from streamrules.jit.vectors import padded
from streamrules.learners.scorecard import arrays, lasting, numeric, sample
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import CardArrays, CardState
from streamrules.learners.scorecard.filters import refresh_moments
from streamrules.learners.scorecard.search import drop_idle, search

_BEYOND = 2.0  # How far outside the others the cut-off of a new lowest or highest class starts.
_REPLACED = "a better rule took its place"


def with_features(
    state: CardState, categorical: Flags, directions: Ints, by_name: Ints
) -> CardState:
    """Make room for more features, which were missing from the rows so far."""
    width, card, bins = len(categorical), state.card, state.bins
    features = enlarged(bins.features.copy(), (width,))
    features["categorical"], features["direction"] = categorical, directions
    cuts = enlarged(bins.cuts, (width, c.CUTS + 1), np.inf)
    codes = enlarged(bins.codes, (c.WINDOW, width), c.MISSING_BIN)
    recent = card.recent.replace(rows=enlarged(card.recent.rows, (c.WINDOW, width), np.nan))
    card.counters["next_cut"] = 0
    rows = enlarged(state.sample.rows, (len(state.sample.rows), width), np.nan)
    return state.replace(
        card=card.replace(recent=recent),
        bins=arrays.Binning(features, by_name, cuts, codes),
        sample=state.sample.replace(rows=rows),
    )


def with_card(state: CardState, card: CardArrays) -> CardState:
    """Give a state a card that has more classes. The snapshots of the old card no longer fit."""
    shape, past = (int(card.counters["classes"][0]),), state.sample
    # Ordered classes share one rate, since a cut-off cannot correct for several.
    rate = past.rates.min(initial=1.0) if len(card.ranked) else 1.0
    past = past.replace(rates=enlarged(past.rates, shape, rate), seen=enlarged(past.seen, shape))
    card.counters["next_refit"] = 0
    if card.n_rows >= c.FIRST_SEARCH:  # The lasting member knows nothing of the class.
        card.counters["next_search"] = card.n_rows + 1
    blend = state.blend.replace(older=arrays.snapshot_of(card), newer=arrays.snapshot_of(card))
    return state.replace(card=card, sample=past, blend=blend)


def with_classes(card: CardArrays, n_classes: int) -> CardArrays:
    """Give each class a score once there are more than two. A new one starts at the mean, 0.

    The moments are left blank, until the next search needs them.
    """
    card.counters["classes"] = n_classes
    if n_classes <= 2:
        return card
    weights, logits = card.filters.weights, card.recent.logits
    if weights.shape[1] == 1:
        weights = np.concatenate([-weights / 2, weights / 2], axis=1)
        logits = np.concatenate([-logits / 2, logits / 2], axis=1)
    card.counters["link"] = c.SOFTMAX
    n_members, _, slots = weights.shape
    filters = card.filters.replace(weights=enlarged(weights, (n_members, n_classes, slots)))
    logits = enlarged(logits[: card.n_rows], (c.WINDOW, n_classes))
    recent = card.recent.replace(logits=logits, moments=np.zeros((c.WINDOW, padded(2 * n_classes))))
    return card.replace(filters=filters, recent=recent)


def with_grades(card: CardArrays, ranked: list[int]) -> CardArrays:
    """Put a cut-off between each two ordered classes. `ranked` lists the classes, lowest first."""
    known = card.ranked.tolist()
    if not known:
        for grade in range(1, len(ranked)):
            card = _with_cutoff(card, grade)
            card.filters.weights[:, 0, grade] = math.log(grade / (len(ranked) - grade))
    for grade, label in enumerate(ranked):
        if known and label not in known:
            card = _with_late_cutoff(card, grade)
            known.insert(grade, label)
    card.counters["classes"] = len(ranked)
    card = card.replace(ranked=np.array(ranked, np.int64))
    direct[refresh_moments](card)
    return card


def _with_late_cutoff(card: CardArrays, grade: int) -> CardArrays:
    """Add a cut-off beside the others. A class between two starts with no room of its own."""
    n_cutoffs = card.first_term - 1
    slot = min(grade, n_cutoffs) + 1
    card = _with_cutoff(card, slot)
    if n_cutoffs:
        neighbour = slot + 1 if grade == 0 else slot - 1
        offset = -_BEYOND if grade == 0 else _BEYOND if grade > n_cutoffs else 0.0
        card.filters.weights[:, 0, slot] = card.filters.weights[:, 0, neighbour] + offset
        card.recent.logits[:, slot - 1] = card.recent.logits[:, neighbour - 1] - offset
    return card


def _with_cutoff(card: CardArrays, slot: int) -> CardArrays:
    """Insert a cut-off with no points at this slot."""
    card.counters["used"] += 1
    card.counters["cutoffs"] += 1
    # Room is added a vector at a time; that wastes a little, but the arrays stay padded.
    n_cutoffs = card.first_term - 1
    extra = padded(n_cutoffs) - padded(n_cutoffs - 1)

    def opened(array: np.ndarray, *axes: int) -> np.ndarray:
        for axis in axes:
            size = array.shape[axis] + extra
            array = np.insert(array, slot, np.zeros((), array.dtype), axis)
            array = enlarged(array, (*array.shape[:axis], size + 1, *array.shape[axis + 1 :]))
            array = array.take(range(size), axis)
        return array

    terms = arrays.TermSlots(opened(card.terms.info, 0), opened(card.terms.tests, 0))
    terms.info["kind"][slot] = c.CUTOFF
    covariance = opened(card.filters.covariance, 1, 2)
    covariance[:, slot, slot] = c.FIRST_VARIANCE
    filters = card.filters.replace(weights=opened(card.filters.weights, 2), covariance=covariance)
    recent = card.recent.replace(covered=opened(card.recent.covered, 1))
    if n_cutoffs > 1:
        recent = recent.replace(logits=np.insert(recent.logits, slot - 1, 0.0, axis=1))
    return card.replace(terms=terms, filters=filters, recent=recent)


def overflow_codes(state: CardState, columns: list[int]) -> list[float]:
    """Return the codes, in the kept rows and the terms, of categories beyond a full vocabulary."""
    terms, used = state.card.terms, state.card.n_used
    tests = terms.tests[:used]
    is_tested = np.arange(tests.shape[1]) < terms.info["size"][:used, None]
    parts = (
        state.card.recent.rows[:, columns],
        state.sample.rows[: sample.size(state), columns],
        tests["high"][is_tested & np.isin(tests["column"], columns)],
        terms.info["group"][:used][np.isin(terms.info["group_column"][:used], columns)],
    )
    codes = np.unique(np.concatenate(parts, axis=None))
    return list(codes[(codes > POOLED) & (codes < np.inf)].tolist())


def overflow_names(state: CardState, schema: Schema) -> dict[float, Any]:
    """Return the categories that `overflow_codes` stand for, by code. A card needs no others."""
    codes = overflow_codes(state, schema.overflowed) if schema.overflow else []
    return {code: schema.category(0, code) for code in codes}


def prune_overflow(state: CardState, schema: Schema) -> None:
    """Drop the names that nothing holds, once they are many. No block may be part learned."""
    room = (len(state.sample.rows) + len(state.card.recent.rows)) * len(schema.overflowed)
    if schema.overflow and len(schema.overflow) > 2 * room:
        kept = Overflow()
        kept.update(overflow_names(state, schema))
        schema.overflow = kept


def is_drift(loss: float, usual: float) -> bool:
    """Tell whether a loss is so far above another that the stream must have drifted."""
    return loss > c.DRIFT_RATIO * usual + c.DRIFT_MARGIN


def reviewed(state: CardState) -> CardState:
    """Once per window, see how the lasting member fares. If the past misleads it, forget that."""
    counters = state.card.counters[0]
    if counters["rows"] < max(counters["next_review"], c.WINDOW) or not counters["loss_weight"]:
        return state
    card, loss = state.card, counters["loss_sum"] / counters["loss_weight"]
    usual = counters["usual_loss"] or loss
    is_poor = is_drift(loss, usual) and not numeric.is_sparse(card)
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


def _excuse_lost_terms(state: CardState, most_terms: int) -> None:
    """Reset the usual loss of a sound member that must lose terms. A rise is then no drift."""
    counters = state.card.counters[0]
    loss = counters["loss_sum"] / (counters["loss_weight"] or 1)
    is_poor = counters["poor_windows"] or is_drift(loss, counters["usual_loss"] or loss)
    if not is_poor and state.card.terms.info["lasting"][1 : counters["used"]].sum() > most_terms:
        counters["usual_loss"] = counters["loss_sum"] = counters["loss_weight"] = 0.0


def _has_runs(state: CardState) -> bool:
    """Tell whether the class changes from row to row far less often than it would by chance."""
    labels, seen = state.card.recent.labels, state.sample.seen
    expected = len(labels) - seen[labels].sum() / seen.sum()
    return bool(np.count_nonzero(np.diff(labels)) + 2 < c.RUN_CHANGES * expected)


def revise(state: CardState, max_rules: int, tell: Callable[[str], None] = lambda _: None) -> None:
    """Refit the lasting member if that is due, and search for current terms.

    After each step, `tell` is given the reason for any terms that it has taken off the card.
    """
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
        tell(_REPLACED)
    drop_idle(state.card, lambda: tell("its points no longer mattered"))
    search(state.window, max_rules, n_current if leans_on_past else max_rules)
    tell(_REPLACED)


def schedule_search(state: CardState) -> None:
    """Set the row of the next search. A young card is searched more often."""
    counters = state.card.counters[0]
    longest = c.NUMBER_SEARCH_EVERY if state.card.is_numeric else c.SEARCH_EVERY
    wait = min(longest, max(c.SOONEST_SEARCH, counters["rows"] // 8))
    counters["next_search"] = counters["rows"] + wait


def has_too_many_classes(state: CardState) -> bool:
    """Tell whether so few labels have come twice that a search, which is then slow, is futile."""
    counters = state.card.counters[0]
    return bool(counters["classes"] > max(c.FIRST_SEARCH, counters["rows"] / 2))


def _leans_on_past(state: CardState) -> bool:
    """Tell whether the latest rows are of little use: their labels are late, or mostly alike."""
    return bool(state.card.counters["horizon"][0] or direct[sample.pace](state) < 1)


def _current_share(state: CardState) -> float:
    """Return the share of the lines to keep for current terms, which serve only the filters."""
    counters, share = state.card.counters[0], _lasting_share(state)
    if not _leans_on_past(state):
        return 1 - share
    # What only the latest rows call for is often gone by the time that it is used. So terms that
    # have earned their share over a long past, and still do well, are left in peace.
    is_proven = share * (counters["rows"] - counters["sample_start"]) >= c.PROVEN_PAST
    holds = is_proven and share >= c.DISTRUST and counters["poor_windows"] <= 1
    return 0.0 if holds else (1 - share) / 2


def _lasting_share(state: CardState) -> float:
    shares = state.blend.shares[: len(state.card.filters.weights)].tolist()
    return float(shares[-1] / sum(shares)) if sum(shares) > 0 else 0.0
