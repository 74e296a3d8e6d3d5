"""The search for current terms, which are those that the recent rows call for."""

import numpy as np

from streamrules.data.float32 import spellings
from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import candidates, cuts, editing
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import BinnedRows, CardArrays

_NO_SHAPES = np.zeros((0, candidates.SHAPES), candidates.CANDIDATE)


def least_gain(card: CardArrays) -> float:
    """Return the gain that a candidate needs to get on to this card."""
    if card.is_numeric:
        return c.NUMBER_GAIN
    return float(c.LEAST_GAIN + c.GAIN_PER_SCORE * (card.filters.weights.shape[1] - 1))


def search(window: BinnedRows, max_rules: int, most_current: int) -> None:
    """Drop idle terms, move slopes with their features, and add the best candidates."""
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
        follow_features(window)
    proposals = np.zeros(len(card.terms.info), candidates.CANDIDATE)
    direct[candidates.propose](window, proposals, _NO_SHAPES)
    proposals["gain"][0] *= c.BASE_BONUS
    proposals["gain"][-1] *= c.SLOPE_BONUS
    _add_best(window, proposals, max_rules, most_current)


def _add_best(window: BinnedRows, proposals: Records, max_rules: int, most_current: int) -> None:
    """Add the best proposals that still gain enough. On a full card each replaces a weak term."""
    card, least = window.card, least_gain(window.card)
    gains, parents = proposals["gain"], proposals["parent"].tolist()
    ranking = sorted((gains >= least).nonzero()[0].tolist(), key=lambda i: -gains[i])
    n_lasting = int(card.terms.info["lasting"][: card.n_used].sum())
    full = min(card.first_term + min(max_rules, n_lasting + most_current), len(proposals) - 1)
    filled: list[int] = []
    for i in ranking:
        if parents[i] in filled:  # That term has just been replaced.
            continue
        gain = direct[editing.assess](window, proposals[i:])
        if gain * (c.SLOPE_BONUS if i == len(proposals) - 1 else 1) < c.CONFIRMATION * least:
            continue
        slot = card.n_used
        if slot >= full:
            slot = direct[editing.weakest](card, c.YOUTH, c.REPLACEMENT * gain)
        if slot not in (0, parents[i]):
            direct[editing.adopt](card, slot, parents[i], gain)
            filled.append(slot)
        if len(filled) == c.ADDITIONS:
            return


def follow_features(binned: BinnedRows) -> None:
    """Move the current slopes whose features have moved. Adding more would be harder to read."""
    card = binned.card
    info = card.terms.info[: card.n_used]
    is_movable = (info["kind"] == c.SLOPE) & (info["size"] == 1) & (info["lasting"] == 0)
    for slot in np.flatnonzero(is_movable).tolist():
        column, low, high = card.terms.tests[slot, 0].item()
        feature = binned.bins.features[column]
        cells = card.recent.rows[: card.n_rows, column]
        # Judged by rows, not by the ends: a few outliers can move those a long way.
        outside = (cells < min(spellings(low))) | (cells > max(spellings(high)))
        outgrown = np.count_nonzero(outside) > c.SLOPE_OUTGROWN * len(cells)
        too_wide = feature["high"] - feature["low"] < c.SLOPE_SHRUNK * (high - low)
        if feature["scale"] > 0 and (outgrown or too_wide):
            old = _slope_values(card, slot)
            card.terms.tests[slot, 0] = column, feature["low"], feature["high"]
            term = card.terms.info[slot]
            term["centre"], term["scale"] = feature["centre"], feature["scale"]
            _carry_over(card, slot, old, _slope_values(card, slot))


def _slope_values(card: CardArrays, slot: int) -> Floats:
    column, low, high = card.terms.tests[slot, 0].item()
    term = card.terms.info[slot]
    cells = card.recent.rows[: card.n_rows, column]
    values: Floats = np.nan_to_num((cells.clip(low, high) - term["centre"]) * term["scale"])
    return values


def _carry_over(card: CardArrays, slot: int, old: Floats, new: Floats) -> None:
    """Give the base and the new slope the points that best mimic the old one on recent rows."""
    covariance = max(float(((old - old.mean()) * new).mean()), 0.0)
    # Never negative, so a constrained slope keeps its sign.
    factor = covariance / max(float(new.var()), 1e-12)
    shift = old.mean() - factor * new.mean()
    weights, spread = card.filters.weights, card.filters.covariance
    for array in (weights, spread, spread.transpose(0, 2, 1)):
        array[:, :, 0] += shift * array[:, :, slot]
        array[:, :, slot] *= factor
    spread[:] = (spread + spread.transpose(0, 2, 1)) / 2
    mimicked = min(factor * covariance / max(float(old.var()), 1e-12), 1.0)
    spread[:, slot, slot] += c.SLOPE_VARIANCE * (1 - mimicked)
    card.recent.covered[: len(new), slot] = new != 0
