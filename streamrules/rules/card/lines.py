"""The lines of a card that apply to each of many rows, worded as `explain_one` words them."""

import itertools

import numpy as np

from streamrules.rules.columns import Columns
from streamrules.rules.explanation import award
from streamrules.rules.outcomes import Points
from streamrules.rules.predictor import Predictor
from streamrules.rules.values import spell


def applying(card: Predictor, columns: Columns) -> list[list[str]]:
    """Word each line once, or a slope once for each amount that prints differently."""
    every, scores = (card.fallback, *card), [spell(name) for name in card.score_names]
    texts = np.empty((len(columns), len(every)), object)
    applies = np.column_stack([columns.covered(rule) for rule in every])
    for place, rule in enumerate(every):
        assert isinstance(rule.outcome, Points)
        name, points = str(rule), np.array(rule.outcome.points)
        if rule.slope is None:
            texts[:, place] = award(name, scores, rule.outcome.points)
            continue
        units = columns.values(rule)
        # With its sign, since -0.001 prints as -0.00.
        alike = np.rint(units * points[0] * 100) + 0.1 * np.sign(units)
        rounded = len(points) == 1 and card.classes
        _, firsts, groups = np.unique(
            alike if rounded else units, return_index=True, return_inverse=True
        )
        amounts = (units[firsts, None] * points).tolist()
        texts[:, place] = np.array([award(name, scores, own) for own in amounts], object)[groups]
    flat, ends = texts[applies].tolist(), applies.sum(axis=1).cumsum().tolist()
    return [flat[start:stop] for start, stop in itertools.pairwise([0, *ends])]
