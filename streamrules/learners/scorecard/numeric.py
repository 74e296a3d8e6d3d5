"""What only a numeric target needs: the units in which it is learned, and prediction intervals.

The units follow the centre and the deviation of the latest targets.

An interval comes from the errors that the card has really made, each relative to the usual size of
errors at its prediction. With late labels those errors are the snapshot's, and so as large as they
were in use. Errors that are close in time are then much alike, and a window holds too few to show
their range, so the intervals adapt as in Gibbs and Candès, "Adaptive Conformal Inference Under
Distribution Shift" (2021).
"""

import copy
from typing import NamedTuple

import numpy as np

from streamrules.data.block import LEVEL
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import CardArrays, CardState, first_blend
from streamrules.learners.scorecard.filters import refresh_moments

_LEVELS = np.linspace(0, 1, c.ERROR_QUANTILES)
_WILD = 0.99  # Errors beyond this quantile count as no larger, when their usual size is fitted.


class TargetSummary(NamedTuple):
    """The mean and deviation of some targets without the wildest few, and the range to believe."""

    centre: float
    spread: float
    low: float
    high: float


def summarise(targets: Floats) -> TargetSummary:
    """Summarise targets of any size, without overflow."""
    ordered, n_wild = np.sort(targets), _n_wild(len(targets))
    size = max(abs(ordered[[n_wild, -1 - n_wild]])) or 1.0
    with np.errstate(over="ignore"):  # In this size, squares of the usual ones cannot overflow.
        ordered = (ordered / size).clip(-1e100, 1e100)
    middle = ordered[len(ordered) // 2]
    below, most_below = _tail(middle - ordered[::-1])
    above, most_above = _tail(ordered - middle)
    tamed = ordered.clip(middle - below, middle + above)
    spread = tamed.std() * (below + above > 0)
    figures = tamed.mean(), spread, middle - most_below, middle + most_above
    scaled = (float(figure) * float(size) for figure in figures)
    return TargetSummary(*(max(min(figure, c.LARGEST), -c.LARGEST) for figure in scaled))


def _n_wild(n_rows: int) -> int:
    """Return how many targets at either end are left out of a summary."""
    return min(2 + int(c.TRIMMED * n_rows), (n_rows - 1) // 4)


def _tail(gaps: Floats) -> tuple[float, float]:
    """Return how far one side's gaps from the median reach, and how far they may be believed.

    The gaps rise, and the wildest few are left out. A tail is heavy if it grows much from four
    times as many rows to those few. It will then go on growing, and its largest values are no
    mistakes: they are much of the total.
    """
    n_rows, gaps = len(gaps), gaps[gaps > 0][::-1]
    n_wild = min(_n_wild(n_rows), max(len(gaps) // 4, 2))  # Rare amounts are not all wild.
    if len(gaps) <= n_wild:
        return 0.0, 0.0
    end, inner = float(gaps[n_wild]), float(gaps[min(4 * n_wild, len(gaps) - 1)])
    return end, end * max(min(end / inner, c.HEAVIEST_TAIL) ** 3 / c.FENCE, 1.0)


def standardised(card: CardArrays, targets: Floats) -> Floats:
    """Return targets in the card's units."""
    counters = card.counters[0]
    with np.errstate(over="ignore"):
        scores: Floats = (targets - counters["centre"]) / counters["spread"]
    return scores.clip(-c.FARTHEST, c.FARTHEST)


def within_fence(card: CardArrays, targets: Floats) -> Flags:
    """Tell which targets are tame enough for the searches to use."""
    scores, counters = standardised(card, targets), card.counters[0]
    inside: Flags = (counters["fence_low"] <= scores) & (scores <= counters["fence_high"])
    return inside


def is_sparse(card: CardArrays) -> bool:
    """Tell whether nearly all the latest targets are 0, so that a few rows sway a whole window."""
    targets = card.recent.targets[: card.n_rows]
    return bool(card.is_numeric and np.count_nonzero(targets) < c.SPARSE * len(targets))


def with_fresh_units(state: CardState) -> CardState:
    """Return a state whose units suit the latest targets. Doing so twice changes nothing more."""
    counters = state.card.counters[0]
    summary = summarise(state.card.recent.targets[: counters["rows"]])
    young = counters["rows"] <= c.FIRST_SEARCH
    if not summary.spread:  # A constant has no deviation, so its own size must do.
        if standardised(state.card, np.array([summary.low]))[0] == 0:
            return state
        summary = summary._replace(centre=summary.low, spread=abs(summary.low) or 1.0)
    with np.errstate(over="ignore"):
        change = max(summary.spread / counters["spread"], counters["spread"] / summary.spread)
    shift = abs(standardised(state.card, np.array([summary.centre]))[0])
    if change > c.STALE_UNITS or shift > c.STALE_UNITS:
        is_new = change > c.NEW_SCALE and not is_sparse(state.card)
        state = _in_new_units(state, summary, forget=bool(young or is_new))
    _set_fence(state.card, summary)
    return state


def note_signs(state: CardState) -> None:
    """Find out whether any target was negative, for a card that has not kept track of that."""
    if state.card.counters["signs"][0] == c.UNKNOWN_SIGNS:
        lowest = min(state.card.recent.targets.min(), state.sample.targets.min(initial=0.0))
        state.card.counters["signs"] = c.SOME_NEGATIVE if lowest < 0 else c.NONE_NEGATIVE


def prepare_freezing(state: CardState) -> None:
    """Judge which targets are wild by the whole past, which also gives a young card its units."""
    note_signs(state)
    if not sample.size(state):
        return
    summary, counters = summarise(state.sample.targets[: sample.size(state)]), state.card.counters
    if counters["next_search"][0] == c.FIRST_SEARCH:
        counters[["centre", "spread"]] = summary.centre, summary.spread or abs(summary.low) or 1.0
        state.card.filters.weights[:] = 0.0
    _set_fence(state.card, summary)


def _set_fence(card: CardArrays, summary: TargetSummary) -> None:
    low, high = standardised(card, np.array([summary.low, summary.high])).tolist()
    margin = c.FENCE * max(high - low, 1.0)
    card.counters[["fence_low", "fence_high"]] = low - margin, high + margin


def _in_new_units(state: CardState, summary: TargetSummary, forget: bool) -> CardState:
    """Return a copy in new units that predicts as this one does, unless that is wild by now."""
    state = copy.deepcopy(state)
    card, counters, filters = state.card, state.card.counters[0], state.card.filters
    with np.errstate(all="ignore"):
        factor = counters["spread"] / summary.spread
        offset = (counters["centre"] - summary.centre) / summary.spread
        for points in (filters.weights, state.blend.older.weights, state.blend.newer.weights):
            points *= factor
            points[:, :, 0] += offset
            points[~(abs(points).max(axis=(1, 2)) < c.LARGEST_POINTS)] = 0.0
        logits = np.nan_to_num(card.recent.logits * factor + offset)
        card.recent.logits[:] = logits.clip(-c.LARGEST_POINTS, c.LARGEST_POINTS)
    counters["centre"], counters["spread"] = summary.centre, summary.spread
    counters["usual_loss"] = counters["loss_sum"] = counters["loss_weight"] = 0.0
    state.blend.given["rows"] = 0.0
    errors = card.counters["leader_error"], card.counters["blend_error"], filters.info["noise"]
    growth = min(factor, c.NEW_SCALE) ** 2
    for variances in errors:
        variances[:] = 0.5 if forget else (variances * growth).clip(c.LEAST_ERROR)
    # A larger scale shows after a few rows, so most of the window is still of the old one.
    has_grown = forget and factor < 1 and counters["rows"] > c.FIRST_SEARCH
    kept = _n_wild(c.WINDOW) if has_grown else c.WINDOW
    card.recent.weights[(counters["rows"] + np.arange(c.WINDOW - kept)) % c.WINDOW] = 0.0
    _set_fence(card, summary)
    direct[refresh_moments](card)
    if not forget:
        return state
    used = np.arange(counters["used"])
    filters.covariance[:], filters.info["loss"] = 0.0, 0.0
    filters.covariance[:, used, used] = c.LASTING_VARIANCE
    return sample.restarted(state.replace(blend=first_blend(card)), kept)


def calibrate_intervals(state: CardState) -> None:
    """Fit the usual size of errors, and the quantiles of errors relative to that."""
    card, counters = state.card, state.card.counters[0]
    # While a card is young, its early errors say little about its next ones.
    count = max(card.n_rows // 2, c.FIRST_SEARCH - 1)
    count = min(count, c.WINDOW if counters["horizon"] else c.WINDOW // 2)
    scores, errors = _latest_errors(card, count)
    sizes = np.minimum(abs(errors), np.sort(abs(errors))[int(_WILD * (len(errors) - 1))])
    gaps, least = scores - scores.mean(), max(c.LEAST_WIDTH * sizes.mean(), 1e-12)
    slope = (gaps * sizes).mean() / max((gaps**2).mean(), 1e-3)
    width = sizes.mean() - slope * scores.mean()
    relative = np.sort(errors / np.maximum(width + slope * scores, least))
    # The next error is as likely to fall into each of the n + 1 gaps between these.
    ranks = _LEVELS * (len(relative) + 1) - 1
    state.blend.errors[:] = np.interp(ranks, range(len(relative)), relative)
    if counters["signs"] == c.NONE_NEGATIVE and is_sparse(card):  # 0 is always likely.
        state.blend.errors[:] = np.where(_LEVELS < 0.5, -c.FARTHEST, state.blend.errors.clip(0))
    card.counters[["width", "width_slope", "least_width"]] = width, slope, least
    if counters["horizon"]:
        _adapt_intervals(state)


def _latest_errors(card: CardArrays, count: int) -> tuple[Floats, Floats]:
    """Return the scores and the errors of so many of the latest rows."""
    places = np.arange(card.n_rows - count, card.n_rows) % c.WINDOW
    forecasts = card.recent.forecasts[places]
    if card.counters["signs"][0] == c.NONE_NEGATIVE:
        forecasts = forecasts.clip(0.0)
    scores = standardised(card, forecasts)
    return scores, standardised(card, card.recent.targets[places]) - scores


def _adapt_intervals(state: CardState) -> None:
    """Widen the intervals while those that were given missed too often, and else narrow them."""
    counters, given = state.card.counters[0], state.blend.given
    rows, span = int(counters["rows"]), max(int(counters["horizon"]), c.NUMBER_SEARCH_EVERY)
    count = min(c.NUMBER_SEARCH_EVERY, rows // 8)
    asked_at = rows - counters["horizon"] - count / 2
    in_use_then = given[(given["rows"] > 0) & (given["rows"] <= asked_at)]
    if len(in_use_then):
        _, low, high, width, slope, least = in_use_then[-1].item()
        scores, errors = _latest_errors(state.card, count)
        relative = errors / np.maximum(width + slope * scores, least)
        excess = np.mean((relative < low) | (relative > high)) - (1 - LEVEL)
        counters["widening"] = np.clip(counters["widening"] + excess * count / span, -1, 1)
    state.blend.errors[:] *= np.exp(counters["widening"])
    if rows - given["rows"][-1] >= 2 * counters["horizon"] / len(given):
        usual = counters[["width", "width_slope", "least_width"]].item()
        given[:] = np.roll(given, -1)
        given[-1] = rows, *interval_ends(state, LEVEL), *usual


def interval_ends(state: CardState, level: float) -> list[float]:
    """Return the ends of an interval, in usual errors from the prediction."""
    return np.interp([(1 - level) / 2, (1 + level) / 2], _LEVELS, state.blend.errors).tolist()
