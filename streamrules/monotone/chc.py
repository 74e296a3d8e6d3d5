"""Eshelman's CHC search over strings of bits."""

from collections.abc import Callable

import numpy as np

from streamrules.jit.arrays import Flags, Floats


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
