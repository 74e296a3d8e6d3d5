"""The value of a term on a row: 0 or 1 for a rule, a clipped and centred number for a slope.

A slope's first test is its range. Any others are the conditions of a rule that it lies within.
"""

import numpy as np

from streamrules.jit.arrays import Doubles, Floats
from streamrules.jit.compiling import inlined, kernel, subroutine
from streamrules.jit.instructions import as_array
from streamrules.kernels.conditions import passes
from streamrules.learners.scorecard.arrays import SLOPE, CardArrays, Terms


@inlined
def in_group(terms: Terms, slot: int, code: float) -> bool:
    term, found = terms.info[slot], False
    for member in range(term["grouped"]):
        found |= term["group"][member] == code
    return found


@inlined
def term_value(terms: Terms, slot: int, row: Floats) -> float:
    term = terms.info[slot]
    if term["grouped"] and not in_group(terms, slot, row[term["group_column"]]):
        return 0.0
    if term["kind"] == SLOPE:
        ends = terms.tests[slot, 0]
        value = row[ends["column"]]
        if np.isnan(value) or not passes(terms.tests[slot, 1:], term["size"] - 1, row):
            return 0.0
        return float((min(max(value, ends["low"]), ends["high"]) - term["centre"]) * term["scale"])
    return 1.0 if passes(terms.tests[slot], term["size"], row) else 0.0


@subroutine
def list_active(card: CardArrays, terms: Terms, used: int, row: Floats) -> None:
    """List in the card's scratch space the base and the terms that are not 0 on this row."""
    active, values = card.scratch.active, card.scratch.values
    active[0], values[0] = 0, 1.0
    count = 1
    for slot in range(1 + card.counters[0]["cutoffs"], used):
        value = term_value(terms, slot, row)
        active[count], values[count] = slot, value
        count += int(value != 0)
    active[-1] = count


@inlined
def dot_active(card: CardArrays, by_slot: Floats) -> float:
    """Multiply a vector by the values of the listed terms."""
    result = 0.0
    for i in range(card.scratch.active[-1]):
        result += by_slot[card.scratch.active[i]] * card.scratch.values[i]
    return result


@kernel
def write_values(terms: Terms, last: int, row: Doubles, out: Doubles) -> None:
    for slot in range(last + 1):
        out[slot] = term_value(terms, slot, as_array(row))


@inlined
def copy_term(source: Terms, source_slot: int, target: Terms, target_slot: int) -> None:
    target.info[target_slot] = source.info[source_slot]
    for place in range(source.tests.shape[1]):
        target.tests[target_slot, place] = source.tests[source_slot, place]


@inlined
def write_logits(card: CardArrays, weights: Floats, logits: Floats) -> None:
    """Write one member's score for each class, or its lead on each cut-off."""
    for score in range(len(weights)):
        logits[score] = dot_active(card, weights[score])
    for cutoff in range(card.counters[0]["cutoffs"], 0, -1):
        logits[cutoff - 1] = logits[0] - weights[0, cutoff]


@inlined
def mark_covered(card: CardArrays, row: int) -> None:
    covered = card.recent.covered[row]
    for slot in range(card.counters[0]["used"]):
        covered[slot] = False
    for i in range(card.scratch.active[-1]):
        covered[card.scratch.active[i]] = True
