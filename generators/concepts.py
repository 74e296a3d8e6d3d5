"""The base of generators whose concepts are equally long."""

from collections.abc import Iterator

import numpy as np

from generators.randomness import ROWS_PER_BLOCK, fixed_seed
from streamrules import arguments
from streamrules.jit.arrays import Floats
from streamrules.streams.stream import Stream


class ConceptStream(Stream):
    """Concepts that are each a set of numbers, which move linearly during a transition."""

    knows_drifts = True

    def __init__(
        self,
        n_concepts: int,
        concept_length: int,
        transition: int,
        seed: int | None,
        n_features: int,
        n_classes: int,
    ) -> None:
        self.concept_length = arguments.whole("concept_length", concept_length, 1)
        self.transition = arguments.whole("transition", transition, 0, self.concept_length)
        self.seed = seed
        self._seed = fixed_seed(seed)
        self._length = n_concepts * self.concept_length
        super().__init__(n_samples=self._length, n_features=n_features, n_classes=n_classes)
        self.drifts = tuple(range(self.concept_length, self._length, self.concept_length))
        self.drift_widths = (self.transition,) * len(self.drifts)

    def _spans(self) -> Iterator[range]:
        for end in range(self.concept_length, self._length + 1, self.concept_length):
            for start in range(end - self.concept_length, end, ROWS_PER_BLOCK):
                yield range(start, min(start + ROWS_PER_BLOCK, end))

    def _along(self, rows: range, per_concept: Floats) -> Floats | float:
        """Return, for each row of a span, the current value of a number that is set per concept."""
        if not self.transition:
            return float(per_concept[rows.start // self.concept_length])
        half = self.transition / 2
        knots = [0.0, *(row + side for row in self.drifts for side in (-half, half)), self._length]
        middles = np.arange(rows.start, rows.stop) + 0.5
        return np.asarray(np.interp(middles, knots, np.repeat(per_concept, 2)))
