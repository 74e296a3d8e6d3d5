"""Small kernels that several learners use."""

import math

import numpy as np

from streamrules.data import float32
from streamrules.jit.arrays import Floats
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import SPAN, bits_below, count_bits
from streamrules.jit.vectors import load, store

_EXACT_POWERS = 22
"""Powers of ten up to this one are exact doubles, so multiples of them print as short decimals."""

_spellings = subroutine(float32.spellings)


@inlined
def total(values: Floats) -> float:
    """Return the sum of the values."""
    if len(values) == 2:
        return float(values[0] + values[1])
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@inlined
def fill(target: Floats, value: float) -> None:
    """Set every item to one value."""
    for i in range(len(target)):
        target[i] = value


@inlined
def scale(target: Floats, factor: float) -> None:
    """Multiply every item by a factor, in place."""
    for i in range(len(target)):
        target[i] *= factor


@inlined
def copy(source: Floats, target: Floats) -> None:
    """Copy as many leading items as both arrays have."""
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@inlined
def first_largest(values: Floats) -> int:
    """Return the position of the largest value. The first wins a tie."""
    if len(values) == 2:  # The usual case, without a branch to mispredict.
        return int(values[1] > values[0])
    best = 0
    for i in range(1, len(values)):
        if values[i] > values[best]:
            best = i
    return best


@inlined
def count_below(edges: Floats, value: float) -> int:
    """Return how many edges are below a value. The edges are padded to whole SPANs.

    A binary search would be slower, because it waits for each of its steps.
    """
    count = count_bits(bits_below(edges, 0, value))
    for span in range(1, len(edges) // SPAN):
        count += count_bits(bits_below(edges, span * SPAN, value))
    return count


@inlined
def add_vector(target: Floats, factor: float, source: Floats, start: int) -> None:
    """Add a multiple of one vector of `source` to the same vector of `target`."""
    store(target, start, load(target, start) + factor * load(source, start))


@inlined
def normalise(counts: Floats, out: Floats) -> None:
    """Write the shares of the counts, which are equal if there are none."""
    size = total(counts)
    if len(counts) == 2 and size > 0:
        out[0], out[1] = counts[0] / size, counts[1] / size
        return
    for i in range(len(counts)):
        out[i] = counts[i] / size if size > 0 else 1 / len(counts)


@inlined
def softmax(scores: Floats) -> None:
    """Turn scores into probabilities, in place."""
    top = scores[first_largest(scores)]
    for i in range(len(scores)):
        scores[i] = 1.0 if scores[i] == top else math.exp(scores[i] - top)
    normalise(scores, scores)


@inlined
def entropy(counts: Floats) -> float:
    """Return the entropy of class counts, in bits."""
    size = total(counts)
    bits = 0.0
    for i in range(len(counts)):
        share = counts[i] / size if size > 0 else 0.0
        if share > 0:
            bits -= share * math.log2(share)
    return bits


@kernel
def has_infinity(values: Floats) -> bool:
    """Tell whether any value is infinite."""
    count = 0
    for i in range(len(values)):
        count += int(abs(values[i]) == math.inf)
    return count > 0


@kernel
def roundest(low: float, high: float) -> float:
    """Return a number with as few digits as possible from `low` up to, but not, `high`.

    Thresholds chosen this way can be printed in full and still be read.
    """
    if low <= 0 < high:
        return 0.0
    size = max(abs(low), abs(high))
    if not 1e-300 < size < 1e300:
        return low
    top = math.floor(math.log10(size))
    for exponent in range(min(top, _EXACT_POWERS), max(top - 15, -_EXACT_POWERS - 1), -1):
        power = 10.0 ** abs(exponent)
        steps = low / power if exponent >= 0 else low * power
        if abs(steps) > 1e17:
            break
        for multiple in range(math.floor(steps), math.floor(steps) + 2):
            candidate = multiple * power if exponent >= 0 else multiple / power
            if low <= candidate < high:
                return candidate
    return low


@subroutine
def cut_at(value: float) -> float:
    """Return the cut that has a value on its lower side, both as a decimal and as a float32."""
    decimal, single = _spellings(value)
    return max(decimal, single)


@inlined
def as_written(value: float) -> float:
    """Return the shortest decimal that a float32 stands for. Other numbers stay as they are."""
    return _spellings(value)[0] if np.float32(value) == value else value


@kernel
def cut_between(low: float, high: float) -> float:
    """Return a round cut that parts two values, whether they come as decimals or as float32s."""
    if as_written(low) == as_written(high):  # They are two spellings of one value.
        return high
    cut = cut_at(roundest(as_written(low), as_written(high)))
    return cut if low <= cut < high else low
