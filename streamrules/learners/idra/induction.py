"""From warm-up rows to first rules: choosing features, and ID3 without a tree."""

import math
from typing import NamedTuple

import numpy as np

from streamrules.core.arrays import Floats, Ints
from streamrules.core.compiled import direct, inlined, kernel
from streamrules.core.numeric import entropy, fill, first_largest, total
from streamrules.core.schema import POOLED
from streamrules.learners.idra.table import ANY, MISSING

_TIE = 1e-12
"""Gain ratios are rounded to a multiple of this, so that rounding errors break no tie."""
_IDENTIFIER_ROWS = 20
"""With fewer rows than this, no column is taken for an identifier."""


class Labels(NamedTuple):
    """The class and weight of each warm-up row."""

    codes: Ints
    weights: Floats
    n_classes: int


def value_codes(values: Floats, edges: Floats | None) -> Ints:
    codes = values if edges is None else edges.searchsorted(values)
    return np.where(np.isnan(values), MISSING, codes).astype(np.int64)


@inlined
def _gain_ratio(column: Ints, rows: Ints, labels: Labels, joint: Floats) -> float:
    """`joint` is zeroed scratch: a line of class counts per value, and a last for their sum."""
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
def _rate(codes: Ints, key: Ints, rows: Ints, labels: Labels, joint: Floats, out: Floats) -> int:
    """Write the gain ratio of each feature that `key` leaves unused, and return the best."""
    for feature in range(len(key)):
        unused = key[feature] == ANY
        out[feature] = _gain_ratio(codes[:, feature], rows, labels, joint) if unused else -1.0
    return first_largest(out)


def gain_ratios(codes: Ints, labels: Labels) -> Floats:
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
        known = values[values != POOLED]
        return len(np.unique(known)) > len(known) / 2
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def extract_rules(codes: Ints, labels: Labels) -> tuple[Ints, Floats]:
    """Return the final rules' keys and class counts. The leftmost column wins a tie."""
    n_rows, n_features = codes.shape
    joint, ratios = np.zeros((MISSING + 2, labels.n_classes)), np.zeros(n_features)
    columns, classes = codes.T.tolist(), labels.codes.tolist()
    unfinished = [([ANY] * n_features, list(range(n_rows)))] if n_features else []
    keys: list[list[int]] = []
    owners = np.full(n_rows, -1)
    while unfinished:
        key, rows = unfinished.pop()
        feature = direct[_rate](codes, np.array(key), np.array(rows), labels, joint, ratios)
        for value, covered in _grouped(rows, columns[feature]).items():
            child = [*key[:feature], value, *key[feature + 1 :]]
            if ANY in child and len({classes[row] for row in covered}) > 1:
                unfinished.append((child, covered))
            else:
                owners[covered] = len(keys)
                keys.append(child)
    counts = np.zeros((len(keys) + 1, labels.n_classes))
    np.add.at(counts, (owners, labels.codes), labels.weights)
    return np.array(keys, np.int64).reshape(len(keys), n_features), counts[:-1]


def _grouped(rows: list[int], column: list[int]) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for row in rows:
        groups.setdefault(column[row], []).append(row)
    groups.pop(POOLED, None)
    return groups
