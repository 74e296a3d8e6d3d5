"""The base of streams that alter another."""

from typing import Any

from generators.randomness import fixed_seed
from generators.sources import as_stream
from streamrules.streams.stream import Stream, is_endless


class Derived(Stream):
    """A stream made at random from another, or from a generator's spec."""

    def __init__(self, stream: Any, seed: int | None) -> None:
        self.seed, self._seed = seed, fixed_seed(seed)
        self.stream = as_stream(stream, self._seed)
        self._given = {"stream": stream}  # A study builds a spec anew for each of its seeds.
        super().__init__(n_samples=getattr(self.stream, "n_samples", None))
        self._inherit(self.stream)
        self.endless = is_endless(self.stream)
