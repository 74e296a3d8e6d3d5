"""Converting VFDR's arrays to rules."""

import numpy as np

from streamrules.data.schema import Schema
from streamrules.jit.arrays import Floats
from streamrules.kernels.conditions import conditions_from
from streamrules.learners.vfdr.arrays import LEAST_VARIANCE, WEIGHT, State
from streamrules.rules import Distribution, Frequencies, Gaussian, NaiveBayes, Rule


def describe_rule(state: State, schema: Schema, slot: int) -> Rule:
    rules, counters, info = state.rules, state.counters[0], state.rules.info[slot]
    counts = rules.counts[slot].tolist()
    shares = Distribution.of(counts if sum(counts) else rules.inherited[slot].tolist())
    conditions = conditions_from(schema, rules.tests[slot, : info["size"]])
    support = (
        min(float(info["covered"] / (counters["weight"] - info["since"])), 1.0) if slot else None
    )
    if sum(counts) == 0 or sum(counts) < counters["bayes_from"]:
        return Rule(conditions, shares, support)
    columns = [column for column in state.by_name.tolist() if column < len(schema.names)]
    models = (_evidence(state, schema, slot, column, counts) for column in columns)
    return Rule(conditions, NaiveBayes(shares.probabilities, tuple(filter(None, models))), support)


def _evidence(
    state: State, schema: Schema, slot: int, column: int, counts: list[float]
) -> Gaussian | Frequencies | None:
    rules, name = state.rules, schema.names.by_code[column]
    if column not in schema.categories:
        return _gaussian(name, rules.moments[slot, :, :, column], counts)
    count = rules.n_values[slot, column]
    if count == 0:
        return None
    codes = rules.values[slot, column, :count].astype(np.int64).tolist()
    categories = tuple(schema.categories[column].by_code[code] for code in codes)
    sizes = rules.moments[slot, 1:, WEIGHT, column] + count
    likelihoods = (rules.tallies[slot, column, :count] + 1) / sizes
    return Frequencies(name, categories, tuple(map(tuple, likelihoods.tolist())))


def _gaussian(name: object, moments: Floats, counts: list[float]) -> Gaussian | None:
    (size, _, squares), *lines = moments.tolist()
    overall = squares / size if size else 0.0
    never_seen = any(count and not line[WEIGHT] for line, count in zip(lines, counts, strict=True))
    if overall <= LEAST_VARIANCE or never_seen:
        return None
    deviations = tuple(((s + overall) / w) ** 0.5 if w else 1.0 for w, _, s in lines)
    return Gaussian(name, tuple(mean for _, mean, _ in lines), deviations)
