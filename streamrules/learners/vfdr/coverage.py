"""Finding the rules that cover a row, sixteen at a time.

A rule is a box, with a range for each feature that it tests.
"""

import numpy as np

from streamrules.jit.arrays import Floats, Ints, Records
from streamrules.jit.bundle import Bundle
from streamrules.jit.compiling import inlined, kernel
from streamrules.jit.instructions import SPAN, bits_below, lowest_bit


class Coverage(Bundle):
    """Rules in groups of SPAN. Each group has an entry for every feature that it tests."""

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
