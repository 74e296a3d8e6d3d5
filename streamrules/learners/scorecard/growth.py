"""Making room on a card for classes as they arrive."""

import math
from typing import Any

import numpy as np

from streamrules.data.schema import POOLED, Schema
from streamrules.data.vocabulary import Overflow
from streamrules.jit.arrays import enlarged
from streamrules.jit.compiling import direct
from streamrules.jit.vectors import padded
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import CUTOFF, SOFTMAX, CardArrays, State, Terms
from streamrules.learners.scorecard.constants import FIRST_VARIANCE, WINDOW
from streamrules.learners.scorecard.terms import refresh_moments

_BEYOND = 2.0
"""How far outside the others the cut-off of a new lowest or highest class starts."""


def with_classes(card: CardArrays, count: int) -> CardArrays:
    """Give each class a score once there are more than two. A new one starts at the mean, 0.

    The moments are left blank, until the next search needs them.
    """
    card.counters["classes"] = count
    if count <= 2:
        return card
    weights, logits = card.filters.weights, card.recent.logits
    if weights.shape[1] == 1:
        weights = np.concatenate([-weights / 2, weights / 2], axis=1)
        logits = np.concatenate([-logits / 2, logits / 2], axis=1)
    card.counters["link"] = SOFTMAX
    n_members, _, slots = weights.shape
    return card.replace(
        filters=card.filters.replace(weights=enlarged(weights, (n_members, count, slots))),
        recent=card.recent.replace(
            logits=enlarged(logits[: card.counters["rows"][0]], (WINDOW, count)),
            moments=np.zeros((WINDOW, padded(2 * count))),
        ),
    )


def with_grades(card: CardArrays, ranked: list[int]) -> CardArrays:
    """Put a cut-off between each two ordered classes. `ranked` lists the classes, lowest first."""
    known = card.ranked.tolist()
    if not known:
        for grade in range(1, len(ranked)):
            card = _with_cutoff(card, grade)
            card.filters.weights[:, 0, grade] = math.log(grade / (len(ranked) - grade))
    for grade, label in enumerate(ranked):
        if known and label not in known:
            card = _with_late_cutoff(card, grade)
            known.insert(grade, label)
    card.counters["classes"] = len(ranked)
    card = card.replace(ranked=np.array(ranked, np.int64))
    direct[refresh_moments](card)
    return card


def _with_late_cutoff(card: CardArrays, grade: int) -> CardArrays:
    """A class between two others starts with no room between its cut-offs."""
    count = int(card.counters["cutoffs"][0])
    slot = min(grade, count) + 1
    card = _with_cutoff(card, slot)
    if count:
        neighbour = slot + 1 if grade == 0 else slot - 1
        offset = -_BEYOND if grade == 0 else _BEYOND if grade > count else 0.0
        card.filters.weights[:, 0, slot] = card.filters.weights[:, 0, neighbour] + offset
        card.recent.logits[:, slot - 1] = card.recent.logits[:, neighbour - 1] - offset
    return card


def _with_cutoff(card: CardArrays, slot: int) -> CardArrays:
    card.counters["used"] += 1
    card.counters["cutoffs"] += 1
    # Room is added a vector at a time; that wastes a little, but the arrays stay padded.
    count = int(card.counters["cutoffs"][0])
    extra = padded(count) - padded(count - 1)

    def opened(array: np.ndarray, *axes: int) -> np.ndarray:
        for axis in axes:
            size = array.shape[axis] + extra
            array = np.insert(array, slot, np.zeros((), array.dtype), axis)
            array = enlarged(array, (*array.shape[:axis], size + 1, *array.shape[axis + 1 :]))
            array = array.take(range(size), axis)
        return array

    terms = Terms(opened(card.terms.info, 0), opened(card.terms.tests, 0))
    terms.info["kind"][slot] = CUTOFF
    filters = card.filters.replace(
        weights=opened(card.filters.weights, 2), covariance=opened(card.filters.covariance, 1, 2)
    )
    filters.covariance[:, slot, slot] = FIRST_VARIANCE
    logits = card.recent.logits
    recent = card.recent.replace(
        covered=opened(card.recent.covered, 1),
        logits=logits if count == 1 else np.insert(logits, slot - 1, 0.0, axis=1),
    )
    return card.replace(terms=terms, filters=filters, recent=recent)


def codes_held(state: State, schema: Schema) -> list[float]:
    columns, terms = schema.overflowed, state.card.terms
    used = int(state.card.counters["used"][0])
    tests = terms.tests[:used]
    is_tested = np.arange(tests.shape[1]) < terms.info["size"][:used, None]
    parts = (
        state.card.recent.rows[:, columns],
        state.sample.rows[: sample.size(state), columns],
        tests["high"][is_tested & np.isin(tests["column"], columns)],
        terms.info["group"][:used],
    )
    codes = np.unique(np.concatenate(parts, axis=None))
    found: list[float] = codes[(codes > POOLED) & (codes < np.inf)].tolist()
    return found


def needed(state: State, schema: Schema) -> list[Any]:
    return [schema.category(0, code) for code in codes_held(state, schema)]


def prune(state: State, schema: Schema) -> None:
    """Drop the names that nothing holds, once they are many. No block may be part learned."""
    room = (len(state.sample.rows) + len(state.card.recent.rows)) * len(schema.overflowed)
    if schema.overflow and len(schema.overflow) > 2 * room:
        schema.overflow = Overflow(needed(state, schema))
