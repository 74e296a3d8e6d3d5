"""The Scorecard's sample as the rows for a one-page card."""

import numpy as np

from streamrules.data.schema import Schema
from streamrules.learners.page.constants import MOST_ROWS
from streamrules.learners.page.rows import Rows, decoded
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import IDENTITY, State
from streamrules.logs.recipe import Recipe


def rows_of(state: State, schema: Schema, recipe: Recipe) -> Rows:
    held, counters = sample.thinned(state, MOST_ROWS), state.card.counters[0]
    held = held if len(held.rows) else sample.latest(state)  # A model of release 1 has no sample.
    numeric = bool(counters["link"] == IDENTITY)
    outcomes = held.targets if numeric else held.labels
    return Rows.of(
        decoded(schema, held.rows, outcomes, held.weights, numeric),
        numeric=numeric,
        positive=recipe.positive,
        order=np.arange(len(outcomes)),
        kept=held.rates[held.labels],
        n_rows=int(counters["rows"] - counters["sample_start"]),
        history=recipe.history,
    )
