"""The chance that a feature of pure noise would look as good as one does.

`reach` is the most that one row can add to a gradient. Bennett's bound allows for it, so that a
handful of positives or of large amounts is not taken for a pattern.
"""

import numpy as np
from scipy.special import chdtrc

from streamrules.jit.arrays import Floats
from streamrules.learners.page.lines import Lines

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
