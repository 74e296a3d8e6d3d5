"""The Scorecard's sample as that of a one-page card."""

from streamrules.base.readable import ReadableLearner
from streamrules.data.schema import Schema
from streamrules.learners.page.constants import MOST_ROWS
from streamrules.learners.page.rows import decoded, in_order_of_arrival
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import IDENTITY, State
from streamrules.streams.sampling import Sample


def page_sample(state: State, schema: Schema, learner: ReadableLearner) -> Sample:
    held, counters = sample.thinned(state, MOST_ROWS), state.card.counters[0]
    held = held if len(held.rows) else sample.latest(state)
    numeric = bool(counters["link"] == IDENTITY)
    outcomes = held.targets if numeric else held.labels
    return Sample(
        decoded(schema, held.rows, outcomes, held.weights, numeric),
        numeric,
        places=in_order_of_arrival(len(outcomes), learner),
        rates=held.rates[held.labels],
        n_rows=int(counters["rows"] - counters["sample_start"]),
    )
