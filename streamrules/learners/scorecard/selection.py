"""Choosing lasting terms stepwise, by what each adds to all the others on a quadratic loss."""

import numpy as np

from streamrules.jit.arrays import Floats, Ints
from streamrules.learners.scorecard import constants as c
from streamrules.learners.scorecard.fitting import Quadratic
from streamrules.learners.scorecard.search import least_gain


class Selection:
    """A set of slots, the base first, with its best points. No term has points of the wrong sign.

    A term's `importance` is twice the loss that would be added without it, and a candidate's
    gain twice the loss that it would save.
    """

    def __init__(self, loss: Quadratic, chosen: list[int], signs: Ints) -> None:
        self._loss, self._signs = loss, signs
        self._fit(chosen)

    def _fit(self, chosen: list[int]) -> None:
        hessian, target, _ = self._loss
        while True:
            self._inverse = np.linalg.inv(hessian[:, chosen][:, :, chosen])
            points = np.einsum("sij,sj->si", self._inverse, target[:, chosen])
            if (wrong := points[0] * self._signs[chosen]).min() >= 0 or np.isnan(wrong).any():
                break
            chosen = np.delete(chosen, wrong.argmin()).tolist()
        self.chosen, self.points = chosen, points
        self.importance: Floats = (points**2 / self._inverse.diagonal(0, 1, 2)).sum(axis=0)
        self.importance[0] = np.inf

    def gains(self) -> Floats:
        hessian, target, leans = self._loss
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

    def prune(self, most: int) -> None:
        """Drop the terms that are worth too little, and the least useful beyond `most`."""
        least = c.LEAST_IMPORTANCE * least_gain(len(self.points))
        while len(self.chosen) - 1 > most or self.importance.min() < least:
            self._fit(np.delete(self.chosen, self.importance.argmin()).tolist())

    def extend(self, bars: Floats, most: int, replacement: float) -> None:
        """Add the candidates whose gains clear their bars, best first.

        When there are `most` terms, the least important gives way if it is worth under
        `replacement` times the gain.
        """
        bars = bars.copy()
        for _ in range(c.LASTING_ADDITIONS):
            gains, before = self.gains(), self.chosen
            best = int((gains - bars).argmax())
            if not gains[best] >= bars[best]:
                return
            bars[best] = np.inf
            self._fit([*before, best])
            if len(self.chosen) - 1 > most and self.importance.min() >= replacement * gains[best]:
                self._fit(before)
            self.prune(most)
