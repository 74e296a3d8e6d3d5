"""How a learner fares at each known drift."""

import math
from collections.abc import Sequence

import pandas as pd

TOLERANCE = 0.01
"""A learner has recovered once a window's accuracy is within this of the level before."""
_WINDOWS_BEFORE = 3
_COLUMNS = ["drift", "before", "lowest", "drop", "rows_to_recover"]


def recovery_frame(
    windows: pd.DataFrame, drifts: Sequence[int], widths: Sequence[int]
) -> pd.DataFrame:
    ends, accuracy = windows["row"], windows["accuracy"]
    starts = ends.shift(fill_value=0)
    spans = [
        (row - width // 2, row + width // 2) for row, width in zip(drifts, widths, strict=True)
    ]
    lines = []
    for i, (begin, finish) in enumerate(spans):
        previous = spans[i - 1][1] if i else 0
        following = spans[i + 1][0] if i + 1 < len(spans) else math.inf
        before = accuracy[(ends <= begin) & (ends > previous)].tail(_WINDOWS_BEFORE).mean()
        after = (ends > begin) & (ends <= following)
        back = ends[after & (starts >= finish) & (accuracy >= before - TOLERANCE)].min()
        lowest = accuracy[after & ~(ends > back)].min()
        lines.append([drifts[i], before, lowest, before - lowest, back - begin])
    return pd.DataFrame(lines, columns=_COLUMNS)
