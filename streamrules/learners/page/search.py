"""The joint fit of a page's points, and the search for its lines.

The fit has a base for each period, and is in log odds or in deviations of a numeric target. In the
search, the price of a line falls until the page is full. A feature gets its first lines only if
pure noise would be unlikely to look as good. That test uses Bennett's bound, so that a handful of
positives or of large amounts is not taken for a pattern.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit

from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.learners.page import constants as c
from streamrules.learners.page.bins import BinnedFeature
from streamrules.learners.page.lines import (
    FeatureLines,
    Pricing,
    best_groups,
    best_ranges,
    lines_as_chosen,
    ranges_with_missing,
)
from streamrules.learners.page.rows import TrainingRows
from streamrules.rules import ScaledPoints, Total
from streamrules.rules.card.layout import decimals_of
from streamrules.rules.design import FeatureDesign

_MOST_STEPS = 40
_SMALL_STEP = 0.3  # After a step with no larger change, the curvature is taken to be as it was.
_FREE = 1e-6  # The ridge on the common base.
_TAILS = (0.01, 0.001, 0.0)  # The search clips targets at the first that leaves them some spread,
_ABSURD = 50  # and the final fit only at this many times that spread.
_INDEPENDENT = 0.8  # Neighbouring cuts part the rows alike, so n count as n to this power.
_ROUGH = 1.0  # During the search, a joint fit may stop this far from the best loss.
_BOLDEST = 5.0  # A sweep can overshoot with a rare class, so a fit starts from no larger points.


class Objective(NamedTuple):
    """What is to be fitted: ones and zeros by their log odds, or numbers by least squares."""

    outcomes: Floats
    weights: Floats
    periods: Ints
    logistic: bool
    offsets: Floats | None = None  # What each row has from points that are held still.

    def means(self, totals: Floats) -> Floats:
        """Return the expected outcomes of rows with these totals."""
        return expit(totals) if self.logistic else totals

    def curvatures(self, means: Floats) -> Floats:
        """Return each row's second derivative of the loss."""
        return self.weights * means * (1 - means) if self.logistic else self.weights

    def gradients(self, means: Floats) -> Floats:
        """Return each row's first derivative of the log likelihood."""
        return self.weights * (self.outcomes - means)

    def loss(self, totals: Floats) -> float:
        """Return minus the log likelihood, up to a constant."""
        bent = np.logaddexp(0, totals) if self.logistic else totals**2 / 2
        return float(self.weights @ (bent - self.outcomes * totals))

    def first_bases(self) -> Floats:
        """Return the common base, and what each period adds to it."""
        mean = np.average(self.outcomes, weights=self.weights)
        base = np.log(mean / (1 - mean)) if self.logistic else mean
        base -= 0 if self.offsets is None else np.average(self.offsets, weights=self.weights)
        return np.append(base, np.zeros(self.periods.max() + 1))


