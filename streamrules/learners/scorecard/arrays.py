"""The arrays that hold a Scorecard's state. The names of their fields are part of the model format.

Terms occupy slots: the base first, then any cut-offs between ordered classes, then rules and
slopes. The slots in use are contiguous, and there are a whole number of vectors of them, with
at least one spare for the candidate under trial. Kernels cannot allocate, so their working space
is here too, as `derived` members that are never saved.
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
from streamrules.learners.scorecard import constants as c


def record(*runs: tuple[str, str]) -> np.dtype[np.void]:
    """Return a record type, given runs of fields as pairs of a type and their names."""
    return np.dtype([(name, kind) for kind, names in runs for name in names.split()])


COUNTERS = record(
    ("i8", "rows used classes cutoffs link leader"),  # `used` counts slots.
    ("i8", "next_search next_cut binned"),  # Numbers of rows, as is every `next_`.
    ("f8", "mean_weight"),
    ("i8", "horizon snapshot_at sampled sample_start next_refit next_review poor_windows"),
    ("i8", "coarse_units"),  # Unused.
    ("f8", "usual_loss loss_sum loss_weight"),  # The lasting member's.
    ("f8", "centre spread"),  # A numeric target is learned as (target - centre) / spread.
    ("f8", "fence_low fence_high"),  # In those units, the targets that the searches believe,
    ("f8", "leader_error blend_error"),  # the variances of the errors,
    ("f8", "width width_slope least_width"),  # and the usual error, as a line in the score.
    ("f8", "noise"),  # The share of labels that the blend takes for random.
    ("f8", "widening"),  # The logarithm of the factor by which late intervals are widened.
    ("i8", "signs"),
    ("i8", "in_runs"),  # Whether the labels have come in order of class.
)
TERM = record(
    ("i8", "kind size"),  # `size` counts tests.
    ("i8", "sign born"),  # The sign that its points must have, or 0; and the row that added it.
    ("f8", "importance centre scale"),  # A slope's value is (clipped feature - centre) * scale.
    ("i8", "lasting pinned"),  # `pinned` is its place among the pinned rules, from 1, or else 0.
    ("i8", "grouped group_column"),  # How many categories its group has, and of which feature.
    (f"{c.GROUP}f8", "group"),  # Their codes. Its test of that column is only "is not missing".
)
INTERVAL = record(("f8", "rows low high width slope least"))
FILTER = record(("f8", "base_drift term_drift most_noise loss noise"))
FEATURE = record(
    ("i8", "categorical direction bins"),
    ("f8", "low high centre scale"),  # The slope that it offers, if `scale` is above 0.
)


class TermSlots(Bundle):
    """The term in each slot."""

    info: Records  # TERM
    tests: Records  # [slot, condition]; a slope's first says where it is clipped


class Filters(Bundle):
    """Every member's points, and how sure each Kalman filter is of its points."""

    info: Records  # FILTER
    weights: Floats  # [member, score, slot]: each filter, and then the lasting member
    covariance: Floats  # [filter, slot, slot]


class Recent(Bundle):
    """A ring of the latest rows, which is called the window."""

    rows: Floats
    labels: Ints
    weights: Floats  # scaled down where the leader doubted the label
    logits: Floats  # [row, score or cut-off], as the leader gave them
    moments: Floats  # [row, (residual, curvature) of each score], padded
    covered: Flags  # [row, slot]
    targets: Floats  # if they are numbers
    forecasts: Floats  # what the card said of those


class PastSample(Bundle):
    """A random sample of the whole past: the rows whose draw is below their class's rate."""

    rows: Floats
    labels: Ints
    weights: Floats
    targets: Floats
    draws: Floats
    rates: Floats  # [class]
    seen: Floats  # [class]: the weight of all rows so far

    def resized(self, n_rows: int) -> "PastSample":
        """Return this sample with room for exactly so many rows."""
        names = ("rows", "labels", "weights", "targets", "draws")
        by_row = {name: getattr(self, name)[:n_rows] for name in names}
        return self.replace(**{n: enlarged(a, (n_rows, *a.shape[1:])) for n, a in by_row.items()})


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
    terms: TermSlots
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


