"""Candidates that name several categories of a feature that has too many for the histograms."""

from collections.abc import Iterator

import numpy as np

from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.page.groups import ridge_of
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import RULE, Bins, Terms
from streamrules.learners.scorecard.lasting.fitting import Fit
from streamrules.learners.scorecard.search.cuts import is_named


def proposed(fit: Fit, bins: Bins, price: float) -> list[tuple[int, Floats]]:
    """Return the column and the codes of the best few groups, from the rows' latest moments."""
    features, found = bins.features[bins.by_name], []
    for column in bins.by_name[(features["categorical"] != 0) & (features["bins"] == c.CUTS)]:
        named = is_named(fit.columns[column])
        codes, places = np.unique(fit.columns[column, named], return_inverse=True)
        for score in range(len(fit.points)):
            moments = fit.card.recent.moments[named, 2 * score : 2 * score + 2]
            g, h = (np.bincount(places, own, len(codes)).astype(float) for own in moments.T)
            groups = groups_of(g, h, price)
            found += [(gain, int(column), np.sort(codes[own])) for gain, own in groups]
    return [own[1:] for own in sorted(found, key=lambda own: -own[0])[: c.SHORTLIST[-1]]]


def groups_of(
    gradients: Floats, curvatures: Floats, price: float = 1.0
) -> Iterator[tuple[float, Ints]]:
    """Yield the gain and the members of the best group at each end of the categories' effects.

    The effects are shrunk as on a one-page card, so a category that was merely lucky is left out.
    """
    gradients = gradients - curvatures * gradients.sum() / max(curvatures.sum(), 1e-300)
    effects = gradients / (curvatures + max(ridge_of(gradients, curvatures), c.SLOPE_RIDGE))
    worthy = np.flatnonzero(effects * gradients > price)
    for side in (effects[worthy], -effects[worthy]):
        order = worthy[np.argsort(-side, kind="stable")[: min(c.GROUP, (side > 0).sum())]]
        gains = gradients[order].cumsum() ** 2 / (curvatures[order].cumsum() + c.SLOPE_RIDGE)
        gains -= price * np.arange(len(order))
        if len(order):
            yield float(gains.max()), order[: gains.argmax() + 1]


def write(terms: Terms, slot: int, column: int, codes: Floats, born: int) -> None:
    terms.info[slot], terms.tests[slot] = terms.info[0], terms.tests[0]
    term = terms.info[slot]
    term["kind"], term["size"], term["born"] = RULE, 1, born
    term["grouped"], term["group_column"], term["group"][: len(codes)] = len(codes), column, codes
    ends = (-np.inf, np.inf) if len(codes) > 1 else (codes[0] - 0.5, codes[0])
    terms.tests[slot, 0] = column, *ends
