"""Comparing rows with each other, to find those whose classes go against their features' order.

A row is below another when none of its coordinates is larger. They clash if its class is higher.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from streamrules.errors import InputError
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.jit.compiling import inlined, kernel

MAX_ROWS = 20_000
"""The most distinct rows for work that grows with their square."""
MAX_PAIRS = 50_000_000
_CELLS_AT_ONCE = 2_000_000


def oriented(values: Floats, directions: Ints) -> Floats:
    """Turn every feature upwards. One with no order appears twice, so that it must be equal."""
    rising, falling = values.compress(directions >= 0, 1), values.compress(directions <= 0, 1)
    return np.ascontiguousarray(np.concatenate([rising, -falling], axis=1))


def slices(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows into runs, so that a table of a run by `width` is of moderate size."""
    step = max(_CELLS_AT_ONCE // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


@inlined
def compare(first: Floats, second: Floats, directions: Ints) -> tuple[bool, bool]:
    """Tell whether one row is below another, and whether it is above it. Equal rows are both."""
    is_below = is_above = True
    for feature in range(len(first)):
        less, more = first[feature] < second[feature], first[feature] > second[feature]
        rises, falls = directions[feature] >= 0, directions[feature] <= 0
        is_below &= not ((more & rises) | (less & falls))
        is_above &= not ((less & rises) | (more & falls))
    return is_below, is_above


@kernel
def _compare(lower: Floats, columns: Floats, out: Flags) -> None:
    for i in range(len(lower)):
        line = out[i]
        for j in range(len(columns)):
            value, column = lower[i, j], columns[j]
            for k in range(len(line)):
                line[k] &= value <= column[k]


def below(lower: Floats, upper: Floats) -> Flags:
    """Return whether each of the first rows is below each of the second."""
    out = np.ones((len(lower), len(upper)), np.bool_)
    _compare(np.array(lower, order="C"), np.array(upper.T, order="C"), out)
    return out


def pairs_below(points: Floats, grades: Ints | None = None) -> tuple[Ints, NDArray[np.int32]]:
    """List the rows above each row, as the index pointer and indices of a sparse matrix.

    With `grades`, list only those that clash with it by having a lower grade.
    """
    counts, indices, total = [np.zeros(1, np.int64)], [], 0
    for part in slices(len(points), len(points)):
        is_below = below(points[part], points)
        if grades is not None:
            is_below &= grades[part, None] > grades
        counts.append(np.count_nonzero(is_below, axis=1))
        total += counts[-1].sum()
        if total > MAX_PAIRS:
            raise InputError(f"more than {MAX_PAIRS:,} comparable pairs of rows; use a sample")
        indices.append(is_below.nonzero()[1].astype(np.int32))
    return np.concatenate(counts).cumsum(), np.concatenate(indices)


def clash_counts(points: Floats, grades: Ints) -> Ints:
    """Return the number of rows that each row clashes with."""
    counts = np.zeros(len(points), np.int64)
    for part in slices(len(points), len(points)):
        clashes = below(points[part], points) & (grades[part, None] > grades)
        counts[part] += np.count_nonzero(clashes, axis=1)
        counts += np.count_nonzero(clashes, axis=0)
    return counts


def non_monotonicity(points: Floats, grades: Ints) -> float:
    """Return the NMI: the share of pairs of rows that clash."""
    n = len(points)
    return float(clash_counts(points, grades).sum() / (n * (n - 1))) if n > 1 else 0.0


def greedy_remove(points: Floats, grades: Ints) -> Flags:
    """Return which rows remain when the one with the most clashes is deleted until none clash."""
    counts, kept = clash_counts(points, grades), np.ones(len(points), np.bool_)
    while counts.max(initial=0) > 0:
        worst = counts.argmax()
        too_low = (points[worst] <= points).all(axis=1) & (grades < grades[worst])
        too_high = (points <= points[worst]).all(axis=1) & (grades > grades[worst])
        kept[worst] = False
        counts = np.where(kept, counts - (too_low | too_high), 0)
    return kept


def merge_duplicates(rows: Floats) -> tuple[Ints, Ints]:
    """Return where each distinct row first occurs, in that order, and each row's place in them."""
    _, first, inverse = np.unique(rows + 0.0, axis=0, return_index=True, return_inverse=True)
    if len(first) > MAX_ROWS:
        raise InputError(
            f"{len(first):,} distinct rows are more than the {MAX_ROWS:,} that can be compared in "
            "pairs; use a sample, or coarser features"
        )
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def distinct_with_counts(rows: Floats, grades: Ints, n_classes: int) -> tuple[Floats, Floats]:
    """Return the distinct rows, and how often each occurs in each class."""
    first, groups = merge_duplicates(rows)
    counts = np.zeros((len(first), n_classes))
    np.add.at(counts, (groups, grades), 1)
    return rows[first], counts
