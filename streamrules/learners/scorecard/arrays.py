"""The arrays of a Scorecard.

Terms occupy slots: the base first, then any cut-offs between ordered classes, then rules and
slopes. The slots in use are contiguous, and there are a whole number of vectors of them, with
at least one spare for the candidate under trial.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrules.arguments import check_range
from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.bundle import Bundle, derived
from streamrules.jit.vectors import VECTOR_SIZE, padded
from streamrules.kernels.conditions import CONDITION
from streamrules.kernels.steps import LearnerState
from streamrules.learners.scorecard.constants import (
    CUTS,
    ERROR_QUANTILES,
    FIRST_NOISE,
    FIRST_SEARCH,
    FIRST_SHARE_VARIANCE,
    FIRST_VARIANCE,
    GROUP,
    WINDOW,
    Speed,
)


class Scratch(Bundle):
    """Working space for the current row."""

    active: Ints  # the slots whose term fires, and in the last place how many
    values: Floats  # their values
    gain: Floats  # [slot]
    shares: Floats  # [score]


class Workspace(Bundle):
    """Working space for proposing candidates."""

    histogram: Floats  # [position in `columns`, bin, moment]
    columns: Ints  # the features that vary in the recent rows
    rows: Ints  # those of the current parent
    whole: Floats  # the moments of those rows
    side: Floats
    other: Floats


class Trial(Bundle):
    """Working space for the candidate under trial."""

    values: Floats  # the candidate on each recent row
    sums: Floats  # [power of that value, moment], over the parent's rows
    means: Floats  # [score]
    steps: Floats
    information: Floats


BASE, CUTOFF, RULE, SLOPE = range(4)
LOGISTIC, SOFTMAX, ORDINAL, IDENTITY = range(4)
UNKNOWN_SIGNS, NONE_NEGATIVE, SOME_NEGATIVE = range(3)
OTHER_BIN = CUTS
MISSING_BIN = CUTS + 1

COUNTERS = np.dtype(
    [
        *((name, "i8") for name in ("rows", "used", "classes", "cutoffs", "link", "leader")),
        *((name, "i8") for name in ("next_search", "next_cut", "binned")),
        ("mean_weight", "f8"),
        *((name, "i8") for name in ("horizon", "snapshot_at", "sampled", "sample_start")),
        *((name, "i8") for name in ("next_refit", "next_review", "poor_windows")),
        ("coarse_units", "i8"),  # unused, but part of model format 3
        *(
            (name, "f8") for name in ("usual_loss", "loss_sum", "loss_weight")
        ),  # the lasting member's
        # A numeric target is learned as (target - centre) / spread. The rest are in those units.
        *((name, "f8") for name in ("centre", "spread", "fence_low", "fence_high")),
        *(
            (name, "f8")
            for name in ("leader_error", "blend_error", "width", "width_slope", "least_width")
        ),
        ("noise", "f8"),  # the share of labels that the blend takes for random
        ("widening", "f8"),  # the logarithm of the factor by which late intervals are widened
        ("signs", "i8"),  # of the numeric targets so far
        ("in_runs", "i8"),  # whether the labels have come in order of class
    ]
)
TERM = np.dtype(
    [
        *((name, "i8") for name in ("kind", "size", "sign", "born")),  # sign: what w must keep to
        *((name, "f8") for name in ("importance", "centre", "scale")),
        ("lasting", "i8"),
        ("pinned", "i8"),  # its place among the pinned rules, from 1; otherwise 0
        # The codes of a group of categories. Its test of that column is only "is not missing".
        *((name, "i8") for name in ("grouped", "group_column")),  # grouped: how many
        ("group", "f8", (GROUP,)),
    ]
)
INTERVAL = np.dtype([(name, "f8") for name in ("rows", "low", "high", "width", "slope", "least")])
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
    weights: Floats  # [member, score, slot]: each filter, and then the lasting member
    covariance: Floats  # [filter, slot, slot]


class Recent(Bundle):
    """A ring of the latest rows."""

    rows: Floats
    labels: Ints
    weights: Floats  # scaled down where the leader doubted the label
    logits: Floats  # [row, score or cut-off], as the leader gave them
    moments: Floats  # [row, (residual, curvature) of each score], padded
    covered: Flags  # [row, slot]
    # For a numeric target: that, and what the card said of it.
    targets: Floats
    forecasts: Floats


class Sample(Bundle):
    """A random sample of the whole past: the rows whose draw is below their class's rate."""

    rows: Floats
    labels: Ints
    weights: Floats
    targets: Floats
    draws: Floats
    rates: Floats  # [class]
    seen: Floats  # [class]: the weight of all rows so far


class EncodedRows(NamedTuple):
    """Encoded rows to fit to, with the rate at which each class was sampled."""

    rows: Floats
    labels: Ints
    weights: Floats
    targets: Floats
    rates: Floats


class Snapshot(Bundle):
    """The terms and every member's points and share, as they once were."""

    used: Ints
    terms: Terms
    weights: Floats
    shares: Floats


class Blend(Bundle):
    """Each member's share in the served card, padded to one vector."""

    shares: Floats
    covariance: Floats
    errors: Floats  # for a numeric target, the quantiles of the errors over their usual size
    given: Records  # INTERVAL: the last few that were in use, oldest first
    older: Snapshot
    newer: Snapshot


class Bins(Bundle):
    features: Records  # FEATURE
    by_name: Ints
    cuts: Floats  # [feature, cut]: thresholds or category codes, rising, padded with infinity
    codes: NDArray[np.uint8]  # [row, feature]


class CardArrays(Bundle):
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


