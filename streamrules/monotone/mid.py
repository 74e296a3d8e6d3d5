"""Monotone induction of decision trees."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from streamrules import arguments
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.jit.compiling import kernel
from streamrules.kernels.numeric import first_largest
from streamrules.monotone.base import MonotoneClassifier
from streamrules.ordinal import dominance
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting
from streamrules.pickling import picklable
from streamrules.rules import Distribution, Rule, RuleSet

_DIGITS = 12  # Scores that agree to so many digits are tied.
_Range = tuple[Floats, Floats]


@picklable
class Leaves(NamedTuple):
    """Boxes `lows < value <= highs`, each with its class counts."""

    lows: Floats
    highs: Floats
    counts: Floats


def ambiguity(conflicts: Ints, n_leaves: int) -> Floats:
    """Return the order-ambiguity score of a tree with so many conflicting pairs of leaves."""
    index = np.minimum(2 * conflicts / (n_leaves**2 - n_leaves), 1 - 1e-12)
    return np.where(index > 0, -1 / np.log2(np.maximum(index, 1e-300)), 0.0)


def _entropy(counts: Floats) -> Floats:
    shares = counts / counts.sum(axis=-1, keepdims=True)
    return np.asarray(special.entr(shares).sum(axis=-1) / np.log(2))


def _reaches(sides: _Range, other_sides: _Range, directions: Ints) -> Flags:
    """Tell whether, on one feature, some value of a box is no better than some of another."""
    (low, high), (other_low, other_high) = sides, other_sides
    return ((directions < 0) | (low < other_high)) & ((directions > 0) | (other_low < high))


class _OpenLeaf:
    """A leaf that may be split, and its conflicts with the rest of the tree."""

    def __init__(self, tree: Leaves, leaf: int, directions: Ints) -> None:
        self.low, self.high = tree.lows[leaf], tree.highs[leaf]
        self._directions = directions
        others = np.arange(len(tree.lows)) != leaf
        self._lows, self._highs = tree.lows[others], tree.highs[others]
        self._labels = tree.counts[others].argmax(axis=1)
        self._under = _reaches((self.low, self.high), (self._lows, self._highs), directions)
        self._over = _reaches((self._lows, self._highs), (self.low, self.high), directions)

    def conflicts(self, feature: int, low: Floats, high: Floats, labels: Ints) -> Ints:
        """Count the leaves in conflict with each of some slices of this one along a feature."""
        slices = np.reshape(low, (-1, 1)), np.reshape(high, (-1, 1))
        others = self._lows[:, feature], self._highs[:, feature]
        way = self._directions[feature]
        under = np.delete(self._under, feature, axis=1).all(1) & _reaches(slices, others, way)
        over = np.delete(self._over, feature, axis=1).all(1) & _reaches(others, slices, way)
        higher, lower = labels[:, None] > self._labels, labels[:, None] < self._labels
        return np.asarray(((under & higher) | (over & lower)).sum(axis=1))

    def conflicts_if_split(self, feature: int, cuts: Floats, left: Ints, right: Ints) -> Ints:
        """Count, for each cut, the conflicts of its two halves, which have these labels."""
        with_each_other: Flags = (left - right) * self._directions[feature] > 0
        of_left = self.conflicts(feature, self.low[feature], cuts, left)
        return of_left + self.conflicts(feature, cuts, self.high[feature], right) + with_each_other


@dataclass(kw_only=True, eq=False, repr=False)
class MID(MonotoneClassifier):
    """A decision tree whose splits are chosen for low entropy and few non-monotone leaves.

    Monotonicity is encouraged, not guaranteed.

    Parameters
    ----------
    ambiguity_weight
        The paper's R: how much the order-ambiguity score counts. 0 gives a plain entropy tree.
    min_samples_leaf
        The fewest rows in a leaf.
    monotonic_cst, class_order
        The direction of each feature, and the classes from the lowest. See docs/monotone.md.

    References
    ----------
    Ben-David, "Monotonicity Maintenance in Information-Theoretic Machine Learning Algorithms",
    1995.

    Examples
    --------
    >>> print(MID().fit([[1], [2], [3], [4]], [0, 0, 1, 1]).rules())
    IF x0 <= 2.5 THEN 0 100%  [support 50.0%]
    IF x0 > 2.5 THEN 1 100%  [support 50.0%]
    OTHERWISE 0 50%, 1 50%
    """

    ambiguity_weight: float = 1.0
    min_samples_leaf: int = 2
    monotonic_cst: DirectionsSetting = None
    class_order: OrderSetting = None

    def check_settings(self) -> None:
        arguments.number("ambiguity_weight", self.ambiguity_weight, 0)
        arguments.whole("min_samples_leaf", self.min_samples_leaf, 1)

    def _fit(self, values: Floats, grades: Ints) -> None:
        values, counts = dominance.distinct_with_counts(values, grades, len(self.class_order_))
        everywhere = np.full((1, values.shape[1]), np.inf)
        tree = Leaves(-everywhere, everywhere, counts.sum(0, keepdims=True))
        conflicts = 0
        unfinished = [(0, np.arange(len(values)))]
        while unfinished:
            leaf, rows = unfinished.pop()
            if split := self._best_split(tree, leaf, conflicts, values[rows], counts[rows]):
                _, feature, cut, conflicts = split
                left = values[rows, feature] <= cut
                tree = Leaves(*(np.vstack([part, part[leaf]]) for part in tree))
                tree.highs[leaf, feature] = tree.lows[-1, feature] = cut
                tree.counts[leaf], tree.counts[-1] = (counts[rows[s]].sum(0) for s in (left, ~left))
                unfinished += [(len(tree.lows) - 1, rows[~left]), (leaf, rows[left])]
        self._tree = tree
        self.n_rules_ = len(tree.lows)

    def _best_split(
        self, tree: Leaves, leaf: int, conflicts: int, values: Floats, counts: Floats
    ) -> tuple[float, int, float, int] | None:
        """Return the lowest score with its feature and cut, and the conflicts that it leaves."""
        whole = tree.counts[leaf]
        if np.count_nonzero(whole) == 1:
            return None
        node = _OpenLeaf(tree, leaf, self.monotonic_cst_)
        elsewhere = conflicts - node.conflicts(0, node.low[0], node.high[0], whole.argmax()[None])
        splits = []
        for feature, column in enumerate(values.T):
            order = column.argsort(kind="stable")
            ordered, left = column[order], counts[order].cumsum(axis=0)[:-1]
            share = left.sum(axis=1) / whole.sum()
            entropy = share * _entropy(left) + (1 - share) * _entropy(whole - left)
            usable = np.minimum(left.sum(1), (whole - left).sum(1)) >= self.min_samples_leaf
            usable &= (ordered[1:] > ordered[:-1]) & (entropy < _entropy(whole) - 10.0**-_DIGITS)
            if not usable.any():
                continue
            cuts = _midpoints(ordered[:-1][usable], ordered[1:][usable])
            labels = left[usable].argmax(axis=1), (whole - left)[usable].argmax(axis=1)
            after = elsewhere + node.conflicts_if_split(feature, cuts, *labels)
            scores = entropy[usable] + self.ambiguity_weight * ambiguity(after, len(tree.lows) + 1)
            best = scores.round(_DIGITS).argmin()
            splits.append((scores[best].round(_DIGITS), feature, cuts[best], after[best]))
        return min(splits, default=None)

    def _grades(self, values: Floats) -> Ints:
        nominal = np.array([scale.nominal for scale in self._scales])
        grades = np.full(len(values), -1)
        _leaf_grades(values, *self._tree, nominal, grades)
        if (is_unplaced := grades < 0).any():
            grades[is_unplaced] = self._tree.counts.sum(axis=0).argmax()
        return grades

    def rules(self) -> RuleSet:
        """Return a rule per leaf."""
        check_is_fitted(self)
        overall, rules = self._tree.counts.sum(axis=0), []
        for low, high, counts in zip(*self._tree, strict=True):
            sides = zip(self._scales, low, high, strict=True)
            conditions = [c for scale, *ends in sides for c in scale.between(*ends, above=True)]
            support = float(counts.sum() / overall.sum())
            rules.append(Rule(tuple(conditions), Distribution.of(counts.tolist()), support))
        fallback = Rule((), Distribution.of(overall.tolist()))
        return RuleSet(tuple(rules), fallback, tuple(self.class_order_.tolist()))


@kernel
def _leaf_grades(
    rows: Floats, lows: Floats, highs: Floats, counts: Floats, nominal: Flags, out: Ints
) -> None:
    """Give each row its leaf's grade. A leaf that tests a feature holds no unseen category."""
    for row in range(len(rows)):
        for leaf in range(len(lows)):
            inside = True
            for feature in range(len(nominal)):
                value, low, high = rows[row, feature], lows[leaf, feature], highs[leaf, feature]
                is_unseen = nominal[feature] & (value < 0) & (np.isfinite(low) | np.isfinite(high))
                inside &= (low < value) & (value <= high) & (not is_unseen)
            if inside:
                out[row] = first_largest(counts[leaf])
                break


def _midpoints(lower: Floats, upper: Floats) -> Floats:
    middle = lower / 2 + upper / 2
    return np.where(middle < upper, middle, lower)