class Binning(Bundle):
    """Each feature's cuts, and the bin of each row."""

    features: Records  # FEATURE
    by_name: Ints  # the columns in the order of their names, which breaks ties
    cuts: Floats  # [feature, cut]: thresholds or category codes, rising, padded with infinity
    codes: NDArray[np.uint8]  # [row, feature]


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


class CardArrays(Bundle):
    """A card's terms and points, beside its latest rows. Kernels cannot use its properties."""

    counters: Records  # one of COUNTERS
    ranked: Ints  # for ordered classes, the class at each grade
    terms: TermSlots
    filters: Filters
    recent: Recent

    @property
    def n_rows(self) -> int:
        """How many rows it has learned."""
        return int(self.counters["rows"][0])

    @property
    def n_used(self) -> int:
        """How many slots are in use."""
        return int(self.counters["used"][0])

    @property
    def first_term(self) -> int:
        """The first slot after the base and the cut-offs."""
        return 1 + int(self.counters["cutoffs"][0])

    @property
    def is_numeric(self) -> bool:
        """Whether its target is a number."""
        return bool(self.counters["link"][0] == c.IDENTITY)

    @property
    def can_be_searched(self) -> bool:
        """Whether there is anything to predict: with one class, there is not."""
        return bool(self.counters["classes"][0] > 1 or self.is_numeric)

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
    bins: Binning

    @derived
    def work(self) -> Workspace:
        n_rows, width = self.card.recent.moments.shape
        histogram = np.empty((len(self.bins.features), c.MISSING_BIN + 1, width))
        columns, rows = np.zeros(len(histogram), np.int64), np.zeros(n_rows + 1, np.int64)
        return Workspace(histogram, columns, rows, *np.empty((3, width)))


class CardState(LearnerState):
    """The card, the blend of its members, and the rows that its searches work on."""

    card: CardArrays
    bins: Binning
    sample: PastSample
    blend: Blend

    @derived
    def window(self) -> BinnedRows:
        return BinnedRows(self.card, self.bins)

    @derived
    def scores(self) -> Floats:
        """[score, member], for the row at hand. Three more lines are for the blend's sums."""
        return np.zeros((self.card.recent.logits.shape[1] + 3, VECTOR_SIZE))

    @functools.cached_property
    def backups(self) -> list[tuple[memoryview, memoryview]]:
        """The bytes of every array that a search may change, with room for a copy."""
        card = self.card
        arrays = [card.counters, card.recent.logits, card.recent.moments, card.recent.covered]
        arrays += [self.blend.errors, self.blend.given]
        for part in (card.terms, card.filters, self.bins):
            arrays += part.fields().values()
        return [(a.ravel().view(np.uint8).data, memoryview(bytearray(a.nbytes))) for a in arrays]


