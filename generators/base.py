"""Seeds, and random choices that several generators make."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from streamrules import arguments, plugins
from streamrules.errors import InputError
from streamrules.jit.arrays import Floats, Ints
from streamrules.streams.stream import Stream, is_endless

ROWS_PER_BLOCK = 16_384


def fixed_seed(seed: int | None) -> int:
    """Draw a seed now if there is none, so that a stream replays the same each time."""
    if seed is None:
        return int(np.random.default_rng().integers(2**62))
    return arguments.whole("seed", seed)


def independent(seed: int, purpose: str) -> np.random.Generator:
    """Return a generator for one purpose, so that, say, noise does not alter the features."""
    return np.random.default_rng([seed, *purpose.encode()])


def exact_share(random: np.random.Generator, share: float, start: int, rows: int) -> Ints:
    """Choose among `rows` rows that follow `start` others, keeping the overall share exact."""
    count = round(share * (start + rows)) - round(share * start)
    return random.choice(rows, count, replace=False)


def as_stream(source: Any, seed: int) -> Iterable[Any]:
    """Accept a stream that can be replayed, or the spec of a generator."""
    if isinstance(source, str):
        source = plugins.build(
            "generator", plugins.seeded("generator", plugins.Spec.parse(source), seed)
        )
    if not isinstance(source, Iterable) or isinstance(source, Iterator):
        raise InputError(f"a {type(source).__name__} cannot be replayed; give a stream or a list")
    return source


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


class Derived(Stream):
    """A stream made at random from another, or from a generator's spec."""

    def __init__(self, stream: Any, seed: int | None) -> None:
        self.seed, self._seed = seed, fixed_seed(seed)
        self.stream = as_stream(stream, self._seed)
        self._given = {"stream": stream}  # A study builds a spec anew for each of its seeds.
        super().__init__(n_samples=getattr(self.stream, "n_samples", None))
        self._inherit(self.stream)
        self.endless = is_endless(self.stream)
