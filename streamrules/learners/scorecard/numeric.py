"""The units in which a numeric target is learned, which follow its centre and its deviation."""

import copy
import sys
from typing import NamedTuple

import numpy as np

from streamrules.data.block import LEVEL
from streamrules.jit.arrays import Flags, Floats
from streamrules.jit.compiling import direct
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard import sample
from streamrules.learners.scorecard.arrays import (
    IDENTITY,
    NONE_NEGATIVE,
    SOME_NEGATIVE,
    UNKNOWN_SIGNS,
    CardArrays,
    State,
    first_blend,
)
from streamrules.learners.scorecard.terms import refresh_moments

LARGEST = sys.float_info.max


class Scale(NamedTuple):
    """The mean and deviation of some targets without the wildest few, and the range to believe."""

    centre: float
    spread: float
    low: float
    high: float

    @classmethod
    def of(cls, targets: Floats) -> "Scale":
        ordered = np.sort(targets)
        size = max(abs(ordered[[_trimmed(len(ordered)), -1 - _trimmed(len(ordered))]])) or 1.0
        with np.errstate(over="ignore"):  # In this size, squares of the usual ones cannot overflow.
            ordered = (ordered / size).clip(-1e100, 1e100)
        middle = ordered[len(ordered) // 2]
        (low, lowest), (high, highest) = (
            _tail(own, len(ordered)) for own in (middle - ordered[::-1], ordered - middle)
        )
        held = ordered.clip(middle - low, middle + high)
        figures = held.mean(), held.std() * (low + high > 0), middle - lowest, middle + highest
        return cls(*(max(min(float(own) * float(size), LARGEST), -LARGEST) for own in figures))


def _trimmed(n_rows: int) -> int:
    return min(2 + int(c.TRIMMED * n_rows), (n_rows - 1) // 4)


def _tail(gaps: Floats, n_rows: int) -> tuple[float, float]:
    """Return how far rising gaps from the median go without the wildest few, and how far they may.

    A tail is heavy if it grows much from four times as many rows to those few. It will then go on
    growing, and its largest values are no mistakes: they are much of the total.
    """
    gaps = gaps[gaps > 0][::-1]
    trimmed = min(_trimmed(n_rows), max(len(gaps) // 4, 2))  # Rare amounts are not all wild.
    if len(gaps) <= trimmed:
        return 0.0, 0.0
    end, inner = float(gaps[trimmed]), float(gaps[min(4 * trimmed, len(gaps) - 1)])
    return end, end * max(min(end / inner, c.HEAVIEST_TAIL) ** 3 / c.FENCE, 1.0)


def standardised(card: CardArrays, targets: Floats) -> Floats:
    counters = card.counters[0]
    with np.errstate(over="ignore"):
        scores: Floats = (targets - counters["centre"]) / counters["spread"]
    return scores.clip(-c.FARTHEST, c.FARTHEST)


def within_fence(card: CardArrays, targets: Floats) -> Flags:
    scores, counters = standardised(card, targets), card.counters[0]
    inside: Flags = (counters["fence_low"] <= scores) & (scores <= counters["fence_high"])
    return inside


def is_sparse(card: CardArrays) -> bool:
    """Tell whether nearly all the latest targets are 0, so that a few rows sway a whole window."""
    targets = card.recent.targets[: card.counters["rows"][0]]
    is_numeric = card.counters["link"][0] == IDENTITY
    return bool(is_numeric and np.count_nonzero(targets) < c.SPARSE * len(targets))


def renewed(state: State) -> State:
    """Return a state whose units suit the latest targets. Doing so twice changes nothing more."""
    counters = state.card.counters[0]
    scale = Scale.of(state.card.recent.targets[: counters["rows"]])
    young = counters["rows"] <= c.FIRST_SEARCH
    if not scale.spread:  # A constant has no deviation, so its own size must do.
        if standardised(state.card, np.array([scale.low]))[0] == 0:
            return state
        scale = scale._replace(centre=scale.low, spread=abs(scale.low) or 1.0)
    with np.errstate(over="ignore"):
        change = max(scale.spread / counters["spread"], counters["spread"] / scale.spread)
    shift = abs(standardised(state.card, np.array([scale.centre]))[0])
    if change > c.STALE_UNITS or shift > c.STALE_UNITS:
        is_new = change > c.NEW_SCALE and not is_sparse(state.card)
        state = _converted(state, scale, forget=bool(young or is_new))
    set_fence(state.card, scale)
    return state


def note_signs(state: State) -> None:
    """Find out whether any target was negative, for a card that has not kept track of that."""
    if state.card.counters["signs"][0] == UNKNOWN_SIGNS:
        lowest = min(state.card.recent.targets.min(), state.sample.targets.min(initial=0.0))
        state.card.counters["signs"] = SOME_NEGATIVE if lowest < 0 else NONE_NEGATIVE


def start(state: State) -> None:
    """Take the units from the sample, for a card that is frozen before it has had a search."""
    scale = Scale.of(state.sample.targets[: sample.size(state)])
    state.card.counters[["centre", "spread"]] = scale.centre, scale.spread or abs(scale.low) or 1.0
    state.card.filters.weights[:] = 0.0
    set_fence(state.card, scale)


def fence_sample(state: State) -> None:
    """Judge which targets are wild by the whole past, for a card that is fitted to all of it."""
    if sample.size(state):
        set_fence(state.card, Scale.of(state.sample.targets[: sample.size(state)]))


def set_fence(card: CardArrays, scale: Scale) -> None:
    low, high = standardised(card, np.array([scale.low, scale.high])).tolist()
    margin = c.FENCE * max(high - low, 1.0)
    card.counters[["fence_low", "fence_high"]] = low - margin, high + margin


def _converted(state: State, scale: Scale, forget: bool) -> State:
    """Return a copy in new units that predicts as this one does, unless that is wild by now."""
    state = copy.deepcopy(state)
    card, counters, filters = state.card, state.card.counters[0], state.card.filters
    with np.errstate(all="ignore"):
        factor = counters["spread"] / scale.spread
        offset = (counters["centre"] - scale.centre) / scale.spread
        for points in (filters.weights, state.blend.older.weights, state.blend.newer.weights):
            points *= factor
            points[:, :, 0] += offset
            points[~(abs(points).max(axis=(1, 2)) < c.LARGEST_POINTS)] = 0.0
        card.recent.logits[:] = np.nan_to_num(card.recent.logits * factor + offset).clip(
            -c.LARGEST_POINTS, c.LARGEST_POINTS
        )
    counters["centre"], counters["spread"], counters["usual_loss"] = scale.centre, scale.spread, 0.0
    counters["loss_sum"] = counters["loss_weight"] = state.blend.given["rows"] = 0.0
    for variances in (
        card.counters["leader_error"],
        card.counters["blend_error"],
        filters.info["noise"],
    ):
        variances[:] = (
            0.5 if forget else (variances * min(factor, c.NEW_SCALE) ** 2).clip(c.LEAST_ERROR)
        )
    # A larger scale shows after a few rows, so most of the window is still of the old one.
    kept = (
        _trimmed(c.WINDOW)
        if forget and factor < 1 and counters["rows"] > c.FIRST_SEARCH
        else c.WINDOW
    )
    card.recent.weights[(counters["rows"] + np.arange(c.WINDOW - kept)) % c.WINDOW] = 0.0
    set_fence(card, scale)
    direct[refresh_moments](card)
    if not forget:
        return state
    used = np.arange(counters["used"])
    filters.covariance[:], filters.info["loss"] = 0.0, 0.0
    filters.covariance[:, used, used] = c.LASTING_VARIANCE
    return sample.restarted(state.replace(blend=first_blend(card)), kept)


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
    if counters["signs"] == NONE_NEGATIVE and is_sparse(card):  # 0 is always likely.
        state.blend.errors[:] = np.where(_LEVELS < 0.5, -c.FARTHEST, state.blend.errors.clip(0))
    card.counters[["width", "width_slope", "least_width"]] = width, slope, least
    if counters["horizon"]:
        _adapt(state)


def _latest(card: CardArrays, count: int) -> tuple[Floats, Floats]:
    """Return the scores and the errors of so many of the latest rows."""
    places = np.arange(card.counters["rows"][0] - count, card.counters["rows"][0]) % c.WINDOW
    floor = 0.0 if card.counters["signs"][0] == NONE_NEGATIVE else None
    scores = standardised(card, card.recent.forecasts[places].clip(floor))
    return scores, standardised(card, card.recent.targets[places]) - scores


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
