"""Numbers in single precision (float32), and the decimals that they print as.

The float32 of 0.1 is 0.10000000149. A table holds one or the other depending on its format, so a
cut at either must have both on its lower side.
"""

import functools
import math

import numpy as np


def spellings(number: float) -> tuple[float, float]:
    """Return the decimal and the float32 of which a number is one, or else the number twice.

    Kernels compile this function too, so that they and the rules can never disagree.

    >>> spellings(0.1)
    (0.1, 0.10000000149011612)
    """
    if not 1e-12 < abs(number) < 2**23 or number == math.floor(number):
        return number, number
    single = float(np.float64(np.float32(number)))
    top = math.floor(math.log10(abs(single)))
    for places in range(max(-top - 1, 0), 9 - top):
        decimal = float(np.rint(single * 10.0**places)) / 10.0**places
        if float(np.float32(decimal)) == single:
            return (decimal, single) if number in (decimal, single) else (number, number)
    return number, number


def as_written(number: float) -> float:
    """Return the decimal that a float32 prints as. Any other number is unchanged."""
    return spellings(number)[0]


@functools.lru_cache(maxsize=4096)
def reach(cut: float) -> float:
    """Return the largest number that counts as at most this cut: itself, or its float32."""
    return max(cut, spellings(cut)[1])


def cut_reaching(number: float) -> float:
    """Return the shortest cut whose `reach` is this number."""
    return min(number, as_written(number))