class BinnedRows(Bundle):
    """What a search works on: a card whose `recent` rows are the window, or else the sample."""

    card: CardArrays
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


class State(LearnerState):
    """The card, the blend of its members, and the rows that its searches work on."""

    card: CardArrays
    bins: Bins
    sample: Sample
    blend: Blend

    @derived
    def window(self) -> BinnedRows:
        return BinnedRows(self.card, self.bins)

    @derived
    def scores(self) -> Floats:
        """[score, member], for the row at hand. Three more lines are for the blend's own sums."""
        return np.zeros((self.card.recent.logits.shape[1] + 3, VECTOR_SIZE))

    @functools.cached_property
    def backups(self) -> list[tuple[memoryview, memoryview]]:
        """The bytes of every array that a search may change, with room for a copy."""
        card = self.card
        arrays = [card.counters, card.recent.logits, card.recent.moments, card.recent.covered]
        arrays += [self.blend.errors, self.blend.given]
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
    counters["next_search"] = counters["next_cut"] = counters["next_refit"] = FIRST_SEARCH
    info = np.array([(*s, 0.0, FIRST_NOISE if s.most_noise else 0.0) for s in speeds], FILTER)
    filters = Filters(
        info, np.zeros((len(speeds) + 1, 1, slots)), np.zeros((len(speeds), slots, slots))
    )
    filters.covariance[:, 0, 0] = FIRST_VARIANCE
    if link == IDENTITY:
        counters["spread"] = counters["leader_error"] = counters["blend_error"] = 1.0
        counters["fence_low"], counters["fence_high"], info["noise"] = -np.inf, np.inf, 1.0
    terms = Terms(np.zeros(slots, TERM), np.zeros((slots, max_conditions), CONDITION))
    recent = Recent(
        rows=np.zeros((WINDOW, 0)),
        labels=np.zeros(WINDOW, np.int64),
        weights=np.zeros(WINDOW),
        logits=np.zeros((WINDOW, 1)),
        moments=np.zeros((WINDOW, padded(2))),
        covered=np.zeros((WINDOW, slots), np.bool_),
        targets=np.zeros(WINDOW),
        forecasts=np.zeros(WINDOW),
    )
    none = np.zeros(0, np.int64)
    card = CardArrays(counters, none, terms, filters, recent)
    bins = Bins(
        np.zeros(0, FEATURE), none, np.zeros((0, CUTS + 1)), np.zeros((WINDOW, 0), np.uint8)
    )
    sample = Sample(np.zeros((0, 0)), none, *np.zeros((5, 0)))
    return State(card, bins, with_room(sample, FIRST_SEARCH), first_blend(card))


def can_be_searched(card: CardArrays) -> bool:
    """Tell whether there is anything to predict: with one class, there is not."""
    return bool(card.counters["classes"][0] > 1 or card.counters["link"][0] == IDENTITY)


def with_room(sample: Sample, size: int) -> Sample:
    by_row = {name: getattr(sample, name)[:size] for name in (*EncodedRows._fields[:-1], "draws")}
    return sample.replace(**{n: enlarged(a, (size, *a.shape[1:])) for n, a in by_row.items()})


def first_blend(card: CardArrays) -> Blend:
    shares = _even_shares(card)
    covariance = np.diag(np.where(shares > 0, FIRST_SHARE_VARIANCE, 0.0))
    errors = np.full(ERROR_QUANTILES, np.nan)
    return Blend(
        shares, covariance, errors, np.zeros(8, INTERVAL), snapshot_of(card), snapshot_of(card)
    )


def _even_shares(card: CardArrays) -> Floats:
    return (np.arange(VECTOR_SIZE) < len(card.filters.weights)) / len(card.filters.weights)


def snapshot_of(card: CardArrays) -> Snapshot:
    terms = Terms(card.terms.info.copy(), card.terms.tests.copy())
    return Snapshot(
        card.counters["used"].copy(), terms, card.filters.weights.copy(), _even_shares(card)
    )


def with_features(state: State, categorical: Flags, directions: Ints, by_name: Ints) -> State:
    """Make room for more features, which were missing from the rows so far."""
    count, card, bins = len(categorical), state.card, state.bins
    features = enlarged(bins.features.copy(), (count,))
    features["categorical"], features["direction"] = categorical, directions
    cuts = enlarged(bins.cuts, (count, CUTS + 1), np.inf)
    codes = enlarged(bins.codes, (WINDOW, count), MISSING_BIN)
    recent = card.recent.replace(rows=enlarged(card.recent.rows, (WINDOW, count), np.nan))
    card.counters["next_cut"] = 0
    rows = enlarged(state.sample.rows, (len(state.sample.rows), count), np.nan)
    return state.replace(
        card=card.replace(recent=recent),
        bins=Bins(features, by_name, cuts, codes),
        sample=state.sample.replace(rows=rows),
    )


def with_card(state: State, card: CardArrays) -> State:
    """Take a card that has more classes. The snapshots of the old one no longer fit."""
    shape, sample = (int(card.counters["classes"][0]),), state.sample
    # Ordered classes share one rate, since a cut-off cannot correct for several.
    rate = sample.rates.min(initial=1.0) if len(card.ranked) else 1.0
    card.counters["next_refit"] = 0
    if card.counters["rows"][0] >= FIRST_SEARCH:  # The lasting member knows nothing of the class.
        card.counters["next_search"] = card.counters["rows"] + 1
    return state.replace(
        card=card,
        sample=sample.replace(
            rates=enlarged(sample.rates, shape, rate), seen=enlarged(sample.seen, shape)
        ),
        blend=state.blend.replace(older=snapshot_of(card), newer=snapshot_of(card)),
    )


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
