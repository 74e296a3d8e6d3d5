"""Candidates that name several categories of a feature that has too many for the histograms."""

from collections.abc import Iterator

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Ints, Records
from streamrules.jit.compiling import direct
from streamrules.learners.page.groups import ridge_of
from streamrules.learners.scorecard import candidates, cuts, editing, sample
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.arrays import (
    IDENTITY,
    RULE,
    SLOPE,
    BinnedRows,
    Bins,
    CardArrays,
    State,
    Terms,
)
from streamrules.learners.scorecard.candidates import BAND, SHAPES, SPLIT, WHOLE_SLOPE
from streamrules.learners.scorecard.cuts import is_named
from streamrules.learners.scorecard.loss import Fit, Quadratic
from streamrules.learners.scorecard.search import least_gain


def proposed(fit: Fit, bins: Bins, price: float) -> list[tuple[int, Floats]]:
    """Return the column and the codes of the best few groups, from the rows' latest moments."""
    features, found = bins.features[bins.by_name], []
    for column in bins.by_name[(features["categorical"] != 0) & (features["bins"] == c.CUTS)]:
        named = is_named(fit.columns[column])
        codes, places = np.unique(fit.columns[column, named], return_inverse=True)
        for score in range(len(fit.points)):
            moments = fit.card.recent.moments[named, 2 * score : 2 * score + 2]
            g, h = (np.bincount(places, own, len(codes)).astype(float) for own in moments.T)
            groups = groups_of(g, h, price)
            found += [(gain, int(column), np.sort(codes[own])) for gain, own in groups]
    return [own[1:] for own in sorted(found, key=lambda own: -own[0])[: c.SHORTLIST[-1]]]


