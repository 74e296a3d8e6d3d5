"""The search for current terms: trying candidates, and putting terms on the card or off it."""

from collections.abc import Callable

import numpy as np

from streamrules.data.float32 import spellings
from streamrules.jit.arrays import Floats, Records
from streamrules.jit.compiling import direct, inlined, kernel, subroutine
from streamrules.jit.vectors import VECTOR_SIZE
from streamrules.kernels.numeric import add_vector, copy, fill
from streamrules.learners.scorecard import candidates, filters
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import BinnedRows, CardArrays, TermSlots, Trial
from streamrules.learners.scorecard.filters import held_rows, set_moments, term_value


@kernel
def draft(binned: BinnedRows, proposals: Records, slot: int) -> None:
    """Write the first candidate in a slot. A new bound narrows its parent's bound or band."""
    terms, candidate = binned.card.terms, proposals[0]
    column, low, high = candidate["column"], candidate["low"], candidate["high"]
    filters.copy_term(terms, candidate["parent"], terms, slot)
    term, feature = terms.info[slot], binned.bins.features[column]
    place, sloping = term["size"], term["kind"] == c.SLOPE
    if candidate["kind"] == c.SLOPE and place:  # A slope's own range comes before its conditions.
        terms.tests[slot, place] = terms.tests[slot, 0]
        term["size"], place = place + 1, 0
    for i in range(int(sloping), term["size"] if candidate["kind"] == c.RULE else 0):
        test = terms.tests[slot, i]
        same_side = test["low"] == low == -np.inf or test["high"] == high == np.inf
        same_side |= test["low"] < high and low < test["high"] < np.inf and test["low"] > -np.inf
        if test["column"] == column and same_side:
            place, low, high = i, max(low, test["low"]), min(high, test["high"])
    test = terms.tests[slot, place]
    test["column"], test["low"], test["high"] = column, low, high
    term["size"] = max(term["size"], place + 1)
    term["kind"], term["sign"] = c.SLOPE if sloping else candidate["kind"], candidate["sign"]
    term["born"] = binned.card.counters[0]["rows"]
    term["lasting"] = term["pinned"] = 0
    if candidate["kind"] == c.SLOPE:
        term["centre"] = min(max(feature["centre"], low), high)
        term["scale"] = c.SLOPE_SPAN / (high - low)


@inlined
def _is_repeat(card: CardArrays, values: Floats) -> bool:
    """Tell whether the base or a rule already covers exactly the same recent rows."""
    n_rows = held_rows(card)
    for slot in range(card.counters[0]["used"]):
        row = 0
        while row < n_rows and card.recent.covered[row, slot] == (values[row] != 0):
            row += 1
        if row == n_rows and card.terms.info[slot]["kind"] != c.SLOPE:
            return True
    return False


@inlined
def _host(card: CardArrays, parent: int) -> int:
    """Return the term that gives up the mean of a new one's points. A slope cannot."""
    return 0 if card.terms.info[parent]["kind"] == c.SLOPE else parent


