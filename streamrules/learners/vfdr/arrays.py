"""The arrays of VFDR. Slot 0 is the default rule, and the others follow in order of creation.

Per feature, a rule counts the classes against the first VALUES distinct values that it meets. A
number is counted at the next of those at or above it, so the counts on each side of them are
exact. Other categories, and larger numbers, share the line after those.
"""

import copy

import numpy as np

from streamrules.arguments import check_range
from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.bundle import Bundle, derived
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.jit.instructions import SPAN, bits_below, lowest_bit
from streamrules.jit.vectors import padded
from streamrules.kernels.conditions import CONDITION
from streamrules.kernels.steps import LearnerState


class Coverage(Bundle):
    """An index that finds the rules that cover a row, SPAN of them at a time.

    A rule is a box, with a range for each feature that it tests. Each group of rules has an entry
    for every feature that it tests.
    """

    members: Ints  # [group]: a bit for each rule
    ends: Ints  # [group]: where its entries end
    columns: Ints  # [entry]
    if_missing: Ints  # [entry]: a bit for each rule that does not test the feature
    lows: Floats  # [entry, rule]
    highs: Floats


def empty_coverage(tests: Records, n_features: int) -> Coverage:
    """Return an index with room for these rules, and none in it."""
    groups = -(-len(tests) // SPAN)
    entries = groups * min(n_features, SPAN * tests.shape[1])
    members, ends = np.zeros((2, groups), np.int64)
    columns, if_missing = np.zeros((2, entries), np.int64)
    return Coverage(members, ends, columns, if_missing, *np.zeros((2, entries, SPAN)))


@inlined
def _entry_for(coverage: Coverage, group: int, first: int, column: int) -> int:
    entry = first
    while entry < coverage.ends[group] and coverage.columns[entry] != column:
        entry += 1
    if entry == coverage.ends[group]:
        coverage.ends[group] += 1
        coverage.columns[entry], coverage.if_missing[entry] = column, -1
        for place in range(SPAN):
            coverage.lows[entry, place], coverage.highs[entry, place] = -np.inf, np.inf
    return entry


@kernel
def index_rules(coverage: Coverage, tests: Records, info: Records, count: int) -> None:
    """Enter the tests of the first `count` rules. One with none covers nothing."""
    first = 0
    for group in range(len(coverage.members)):
        coverage.members[group], coverage.ends[group] = 0, first
        for place in range(min(SPAN, count - group * SPAN)):
            rule = group * SPAN + place
            coverage.members[group] |= int(info[rule]["size"] > 0) << place
            for i in range(info[rule]["size"]):
                test = tests[rule, i]
                entry = _entry_for(coverage, group, first, test["column"])
                lows, highs = coverage.lows[entry], coverage.highs[entry]
                lows[place] = max(lows[place], test["low"])
                highs[place] = min(highs[place], test["high"])
                coverage.if_missing[entry] &= ~(1 << place)
        first = coverage.ends[group]


@inlined
def list_covering(coverage: Coverage, row: Floats, out: Ints) -> int:
    """Write the covering rules in order, and return how many there are."""
    entry = count = 0
    for group in range(len(coverage.members)):
        bits = coverage.members[group]
        while entry < coverage.ends[group]:
            value = row[coverage.columns[entry]]
            if np.isnan(value):
                bits &= coverage.if_missing[entry]
            else:
                bits &= bits_below(coverage.lows[entry], 0, value)
                bits &= ~bits_below(coverage.highs[entry], 0, value)
            entry += 1
        while bits:
            out[count] = group * SPAN + lowest_bit(bits)
            count += 1
            bits &= bits - 1
    return count


VALUES = SPAN * SPAN - 1
_VALUE_ROOM, _TALLY_ROOM = VALUES + 9, VALUES + 2
"""Not powers of two, or all features would compete for the same few places in the cache."""
FIRST_HIT, WEIGHTED_SUM, WEIGHTED_MAX = range(3)
WEIGHT, MEAN, SQUARES = range(3)
VALUE, PRESENT, NUMERIC = range(3)
ALL = 0
LEAST_VARIANCE = 1e-290
"""A feature that varies less than this says nothing."""
_COUNTS = np.arange(2.0**17)
_COUNTS_TIMES_LOGS: Floats = _COUNTS * np.log2(_COUNTS.clip(min=1))

COUNTERS = np.dtype(
    [
        *((name, "i8") for name in ("used", "ordered", "combination", "adaptive", "grace")),
        *((name, "f8") for name in ("bayes_from", "weight")),
        *((name, "i8") for name in ("last_id", "rows")),
    ]
)
RULE = np.dtype(
    [
        *((name, "i8") for name in ("size", "rows", "due", "drifted")),
        *((name, "f8") for name in ("trials", "errors", "best_rate", "best_spread")),  # its monitor
        *((name, "f8") for name in ("covered", "since")),  # its support
        ("id", "i8"),
    ]
)


class RuleArrays(Bundle):
    """All that VFDR keeps for each rule."""

    info: Records
    tests: Records  # [rule, condition]
    counts: Floats  # [rule, class], since the last expansion
    inherited: Floats  # [rule, class]: what it predicts until it has counts
    n_values: Ints  # [rule, feature]
    values: Floats  # [rule, feature, value], rising, padded with infinity
    tallies: Floats  # [rule, feature, value, class]
    moments: Floats  # [rule, ALL and then each class, (WEIGHT, MEAN, SQUARES), feature], padded

    @derived
    def pivots(self) -> Floats:
        """The last of each SPAN of `values`, which leads a search to the right one."""
        return self.values[:, :, SPAN - 1 :: SPAN].copy()


class VfdrState(LearnerState):
    """The rules, and scratch space for the row at hand."""

    counters: Records
    categorical: Flags
    by_name: Ints
    rules: RuleArrays
    unit: Floats  # the weight that counts as one row

    @derived
    def categories(self) -> Ints:
        """The columns that hold categories."""
        return np.flatnonzero(self.categorical)

    @derived
    def coverage(self) -> Coverage:
        """The index that finds the rules that cover a row."""
        coverage = empty_coverage(self.rules.tests, len(self.categorical))
        direct[index_rules](
            coverage, self.rules.tests, self.rules.info, int(self.counters["used"][0])
        )
        return coverage

    @derived
    def numbers(self) -> Floats:
        """The located row, padded for vectors: [(VALUE, PRESENT, NUMERIC), feature]."""
        return np.zeros((3, self.rules.moments.shape[3]))

    @derived
    def covering(self) -> Ints:
        """The rules that cover the located row, and in the last place how many."""
        return np.zeros(len(self.rules.info) + 1, np.int64)

    @derived
    def positions(self) -> Ints:
        """[rule, feature]: for the covering rules, where the located row lies in their values."""
        return np.zeros_like(self.rules.n_values)

    @derived
    def shares(self) -> Floats:
        """Scratch space for one rule's class probabilities."""
        return np.zeros(self.rules.counts.shape[1])

    @derived
    def exponents(self) -> Floats:
        """Scratch space for the exponent of each class's likelihood."""
        return np.zeros_like(self.shares)

    @derived
    def sides(self) -> Floats:
        """Class counts, while a rule's features are ranked."""
        return np.zeros((4, len(self.shares)))

    @derived
    def cuts(self) -> Floats:
        """[(weight below, bits), value], while a feature's cuts are tried."""
        return np.zeros((2, VALUES))

    @derived
    def logs(self) -> Floats:
        """n·log₂(n) for whole counts, which spares most logarithms."""
        return _COUNTS_TIMES_LOGS


def empty_state(max_conditions: int) -> VfdrState:
    """Return the arrays of a learner that has only its default rule."""
    rules = RuleArrays(
        info=np.zeros(1, RULE),
        tests=np.zeros((1, max_conditions), CONDITION),
        counts=np.zeros((1, 0)),
        inherited=np.zeros((1, 0)),
        n_values=np.zeros((1, 0), np.int64),
        values=np.zeros((1, 0, _VALUE_ROOM)),
        tallies=np.zeros((1, 0, _TALLY_ROOM, 0)),
        moments=np.zeros((1, 1, 3, 0)),
    )
    counters = np.zeros(1, COUNTERS)
    counters["used"] = 1
    flags, order = np.zeros(0, np.bool_), np.zeros(0, np.int64)
    return VfdrState(counters, flags, order, rules, np.ones(1))


def resized(state: VfdrState, slots: int, n_features: int, n_classes: int) -> VfdrState:
    """Return the state with room for so many rules, features and classes."""
    old = state.rules
    if old.tallies.shape == (slots, n_features, _TALLY_ROOM, n_classes):
        return state
    rules = RuleArrays(
        info=enlarged(old.info, (slots,)),
        tests=enlarged(old.tests, (slots, old.tests.shape[1])),
        counts=enlarged(old.counts, (slots, n_classes)),
        inherited=enlarged(old.inherited, (slots, n_classes)),
        n_values=enlarged(old.n_values, (slots, n_features)),
        values=enlarged(old.values, (slots, n_features, _VALUE_ROOM), np.inf),
        tallies=enlarged(old.tallies, (slots, n_features, _TALLY_ROOM, n_classes)),
        moments=enlarged(old.moments, (slots, n_classes + 1, 3, padded(n_features))),
    )
    return state.replace(rules=rules)


def in_units_of(state: VfdrState, weight: float) -> VfdrState:
    """Return a copy in which this weight counts as one row, in the past and from now on."""
    state = copy.deepcopy(state)
    rules = state.rules
    state.unit[0] *= weight
    sums = [state.counters["weight"], rules.info["covered"], rules.info["since"], rules.counts]
    moments = [rules.moments[:, :, WEIGHT], rules.moments[:, :, SQUARES]]
    for array in (*sums, *moments, rules.inherited, rules.tallies):
        array /= weight
    return state


def check_state(state: VfdrState, blank: VfdrState) -> None:
    """Refuse a loaded state that would make a kernel index out of bounds."""
    rules, n_features = state.rules, len(blank.categorical)
    check_range("used", state.counters["used"], len(rules.info) + 1, 1)
    check_range("size", rules.info["size"], rules.tests.shape[1] + 1)
    tested = np.arange(rules.tests.shape[1]) < rules.info["size"][:, None]
    check_range("tests", rules.tests["column"][tested], n_features)
    check_range("by_name", state.by_name, n_features)
    check_range("n_values", rules.n_values, VALUES + 1)
    if ((rules.values != np.inf) & (np.arange(_VALUE_ROOM) >= rules.n_values[..., None])).any():
        raise ValueError("'values' does not match 'n_values'")
