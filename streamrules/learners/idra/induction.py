"""Extracting the first rules from the warm-up rows, by gain ratio and ID3."""

import math

import numpy as np

from streamrules.data.schema import POOLED
from streamrules.jit.arrays import Floats, Ints
from streamrules.jit.bundle import Bundle
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.kernels.numeric import entropy, fill, first_largest, total
from streamrules.learners.idra.arrays import ANY, MISSING, value_code

_TIE = 1e-12
"""Gain ratios are rounded to a multiple of this, so that rounding errors break no tie."""
_IDENTIFIER_ROWS = 20
"""With fewer rows than this, no column is taken for an identifier."""


class WarmupLabels(Bundle):
    """The class and weight of each warm-up row."""

    codes: Ints
    weights: Floats
    n_classes: int


@kernel
def _write_codes(rows: Floats, columns: Ints, edges: Floats, out: Ints) -> None:
    for row in range(len(rows)):
        for feature in range(len(columns)):
            out[row, feature] = value_code(edges[feature], rows[row, columns[feature]])


def value_codes(rows: Floats, columns: list[int], edges: Floats) -> Ints:
    """Return the code of each row's value of each of these columns."""
    codes = np.empty((len(rows), len(columns)), np.int64)
    direct[_write_codes](rows, np.array(columns, np.int64), edges, codes)
    return codes


@inlined
def _gain_ratio(column: Ints, rows: Ints, labels: WarmupLabels, joint: Floats) -> float:
    """Return one feature's gain ratio on some rows.

    `joint` is zeroed scratch space: a line of class counts per value, and a last for their sum.
    """
    for row in rows:
        joint[column[row], labels.codes[row]] += labels.weights[row]
        joint[-1, labels.codes[row]] += labels.weights[row]
    size, gain, split = total(joint[-1]), entropy(joint[-1]), 0.0
    for row in rows:
        counts = joint[column[row]]
        share = total(counts) / size
        if share > 0:
            gain -= share * entropy(counts)
            split -= share * math.log2(share)
            fill(counts, 0.0)
    fill(joint[-1], 0.0)
    return math.floor(gain / split / _TIE + 0.5) * _TIE if split > _TIE else 0.0


@kernel
def _rate(
    codes: Ints, key: Ints, rows: Ints, labels: WarmupLabels, joint: Floats, out: Floats
) -> int:
    """Write the gain ratio of each feature that `key` leaves unused, and return the best."""
    for feature in range(len(key)):
        unused = key[feature] == ANY
        out[feature] = _gain_ratio(codes[:, feature], rows, labels, joint) if unused else -1.0
    return first_largest(out)


def gain_ratios(codes: Ints, labels: WarmupLabels) -> Floats:
    """Return each column's information gain over its split information; 0 if it is constant."""
    ratios, key = np.zeros(codes.shape[1]), np.full(codes.shape[1], ANY)
    joint = np.zeros((MISSING + 2, labels.n_classes))
    direct[_rate](codes, key, np.arange(len(codes)), labels, joint, ratios)
    return ratios


def looks_like_identifier(values: Floats, categorical: bool) -> bool:
    """Tell whether most categories are unique, or whether a number only ever rises or falls."""
    values = values[~np.isnan(values)]
    if len(values) < _IDENTIFIER_ROWS:
        return False
    if categorical:
        counts = np.bincount(values.astype(np.int64))[:POOLED]
        return bool(np.count_nonzero(counts) > counts.sum() / 2)
    earlier, later = (
        (values[:-1], values[1:]) if values[0] < values[1] else (values[1:], values[:-1])
    )
    return bool((earlier < later).all())


class _Branches(Bundle):
    """The rules that ID3 has grown so far. Each covers one stretch of `rows`."""

    rows: Ints
    ends: Ints  # at the start of each stretch, where it ends
    keys: Ints  # [row, feature]: the key of the rule that covers the row


@inlined
def _is_final(key: Ints, rows: Ints, labels: WarmupLabels) -> bool:
    unused = pooled = impure = False
    for code in key:
        unused, pooled = unused or code == ANY, pooled or code == POOLED
    for row in rows:
        impure |= labels.codes[row] != labels.codes[rows[0]]
    return pooled or not (unused and impure)


@inlined
def _split(branches: _Branches, start: int, feature: int, codes: Ints) -> None:
    """Give each value of the feature a stretch of its own, in order of first appearance."""
    rows, end = branches.rows, branches.ends[start]
    while start < end:
        value, filled = codes[rows[start], feature], start
        for i in range(start, end):
            if codes[rows[i], feature] == value:
                branches.keys[rows[i], feature] = value
                rows[i], rows[filled] = rows[filled], rows[i]
                filled += 1
        branches.ends[start], start = filled, filled


@kernel
def _branch_out(
    branches: _Branches, codes: Ints, labels: WarmupLabels, joint: Floats, ratios: Floats
) -> None:
    start, whole = 0, True
    while start < len(codes):
        rows = branches.rows[start : branches.ends[start]]
        key = branches.keys[rows[0]]
        if whole or not _is_final(key, rows, labels):
            _split(branches, start, _rate(codes, key, rows, labels, joint, ratios), codes)
        else:
            start += len(rows)
        whole = False


def extract_rules(codes: Ints, labels: WarmupLabels) -> tuple[Ints, Floats]:
    """Return the final rules' value codes and class counts. The leftmost column wins a tie."""
    n_rows, n_features = codes.shape
    if n_features == 0:
        return codes[:0], np.zeros((0, labels.n_classes))
    branches = _Branches(np.arange(n_rows), np.zeros(n_rows, np.int64), np.full_like(codes, ANY))
    branches.ends[0] = n_rows
    joint = np.zeros((MISSING + 2, labels.n_classes))
    direct[_branch_out](branches, codes, labels, joint, np.zeros(n_features))
    rows, starts = branches.rows, branches.ends > 0
    counts = np.zeros((starts.sum(), labels.n_classes))
    np.add.at(counts, (starts.cumsum() - 1, labels.codes[rows]), labels.weights[rows])
    keys = branches.keys[rows[starts]]
    nameable = (keys != POOLED).all(axis=1)
    return keys[nameable], counts[nameable]
