"""Allowing for labels that are random, whose share is estimated by expectation maximisation."""

import math

from streamrules.jit.compiling import inlined, kernel
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import CardArrays


@inlined
def chance_of_noise(card: CardArrays, noise: float, frequency: float) -> float:
    """Return the chance that a row has a random label, and that it is this one."""
    even = noise / max(card.counters[0]["classes"], 2)
    return float(min(even, frequency**2))  # Or chance could explain every row of a rare class.


@inlined
def updated_noise(noise: float, trust: float, most: float) -> float:
    """Return the share of random labels, after one that is genuine with the chance `trust`."""
    return min(max(noise + c.NOISE_RATE * (1 - trust - noise), c.LEAST_NOISE), most)


@kernel
def served_noise(card: CardArrays) -> float:
    """Return the blend's share in whole percent, so that a printed card can state it exactly."""
    return float(math.floor(100 * card.counters[0]["noise"]) / 100)