class PooledRows:
    """Rows pooled by their period and their code in each of `columns`. Pools are far fewer."""

    def __init__(self, objective: Objective, columns: Iterable[Ints]) -> None:
        keys, size = objective.periods, int(objective.periods.max()) + 1
        offsets = objective.offsets
        by_offset = [] if offsets is None else [pd.factorize(offsets)[0]]
        for codes in itertools.chain(columns, by_offset):
            if size * (count := int(codes.max()) + 1) >= 2**62:
                keys, size = pd.factorize(keys)[0], len(keys)
            keys, size = keys * count + codes, size * count
        self.of_row, distinct = pd.factorize(keys)
        self.rows = np.empty(len(distinct), np.int64)  # One row of each pool.
        self.rows[self.of_row] = np.arange(len(keys))
        weights = np.bincount(self.of_row, objective.weights).astype(float)
        means = np.bincount(self.of_row, objective.weights * objective.outcomes) / weights
        self.objective = Objective(means, weights, objective.periods[self.rows], objective.logistic)
        self._offsets = 0.0 if offsets is None else offsets[self.rows]

    def fit(
        self,
        lines: Sequence[Floats | Flags],
        ridges: Floats,
        start: Floats,
        prior: Floats | float = 0.0,
        tolerance: float = 1e-6,
    ) -> tuple[Floats, Floats]:
        """Return the bases followed by the points, as in `start`, and each row's total.

        `lines` has what each pool earns of each line. The ridges pull towards `prior`.
        """
        objective, periods, offset = self.objective, self.objective.periods, self._offsets
        n_periods = int(periods.max()) + 1
        bases = [np.ones(len(periods)), *(periods == period for period in range(n_periods))]
        design = np.array([*bases, *lines], float)
        ridges = np.concatenate([[_FREE], np.full(n_periods, c.RIDGE), ridges])
        centre = np.append(np.zeros(len(bases)), np.broadcast_to(prior, len(lines)))

        def penalised(points: Floats) -> float:
            penalty = float(ridges @ (points - centre) ** 2) / 2
            return objective.loss(points @ design + offset) + penalty

        # Newton's method, halving any large step that would not lower the loss.
        points, hessian = start, None
        for _ in range(_MOST_STEPS):
            means = objective.means(points @ design + offset)
            gradient = design @ objective.gradients(means) - ridges * (points - centre)
            if hessian is None:
                scaled = design * np.sqrt(objective.curvatures(means))
                hessian = scaled @ scaled.T + np.diag(ridges)
            step = np.linalg.solve(hessian, gradient)
            converged = gradient @ step < tolerance
            if not converged and objective.logistic and abs(step).max() > _SMALL_STEP:
                hessian, before = None, penalised(points)
                while penalised(points + step) > before and abs(step).max() > 1e-9:
                    step /= 2
            points = points + step
            if converged:
                break
        return points, (points @ design + offset)[self.of_row]


def recent_base(bases: Floats) -> float:
    """Return one base for the card, which leans to those of the latest periods."""
    ranks = np.arange(1.0, len(bases))
    return float(bases[0] + np.average(bases[1:], weights=ranks**c.RECENCY))


class Units(NamedTuple):
    """A card's points are `factor` times those of the fit, and its base has `shift` more."""

    combination: ScaledPoints | Total
    factor: float
    shift: float
    decimals: int
    for_lines: Objective  # What the search fits,
    for_points: Objective  # and what the final points do.
    reach: float  # The most that one row can add to a gradient.

    def holding(self, points: Floats) -> "Units":
        """Return the units of a fit in which each row has these printed points already."""
        offsets = points / self.factor if points.any() else None
        return self._replace(
            for_lines=self.for_lines._replace(offsets=offsets),
            for_points=self.for_points._replace(offsets=offsets),
        )

    def rounded(self, points: Floats) -> Floats:
        """Turn fitted points into printed ones."""
        return np.round(points * self.factor, self.decimals) + 0.0

    def written(self, points: float) -> float:
        """Round a number of points as it is printed."""
        points = round(float(points), self.decimals)
        return int(points) if self.decimals <= 0 and abs(points) < 2**53 else points + 0.0


def units_of(rows: TrainingRows, scale: c.ScoreScale) -> Units:
    """Choose the units for these rows. `scale` plays a part only for classes."""
    heavy = 1.0 if rows.weights_are_counts else float(np.quantile(rows.weights, 0.99))
    if rows.classes:
        points = ScaledPoints(1 - rows.positive, *scale)
        objective = Objective(rows.outcomes, rows.weights, rows.periods, logistic=True)
        shift = points.even + rows.tilt * points.per_logit
        return Units(points, -points.per_logit, shift, 0, objective, objective, heavy)
    for tail in _TAILS:
        levels = [tail, 1 - tail]
        ends = np.quantile(rows.outcomes, levels, weights=rows.shares, method="inverted_cdf")
        low, high = map(float, ends)
        if low < high:
            break
    size = max(abs(low), abs(high)) or 1.0  # Or squares might overflow.
    usual = rows.outcomes.clip(low, high) / size
    centre = float(usual @ rows.shares)
    deviation = math.sqrt((usual - centre) ** 2 @ rows.shares) if low < high else 1.0
    margin = _ABSURD * (high - low)
    whole = rows.outcomes.clip(low - margin, high + margin) / size
    for_lines = Objective((usual - centre) / deviation, rows.weights, rows.periods, logistic=False)
    for_points = for_lines._replace(outcomes=(whole - centre) / deviation)
    total = Total(float(f"{deviation * size:.6g}"), 0.0 if rows.outcomes.min() >= 0 else None)
    reach = heavy * max(float(abs(for_lines.outcomes).max()), 1.0)
    factor, shift = deviation * size, centre * size
    return Units(total, factor, shift, decimals_of(total), for_lines, for_points, reach)


