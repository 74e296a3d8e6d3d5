"""The arrays of a Scorecard.

Terms occupy slots: the base first, then any cut-offs between ordered classes, then rules and
slopes. The slots in use are contiguous, and there are a whole number of vectors of them, with
at least one spare for the candidate under trial.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from streamrules.core.arguments import check_range
from streamrules.core.kernels.conditions import CONDITION
from streamrules.core.kernels.steps import LearnerState
from streamrules.core.schema import POOLED
from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.bundle import Bundle, derived
from streamrules.jit.vectors import padded
from streamrules.learners.scorecard.constants import (
    CUTS,
    FIRST_NOISE,
    FIRST_SEARCH,
    FIRST_VARIANCE,
    WINDOW,
    Speed,
)
from streamrules.learners.scorecard.scratch import Scratch, Trial, Workspace

BASE, CUTOFF, RULE, SLOPE = range(4)
LOGISTIC, SOFTMAX, ORDINAL = range(3)
OTHER_BIN = CUTS
MISSING_BIN = CUTS + 1

COUNTERS = np.dtype(
    [
        *((name, "i8") for name in ("rows", "used", "classes", "cutoffs", "link", "leader")),
        *((name, "i8") for name in ("next_search", "next_cut", "binned")),
        ("mean_weight", "f8"),
    ]
)
TERM = np.dtype(
    [
        *((name, "i8") for name in ("kind", "size", "sign", "born")),  # sign: what w must keep to
        *((name, "f8") for name in ("importance", "centre", "scale")),
    ]
)
FILTER = np.dtype([(name, "f8") for name in (*Speed._fields, "loss", "noise")])
FEATURE = np.dtype(
    [
        *((name, "i8") for name in ("categorical", "direction", "bins")),
        *((name, "f8") for name in ("low", "high", "centre", "scale")),  # its slope, if scale > 0
    ]
)


class Terms(Bundle):
    info: Records  # TERM
    tests: Records  # [slot, condition]; a slope has one, which says where it is clipped


class Filters(Bundle):
    info: Records  # FILTER
    weights: Floats  # [filter, score, slot]
    covariance: Floats  # [filter, slot, slot]


class Recent(Bundle):
    """A ring of the latest rows."""

    rows: Floats
    labels: Ints
    weights: Floats  # scaled down where the leader doubted the label
    logits: Floats  # [row, score or cut-off], as the leader gave them
    moments: Floats  # [row, (residual, curvature) of each score], padded
    covered: Flags  # [row, slot]


class Bins(Bundle):
    features: Records  # FEATURE
    by_name: Ints
    cuts: Floats  # [feature, cut]: thresholds or category codes, rising, padded with infinity
    codes: NDArray[np.uint8]  # [row, feature]


class Card(Bundle):
    counters: Records
    ranked: Ints  # for ordered classes, the class at each grade
    terms: Terms
    filters: Filters
    recent: Recent

    @derived
    def scratch(self) -> Scratch:
        slots, scores = len(self.terms.info), self.filters.weights.shape[1]
        values, gain = np.zeros((2, slots))
        return Scratch(np.zeros(slots + 1, np.int64), values, gain, np.zeros(scores))

    @derived
    def trial(self) -> Trial:
        n_rows, width = self.recent.moments.shape
        per_score = np.empty((3, self.filters.weights.shape[1]))
        return Trial(np.empty(n_rows), np.empty((3, width)), *per_score)


class State(LearnerState):
    """The card, and the binned recent rows that the search works on."""

    card: Card
    bins: Bins

    @derived
    def work(self) -> Workspace:
        (n_rows, width), n_features = self.card.recent.moments.shape, len(self.bins.features)
        histogram = np.empty((n_features, MISSING_BIN + 1, width))
        return Workspace(
            histogram,
            np.zeros(n_features, np.int64),
            np.zeros(n_rows + 1, np.int64),
            *np.empty((3, width)),
        )

    @functools.cached_property
    def backups(self) -> list[tuple[memoryview, memoryview]]:
        """The bytes of every array that a search may change, with room for a copy."""
        card = self.card
        arrays = [card.counters, card.recent.logits, card.recent.moments, card.recent.covered]
        arrays += [
            a for part in (card.terms, card.filters, self.bins) for a in part.fields().values()
        ]
        return [
            (a.reshape(-1).view(np.uint8).data, memoryview(bytearray(a.nbytes))) for a in arrays
        ]


def empty_state(max_rules: int, max_conditions: int, speeds: tuple[Speed, ...], link: int) -> State:
    slots = padded(max_rules + 2)
    counters = np.zeros(1, COUNTERS)
    counters["used"], counters["link"] = 1, link
    counters["next_search"] = counters["next_cut"] = FIRST_SEARCH
    info = np.array([(*s, 0.0, FIRST_NOISE if s.most_noise else 0.0) for s in speeds], FILTER)
    filters = Filters(
        info, np.zeros((len(speeds), 1, slots)), np.zeros((len(speeds), slots, slots))
    )
    filters.covariance[:, 0, 0] = FIRST_VARIANCE
    terms = Terms(np.zeros(slots, TERM), np.zeros((slots, max_conditions), CONDITION))
    recent = Recent(
        rows=np.zeros((WINDOW, 0)),
        labels=np.zeros(WINDOW, np.int64),
        weights=np.zeros(WINDOW),
        logits=np.zeros((WINDOW, 1)),
        moments=np.zeros((WINDOW, padded(2))),
        covered=np.zeros((WINDOW, slots), np.bool_),
    )
    none = np.zeros(0, np.int64)
    return State(
        Card(counters, none, terms, filters, recent),
        Bins(np.zeros(0, FEATURE), none, np.zeros((0, CUTS + 1)), np.zeros((WINDOW, 0), np.uint8)),
    )


def with_features(state: State, categorical: Flags, directions: Ints, by_name: Ints) -> State:
    """Make room for more features, which were missing from the rows so far."""
    count, card, bins = len(categorical), state.card, state.bins
    features = enlarged(bins.features, (count,))
    features["categorical"], features["direction"] = categorical, directions
    cuts = enlarged(bins.cuts, (count, CUTS + 1), np.inf)
    codes = enlarged(bins.codes, (WINDOW, count), MISSING_BIN)
    recent = card.recent.replace(rows=enlarged(card.recent.rows, (WINDOW, count), np.nan))
    card.counters["next_cut"] = 0
    return State(card.replace(recent=recent), Bins(features, by_name, cuts, codes))


def check_state(state: State, blank: State, max_rules: int) -> None:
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
    check_range("rows", counters["rows"], 2**62)
    check_range("binned", counters["binned"], counters["rows"] + 1)
    check_range("leader", counters["leader"], len(card.filters.info))
    check_range("kind", card.terms.info["kind"][first : counters["used"]], SLOPE + 1, RULE)
    check_range("size", card.terms.info["size"][:first], 1)
    check_range("size", card.terms.info["size"], card.terms.tests.shape[1] + 1)
    check_range("tests", card.terms.tests["column"], max(n_features, 1))
    check_range("labels", card.recent.labels, max(n_classes, 1))
    codes = card.recent.rows[:, bins.features["categorical"] != 0]
    check_range("rows", np.nan_to_num(codes), POOLED + 1)
    check_range("by_name", bins.by_name, n_features)
    check_range("bins", bins.features["bins"], CUTS + 1)
    check_range("codes", bins.codes, MISSING_BIN + 1)
    if (bins.cuts[:, CUTS] != np.inf).any():
        raise ValueError("'cuts' does not end in infinity")
