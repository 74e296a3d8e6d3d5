"""The names of categories that came after their feature's vocabulary was full.

A card needs only those that its kept rows or its terms hold, so their number is bounded.
"""

from typing import Any

import numpy as np

from streamrules.data.schema import POOLED, Schema
from streamrules.data.vocabulary import Overflow
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import State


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