class Draft(NamedTuple):
    """Lines and points by the feature's place, the bases, and each row's total."""

    lines: dict[int, FeatureLines]
    points: dict[int, Floats]
    bases: Floats
    totals: Floats


def fitted_together(
    objective: Objective, features: Sequence[BinnedFeature], draft: Draft, tolerance: float = 1e-6
) -> Draft:
    """Fit the points of all a draft's lines at once, starting from its points and bases."""
    lines, points, bases, _ = draft
    places = sorted(lines)
    codes = [lines[place].of_bin[features[place].codes] for place in places]
    sizes, pooled = [len(lines[place].ridges) for place in places], PooledRows(objective, codes)
    on_lines: list[Flags] = []
    for size, line_of_row in zip(sizes, codes, strict=True):
        on_lines.extend(np.arange(size)[:, None] == line_of_row[pooled.rows])
    ridges = np.concatenate([[], *(lines[place].ridges for place in places)])
    start = np.concatenate([bases, *(points[place].clip(-_BOLDEST, _BOLDEST) for place in places)])
    fitted, totals = pooled.fit(on_lines, ridges, start, tolerance=tolerance)
    bases, *parts = np.split(fitted, np.cumsum([len(bases), *sizes])[:-1])
    return Draft(dict(lines), dict(zip(places, parts, strict=True)), bases, totals)


