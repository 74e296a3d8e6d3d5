"""The search for a page's lines: the price of a line falls until the page is full."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from streamrules.jit.arrays import Floats
from streamrules.learners.page import constants as c
from streamrules.learners.page.bins import Bins
from streamrules.learners.page.lines import Lines, Market, best_groups, best_ranges
from streamrules.learners.page.points import Cells, Target

_INDEPENDENT = 0.8
"""Neighbouring cuts part the rows alike, so n of them count as n to this power."""


def of_ranges(gradients: Floats, curvatures: Floats, lines: Lines, reach: float) -> float:
    evidence = _evidence(lines.sums(gradients), lines.sums(curvatures), reach).sum()
    ways = max(len(gradients) - 2, 1) ** (_INDEPENDENT * min(len(lines.steps), 4))
    return float(chdtrc(len(lines.ridges) - 1, 2 * evidence) * ways)


def of_groups(gradients: Floats, curvatures: Floats, reach: float) -> float:
    """Test whether one category stands out, and whether all of them differ more than by chance."""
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
    curvatures = curvatures.clip(1e-12)
    excess = reach * abs(gradients) / curvatures
    found: Floats = curvatures / reach**2 * ((1 + excess) * np.log1p(excess) - excess)
    return found


_ROUGH = 1.0
"""During the search, a joint fit may stop this far from the best loss."""
_BOLDEST = 5.0
"""A sweep can overshoot where a class is rare, so a joint fit starts from no larger points."""


class Draft(NamedTuple):
    """Lines and points by the feature's place, the bases, and each row's total."""

    lines: dict[int, Lines]
    points: dict[int, Floats]
    bases: Floats
    totals: Floats

    @property
    def n_lines(self) -> int:
        return sum(own.n_printed for own in self.lines.values())


def fitted_together(
    target: Target,
    features: Sequence[Bins],
    lines: Mapping[int, Lines],
    points: Mapping[int, Floats],
    bases: Floats,
    tolerance: float = 1e-6,
) -> Draft:
    """Fit these lines, starting from these points and bases."""
    codes = {place: lines[place].of_bin[features[place].codes] for place in sorted(lines)}
    cells, sizes = Cells(target, codes.values()), [len(lines[place].ridges) for place in codes]
    on_lines = [
        np.arange(size)[:, None] == own[cells.rows]
        for size, own in zip(sizes, codes.values(), strict=True)
    ]
    found, totals = cells.fit(
        [line for own in on_lines for line in own],
        np.concatenate([[], *(lines[place].ridges for place in codes)]),
        np.concatenate([bases, *(points[place].clip(-_BOLDEST, _BOLDEST) for place in codes)]),
        tolerance=tolerance,
    )
    bases, *parts = np.split(found, np.cumsum([len(bases), *sizes])[:-1])
    return Draft(dict(lines), dict(zip(codes, parts, strict=True)), bases, totals)


class Search(NamedTuple):
    target: Target
    features: Sequence[Bins]
    directions: Sequence[int]
    reach: float  # The most that one row can add to a gradient.

    def within(self, budget: int) -> Draft:
        """Return the last draft that prints in so many lines."""
        draft = fitted_together(self.target, self.features, {}, {}, self.target.first_bases())
        total = self.target.curvatures(self.target.means(draft.totals)).sum()
        good, price = math.inf, max(c.FIRST_PRICE * total, c.LEAST_PRICE)
        while (following := self._at(price, draft, budget)) is not None:
            if price == c.LEAST_PRICE:
                return following
            draft, good = following, price
            fall = c.SLOW_FALL if draft.n_lines >= c.NEARLY_FULL * budget else c.QUICK_FALL
            price = max(price * fall, c.LEAST_PRICE)
        return self._between(good, price, draft, budget)

    def _between(self, good: float, cheap: float, draft: Draft, budget: int) -> Draft:
        """Fill what is left of the page, by prices above one at which it overflowed."""
        retries = c.RETRIES
        while retries and draft.n_lines < budget:
            price = 2 * cheap if math.isinf(good) else math.sqrt(good * cheap)
            retries -= not math.isinf(good)
            if (following := self._at(price, draft, budget)) is None:
                cheap = price
            else:
                draft, good = following, price
        return draft

    def _at(self, price: float, draft: Draft, budget: int) -> Draft | None:
        """Revise each feature with the others held still. Return None if the page overflows."""
        means = self.target.means(draft.totals)
        gradients, curvatures = self.target.gradients(means), self.target.curvatures(means)
        masses = [bins.sums(curvatures) for bins in self.features]
        market = Market(price, c.LEAST_SHARE * curvatures.sum())
        lines, points = dict(draft.lines), dict(draft.points)
        for place in self._order(gradients, masses) * c.SWEEPS:
            bins, mass = self.features[place], masses[place]
            before = points[place][lines[place].of_bin] if place in lines else 0.0 * mass
            own = bins.sums(gradients)
            stiff = _stiffened(own, mass) if self.target.logistic else mass
            sums, after = _centred(own + stiff * before, stiff), 0.0 * mass
            found = self._best(place, sums, stiff, market)
            if found is not None and (
                place in lines or self._beats_luck(place, own, mass, found, lines)
            ):
                lines[place] = found
                points[place] = found.sums(sums) / (found.sums(stiff) + found.ridges)
                after = points[place][found.of_bin]
            elif lines.pop(place, None) is None:
                continue
            change = after - before
            gradients -= curvatures * (change - change @ mass / mass.sum())[bins.codes]
        if sum(own.n_printed for own in lines.values()) > budget:
            return None
        if _same_lines(lines, draft.lines):
            return draft
        return fitted_together(self.target, self.features, lines, points, draft.bases, _ROUGH)

    def _order(self, gradients: Floats, masses: list[Floats]) -> list[int]:
        """Put the features with most to gain first, so that none is beaten by a poorer twin."""
        pairs = zip(self.features, masses, strict=True)
        gains = [_bound(_centred(b.sums(gradients), mass), mass) - b.size / 2 for b, mass in pairs]
        return sorted(range(len(gains)), key=lambda place: -round(gains[place], 6))

    def _best(self, place: int, sums: Floats, mass: Floats, market: Market) -> Lines | None:
        if numeric := self.features[place].cuts is not None:
            market = market._replace(price=max(market.price, c.LEAST_RANGE_PRICE))
        if _bound(sums, mass) <= 2 * market.price:
            return None
        if numeric:
            return best_ranges(sums, mass, market, self.directions[place])
        return best_groups(sums, mass, market)

    def _beats_luck(
        self, place: int, gradients: Floats, mass: Floats, found: Lines, on_page: Collection[int]
    ) -> bool:
        if self.features[place].cuts is None:
            chance = of_groups(_centred(gradients, mass), mass, self.reach)
        else:
            chance = of_ranges(_centred(gradients, mass), mass, found, self.reach)
        return chance * len(self.features) < (c.FALSE_ALARM if on_page else c.FIRST_FALSE_ALARM)


def _stiffened(gradients: Floats, mass: Floats) -> Floats:
    """Return the curvatures with which each bin's own Newton step is right for a rare class.

    A bin with six times the positives expected of it should move by log 6, and not by 5.
    """
    excess = (abs(gradients) / mass.clip(1e-12)).clip(1e-9)
    found: Floats = mass * excess / np.log1p(excess)
    return found


def _centred(sums: Floats, mass: Floats) -> Floats:
    found: Floats = sums - mass * sums.sum() / mass.sum()
    return found


def _bound(sums: Floats, mass: Floats) -> float:
    """Return the worth of a free line for each bin, which no lines can exceed."""
    return float((sums[mass > 0] ** 2 / mass[mass > 0]).sum() / 2)


def _same_lines(first: dict[int, Lines], second: dict[int, Lines]) -> bool:
    return first.keys() == second.keys() and all(
        np.array_equal(own.of_bin, second[place].of_bin) for place, own in first.items()
    )
