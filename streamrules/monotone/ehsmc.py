"""Evolutionary hyperrectangle selection for monotone classification."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from streamrules import arguments
from streamrules.jit.arrays import Flags, Floats, Ints
from streamrules.monotone.base import Metric, MonotoneClassifier, Seed, check_seed
from streamrules.monotone.boxes import Boxes, Fitness, initial_boxes
from streamrules.ordinal import dominance
from streamrules.ordinal.ordering import DirectionsSetting, OrderSetting
from streamrules.rules import Axis, Condition, Nearest, RuleSet


@dataclass(kw_only=True, eq=False, repr=False)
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

    population: int = 50
    evaluations: int = 10_000
    alpha: float = 0.5
    beta: float = 0.66
    monotonicity: float = 0.25
    restart_share: float = 0.35
    monotonic_cst: DirectionsSetting = None
    class_order: OrderSetting = None
    random_state: Seed = None

    def check_settings(self) -> None:
        check_seed(self.random_state)
        arguments.whole("population", self.population, 2)
        arguments.whole("evaluations", self.evaluations)
        for name in ("alpha", "beta", "monotonicity", "restart_share"):
            arguments.number(name, getattr(self, name), 0, 1)

    def _prepare(self, values: Floats, grades: Ints) -> tuple[Boxes, Fitness]:
        """Return the boxes to choose from, and the judge of a choice."""
        self._metric = Metric(values, self._scales)
        labelled, _ = dominance.merge_duplicates(np.column_stack([values, grades]))
        sizes = {j: len(s.categories or ()) for j, s in enumerate(self._scales) if s.nominal}
        boxes = initial_boxes(values[labelled], grades[labelled], self._metric, sizes)
        rows, counts = dominance.distinct_with_counts(values, grades, len(self.class_order_))
        shares = self.alpha, self.beta, self.monotonicity
        return boxes, Fitness(boxes, self._metric, rows, self._oriented(rows), counts, shares)

    def _fit(self, values: Floats, grades: Ints) -> None:
        boxes, fitness = self._prepare(values, grades)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        selected = self._search(fitness, len(boxes.grades), random)
        chosen = np.flatnonzero(selected)
        self._boxes = boxes.take(chosen)
        # A box that decides no row only lowers the fitness, but the search may not get to it.
        selected[np.delete(chosen, self._deciding(values))] = False
        self._boxes = boxes.take(np.flatnonzero(selected))
        self.fitness_ = float(fitness(selected[None])[0])
        self._support = sum((d < 0).sum(axis=0) for d in self._distances(values)) / len(values)
        self.n_rules_ = int(selected.sum())

    def _search(self, fitness: Fitness, n_boxes: int, random: np.random.Generator) -> Flags:
        """Return the fittest selection that Eshelman's CHC search finds."""
        size, share = self.population, self.restart_share
        population = random.random((size, n_boxes)) < 0.5
        population[~population.any(axis=1)] = True  # So that the best is never an empty selection.
        scores = fitness(population)
        threshold, spent = n_boxes // 4, 0
        while spent < self.evaluations:
            children = _mate(population, threshold, random)
            spent += len(children)
            child_survived = False
            if len(children):
                pooled = np.concatenate([scores, fitness(children)])
                survivors = np.argsort(-pooled, kind="stable")[:size]  # Parents win ties.
                population, scores = np.vstack([population, children])[survivors], pooled[survivors]
                child_survived = bool((survivors >= size).any())
            if not child_survived:
                threshold -= 1
            if threshold < 0:
                population = _restart(population[scores.argmax()], size, share, random)
                scores = fitness(population)
                spent += size - 1
                threshold = int(share * (1 - share) * n_boxes)
        return np.asarray(population[scores.argmax()])

    def _grades(self, values: Floats) -> Ints:
        return self._boxes.grades[self._deciding(values)]

    def _deciding(self, values: Floats) -> Ints:
        """Return the box that decides each row."""
        return np.concatenate([distances.argmin(1) for distances in self._distances(values)])

    def _distances(self, values: Floats) -> Iterator[Floats]:
        for part in dominance.slices(len(values), len(self._boxes.grades)):
            yield self._boxes.distances(values[part], self._metric)

    def rules(self) -> RuleSet:
        """Return a rule per box, smallest first."""
        check_is_fitted(self)
        rules = tuple(
            self._rule(self._conditions(box), self._boxes.grades[box], support)
            for box, support in enumerate(np.asarray(self._support).tolist())
        )
        axes = tuple(
            Axis(scale.name, None if scale.nominal else span, scale.categories)
            for scale, span in zip(self._scales, self._metric.spans.tolist(), strict=True)
            if scale.nominal or np.isfinite(span)
        )
        classes = tuple(self.class_order_.tolist())
        return RuleSet(rules, self._rule((), 0, None), classes, Nearest(axes))

    def _conditions(self, box: int) -> Iterator[Condition]:
        for j, scale in enumerate(self._scales):
            if scale.nominal:
                yield scale.among(self._boxes.members[j][box])
            elif np.isfinite(self._metric.spans[j]):
                yield from scale.between(self._boxes.lows[box, j], self._boxes.highs[box, j])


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


def _restart(best: Flags, size: int, share: float, random: np.random.Generator) -> Flags:
    """Return the best selection, and copies of it that each have a share of their bits flipped."""
    flips = np.zeros((size, len(best)), np.bool_)
    flips[1:, : max(round(share * len(best)), 1)] = True
    return np.asarray(best ^ random.permuted(flips, axis=1))
