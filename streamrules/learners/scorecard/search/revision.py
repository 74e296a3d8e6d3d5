"""Revising a card's current terms: those that the recent rows call for."""

import numpy as np

from streamrules.jit.arrays import Records
from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import IDENTITY, BinnedRows, CardArrays
from streamrules.learners.scorecard.search import candidates, cuts, editing, slopes
from streamrules.learners.scorecard.search.shapes import SHAPES

_NO_SHAPES = np.zeros((0, SHAPES), candidates.CANDIDATE)


def least_gain(card: CardArrays) -> float:
    if card.counters["link"][0] == IDENTITY:
        return c.NUMBER_GAIN
    return float(c.LEAST_GAIN + c.GAIN_PER_SCORE * (card.filters.weights.shape[1] - 1))


def search(window: BinnedRows, max_rules: int, most_current: int) -> None:
    card = window.card
    direct[editing.weigh_terms](card)
    n_scores = card.filters.weights.shape[1]
    # The faster filters are too unsure of every term to judge one idle.
    if card.counters["leader"][0] == 0:
        while idle := direct[editing.weakest](card, c.WINDOW, c.IDLE_IMPORTANCE * n_scores):
            direct[editing.drop](card, idle)
    if not most_current:
        return
    if cuts.refresh(window):
        slopes.follow_features(window)
    found, least = np.zeros(len(card.terms.info), candidates.CANDIDATE), least_gain(card)
    direct[candidates.propose](window, found, _NO_SHAPES)
    gains = found["gain"]
    gains[0] *= c.BASE_BONUS
    gains[-1] *= c.SLOPE_BONUS
    if ranking := sorted((gains >= least).nonzero()[0].tolist(), key=lambda i: -gains[i]):
        _add_best(window, found, ranking, c.CONFIRMATION * least, max_rules, most_current)


def _add_best(
    window: BinnedRows,
    found: Records,
    ranking: list[int],
    least: float,
    max_rules: int,
    most_current: int,
) -> None:
    card = window.card
    counters, parents = card.counters[0], found["parent"].tolist()
    first, n_lasting = (
        1 + int(counters["cutoffs"]),
        int(card.terms.info["lasting"][: counters["used"]].sum()),
    )
    full = min(first + min(max_rules, n_lasting + most_current), len(found) - 1)
    filled: list[int] = []
    for i in ranking:
        if parents[i] in filled:  # That term has just been replaced.
            continue
        gain = direct[editing.assess](window, found[i:])
        if gain * (c.SLOPE_BONUS if i == len(found) - 1 else 1) < least:
            continue
        slot = int(counters["used"])
        if slot >= full:
            slot = direct[editing.weakest](card, c.YOUTH, c.REPLACEMENT * gain)
        if slot not in (0, parents[i]):
            direct[editing.adopt](card, slot, parents[i], gain)
            filled.append(slot)
        if len(filled) == c.ADDITIONS:
            return
