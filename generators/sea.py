"""Street and Kim's SEA concepts: a straight border between two classes, which moves."""

from collections.abc import Iterable, Iterator

import numpy as np

from generators.base import ConceptStream, exact_share, random_for
from streamrules import arguments
from streamrules.data.block import Block, Categorical
from streamrules.errors import InputError

_RANGE = 10.0


class SEA(ConceptStream):
    """Three features uniform on [0, 10), labelled True when `x1 + x2` exceeds a threshold.

    Parameters
    ----------
    thresholds
        One per concept.
    concept_length
        The number of rows in each concept.
    noise
        Adds an error to `x1 + x2` before the comparison, uniform within this share of the range:
        0.1 means ±1. This is the IDRA paper's noise. What River and MOA call noise is `mislabel`.
    mislabel
        Exactly this share of the labels is flipped.
    transition
        The threshold moves to its next value over this many rows. 0 is an abrupt drift.
    seed
        The features depend on the seed alone.

    References
    ----------
    Street and Kim, "A Streaming Ensemble Algorithm (SEA) for Large-Scale Classification", 2001.

    Examples
    --------
    >>> stream = SEA(thresholds=(9, 15), concept_length=1000, seed=1)
    >>> stream.n_samples, stream.drifts
    (2000, (1000,))
    >>> all(y == (x["x1"] + x["x2"] > 9) for x, y in stream.take(1000))
    True
    """

    def __init__(
        self,
        *,
        thresholds: Iterable[float] = (9, 8, 7, 9.5),
        concept_length: int = 15_000,
        noise: float = 0.0,
        mislabel: float = 0.0,
        transition: int = 0,
        seed: int | None = None,
    ) -> None:
        if not isinstance(thresholds, Iterable) or not (thresholds := tuple(thresholds)):
            raise InputError(f"thresholds must be a list of numbers, not {thresholds!r}")
        self.thresholds = tuple(arguments.number("thresholds", value) for value in thresholds)
        self.noise = arguments.number("noise", noise, 0, 1)
        self.mislabel = arguments.number("mislabel", mislabel, 0, 1)
        n_concepts = len(self.thresholds)
        super().__init__(n_concepts, concept_length, transition, seed, n_features=3, n_classes=2)

    def blocks(self) -> Iterator[Block]:
        features, errors, flips = (random_for(self._seed, use) for use in ("x", "noise", "flips"))
        for rows in self._block_rows():
            x = features.random((3, len(rows)))
            x *= _RANGE
            x1, x2, x3 = x
            total = x1 + x2
            if self.noise:
                total += (errors.random(len(rows)) - 0.5) * (2 * self.noise * _RANGE)
            labels = (total > self._value_at(rows, np.array(self.thresholds))).astype(np.int64)
            labels[exact_share(flips, self.mislabel, rows.start, len(rows))] ^= 1
            yield Block({"x1": x1, "x2": x2, "x3": x3}, Categorical(labels, (False, True)))
