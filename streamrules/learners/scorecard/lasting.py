"""The lasting member: terms and points that hold over the whole past.

A refit puts a shortlist of candidates beside the card's terms, chooses among them all on a
quadratic approximation of the loss, and moves the points by Newton's method.

The kernels run along the lines of a design matrix, one for each term, a vector at a time. That is
several times faster than row by row. BLAS would do too, but its sums may depend on the number of
threads, and a model must not.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints, Records, enlarged
from streamrules.jit.compiling import direct, inlined, kernel
from streamrules.jit.vectors import VECTOR_SIZE, load, padded, store
from streamrules.kernels.numeric import fill
from streamrules.learners.page.lines import ridge_of
from streamrules.learners.scorecard import arrays, candidates, numeric, sample, search
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import BinnedRows, Binning, CardArrays, CardState
from streamrules.learners.scorecard.candidates import BAND, CANDIDATE, SHAPES, SPLIT, WHOLE_SLOPE
from streamrules.learners.scorecard.filters import add_scaled, set_moments, write_terms


@kernel
def score_rows(
    card: CardArrays, design: Floats, weights: Floats, offsets: Floats, total: Floats
) -> None:
    """Work out the logits, residuals and curvatures of the card's rows under these points."""
    logits, cutoffs = card.recent.logits, card.counters[0]["cutoffs"]
    for score in range(len(weights)):
        fill(total, offsets[score])
        for slot in range(card.counters[0]["used"]):
            if weights[score, slot] != 0:
                add_scaled(total, weights[score, slot], design[slot], len(total))
        for row in range(len(logits)):
            logits[row, score] = total[row]
            for cutoff in range(cutoffs):
                logits[row, cutoff] = total[row] - weights[0, cutoff + 1]
    for row in range(len(logits)):
        set_moments(card, row)


