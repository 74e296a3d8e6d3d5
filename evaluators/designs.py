"""The design of an evaluation: which rows are scored, and which each learner learns."""

import math
from dataclasses import dataclass

import numpy as np

from streamrules.jit.arrays import Flags, Ints
from streamrules.logs.schedule import Batch

SCHEMES = ("cross", "split", "bootstrap")


class Procedure:
    """Test, then train: each row after the warm-up is scored, and every learner learns them all."""

    n_before_test = 0
    """How many rows of each window come before the first that is scored."""

    def withheld(self, numbers: Ints) -> Flags | None:
        """Flag those of these rows whose labels nobody learns, if there can be any."""
        return None

    def unscored(self, first_row: int, n_rows: int, warmup: int) -> slice | Flags:
        """Pick out those of some consecutive rows that are not scored."""
        return slice(max(warmup - first_row, 0))

    def dealt(self, batch: Batch, n_learners: int) -> list[Batch]:
        """Return the batch as each learner gets it."""
        return [batch] * n_learners


@dataclass
class PeriodicHoldout(Procedure):
    """After the warm-up, each window has some rows that are only learned and then `size` tests."""

    size: int
    warmup: int
    n_before_test: int

    def withheld(self, numbers: Ints) -> Flags:
        places = (numbers - self.warmup) % (self.n_before_test + self.size)
        return (numbers >= self.warmup) & (places >= self.n_before_test)

    def unscored(self, first_row: int, n_rows: int, warmup: int) -> Flags:
        return ~self.withheld(np.arange(first_row, first_row + n_rows))


@dataclass
class Folding(Procedure):
    """Every learner is scored on every row, and learns it as often as a draw says."""

    scheme: str
    random: np.random.Generator

    def dealt(self, batch: Batch, n_learners: int) -> list[Batch]:
        n_rows = len(batch.train)
        if self.scheme == "bootstrap":
            repeats, share = self.random.poisson(1, (n_rows, n_learners)), 1.0
        else:
            is_split = self.scheme == "split"
            by_draw = np.eye(n_learners, dtype=int) == is_split  # [fold drawn, learner]
            repeats = by_draw[(self.random.random(n_rows) * n_learners).astype(int)]
            share = by_draw.mean()
        horizon = math.ceil(batch.horizon * share)
        learned = (np.repeat(np.arange(n_rows), times) for times in repeats.T)
        return [Batch(batch.test, batch.train[rows], batch.due[rows], horizon) for rows in learned]
