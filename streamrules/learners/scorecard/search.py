"""Revising the terms of a card, every so many rows."""

import numpy as np

from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import candidates, cuts, editing, slopes
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.state import State


def search(state: State, max_rules: int) -> None:
    card = state.card
    counters = card.counters[0]
    rows = int(counters["rows"])
    counters["next_search"] = rows + min(c.SEARCH_EVERY, max(c.SOONEST_SEARCH, rows // 8))
    if counters["classes"] < 2:
        return
    if cuts.refresh(state):
        slopes.follow_features(state)
    direct[editing.weigh_terms](card)
    n_scores = card.filters.weights.shape[1]
    if (
        counters["leader"] == 0
    ):  # The faster filters are too unsure of every term to judge one idle.
        while idle := direct[editing.weakest](card, c.IDLE_AGE, c.IDLE_IMPORTANCE * n_scores):
            direct[editing.drop](card, idle)
    found = np.zeros(len(card.terms.info), candidates.CANDIDATE)
    direct[candidates.propose](state, found)
    least = c.LEAST_GAIN + c.GAIN_PER_SCORE * (n_scores - 1)
    gains = found["gain"]
    gains[0] *= c.BASE_BONUS
    gains[-1] *= c.SLOPE_BONUS
    ranking = sorted((gains >= least).nonzero()[0].tolist(), key=lambda i: -gains[i])
    if ranking:
        _add_best(state, found, ranking, c.CONFIRMATION * least, max_rules)


def _add_best(
    state: State, found: np.ndarray, ranking: list[int], least: float, max_rules: int
) -> None:
    card = state.card
    counters, parents = card.counters[0], found["parent"].tolist()
    filled: list[int] = []
    for i in ranking:
        if parents[i] in filled:  # That term has just been replaced.
            continue
        gain = direct[editing.assess](state, found[i:])
        if gain * (c.SLOPE_BONUS if i == len(found) - 1 else 1) < least:
            continue
        slot = int(counters["used"])
        if slot - 1 - counters["cutoffs"] >= max_rules or slot + 1 == len(found):
            slot = direct[editing.weakest](card, c.YOUTH, c.REPLACEMENT * gain)
        if slot not in (0, parents[i]):
            direct[editing.adopt](card, slot, parents[i], gain)
            filled.append(slot)
        if len(filled) == c.ADDITIONS:
            return