class LineSearch(NamedTuple):
    """The search for the lines of these features, each with its direction or 0, and its design."""

    objective: Objective
    features: Sequence[BinnedFeature]
    directions: Sequence[int]
    designs: Sequence[FeatureDesign]
    reach: float  # The most that one row can add to a gradient.

    def within(self, budget: int) -> Draft:
        """Return the last draft that prints in so many lines."""
        blank = Draft({}, {}, self.objective.first_bases(), np.zeros(0))
        draft = fitted_together(self.objective, self.features, blank)
        total = self.objective.curvatures(self.objective.means(draft.totals)).sum()
        good, price = math.inf, max(c.FIRST_PRICE * total, c.LEAST_PRICE)
        while (following := self._revised(price, draft, budget)) is not None:
            if price == c.LEAST_PRICE:
                return following
            draft, good = following, price
            nearly_full = _n_printed(draft.lines) >= c.NEARLY_FULL * budget
            price = max(price * (c.SLOW_FALL if nearly_full else c.QUICK_FALL), c.LEAST_PRICE)
        # Fill what is left of the page, by prices above the one at which it overflowed.
        cheap, retries = price, c.RETRIES
        while retries and _n_printed(draft.lines) < budget:
            price = 2 * cheap if math.isinf(good) else math.sqrt(good * cheap)
            retries -= not math.isinf(good)
            if (following := self._revised(price, draft, budget)) is None:
                cheap = price
            else:
                draft, good = following, price
        return draft

    def _revised(self, price: float, draft: Draft, budget: int) -> Draft | None:
        """Revise each feature with the others held still. Return None if the page overflows."""
        means = self.objective.means(draft.totals)
        gradients, curvatures = self.objective.gradients(means), self.objective.curvatures(means)
        masses = [bins.sums(curvatures) for bins in self.features]  # Each bin's curvature.
        pricing = Pricing(price, c.LEAST_SHARE * curvatures.sum())
        lines, points = dict(draft.lines), dict(draft.points)
        for place in self._most_promising_first(gradients, masses) * c.SWEEPS:
            bins, mass, was_on_page = self.features[place], masses[place], place in lines
            before = points[place][lines[place].of_bin] if was_on_page else 0.0 * mass
            by_bin = bins.sums(gradients)
            stiff = _stiffened(by_bin, mass) if self.objective.logistic else mass
            sums = _centred(by_bin + stiff * before, stiff)  # As if the feature had no points.
            best = self._best_lines(place, sums, stiff, pricing)
            allowed = c.FALSE_ALARM if lines else c.FIRST_FALSE_ALARM
            is_trusted = was_on_page or self.designs[place].is_kept
            if best and not is_trusted and self._luck(place, by_bin, mass, best) >= allowed:
                best = None
            if best and bins.of_events:
                apart, inflation = _apart_from_time_and_key(bins, best, gradients, curvatures)
                if is_trusted or self._luck(place, apart, mass, best, inflation) < allowed:
                    least = c.LEAST_RANGE_PRICE * float(np.median(inflation))
                    dearer = pricing._replace(price=max(price, least))
                    best = self._best_lines(place, sums, stiff, dearer) if least > price else best
                else:
                    best = None
            if best:
                lines[place] = best
                points[place] = best.sums(sums) / (best.sums(stiff) + best.ridges)
                change = points[place][best.of_bin] - before
            elif was_on_page:
                del lines[place]
                change = -before
            else:
                continue
            gradients -= curvatures * (change - change @ mass / mass.sum())[bins.codes]
        if _n_printed(lines) > budget:
            return None
        if _same_lines(lines, draft.lines):
            return draft
        revised = draft._replace(lines=lines, points=points)
        return fitted_together(self.objective, self.features, revised, _ROUGH)

    def _most_promising_first(self, gradients: Floats, masses: list[Floats]) -> list[int]:
        """Order the features by what they could gain, so that a poorer look-alike comes later."""
        gains = [
            (_most_worth(_centred(bins.sums(gradients), mass), mass) - bins.size / 2)
            / bins.surcharge
            for bins, mass in zip(self.features, masses, strict=True)
        ]
        return sorted(
            range(len(gains)),
            key=lambda place: (not self.designs[place].is_kept, -round(gains[place], 6)),
        )

    def _best_lines(
        self, place: int, sums: Floats, mass: Floats, pricing: Pricing
    ) -> FeatureLines | None:
        bins, chosen, direction = self.features[place], self.designs[place], self.directions[place]
        pricing = pricing._replace(parts_missing=bins.parts_missing)
        if bins.cuts is not None:
            pricing = pricing._replace(price=max(pricing.price, c.LEAST_RANGE_PRICE))
        if bins.of_events:
            pricing = pricing._replace(
                price=pricing.price * bins.surcharge,
                may_turn=False,
                missing_is_last=bins.of_events.is_span,
            )
        if not chosen.is_fixed and _most_worth(sums, mass) <= 2 * pricing.price:
            return None
        special = range(bins.size - 1 - len(bins.special), bins.size - 1)
        usual = (np.delete(sums, special), np.delete(mass, special)) if special else (sums, mass)
        lines: FeatureLines | None
        if chosen.is_fixed:
            lines = lines_as_chosen(bins, chosen, *usual, pricing)
            lines = lines._replace(steps=(direction,) * len(lines.steps))
        elif bins.cuts is None:
            return best_groups(sums, mass, pricing)
        elif not (lines := best_ranges(*usual, pricing, direction)):
            profits = (max(pricing.profit(sums[n], mass[n]), -pricing.price) for n in special)
            if sum(profits) <= pricing.price:
                return None
            lines, _ = ranges_with_missing(np.zeros(len(usual[0]) - 1, np.int64), *usual, pricing)
        if bins.of_events and not (lines.steps or chosen.is_fixed):
            return None  # That a key has any events, a count says more plainly.
        return lines.with_special(len(special))

    def _luck(
        self,
        place: int,
        gradients: Floats,
        mass: Floats,
        lines: FeatureLines,
        inflation: Floats | float = 1.0,
    ) -> float:
        """Return the chance that, if all features were noise, any would do as well as this one."""
        gradients = _centred(gradients, mass)
        if self.features[place].cuts is None:
            return _luck_of_groups(gradients, mass, self.reach) * len(self.features)
        evidence = _evidence(lines.sums(gradients), lines.sums(mass), self.reach) / inflation
        ways = max(len(gradients) - 2, 1) ** (_INDEPENDENT * min(len(lines.steps), 4))
        return float(chdtrc(len(lines.ridges) - 1, 2 * evidence.sum()) * ways) * len(self.features)