def groups_of(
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


def write(terms: Terms, slot: int, column: int, codes: Floats, born: int) -> None:
    terms.info[slot], terms.tests[slot] = terms.info[0], terms.tests[0]
    term = terms.info[slot]
    term["kind"], term["size"], term["born"] = RULE, 1, born
    term["grouped"], term["group_column"], term["group"][: len(codes)] = len(codes), column, codes
    ends = (-np.inf, np.inf) if len(codes) > 1 else (codes[0] - 0.5, codes[0])
    terms.tests[slot, 0] = column, *ends


def add_candidates(fit: Fit, like: Bins, effort: c.Effort) -> Floats:
    """Write candidates after the terms. Return the gain that each slot needs to be chosen."""
    binned, terms, used = _binned(fit, like), fit.card.terms, fit.used
    usual = least_gain(fit.card)
    # Bands make a classifier that goes on learning no better.
    with_bands = effort.strict or fit.card.counters["link"][0] == IDENTITY
    found, least = _proposed(binned, c.LEAST_IMPORTANCE * usual, with_bands), effort.gain * usual
    bars = [np.inf] * fit.first + [least] * (used - fit.first)
    known = {_identity(terms, slot) for slot in range(fit.first, used)}

    def keep_if_new(bar: float) -> None:
        if (identity := _identity(terms, len(bars))) not in known:
            known.add(identity)
            bars.append(bar)

    for column, codes in proposed(fit, binned.bins, effort.name_price):
        write(terms, len(bars), column, codes, fit.card.counters["rows"][0])
        # It has been shrunk for luck.
        keep_if_new(least / 2 + effort.name_price * (len(codes) - 1))
    for i, (_, low, high, kind, _, column, _) in enumerate(found.tolist()):
        direct[editing.draft](binned, found[i:], len(bars))
        is_band = kind == RULE and high - low < np.inf and not like.features["categorical"][column]
        keep_if_new(least + c.BAND_PENALTY * is_band)
    fit.take_terms(used, len(bars))
    return np.array(bars)


def _binned(fit: Fit, like: Bins) -> BinnedRows:
    recent, codes = fit.card.recent, np.empty(fit.card.recent.rows.shape, np.uint8)
    bins = Bins(like.features.copy(), like.by_name, like.cuts.copy(), codes)
    cuts.place_cuts(bins, fit.columns[:, :: -(-len(codes) // c.ROWS_FOR_CUTS)], with_tails=True)
    direct[cuts.assign_bins](bins, recent.rows, 0, len(codes))
    recent.covered[:, : fit.used] = (fit.design[: fit.used, : len(codes)] != 0).T
    return BinnedRows(fit.card, bins)


def _proposed(binned: BinnedRows, least: float, with_bands: bool) -> Records:
    """Return the best few of each shape. A slope's estimate runs low beside an overlapping one."""
    longer = np.zeros(len(binned.card.terms.info), candidates.CANDIDATE)
    shapes = np.zeros(
        (len(binned.bins.features), SHAPES if with_bands else BAND), candidates.CANDIDATE
    )
    direct[candidates.propose](binned, longer, shapes)
    shapes = shapes[binned.bins.by_name]
    slopes = shapes[:, WHOLE_SLOPE:BAND].ravel()
    kinds = shapes[:, SPLIT], slopes, shapes[:, BAND:].ravel(), longer[1:]
    found = []
    for group, count in zip(kinds, c.SHORTLIST, strict=False):
        best = np.argsort(-group["gain"], kind="stable")[:count]
        found.append(group[best[group["gain"][best] > (least / 10 if group is slopes else least)]])
    return np.concatenate(found)


def _identity(terms: Terms, slot: int) -> frozenset[object]:
    kind, size, *_, grouped, _, group = terms.info[slot].item()
    ends = terms.tests[slot, 0].tobytes() if kind == SLOPE else None
    return frozenset(
        [
            ends,
            group.tobytes() if grouped > 1 else None,
            *(test.tobytes() for test in terms.tests[slot, :size]),
        ]
    )


class Selection:
    """A set of slots, the base first, with its best points. No term has points of the wrong sign.

    A term's `importance` is twice the loss that would be added without it, and a candidate's
    gain twice the loss that it would save.
    """

    def __init__(self, loss: Quadratic, chosen: list[int], terms: Records, least: float) -> None:
        self._least = least  # of a term's importance
        self._loss, self._signs, self._pinned = loss, terms["sign"], terms["pinned"] > 0
        self._fit(chosen)

    def _fit(self, chosen: list[int]) -> None:
        hessian, target, *_ = self._loss
        while True:
            self._inverse = np.linalg.inv(hessian[:, chosen][:, :, chosen])
            points = np.einsum("sij,sj->si", self._inverse, target[:, chosen])
            if (wrong := points[0] * self._signs[chosen]).min() >= 0 or np.isnan(wrong).any():
                break
            chosen = np.delete(chosen, wrong.argmin()).tolist()
        self.chosen, self.points = chosen, points
        self.importance: Floats = (points**2 / self._inverse.diagonal(0, 1, 2)).sum(axis=0)
        self.importance[0] = self.importance[self._pinned[chosen]] = np.inf

    def gains(self) -> Floats:
        hessian, target, leans, _ = self._loss
        cross = hessian[:, :, self.chosen]
        lean = target - np.einsum("sij,sj->si", cross, self.points)
        mimicry = cross @ self._inverse
        own = hessian.diagonal(0, 1, 2) - (mimicry * cross).sum(axis=2)
        # Rows that are close in time share their luck, as flights do a storm. A gain that comes
        # from a few stretches of the past is less sure than the curvature says.
        spread = ((leans - leans[:, :, self.chosen] @ mimicry.transpose(0, 2, 1)) ** 2).sum(axis=1)
        variance = np.maximum(own, c.SPREAD_WEIGHT * spread).clip(min=1e-9)
        gains: Floats = (lean**2 / variance).sum(axis=0) * (lean[0] * self._signs >= 0)
        gains[self.chosen] = 0.0
        return gains

    def _mimicked(self) -> Flags:
        """Tell which terms the chosen ones add up to. They would gain only from the ridge."""
        bare = self._loss.hessian.sum(axis=0) - len(self.points) * np.diag(self._loss.ridges)
        cross = bare[:, self.chosen]
        mimicry = cross @ np.linalg.pinv(cross[self.chosen], 1e-10, hermitian=True)
        own = bare.diagonal() - (mimicry * cross).sum(axis=1)
        centred = bare.diagonal() - bare[0] ** 2 / bare[0, 0]
        found: Flags = own <= c.LEAST_NOVELTY * centred
        return found

    def prune(self, most: int) -> None:
        """Drop the terms that are worth too little, and the least useful beyond `most`."""
        while len(self.chosen) - 1 > most or self.importance.min() < self._least:
            self._fit(np.delete(self.chosen, self.importance.argmin()).tolist())

    def extend(self, bars: Floats, most: int, effort: c.Effort) -> None:
        """Add the candidates whose gains clear their bars, best first.

        When there are `most` terms, the least important gives way if it is worth under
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
            self._fit([*before, best])
            if (
                len(self.chosen) - 1 > most
                and self.importance.min() >= effort.replacement * gains[best]
            ):
                self._fit(before)
            self.prune(most)


_HALVINGS = 4


def is_poor(loss: float, usual: float) -> bool:
    """Tell whether a loss is so far above another that the stream must have drifted."""
    return loss > c.DRIFT_RATIO * usual + c.DRIFT_MARGIN


def refit(state: State, max_rules: int, most: int, effort: c.Effort) -> None:
    """Revise the lasting member on the sample. It may have `most` terms."""
    if not len((held := sample.thinned(state, effort.rows)).rows):
        return
    card, fit = state.card, Fit(state.card, held, spare=sum(c.SHORTLIST))
    try:
        chosen = _improve(fit, state.bins, most, effort)
    except np.linalg.LinAlgError:  # Only absurd weights can do this. The old points then stay.
        return
    if np.isfinite(fit.points).all():
        _install(card, fit, chosen, max_rules)


def _improve(fit: Fit, bins: Bins, most: int, effort: c.Effort) -> list[int]:
    """Choose terms and fit their points. Return their slots, with the base."""
    card, n_on_card, info = fit.card, fit.used, fit.card.terms.info
    fit.measure_error()
    bars = add_candidates(fit, bins, effort)
    chosen = [0, *np.flatnonzero(card.terms.info["lasting"][:n_on_card]).tolist()]
    least = c.LEAST_IMPORTANCE * least_gain(card)
    selection = Selection(loss := fit.quadratic(), chosen, info[: fit.used], least)
    most = max(most, int(np.count_nonzero(info["pinned"][:n_on_card])))
    selection.prune(most)
    selection.extend(bars, most, effort)
    chosen, settled = _step(fit, loss, selection, n_on_card)
    if len(card.ranked):
        fit.score()
        fit.move_cutoffs()
        fit.score()
    elif settled:
        return chosen
    loss = fit.quadratic()
    return _step(fit, loss, Selection(loss, chosen, info[: fit.used], least), n_on_card)[0]


def _step(
    fit: Fit, loss: Quadratic, selection: Selection, n_on_card: int
) -> tuple[list[int], bool]:
    """Move to the selection's points, or part of the way if that overshoots.

    Return the chosen slots, and whether the step was small. If not, the rows are scored anew.
    """
    start, goal = fit.points, np.zeros_like(fit.points)
    goal[:, : fit.first], goal[:, selection.chosen] = start[:, : fit.first], selection.points
    move = (goal - start)[:, : fit.used]
    settled = np.einsum("si,sij,sj->", move, loss.hessian, move) < c.SETTLED
    before, fit.points = 0.0 if settled else fit.penalised_loss(), goal
    # The candidates that were not chosen go.
    new = sorted(slot for slot in selection.chosen if slot >= n_on_card)
    stop = fit.card.counters["used"] = n_on_card + len(new)
    for array in (*fit.card.terms.fields().values(), fit.design, goal.T, start.T):
        array[n_on_card:stop] = array[new]
    chosen = [slot for slot in selection.chosen if slot < n_on_card] + list(range(n_on_card, stop))
    for halving in range(0 if settled else _HALVINGS):
        if halving:
            goal[:, chosen] = (goal + start)[:, chosen] / 2
        fit.score()
        if fit.penalised_loss() <= before + c.SETTLED:
            break
    return chosen, settled


def _install(card: CardArrays, fit: Fit, chosen: list[int], max_rules: int) -> None:
    """Give the card the new points and terms. A term that is no longer lasting becomes current."""
    counters, info = card.counters[0], card.terms.info
    n_on_card = int(counters["used"])
    card.filters.weights[-1, :, :n_on_card] = fit.points[:, :n_on_card]
    info["lasting"][1:n_on_card] = [slot in chosen for slot in range(1, n_on_card)]
    info["lasting"] |= info["pinned"] > 0  # One that was left out wanted the wrong sign.
    for source in range(n_on_card, fit.used):
        if counters["used"] - fit.first >= max_rules:
            held = info[: counters["used"]]
            current = np.flatnonzero((held["kind"] >= RULE) & (held["lasting"] == 0))
            if not len(current):
                return
            direct[editing.drop](card, int(current[held["importance"][current].argmin()]))
        slot = int(counters["used"])
        direct[editing.append](card, fit.card.terms, source, c.LASTING_VARIANCE)
        info["lasting"][slot], info["importance"][slot] = 1, 0.0
        card.filters.weights[-1, :, slot] = fit.points[:, source]