@inlined
def _add_products(line: Floats, design: Floats, first: int, start: int, sums: Floats) -> None:
    """Add the products of a stretch with that of four lines, to four sums."""
    one, two = design[first, start:], design[first + 1, start:]
    three, four = design[first + 2, start:], design[first + 3, start:]
    s0 = s1 = s2 = s3 = load(line, 0) * 0.0
    for vector in range(len(line) // VECTOR_SIZE):
        at = vector * VECTOR_SIZE
        factors = load(line, at)
        s0, s1 = s0 + factors * load(one, at), s1 + factors * load(two, at)
        s2, s3 = s2 + factors * load(three, at), s3 + factors * load(four, at)
    sums[first] += (s0[0] + s0[1]) + (s0[2] + s0[3])
    sums[first + 1] += (s1[0] + s1[1]) + (s1[2] + s1[3])
    sums[first + 2] += (s2[0] + s2[1]) + (s2[2] + s2[3])
    sums[first + 3] += (s3[0] + s3[1]) + (s3[2] + s3[3])


@kernel
def sum_products(
    design: Floats, moments: Floats, sums: Floats, leans: Floats, scratch: Floats
) -> None:
    """Sum over the rows, from each score's residuals and curvatures in `moments`.

    `sums[score, i, j]` gets the curvature times terms i and j, for j up to i at least.
    `leans[score, stretch, i]` gets the residual times term i, for stretches as long as `scratch`.
    """
    n_terms = sums.shape[1]
    for stretch in range(leans.shape[1]):
        start = stretch * len(scratch)
        line = scratch[: min(len(scratch), design.shape[1] - start)]
        for score in range(len(sums)):
            for i in range(n_terms + 1):
                by_row = moments[2 * score + int(i < n_terms), start:]
                term_values = design[i if i < n_terms else 0, start:]
                for vector in range(len(line) // VECTOR_SIZE):
                    at = vector * VECTOR_SIZE
                    store(line, at, load(by_row, at) * load(term_values, at))
                out = sums[score, i] if i < n_terms else leans[score, stretch]
                for four in range(min(i, n_terms - 1) // 4 + 1):
                    _add_products(line, design, 4 * four, start, out)


class Quadratic(NamedTuple):
    """The loss near some points, for each score: w·hessian·w / 2 - target·w, ridge included."""

    hessian: Floats  # [score, slot, slot]
    target: Floats  # [score, slot]
    leans: Floats  # [score, stretch of rows, slot]: the parts of the gradient, less their mean
    ridges: Floats


class LastingFit:
    """A working copy of a card's terms and lasting points, with `spare` more slots, on some rows.

    Its `card` has those rows as its `recent` ones, so the kernels of the search work on it too.
    """

    def __init__(self, card: CardArrays, held: arrays.EncodedRows, spare: int) -> None:
        rows, labels, weights, targets, rates = held
        n_slots, n_rows = padded(len(card.terms.info) + spare), len(rows)
        info = enlarged(card.terms.info.copy(), (n_slots,))
        tests = enlarged(card.terms.tests.copy(), (n_slots, card.terms.tests.shape[1]))
        if card.is_numeric:
            weights = weights * numeric.within_fence(card, targets)
        logits = np.zeros((n_rows, card.recent.logits.shape[1]))
        moments = np.zeros((n_rows, card.recent.moments.shape[1]))
        covered = np.zeros((n_rows, n_slots), np.bool_)
        recent = arrays.Recent(rows, labels, weights, logits, moments, covered, targets, targets)
        terms = arrays.TermSlots(info, tests)
        self.card = card.replace(counters=card.counters.copy(), terms=terms, recent=recent)

        points = card.filters.weights[-1]
        self.points = enlarged(points.copy(), (len(points), n_slots))
        self.columns = rows.T.copy()
        self.design = np.zeros((n_slots, padded(n_rows)))
        self._softmax = card.counters["link"][0] == c.SOFTMAX
        # A class that is sampled at a higher rate is that much commoner here than in the stream.
        logs = np.log(rates)
        self._offsets = logs - logs.mean() if self._softmax else logs[:2][-1:] - logs[0]
        self.take_terms(0, card.n_used)

    def take_terms(self, first: int, stop: int) -> None:
        """Bring into use the terms that have been written in these slots."""
        direct[write_terms](self.card.terms, first, stop, self.columns, self.design)
        self.card.counters["used"] = stop

    def score(self) -> None:
        """Work out the rows' logits, residuals and curvatures under `points`."""
        total = np.empty(self.design.shape[1])
        direct[score_rows](self.card, self.design, self.points, self._offsets, total)

    def measure_error(self) -> None:
        """Score the rows. For a number, gains are then in units of the error that is left."""
        self.score()
        if self.card.is_numeric:
            counters, weight = self.card.counters[0], max(self.card.recent.weights.sum(), 1e-300)
            error = 2 * self.loss() * counters["leader_error"] / weight
            counters["leader_error"] = max(error, c.LEAST_ERROR)
            self.score()

    def ridges(self) -> Floats:
        info = self.card.terms.info[: self.card.n_used]
        is_light = (info["kind"] == c.SLOPE) | (info["grouped"] > 0)
        ridges = np.where(is_light, c.SLOPE_RIDGE, c.RULE_RIDGE)
        ridges[: self.card.first_term] = c.BASE_RIDGE
        return ridges

    def quadratic(self) -> Quadratic:
        """Approximate the loss around the points with which the rows were last scored."""
        used, n_scores, width = self.card.n_used, len(self.points), self.design.shape[1]
        stretch = padded(math.ceil(width / c.STRETCHES))
        sums = np.zeros((n_scores, used, padded(used)))
        leans = np.zeros((n_scores, math.ceil(width / stretch), padded(used)))
        moments = np.zeros((2 * n_scores, width))
        moments[:, : self.columns.shape[1]] = self.card.recent.moments[:, : 2 * n_scores].T
        direct[sum_products](self.design, moments, sums, leans, np.empty(stretch))

        lower = np.tril(sums[:, :used, :used]) * (c.SOFTMAX_DAMPING if self._softmax else 1)
        hessian = lower + np.tril(lower, -1).transpose(0, 2, 1)
        gradient = leans[..., :used].sum(axis=1)
        target = gradient + np.einsum("sij,sj->si", hessian, self.points[:, :used])
        centred, ridges = leans - leans.mean(axis=1, keepdims=True), self.ridges()
        return Quadratic(hessian + np.diag(ridges), target, centred[..., :used], ridges)

    def losses(self, logits: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return minus the weighted log likelihood of some rows, summed over any cut-offs."""
        logits, labels = logits.T.copy(), self.card.recent.labels[rows]
        if self.card.is_numeric:
            errors = numeric.standardised(self.card, self.card.recent.targets[rows]) - logits[0]
            losses = errors**2 / (2 * self.card.counters["leader_error"][0])
        elif self._softmax:
            logits -= logits.max(axis=0)
            losses = np.log(np.exp(logits).sum(axis=0)) - logits[labels, np.arange(len(labels))]
        else:
            wrong = np.where(self._above(labels).T, -logits, logits)
            losses = (np.maximum(wrong, 0) + np.log1p(np.exp(-abs(wrong)))).sum(axis=0)
        weighted: Floats = losses * self.card.recent.weights[rows]
        return weighted

    def loss(self) -> float:
        """Return the loss of all rows, as they were last scored."""
        return float(self.losses(self.card.recent.logits).sum())

    def penalised_loss(self) -> float:
        squares = self.points[:, : self.card.n_used] ** 2
        return self.loss() + float((self.ridges() * squares).sum()) / 2

    def move_cutoffs(self) -> None:
        """Take a Newton step for each cut-off alone, and keep them in order."""
        recent, cutoffs = self.card.recent, self.points[0, 1 : self.card.first_term]
        shares, weights = 0.5 + 0.5 * np.tanh(recent.logits / 2), recent.weights[:, None]
        errors = weights * (shares - self._above(recent.labels))
        excess = errors.sum(axis=0) - c.BASE_RIDGE * cutoffs
        curvature = (weights * shares * (1 - shares)).sum(axis=0) + c.BASE_RIDGE
        cutoffs[:] = np.sort(cutoffs + (excess / curvature).clip(-c.CUTOFF_STEP, c.CUTOFF_STEP))

    def _above(self, labels: Ints) -> Flags:
        """Return whether each row's class is above each cut-off."""
        ranked = self.card.ranked
        grades = ranked.argsort()[labels] if len(ranked) else labels
        return grades[:, None] > np.arange(self.card.recent.logits.shape[1])


def refit(state: CardState, max_rules: int, most_terms: int, effort: c.Effort) -> None:
    """Revise the lasting member on the sample. It may have `most_terms` of the card's terms."""
    held = sample.thinned(state, effort.rows)
    if not len(held.rows):
        return
    fit = LastingFit(state.card, held, spare=sum(c.SHORTLIST))
    try:
        chosen = _improve(fit, state.bins, most_terms, effort)
    except np.linalg.LinAlgError:  # Only absurd weights can do this. The old points then stay.
        return
    if np.isfinite(fit.points).all():
        _install(state, fit, chosen, max_rules)


def _improve(fit: LastingFit, bins: Binning, most_terms: int, effort: c.Effort) -> list[int]:
    """Choose terms and fit their points. Return their slots, with the base."""
    card, info, n_on_card = fit.card, fit.card.terms.info, fit.card.n_used
    fit.measure_error()
    bars = add_shortlist(fit, bins, effort)
    chosen = [0, *np.flatnonzero(info["lasting"][:n_on_card]).tolist()]
    least = c.LEAST_IMPORTANCE * search.least_gain(card)
    selection = Selection(fit.quadratic(), chosen, info[: card.n_used], least)
    most_terms = max(most_terms, int(np.count_nonzero(info["pinned"][:n_on_card])))
    selection.prune(most_terms)
    selection.extend(bars, most_terms, effort)
    chosen, settled = _newton_step(fit, selection, n_on_card)
    if len(card.ranked):
        fit.score()
        fit.move_cutoffs()
        fit.score()
    elif settled:
        return chosen
    selection = Selection(fit.quadratic(), chosen, info[: card.n_used], least)
    return _newton_step(fit, selection, n_on_card)[0]


def _newton_step(fit: LastingFit, selection: "Selection", n_on_card: int) -> tuple[list[int], bool]:
    """Move to the selection's points, or part of the way if that overshoots.

    Return the chosen slots, and whether the step was small. If not, the rows are scored anew.
    """
    start, goal, first = fit.points, np.zeros_like(fit.points), fit.card.first_term
    goal[:, :first] = start[:, :first]
    goal[:, selection.chosen] = selection.points
    move = (goal - start)[:, : fit.card.n_used]
    settled = np.einsum("si,sij,sj->", move, selection.loss.hessian, move) < c.SETTLED
    loss_before = 0.0 if settled else fit.penalised_loss()
    fit.points = goal
    # The candidates that were not chosen go.
    new = sorted(slot for slot in selection.chosen if slot >= n_on_card)
    stop = fit.card.counters["used"] = n_on_card + len(new)
    for array in (*fit.card.terms.fields().values(), fit.design, goal.T, start.T):
        array[n_on_card:stop] = array[new]
    chosen = [slot for slot in selection.chosen if slot < n_on_card] + list(range(n_on_card, stop))
    for halving in range(0 if settled else c.HALVINGS):
        if halving:
            goal[:, chosen] = (goal + start)[:, chosen] / 2
        fit.score()
        if fit.penalised_loss() <= loss_before + c.SETTLED:
            break
    return chosen, settled


def _install(state: CardState, fit: LastingFit, chosen: list[int], max_rules: int) -> None:
    """Give the card the new points and terms. A term that is no longer lasting becomes current."""
    card, info, n_on_card = state.card, state.card.terms.info, state.card.n_used
    card.filters.weights[-1, :, :n_on_card] = fit.points[:, :n_on_card]
    info["lasting"][1:n_on_card] = [slot in chosen for slot in range(1, n_on_card)]
    info["lasting"] |= info["pinned"] > 0  # One that was left out wanted the wrong sign.
    for source in range(n_on_card, fit.card.n_used):
        if card.n_used - card.first_term >= max_rules:
            in_use = info[: card.n_used]
            current = np.flatnonzero((in_use["kind"] >= c.RULE) & (in_use["lasting"] == 0))
            if not len(current):
                return
            direct[search.drop](card, int(current[in_use["importance"][current].argmin()]))
        slot = card.n_used
        direct[search.append](card, fit.card.terms, source, c.LASTING_VARIANCE)
        info["lasting"][slot], info["importance"][slot] = 1, 0.0
        card.filters.weights[-1, :, slot] = fit.points[:, source]


def add_shortlist(fit: LastingFit, like: Binning, effort: c.Effort) -> Floats:
    """Write candidates after the terms. Return the gain that each slot needs to be chosen."""
    binned, terms = _binned(fit, like), fit.card.terms
    first, used, usual_gain = fit.card.first_term, fit.card.n_used, search.least_gain(fit.card)
    # Bands make a classifier that goes on learning no better.
    with_bands = effort.strict or fit.card.is_numeric
    proposals = _best_of_each_shape(binned, c.LEAST_IMPORTANCE * usual_gain, with_bands)
    least = effort.gain * usual_gain
    bars = [np.inf] * first + [least] * (used - first)
    known = {_identity(terms, slot) for slot in range(first, used)}

    def keep_if_new(bar: float) -> None:
        if (identity := _identity(terms, len(bars))) not in known:
            known.add(identity)
            bars.append(bar)

    for column, codes in propose_groups(fit, binned.bins, effort.name_price):
        _write_group(terms, len(bars), column, codes, fit.card.n_rows)
        keep_if_new(least / 2 + effort.name_price * (len(codes) - 1))  # It is shrunk for luck.
    for i, (_, low, high, kind, _, column, _) in enumerate(proposals.tolist()):
        direct[search.draft](binned, proposals[i:], len(bars))
        is_range = kind == c.RULE and not like.features["categorical"][column]
        keep_if_new(least + c.BAND_PENALTY * (is_range and high - low < np.inf))
    fit.take_terms(used, len(bars))
    return np.array(bars)


def _binned(fit: LastingFit, like: Binning) -> BinnedRows:
    """Bin a fit's rows at cuts of their own, which reach into the tails."""
    recent, used = fit.card.recent, fit.card.n_used
    codes = np.empty(recent.rows.shape, np.uint8)
    bins = Binning(like.features.copy(), like.by_name, like.cuts.copy(), codes)
    stride = -(-len(codes) // c.ROWS_FOR_CUTS)
    candidates.place_cuts(bins, fit.columns[:, ::stride], with_tails=True)
    direct[candidates.assign_bins](bins, recent.rows, 0, len(codes))
    recent.covered[:, :used] = (fit.design[:used, : len(codes)] != 0).T
    return BinnedRows(fit.card, bins)


def _best_of_each_shape(binned: BinnedRows, least: float, with_bands: bool) -> Records:
    """Return the best few splits, slopes, bands and longer rules, by their gains on histograms."""
    longer = np.zeros(len(binned.card.terms.info), CANDIDATE)
    shapes = np.zeros((len(binned.bins.features), SHAPES if with_bands else BAND), CANDIDATE)
    direct[candidates.propose](binned, longer, shapes)
    shapes = shapes[binned.bins.by_name]
    slopes = shapes[:, WHOLE_SLOPE:BAND].ravel()
    kinds = shapes[:, SPLIT], slopes, shapes[:, BAND:].ravel(), longer[1:]
    shortlist = []
    for proposals, count in zip(kinds, c.SHORTLIST, strict=False):
        best = proposals[np.argsort(-proposals["gain"], kind="stable")[:count]]
        # A slope's estimate runs low beside an overlapping one.
        shortlist.append(best[best["gain"] > (least / 10 if proposals is slopes else least)])
    return np.concatenate(shortlist)


def _identity(terms: arrays.TermSlots, slot: int) -> frozenset[bytes | None]:
    """Return a key that two slots share if they hold the same term, in any order of its tests."""
    term = terms.info[slot]
    ends = terms.tests[slot, 0].tobytes() if term["kind"] == c.SLOPE else None
    group = term["group"].tobytes() if term["grouped"] > 1 else None
    return frozenset([ends, group, *(test.tobytes() for test in terms.tests[slot, : term["size"]])])


def propose_groups(fit: LastingFit, bins: Binning, price: float) -> list[tuple[int, Floats]]:
    """Return the best few groups of categories, each as a column and its codes.

    Only features with too many categories for the histograms have groups.
    """
    features, groups = bins.features[bins.by_name], []
    for column in bins.by_name[(features["categorical"] != 0) & (features["bins"] == c.CUTS)]:
        named = candidates.is_named(fit.columns[column])
        codes, places = np.unique(fit.columns[column, named], return_inverse=True)
        for score in range(len(fit.points)):
            moments = fit.card.recent.moments[named, 2 * score : 2 * score + 2]
            sums = [np.bincount(places, moment, len(codes)).astype(float) for moment in moments.T]
            for gain, members in extreme_groups(sums[0], sums[1], price):
                groups.append((gain, int(column), np.sort(codes[members])))
    groups.sort(key=lambda group: -group[0])
    return [group[1:] for group in groups[: c.SHORTLIST[-1]]]


def extreme_groups(
    gradients: Floats, curvatures: Floats, price: float = 1.0
) -> Iterator[tuple[float, Ints]]:
    """Yield the gain and the members of the best group at each end of the categories' effects.

    The effects are shrunk as on a one-page card, so a category that was merely lucky is left out.
    """
    gradients = gradients - curvatures * gradients.sum() / max(curvatures.sum(), 1e-300)
    effects = gradients / (curvatures + max(ridge_of(gradients, curvatures), c.SLOPE_RIDGE))
    worthy = np.flatnonzero(effects * gradients > price)
    for side in (effects[worthy], -effects[worthy]):
        order = worthy[np.argsort(-side, kind="stable")[: min(c.GROUP, (side > 0).sum())]]
        gains = gradients[order].cumsum() ** 2 / (curvatures[order].cumsum() + c.SLOPE_RIDGE)
        gains -= price * np.arange(len(order))
        if len(order):
            yield float(gains.max()), order[: gains.argmax() + 1]


def _write_group(terms: arrays.TermSlots, slot: int, column: int, codes: Floats, born: int) -> None:
    terms.info[slot], terms.tests[slot] = terms.info[0], terms.tests[0]  # The base's are blank.
    term = terms.info[slot]
    term["kind"], term["size"], term["born"] = c.RULE, 1, born
    term["grouped"], term["group_column"], term["group"][: len(codes)] = len(codes), column, codes
    ends = (-np.inf, np.inf) if len(codes) > 1 else (codes[0] - 0.5, codes[0])
    terms.tests[slot, 0] = column, *ends


class Selection:
    """A set of slots, the base first, with its best points. No term has points of the wrong sign.

    A term's `importance` is twice the loss that would be added without it, and a candidate's
    gain twice the loss that it would save. A term needs an importance of `least` to stay.
    """

    def __init__(self, loss: Quadratic, chosen: list[int], terms: Records, least: float) -> None:
        self.loss = loss
        self._least = least
        self._signs = terms["sign"]
        self._pinned = terms["pinned"] > 0
        self._choose(chosen)

    def _choose(self, chosen: list[int]) -> None:
        """Fit the points of these slots, leaving out any that want the wrong sign."""
        while True:
            self._inverse = np.linalg.inv(self.loss.hessian[:, chosen][:, :, chosen])
            points = np.einsum("sij,sj->si", self._inverse, self.loss.target[:, chosen])
            signed = points[0] * self._signs[chosen]
            if signed.min() >= 0 or np.isnan(signed).any():
                break
            chosen = np.delete(chosen, signed.argmin()).tolist()
        self.chosen, self.points = chosen, points
        self.importance: Floats = (points**2 / self._inverse.diagonal(0, 1, 2)).sum(axis=0)
        self.importance[0] = self.importance[self._pinned[chosen]] = np.inf

    def gains(self) -> Floats:
        """Return what each slot would add to the chosen ones, if all were refitted."""
        hessian, target, leans, _ = self.loss
        cross = hessian[:, :, self.chosen]
        lean = target - np.einsum("sij,sj->si", cross, self.points)
        mimicry = cross @ self._inverse
        unexplained = hessian.diagonal(0, 1, 2) - (mimicry * cross).sum(axis=2)
        # Rows that are close in time share their luck, as flights do a storm. A gain that comes
        # from a few stretches of the past is less sure than the curvature says.
        spread = ((leans - leans[:, :, self.chosen] @ mimicry.transpose(0, 2, 1)) ** 2).sum(axis=1)
        variance = np.maximum(unexplained, c.SPREAD_WEIGHT * spread).clip(min=1e-9)
        gains: Floats = (lean**2 / variance).sum(axis=0) * (lean[0] * self._signs >= 0)
        gains[self.chosen] = 0.0
        return gains

    def _mimicked(self) -> Flags:
        """Tell which terms the chosen ones add up to. They would gain only from the ridge."""
        bare = self.loss.hessian.sum(axis=0) - len(self.points) * np.diag(self.loss.ridges)
        cross = bare[:, self.chosen]
        mimicry = cross @ np.linalg.pinv(cross[self.chosen], 1e-10, hermitian=True)
        unexplained = bare.diagonal() - (mimicry * cross).sum(axis=1)
        centred = bare.diagonal() - bare[0] ** 2 / bare[0, 0]
        return np.asarray(unexplained <= c.LEAST_NOVELTY * centred)

    def prune(self, most_terms: int) -> None:
        """Drop the terms that are worth too little, and the least useful beyond `most_terms`."""
        while len(self.chosen) - 1 > most_terms or self.importance.min() < self._least:
            self._choose(np.delete(self.chosen, self.importance.argmin()).tolist())

    def extend(self, bars: Floats, most_terms: int, effort: c.Effort) -> None:
        """Add the candidates whose gains clear their bars, best first.

        Beyond `most_terms`, the least important term gives way if it is worth under
        `effort.replacement` times the gain.
        """
        bars = bars.copy()
        for _ in range(c.LASTING_ADDITIONS):
            gains, before = self.gains(), self.chosen
            if effort.strict:
                gains[self._mimicked()] = 0.0
            best = int((gains - bars).argmax())
            if not gains[best] >= bars[best]:
                return
            bars[best] = np.inf
            self._choose([*before, best])
            is_overfull = len(self.chosen) - 1 > most_terms
            if is_overfull and self.importance.min() >= effort.replacement * gains[best]:
                self._choose(before)
            self.prune(most_terms)
