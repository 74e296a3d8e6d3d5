"""Seeds, and random choices that several generators make."""

import numpy as np

from streamrules import arguments
from streamrules.jit.arrays import Ints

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
