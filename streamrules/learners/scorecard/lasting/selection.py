"""Choosing lasting terms stepwise, by what each adds to all the others on a quadratic loss."""

import numpy as np

from streamrules.jit.arrays import Flags, Floats, Records
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.lasting.fitting import Quadratic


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