def _apart_from_time_and_key(
    bins: BinnedFeature, lines: FeatureLines, gradients: Floats, curvatures: Floats
) -> tuple[Floats, Floats]:
    """Return each bin's gradient within stretches of time, and each line's design effect.

    A feature of events moves with the calendar, as the outcome may. And a key's rows repeat both,
    so a line's gradient varies by more than it would over as many different keys (Kish, 1965).
    """
    assert bins.of_events is not None
    _, _, owners, stretches = bins.of_events
    masses = np.bincount(stretches, curvatures).clip(1e-12)
    gradients = gradients - curvatures * (np.bincount(stretches, gradients) / masses)[stretches]
    inflation, line_of_row = np.ones(len(lines.ridges)), lines.of_bin[bins.codes]
    if owners is None:
        return bins.sums(gradients), inflation
    for line in range(len(inflation)):
        is_on = line_of_row == line
        contrasts = is_on - (np.bincount(stretches, curvatures * is_on) / masses)[stretches]
        by_key = np.bincount(owners, gradients * contrasts)
        inflation[line] = max(float(by_key @ by_key / (curvatures @ contrasts**2 + 1e-12)), 1)
    return bins.sums(gradients), inflation


def _stiffened(gradients: Floats, mass: Floats) -> Floats:
    """Return the curvatures with which each bin's own Newton step is right for a rare class.

    A bin with six times the positives expected of it should move by log 6, and not by 5.
    """
    excess = (abs(gradients) / mass.clip(1e-12)).clip(1e-9)
    return np.asarray(mass * excess / np.log1p(excess))


def _centred(sums: Floats, mass: Floats) -> Floats:
    """Take off each bin's share of the total gradient, which the base would absorb."""
    return np.asarray(sums - mass * sums.sum() / mass.sum())


def _most_worth(sums: Floats, mass: Floats) -> float:
    """Return the worth of a free line for each bin, which no lines can exceed."""
    return float((sums[mass > 0] ** 2 / mass[mass > 0]).sum() / 2)


def _n_printed(lines: dict[int, FeatureLines]) -> int:
    return sum(feature.n_printed for feature in lines.values())


def _same_lines(first: dict[int, FeatureLines], second: dict[int, FeatureLines]) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(lines.of_bin, second[place].of_bin) for place, lines in first.items()
    )


def _luck_of_groups(gradients: Floats, curvatures: Floats, reach: float) -> float:
    """Return the chance that noise would make one category stand out, or all differ, as much."""
    gradients, curvatures = gradients[curvatures > 0], curvatures[curvatures > 0]
    others = curvatures.sum() - curvatures
    alone = _evidence(gradients, curvatures, reach) + _evidence(gradients, others, reach)
    count, weights = len(gradients) - 1, curvatures / (curvatures + reach**2)
    # Satterthwaite's approximation, in which categories with few outcomes count for less.
    mean = weights @ (others / curvatures.sum())
    variance = weights**2 @ (2 + reach**2 / curvatures) * count / len(gradients)
    spread = weights @ (gradients**2 / curvatures)
    together = chdtrc(2 * mean**2 / variance, 2 * mean / variance * spread)
    return float(2 * min(chdtrc(1, 2 * alone.max()) * count, together))


def _evidence(gradients: Floats, curvatures: Floats, reach: float) -> Floats:
    """Return Bennett's exponent, given that one row adds at most `reach` to a gradient."""
    curvatures = curvatures.clip(1e-12)
    excess = reach * abs(gradients) / curvatures
    return np.asarray(curvatures / reach**2 * ((1 + excess) * np.log1p(excess) - excess))
