"""Prediction intervals, from the errors that the card has really made on its latest rows.

An error is taken relative to the usual size of errors at that prediction, which is a straight line.
With late labels the errors are those of the blend's snapshot, and so as large as they were in use.
Errors that are close in time are then much alike, so a window holds too few to show their range.
The intervals therefore adapt as in Gibbs and Candès, "Adaptive Conformal Inference Under
Distribution Shift" (2021).
"""

import numpy as np

from streamrules.data.block import LEVEL
from streamrules.jit.arrays import Floats
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import NONE_NEGATIVE, CardArrays, State
from streamrules.learners.scorecard.numeric import units

_LEVELS = np.linspace(0, 1, c.ERROR_QUANTILES)
_WILD = 0.99


def calibrate(state: State) -> None:
    card, counters = state.card, state.card.counters[0]
    # While a card is young, its early errors say little about its next ones.
    count = max(int(counters["rows"]) // 2, c.FIRST_SEARCH - 1)
    scores, errors = _latest(card, min(count, c.WINDOW if counters["horizon"] else c.WINDOW // 2))
    sizes = np.minimum(abs(errors), np.sort(abs(errors))[int(_WILD * (len(errors) - 1))])
    gaps, least = scores - scores.mean(), max(c.LEAST_WIDTH * sizes.mean(), 1e-12)
    slope = (gaps * sizes).mean() / max((gaps**2).mean(), 1e-3)
    width = sizes.mean() - slope * scores.mean()
    relative = np.sort(errors / np.maximum(width + slope * scores, least))
    # The next error is as likely to fall into each of the n + 1 gaps between these.
    state.blend.errors[:] = np.interp(
        _LEVELS * (len(relative) + 1) - 1, range(len(relative)), relative
    )
    if counters["signs"] == NONE_NEGATIVE and units.is_sparse(card):  # 0 is always likely.
        state.blend.errors[:] = np.where(_LEVELS < 0.5, -c.FARTHEST, state.blend.errors.clip(0))
    card.counters[["width", "width_slope", "least_width"]] = width, slope, least
    if counters["horizon"]:
        _adapt(state)


def _latest(card: CardArrays, count: int) -> tuple[Floats, Floats]:
    """Return the scores and the errors of so many of the latest rows."""
    places = np.arange(card.counters["rows"][0] - count, card.counters["rows"][0]) % c.WINDOW
    floor = 0.0 if card.counters["signs"][0] == NONE_NEGATIVE else None
    scores = units.standardised(card, card.recent.forecasts[places].clip(floor))
    return scores, units.standardised(card, card.recent.targets[places]) - scores


def _adapt(state: State) -> None:
    """Widen the intervals while those that were given missed too often, and else narrow them."""
    counters, given = state.card.counters[0], state.blend.given
    rows, span = int(counters["rows"]), max(int(counters["horizon"]), c.NUMBER_SEARCH_EVERY)
    count = min(c.NUMBER_SEARCH_EVERY, rows // 8)
    if len(
        then := given[
            (given["rows"] > 0) & (given["rows"] <= rows - counters["horizon"] - count / 2)
        ]
    ):
        _, low, high, width, slope, least = then[-1].item()
        scores, errors = _latest(state.card, count)
        relative = errors / np.maximum(width + slope * scores, least)
        excess = np.mean((relative < low) | (relative > high)) - (1 - LEVEL)
        counters["widening"] = np.clip(counters["widening"] + excess * count / span, -1, 1)
    state.blend.errors[:] *= np.exp(counters["widening"])
    if rows - given["rows"][-1] >= 2 * counters["horizon"] / len(given):
        usual = counters[["width", "width_slope", "least_width"]].item()
        given[:] = np.roll(given, -1)
        given[-1] = rows, *ends(state, LEVEL), *usual


def ends(state: State, level: float) -> list[float]:
    """Return the ends of an interval, in usual errors from the prediction."""
    return np.interp([(1 - level) / 2, (1 + level) / 2], _LEVELS, state.blend.errors).tolist()
