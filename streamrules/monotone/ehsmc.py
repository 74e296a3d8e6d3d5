"""Evolutionary hyperrectangle selection for monotone classification."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from streamrules import arguments
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.monotone.base import Metric, MonotoneClassifier, check_seed
from streamrules.monotone.boxes import Boxes, Fitness, initial_boxes
from streamrules.ordinal import dominance
from streamrules.rules import Axis, Condition, Nearest, RuleSet


class EHSMC(MonotoneClassifier):
    """EHSMC-CHC: a few boxes, chosen by evolution to be accurate, wide and monotone.

    A row gets the class of the smallest box that covers it, or else of the nearest. Monotonicity
    is encouraged, not guaranteed.

    Parameters
    ----------
    population, evaluations, restart_share
        The size and budget of the CHC search, and the share of bits flipped at a restart.
    alpha, beta, monotonicity
        The weights in the fitness: of accuracy against fewer boxes, of both against coverage, and
        (the paper's lambda) of fewer clashes against all three.
    monotonic_cst, class_order
        The direction of each feature, and the classes from the lowest. See docs/monotone.md.

    References
    ----------
    García, AlBar, Aljohani, Cano and García, "Hyperrectangles Selection for Monotonic
    Classification by Using Evolutionary Algorithms", 2016.

    Examples
    --------
    >>> print(EHSMC(random_state=0).fit([[1], [2], [8], [9]], [0, 0, 1, 1]).rules())
    IF 1 <= x0 <= 2 THEN 0 100%  [support 50.0%]
    IF 8 <= x0 <= 9 THEN 1 100%  [support 50.0%]
    Where no rule applies, the nearest one decides.
    """

    def __init__(
        self,
        *,
        population: int = 50,
        evaluations: int = 10_000,
        alpha: float = 0.5,
        beta: float = 0.66,
        monotonicity: float = 0.25,
        restart_share: float = 0.35,
        monotonic_cst: Any = None,
        class_order: Any = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(monotonic_cst=monotonic_cst, class_order=class_order)
        self.population = population
        self.evaluations = evaluations
        self.alpha = alpha
        self.beta = beta
        self.monotonicity = monotonicity
        self.restart_share = restart_share
        self.random_state = random_state

    def _check_settings(self) -> None:
        check_seed(self.random_state)
        arguments.whole("population", self.population, 2)
        arguments.whole("evaluations", self.evaluations)
        for name in ("alpha", "beta", "monotonicity", "restart_share"):
            arguments.number(name, getattr(self, name), 0, 1)

    def _prepare(self, values: Floats, grades: Ints) -> tuple[Boxes, Fitness]:
        self._metric = Metric(values, self._scales)
        labelled, _ = dominance.merge_duplicates(np.column_stack([values, grades]))
        sizes = {j: len(s.categories or ()) for j, s in enumerate(self._scales) if s.nominal}
        boxes = initial_boxes(values[labelled], grades[labelled], self._metric, sizes)
        first, groups = dominance.merge_duplicates(values)
        counts = dominance.class_counts(groups, grades, len(self.class_order_))
        shares = self.alpha, self.beta, self.monotonicity
        rows = values[first]
        return boxes, Fitness(boxes, self._metric, rows, self._oriented(rows), counts, shares)

    def _fit(self, values: Floats, grades: Ints) -> None:
        boxes, fitness = self._prepare(values, grades)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        selected, self.fitness_ = search(
            fitness,
            len(boxes.grades),
            self.population,
            self.evaluations,
            self.restart_share,
            random,
        )
        self._boxes = boxes.take(np.flatnonzero(selected))
        self._support = sum((d < 0).sum(axis=0) for d in self._distances(values)) / len(values)
        self.n_rules_ = int(selected.sum())

    def _distances(self, values: Floats) -> Iterator[Floats]:
        for part in dominance.slices(len(values), len(self._boxes.grades)):
            yield self._boxes.distances(values[part], self._metric)

    def _grades(self, values: Floats) -> Ints:
        nearest = np.concatenate([distances.argmin(1) for distances in self._distances(values)])
        return np.asarray(self._boxes.grades[nearest])

    def rules(self) -> RuleSet:
        """Return a rule per box, smallest first."""
        check_is_fitted(self)
        lines = enumerate(zip(self._boxes.grades, np.asarray(self._support).tolist(), strict=True))
        rules = tuple(self._rule(self._conditions(box), *line) for box, line in lines)
        axes = tuple(
            Axis(scale.name, None if scale.nominal else span, scale.categories)
            for scale, span in zip(self._scales, self._metric.spans.tolist(), strict=True)
            if scale.nominal or np.isfinite(span)
        )
        return RuleSet(
            rules, self._rule((), 0, None), tuple(self.class_order_.tolist()), Nearest(axes)
        )

    def _conditions(self, box: int) -> Iterator[Condition]:
        for j, scale in enumerate(self._scales):
            if scale.nominal:
                yield scale.among(self._boxes.members[j][box])
            elif np.isfinite(self._metric.spans[j]):
                yield from scale.between(self._boxes.lows[box, j], self._boxes.highs[box, j])


def search(
    fitness: Callable[[Flags], Floats],
    length: int,
    size: int,
    evaluations: int,
    restart_share: float,
    random: np.random.Generator,
) -> tuple[Flags, float]:
    """Return the fittest string found, with its fitness."""
    population = random.random((size, length)) < 0.5
    population[~population.any(axis=1)] = True  # So that the best is never an empty selection.
    scores, threshold, spent = fitness(population), length // 4, 0
    while spent < evaluations:
        children = _mate(population, threshold, random)
        spent += len(children)
        entered = False
        if len(children):
            pooled = np.concatenate([scores, fitness(children)])
            survivors = np.argsort(-pooled, kind="stable")[:size]  # Parents win ties.
            population, scores = np.vstack([population, children])[survivors], pooled[survivors]
            entered = bool((survivors >= size).any())
        threshold -= not entered
        if threshold < 0:
            population = _scatter(population[scores.argmax()], size, restart_share, random)
            scores = fitness(population)
            spent += size - 1
            threshold = int(restart_share * (1 - restart_share) * length)
    return population[scores.argmax()], float(scores.max())


def _mate(population: Flags, threshold: int, random: np.random.Generator) -> Flags:
    """Pair at random. Parents that differ enough swap half of the bits in which they do."""
    pairs = random.permutation(len(population))[: len(population) // 2 * 2].reshape(2, -1)
    differing = population[pairs[0]] ^ population[pairs[1]]
    halves = np.count_nonzero(differing, axis=1) // 2
    mating = halves > threshold
    swapped = np.zeros_like(differing[mating])
    for line, bits, count in zip(swapped, differing[mating], halves[mating], strict=True):
        line[random.permutation(bits.nonzero()[0])[:count]] = True
    return np.vstack([population[parents[mating]] ^ swapped for parents in pairs])


def _scatter(best: Flags, size: int, share: float, random: np.random.Generator) -> Flags:
    flips = np.zeros((size, len(best)), np.bool_)
    flips[1:, : max(round(share * len(best)), 1)] = True
    return np.asarray(best ^ random.permuted(flips, axis=1))
