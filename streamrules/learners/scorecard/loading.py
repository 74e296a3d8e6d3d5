"""Checking the arrays of a saved Scorecard."""

import numpy as np

from streamrules.arguments import check_range
from streamrules.learners.scorecard.arrays import (
    MISSING_BIN,
    RULE,
    SLOPE,
    CardArrays,
    State,
    Terms,
)
from streamrules.learners.scorecard.constants import CUTS, GROUP


def check_state(state: State, blank: State, max_rules: int, n_pinned: int) -> None:
    """Refuse a loaded state that would make a kernel index out of bounds."""
    card, bins, counters = state.card, state.bins, state.card.counters[0]
    for name in ("classes", "cutoffs", "link"):
        if counters[name] != blank.card.counters[name][0]:
            raise ValueError(f"{name!r} does not match its classes, class_order and monotonic_cst")
    n_features, n_classes, first = len(bins.features), counters["classes"], 1 + counters["cutoffs"]
    if not 0 <= counters["used"] - first <= (max_rules if n_features else 0):
        raise ValueError("the number of lines does not fit max_rules")
    if sorted(card.ranked) != sorted(blank.card.ranked):
        raise ValueError("'ranked' does not match its classes")
    check_range("pinned", card.terms.info["pinned"], n_pinned + 1)
    check_range("rows", counters["rows"], 2**62)
    check_range("binned", counters["binned"], counters["rows"] + 1)
    check_range("leader", counters["leader"], len(card.filters.info))
    check_range("sampled", counters["sampled"], min(counters["rows"], len(state.sample.rows)) + 1)
    check_range("noise", counters["noise"], 1)
    check_range("horizon", counters["horizon"], 2**62 + 1)
    _check_terms(card, card.terms, counters["used"], n_features)
    for snapshot in (state.blend.older, state.blend.newer):
        _check_terms(card, snapshot.terms, snapshot.used[0], n_features)
    for held in (card.recent, state.sample):
        check_range("labels", held.labels, max(n_classes, 1))
    check_range("by_name", bins.by_name, n_features)
    check_range("bins", bins.features["bins"], CUTS + 1)
    check_range("codes", bins.codes, MISSING_BIN + 1)
    if (bins.cuts[:, CUTS] != np.inf).any():
        raise ValueError("'cuts' does not end in infinity")


def _check_terms(card: CardArrays, terms: Terms, used: int, n_features: int) -> None:
    first = 1 + card.counters["cutoffs"][0]
    check_range("used", used, len(terms.info) if n_features else first + 1, first)
    check_range("kind", terms.info["kind"][:first], RULE)
    check_range("lasting", terms.info["lasting"][:first], 1)
    check_range("kind", terms.info["kind"][first:used], SLOPE + 1, RULE)
    check_range("size", terms.info["size"][:first], 1)
    check_range("size", terms.info["size"], terms.tests.shape[1] + 1)
    check_range("tests", terms.tests["column"], max(n_features, 1))
    check_range("grouped", terms.info["grouped"], (GROUP if n_features else 0) + 1)
    check_range("group_column", terms.info["group_column"], max(n_features, 1))