@kernel
def assess(binned: BinnedRows, proposals: Records) -> float:
    """Draft the first candidate in the spare slot, and return its gain; 0 if it will not do."""
    card, trial, candidate = binned.card, binned.card.trial, proposals[0]
    spare, width = card.counters[0]["used"], trial.sums.shape[1]
    draft(binned, proposals, spare)
    for power in range(3):
        fill(trial.sums[power], 0.0)
    for row in range(held_rows(card)):
        value = 0.0
        if card.recent.covered[row, _host(card, candidate["parent"])]:
            value = term_value(card.terms, spare, card.recent.rows[row])
            for vector in range(width // VECTOR_SIZE):
                moments, start = card.recent.moments[row], vector * VECTOR_SIZE
                add_vector(trial.sums[0], 1.0, moments, start)
                add_vector(trial.sums[1], value, moments, start)
                add_vector(trial.sums[2], value * value, moments, start)
        trial.values[row] = value
    gain = 0.0
    for score in range(len(trial.steps)):
        g, h = 2 * score, 2 * score + 1
        mean = trial.sums[1, h] / max(trial.sums[0, h], 1e-300)
        information = trial.sums[2, h] - mean * trial.sums[1, h] + c.RIDGE
        step = (trial.sums[1, g] - mean * trial.sums[0, g]) / information
        trial.means[score], trial.steps[score], trial.information[score] = mean, step, information
        gain += step * step * information
    if trial.steps[0] * candidate["sign"] < 0:
        return 0.0
    is_rule = card.terms.info[spare]["kind"] == c.RULE
    return 0.0 if is_rule and _is_repeat(card, trial.values) else gain


@inlined
def _give_points(card: CardArrays, slot: int, parent: int, trial: Trial) -> None:
    """Give a new term its points, taking from its parent so that the mean score stays."""
    mean = variance = 0.0
    for score in range(len(trial.steps)):
        mean += trial.means[score] / len(trial.steps)
        variance += min(2.0, 8 / trial.information[score] + 0.1) / len(trial.steps)
    # A new slope may swing widely at first, unless the card could be frozen at that moment.
    if card.terms.info[slot]["kind"] == c.SLOPE and len(card.filters.info) > 1:
        variance = c.SLOPE_VARIANCE
    for member in range(len(card.filters.info)):
        weights, covariance = card.filters.weights[member], card.filters.covariance[member]
        for score in range(len(trial.steps)):
            points = min(max(c.STEP_SHARE * trial.steps[score], -c.LARGEST_STEP), c.LARGEST_STEP)
            weights[score, slot] = points
            weights[score, parent] -= trial.means[score] * points
        covariance[slot, slot] = variance
        covariance[slot, parent] = covariance[parent, slot] = -mean * variance
        covariance[parent, parent] += mean * mean * variance


@inlined
def _rescore(card: CardArrays, slot: int, parent: int, trial: Trial) -> None:
    """Credit the recent rows with the new term, so that it is not found a second time."""
    recent = card.recent
    for row in range(held_rows(card)):
        recent.covered[row, slot] = trial.values[row] != 0
        if recent.covered[row, parent]:
            for logit in range(recent.logits.shape[1]):
                score = min(logit, len(trial.steps) - 1)
                change = trial.steps[score] * (trial.values[row] - trial.means[score])
                recent.logits[row, logit] += change
            set_moments(card, row)


@subroutine
def _erase(card: CardArrays, slot: int) -> None:
    """Condition every filter on a term's having no points, which leaves its slot blank."""
    used, column = card.counters[0]["used"], card.scratch.gain
    for member in range(len(card.filters.info)):
        covariance = card.filters.covariance[member]
        filters.zero_weight(card, member, slot)
        copy(covariance[slot], column)
        for i in range(used):
            for j in range(used if column[slot] > 0 else 0):
                covariance[i, j] -= column[i] * column[j] / column[slot]
        for i in range(used):
            covariance[i, slot] = covariance[slot, i] = 0.0


@inlined
def _keep_order(card: CardArrays) -> None:
    """Restore every filter's signs and cut-offs, on a card that can have any."""
    is_ordered = card.counters[0]["link"] in (c.ORDINAL, c.IDENTITY)
    for member in range(len(card.filters.info) if is_ordered else 0):
        filters.restore_order(card, member)


@kernel
def adopt(card: CardArrays, slot: int, parent: int, gain: float) -> None:
    """Put the assessed candidate in a slot: the spare one, or that of the term it replaces."""
    spare, parent = card.counters[0]["used"], _host(card, parent)
    if slot == spare:
        card.counters[0]["used"] += 1
    else:
        _erase(card, slot)
        filters.copy_term(card.terms, spare, card.terms, slot)
    card.terms.info[slot]["importance"] = gain / 2
    _give_points(card, slot, parent, card.trial)
    _rescore(card, slot, parent, card.trial)
    _keep_order(card)


@kernel
def append(card: CardArrays, source: TermSlots, source_slot: int, variance: float) -> None:
    """Put a lasting term in the spare slot. The filters start it at no points, and learn them."""
    slot = card.counters[0]["used"]
    card.counters[0]["used"] += 1
    filters.copy_term(source, source_slot, card.terms, slot)
    for member in range(len(card.filters.info)):
        card.filters.covariance[member, slot, slot] = variance
    for row in range(held_rows(card)):
        card.recent.covered[row, slot] = term_value(card.terms, slot, card.recent.rows[row]) != 0


@kernel
def drop(card: CardArrays, slot: int) -> None:
    """Take a term off the card, and move the last one into its slot."""
    _erase(card, slot)
    last = card.counters[0]["used"] - 1
    for member in range(len(card.filters.weights)):
        weights = card.filters.weights[member]
        for score in range(len(weights)):
            weights[score, slot], weights[score, last] = weights[score, last], 0.0
    for member in range(len(card.filters.info)):
        covariance = card.filters.covariance[member]
        for i in range(last + 1):
            covariance[slot, i], covariance[last, i] = covariance[last, i], 0.0
        for i in range(last + 1):
            covariance[i, slot], covariance[i, last] = covariance[i, last], 0.0
    for row in range(held_rows(card)):
        card.recent.covered[row, slot] = card.recent.covered[row, last]
    filters.copy_term(card.terms, last, card.terms, slot)
    card.counters[0]["used"] = last
    _keep_order(card)


@kernel
def weigh_terms(card: CardArrays) -> None:
    """Move each term's importance towards the square of its points in standard deviations."""
    leader = card.counters[0]["leader"]
    weights, covariance = card.filters.weights[leader], card.filters.covariance[leader]
    for slot in range(card.counters[0]["used"]):
        mean = squares = 0.0
        for score in range(len(weights) if len(weights) > 1 else 0):
            mean += weights[score, slot] / len(weights)
        for score in range(len(weights)):
            squares += (weights[score, slot] - mean) ** 2
        term = card.terms.info[slot]
        latest = squares / max(covariance[slot, slot], 1e-12)
        term["importance"] += c.IMPORTANCE_RATE * (latest - term["importance"])


@kernel
def weakest(card: CardArrays, least_age: int, below: float) -> int:
    """Return the least important current term of that age if it is under `below`, or else 0."""
    weakest_slot = 0
    for slot in range(1 + card.counters[0]["cutoffs"], card.counters[0]["used"]):
        term = card.terms.info[slot]
        age = card.counters[0]["rows"] - term["born"]
        if age > least_age and term["importance"] < below and not term["lasting"]:
            weakest_slot, below = slot, term["importance"]
    return weakest_slot


def least_gain(card: CardArrays) -> float:
    """Return the gain that a candidate needs to get on to this card."""
    if card.is_numeric:
        return c.NUMBER_GAIN
    return float(c.LEAST_GAIN + c.GAIN_PER_SCORE * (card.filters.weights.shape[1] - 1))


def drop_idle(card: CardArrays, on_drop: Callable[[], None]) -> None:
    """Weigh the terms, and drop those whose points have long been near to none."""
    direct[weigh_terms](card)
    n_scores = card.filters.weights.shape[1]
    # The faster filters are too unsure of every term to judge one idle.
    if card.counters["leader"][0] == 0:
        while idle := direct[weakest](card, c.WINDOW, c.IDLE_IMPORTANCE * n_scores):
            direct[drop](card, idle)
            on_drop()


def search(window: BinnedRows, max_rules: int, most_current: int) -> None:
    """Move slopes with their features, and add the best candidates."""
    card = window.card
    if not most_current:
        return
    if candidates.refresh_bins(window):
        follow_features(window)
    proposals = np.zeros(len(card.terms.info), candidates.CANDIDATE)
    no_shapes = np.zeros((0, candidates.SHAPES), candidates.CANDIDATE)
    direct[candidates.propose](window, proposals, no_shapes)
    proposals["gain"][0] *= c.BASE_BONUS
    proposals["gain"][-1] *= c.SLOPE_BONUS
    _add_best(window, proposals, max_rules, most_current)


def _add_best(window: BinnedRows, proposals: Records, max_rules: int, most_current: int) -> None:
    """Add the best proposals that still gain enough. On a full card each replaces a weak term."""
    card, least = window.card, least_gain(window.card)
    gains, parents = proposals["gain"], proposals["parent"].tolist()
    ranking = sorted((gains >= least).nonzero()[0].tolist(), key=lambda i: -gains[i])
    n_lasting = int(card.terms.info["lasting"][: card.n_used].sum())
    full = min(card.first_term + min(max_rules, n_lasting + most_current), len(proposals) - 1)
    filled: list[int] = []
    for i in ranking:
        if parents[i] in filled:  # That term has just been replaced.
            continue
        gain = direct[assess](window, proposals[i:])
        if gain * (c.SLOPE_BONUS if i == len(proposals) - 1 else 1) < c.CONFIRMATION * least:
            continue
        slot = card.n_used
        if slot >= full:
            slot = direct[weakest](card, c.YOUTH, c.REPLACEMENT * gain)
        if slot not in (0, parents[i]):
            direct[adopt](card, slot, parents[i], gain)
            filled.append(slot)
        if len(filled) == c.ADDITIONS:
            return


def follow_features(binned: BinnedRows) -> None:
    """Move the current slopes whose features have moved. Adding more would be harder to read."""
    card = binned.card
    info = card.terms.info[: card.n_used]
    is_movable = (info["kind"] == c.SLOPE) & (info["size"] == 1) & (info["lasting"] == 0)
    for slot in np.flatnonzero(is_movable).tolist():
        column, low, high = card.terms.tests[slot, 0].item()
        feature = binned.bins.features[column]
        cells = card.recent.rows[: card.n_rows, column]
        # Judged by rows, not by the ends: a few outliers can move those a long way.
        outside = (cells < min(spellings(low))) | (cells > max(spellings(high)))
        outgrown = np.count_nonzero(outside) > c.SLOPE_OUTGROWN * len(cells)
        too_wide = feature["high"] - feature["low"] < c.SLOPE_SHRUNK * (high - low)
        if feature["scale"] > 0 and (outgrown or too_wide):
            old = _slope_values(card, slot)
            card.terms.tests[slot, 0] = column, feature["low"], feature["high"]
            term = card.terms.info[slot]
            term["centre"], term["scale"] = feature["centre"], feature["scale"]
            _carry_over(card, slot, old, _slope_values(card, slot))


def _slope_values(card: CardArrays, slot: int) -> Floats:
    column, low, high = card.terms.tests[slot, 0].item()
    term = card.terms.info[slot]
    cells = card.recent.rows[: card.n_rows, column]
    values: Floats = np.nan_to_num((cells.clip(low, high) - term["centre"]) * term["scale"])
    return values


def _carry_over(card: CardArrays, slot: int, old: Floats, new: Floats) -> None:
    """Give the base and the new slope the points that best mimic the old one on recent rows."""
    covariance = max(float(((old - old.mean()) * new).mean()), 0.0)
    # Never negative, so a constrained slope keeps its sign.
    factor = covariance / max(float(new.var()), 1e-12)
    shift = old.mean() - factor * new.mean()
    weights, spread = card.filters.weights, card.filters.covariance
    for array in (weights, spread, spread.transpose(0, 2, 1)):
        array[:, :, 0] += shift * array[:, :, slot]
        array[:, :, slot] *= factor
    spread[:] = (spread + spread.transpose(0, 2, 1)) / 2
    mimicked = min(factor * covariance / max(float(old.var()), 1e-12), 1.0)
    spread[:, slot, slot] += c.SLOPE_VARIANCE * (1 - mimicked)
    card.recent.covered[: len(new), slot] = new != 0
