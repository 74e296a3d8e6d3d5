"""Row weights that would make a result mislead."""

import numpy as np

from streamrules.jit.arrays import Floats

_SEVERAL = 5


def warning_of_counts(weights: Floats) -> str | None:
    """Say so if weights look like the sizes of groups, which no stream learner can unfold."""
    if (weights % 1 != 0).any() or len(np.unique(weights)) < _SEVERAL:
        return None
    return (
        "the weights look like counts of grouped rows. A weight says how much a row matters, not "
        "how often it came, so a stream learner learns less than from the rows written out; if "
        "they are counts, repeat each row that often and shuffle"
    )