def empty_state(
    max_rules: int, max_conditions: int, speeds: tuple[c.Speed, ...], link: int
) -> CardState:
    """Return the state of a card that has met no feature and no class."""
    slots = padded(max_rules + 2)
    counters = np.zeros(1, COUNTERS)
    counters["used"], counters["link"] = 1, link
    counters["next_search"] = counters["next_cut"] = counters["next_refit"] = c.FIRST_SEARCH
    info = np.array([(*s, 0.0, c.FIRST_NOISE if s.most_noise else 0.0) for s in speeds], FILTER)
    if link == c.IDENTITY:
        counters["spread"] = counters["leader_error"] = counters["blend_error"] = 1.0
        counters["fence_low"], counters["fence_high"], info["noise"] = -np.inf, np.inf, 1.0
    covariance = np.zeros((len(speeds), slots, slots))
    covariance[:, 0, 0] = c.FIRST_VARIANCE
    filters = Filters(info, np.zeros((len(speeds) + 1, 1, slots)), covariance)
    terms = TermSlots(np.zeros(slots, TERM), np.zeros((slots, max_conditions), CONDITION))
    recent = Recent(
        rows=np.zeros((c.WINDOW, 0)),
        labels=np.zeros(c.WINDOW, np.int64),
        weights=np.zeros(c.WINDOW),
        logits=np.zeros((c.WINDOW, 1)),
        moments=np.zeros((c.WINDOW, padded(2))),
        covered=np.zeros((c.WINDOW, slots), np.bool_),
        targets=np.zeros(c.WINDOW),
        forecasts=np.zeros(c.WINDOW),
    )
    none, no_codes = np.zeros(0, np.int64), np.zeros((c.WINDOW, 0), np.uint8)
    card = CardArrays(counters, none, terms, filters, recent)
    bins = Binning(np.zeros(0, FEATURE), none, np.zeros((0, c.CUTS + 1)), no_codes)
    sample = PastSample(np.zeros((0, 0)), none, *np.zeros((5, 0))).resized(c.FIRST_SEARCH)
    return CardState(card, bins, sample, first_blend(card))


def first_blend(card: CardArrays) -> Blend:
    """Return a blend in which the members have even shares."""
    shares = _even_shares(card)
    covariance = np.diag(np.where(shares > 0, c.FIRST_SHARE_VARIANCE, 0.0))
    errors, given = np.full(c.ERROR_QUANTILES, np.nan), np.zeros(8, INTERVAL)
    return Blend(shares, covariance, errors, given, snapshot_of(card), snapshot_of(card))


def snapshot_of(card: CardArrays) -> Snapshot:
    """Copy a card's terms and points, and give its members even shares."""
    terms = TermSlots(card.terms.info.copy(), card.terms.tests.copy())
    used = card.counters["used"].copy()
    return Snapshot(used, terms, card.filters.weights.copy(), _even_shares(card))


def _even_shares(card: CardArrays) -> Floats:
    return (np.arange(VECTOR_SIZE) < len(card.filters.weights)) / len(card.filters.weights)


def check_state(state: CardState, blank: CardState, max_rules: int, n_pinned: int) -> None:
    """Refuse a loaded state that would make a kernel index out of bounds."""
    card, bins, counters = state.card, state.bins, state.card.counters[0]
    for name in ("classes", "cutoffs", "link"):
        if counters[name] != blank.card.counters[name][0]:
            raise ValueError(f"{name!r} does not match its classes, class_order and monotonic_cst")
    n_features = len(bins.features)
    if not 0 <= card.n_used - card.first_term <= (max_rules if n_features else 0):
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
    _check_terms(card.terms, card.first_term, counters["used"], n_features)
    for snapshot in (state.blend.older, state.blend.newer):
        _check_terms(snapshot.terms, card.first_term, snapshot.used[0], n_features)
    for held in (card.recent, state.sample):
        check_range("labels", held.labels, max(counters["classes"], 1))
    check_range("by_name", bins.by_name, n_features)
    check_range("bins", bins.features["bins"], c.CUTS + 1)
    check_range("codes", bins.codes, c.MISSING_BIN + 1)
    if (bins.cuts[:, c.CUTS] != np.inf).any():
        raise ValueError("'cuts' does not end in infinity")


def _check_terms(terms: TermSlots, first: int, used: int, n_features: int) -> None:
    check_range("used", used, len(terms.info) if n_features else first + 1, first)
    check_range("kind", terms.info["kind"][:first], c.RULE)
    check_range("lasting", terms.info["lasting"][:first], 1)
    check_range("kind", terms.info["kind"][first:used], c.SLOPE + 1, c.RULE)
    check_range("size", terms.info["size"][:first], 1)
    check_range("size", terms.info["size"], terms.tests.shape[1] + 1)
    check_range("tests", terms.tests["column"], max(n_features, 1))
    check_range("grouped", terms.info["grouped"], (c.GROUP if n_features else 0) + 1)
    check_range("group_column", terms.info["group_column"], max(n_features, 1))
