"""Ordered classes from a monotone function."""

from collections.abc import Iterator

import numpy as np

from generators.base import ConceptStream, exact_share, random_for
from streamrules import arguments
from streamrules.data.block import Block, Categorical, Column
from streamrules.data.schema import MAX_CLASSES, MAX_FEATURES
from streamrules.data.values import FeatureName

_CALIBRATION_ROWS = 4000


class Monotone(ConceptStream):
    """Classes 0, 1, ... of about equal size, which never fall as a feature rises.

    The features `x1`, `x2`, ... are uniform on [0, 1). Each is raised to a power of its own, and
    the class is a band of their weighted sum. At each drift every weight passes to the next
    feature.

    Parameters
    ----------
    n_features, n_classes, n_concepts, concept_length
        The sizes of the stream.
    mislabel
        Exactly this share of the labels is moved one class up or down.
    transition
        The weights move to their next values over this many rows. 0 is an abrupt drift.
    seed
        The features and the function depend on the seed alone.

    References
    ----------
    Potharst, Ben-David and van Wezel, "Two Algorithms for Generating Structured and Unstructured
    Monotone Ordinal Data Sets", 2009.

    Examples
    --------
    >>> stream = Monotone(n_classes=3, seed=1)
    >>> stream.class_order, stream.drifts
    ([0, 1, 2], (10000, 20000))
    """

    def __init__(
        self,
        *,
        n_features: int = 4,
        n_classes: int = 4,
        n_concepts: int = 3,
        concept_length: int = 10_000,
        mislabel: float = 0.0,
        transition: int = 0,
        seed: int | None = None,
    ) -> None:
        self._width = arguments.whole("n_features", n_features, 1, MAX_FEATURES)
        self.class_order = list(range(arguments.whole("n_classes", n_classes, 2, MAX_CLASSES)))
        self.n_concepts = arguments.whole("n_concepts", n_concepts, 1)
        self.mislabel = arguments.number("mislabel", mislabel, 0, 1)
        sizes = {"n_features": n_features, "n_classes": n_classes}
        super().__init__(n_concepts, concept_length, transition, seed, **sizes)

    def blocks(self) -> Iterator[Block]:
        shape, features, flips = (random_for(self._seed, use) for use in ("shape", "x", "flips"))
        top = self.class_order[-1]
        powers = 2 ** shape.uniform(-1, 1, (self._width, 1))
        first_weights = shape.permutation(np.geomspace(1, 0.1, self._width))
        weights = np.array([np.roll(first_weights, shift) for shift in range(self.n_concepts)])
        sample = weights @ shape.random((self._width, _CALIBRATION_ROWS)) ** powers
        bands = np.quantile(sample, np.arange(1, top + 1) / (top + 1), axis=1)
        for rows in self._block_rows():
            x = features.random((self._width, len(rows)))
            terms = zip(weights.T, x**powers, strict=True)
            score = sum(self._value_at(rows, weight) * term for weight, term in terms)
            labels = np.array([score > self._value_at(rows, edge) for edge in bands]).sum(axis=0)
            wrong = exact_share(flips, self.mislabel, rows.start, len(rows))
            moved = labels[wrong] + flips.choice([-1, 1], len(wrong))
            labels[wrong] = top - abs(top - abs(moved))  # A step past either end turns back.
            columns: dict[FeatureName, Column] = {f"x{i}": column for i, column in enumerate(x, 1)}
            yield Block(columns, Categorical(labels, tuple(self.class_order)))
