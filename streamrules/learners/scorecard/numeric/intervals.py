"""Prediction intervals, from the errors that the card has really made on its latest rows.

An error is taken relative to the usual size of errors at that prediction, which is a straight line.
With late labels the errors are those of the blend's snapshot, and so as large as they were in use.
"""

import numpy as np

from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.numeric import units
from streamrules.learners.scorecard.state import State

_LEVELS = np.linspace(0, 1, c.ERROR_QUANTILES)
_WILD = 0.99


def calibrate(state: State) -> None:
    card, counters = state.card, state.card.counters[0]
    n_rows = int(counters["rows"])
    # While a card is young, its early errors say little about its next ones.
    count = min(
        c.ERROR_ROWS * (2 if counters["horizon"] else 1), max(n_rows // 2, c.FIRST_SEARCH - 1)
    )
    places = np.arange(n_rows - count, n_rows) % c.WINDOW
    scores = units.standardised(card, card.recent.forecasts[places])
    errors = units.standardised(card, card.recent.targets[places]) - scores
    sizes = np.minimum(abs(errors), np.sort(abs(errors))[int(_WILD * (len(errors) - 1))])
    gaps, least = scores - scores.mean(), max(c.LEAST_WIDTH * sizes.mean(), 1e-12)
    slope = (gaps * sizes).mean() / max((gaps**2).mean(), 1e-3)
    width = sizes.mean() - slope * scores.mean()
    relative = np.sort(errors / np.maximum(width + slope * scores, least))
    # The next error is as likely to fall into each of the n + 1 gaps between these.
    state.blend.errors[:] = np.interp(
        _LEVELS * (len(relative) + 1) - 1, range(len(relative)), relative
    )
    card.counters[["width", "width_slope", "least_width"]] = width, slope, least


def ends(state: State, level: float) -> list[float]:
    """Return the ends of an interval, in usual errors from the prediction."""
    return np.interp([(1 - level) / 2, (1 + level) / 2], _LEVELS, state.blend.errors).tolist()
