"""Choosing, from histograms of the sample, the candidates whose gains are worked out exactly."""

import numpy as np

from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import IDENTITY, RULE, SLOPE, BinnedRows, Bins, Terms
from streamrules.learners.scorecard.lasting import groups
from streamrules.learners.scorecard.lasting.fitting import Fit
from streamrules.learners.scorecard.search import candidates, cuts, editing
from streamrules.learners.scorecard.search.revision import least_gain
from streamrules.learners.scorecard.search.shapes import BAND, SHAPES, SPLIT, WHOLE_SLOPE


def add_candidates(fit: Fit, like: Bins, effort: c.Effort) -> Floats:
    """Write candidates after the terms. Return the gain that each slot needs to be chosen."""
    binned, terms, used = _binned(fit, like), fit.card.terms, fit.used
    usual = least_gain(fit.card)
    # Bands make a classifier that goes on learning no better.
    with_bands = effort.strict or fit.card.counters["link"][0] == IDENTITY
    found, least = _proposed(binned, c.LEAST_IMPORTANCE * usual, with_bands), effort.gain * usual
    bars = [np.inf] * fit.first + [least] * (used - fit.first)
    known = {_identity(terms, slot) for slot in range(fit.first, used)}

    def keep_if_new(bar: float) -> None:
        if (identity := _identity(terms, len(bars))) not in known:
            known.add(identity)
            bars.append(bar)

    for column, codes in groups.proposed(fit, binned.bins, effort.name_price):
        groups.write(terms, len(bars), column, codes, fit.card.counters["rows"][0])
        # It has been shrunk for luck.
        keep_if_new(least / 2 + effort.name_price * (len(codes) - 1))
    for i, (_, low, high, kind, _, column, _) in enumerate(found.tolist()):
        direct[editing.draft](binned, found[i:], len(bars))
        is_band = kind == RULE and high - low < np.inf and not like.features["categorical"][column]
        keep_if_new(least + c.BAND_PENALTY * is_band)
    fit.take_terms(used, len(bars))
    return np.array(bars)


def _binned(fit: Fit, like: Bins) -> BinnedRows:
    recent, codes = fit.card.recent, np.empty(fit.card.recent.rows.shape, np.uint8)
    bins = Bins(like.features.copy(), like.by_name, like.cuts.copy(), codes)
    cuts.place_cuts(bins, fit.columns[:, :: -(-len(codes) // c.ROWS_FOR_CUTS)], with_tails=True)
    direct[cuts.assign_bins](bins, recent.rows, 0, len(codes))
    recent.covered[:, : fit.used] = (fit.design[: fit.used, : len(codes)] != 0).T
    return BinnedRows(fit.card, bins)


def _proposed(binned: BinnedRows, least: float, with_bands: bool) -> Records:
    """Return the best few of each shape. A slope's estimate runs low beside an overlapping one."""
    longer = np.zeros(len(binned.card.terms.info), candidates.CANDIDATE)
    shapes = np.zeros(
        (len(binned.bins.features), SHAPES if with_bands else BAND), candidates.CANDIDATE
    )
    direct[candidates.propose](binned, longer, shapes)
    shapes = shapes[binned.bins.by_name]
    slopes = shapes[:, WHOLE_SLOPE:BAND].ravel()
    kinds = shapes[:, SPLIT], slopes, shapes[:, BAND:].ravel(), longer[1:]
    found = []
    for group, count in zip(kinds, c.SHORTLIST, strict=False):
        best = np.argsort(-group["gain"], kind="stable")[:count]
        found.append(group[best[group["gain"][best] > (least / 10 if group is slopes else least)]])
    return np.concatenate(found)


def _identity(terms: Terms, slot: int) -> frozenset[object]:
    kind, size, *_, grouped, _, group = terms.info[slot].item()
    ends = terms.tests[slot, 0].tobytes() if kind == SLOPE else None
    return frozenset(
        [
            ends,
            group.tobytes() if grouped > 1 else None,
            *(test.tobytes() for test in terms.tests[slot, :size]),
        ]
    )
