"""Noticing chances that do not come true as often as they say."""

import math

from evaluators.findings import Finding

_RATIO, _GAP = 1.15, 0.05


def of_rate(predicted: float, true: float, margin: float, what: str, advice: str) -> Finding | None:
    """`margin` is how far chance alone could put the two rates apart."""
    if not 0 < predicted < 1 or not abs(predicted - true) > margin:
        return None
    if abs(predicted - true) < (_RATIO - 1) * min(true, 1 - true, predicted, 1 - predicted):
        return None
    way = "high" if predicted > true else "low"
    seen = f"they average {predicted:.1%}, but {true:.1%} came true"
    return Finding("calibration", None, f"the chances of {what} are too {way}: {seen}; {advice}")


def of_gap(error: float, n_rows: int, advice: str) -> Finding | None:
    if not error > _GAP + 2 / math.sqrt(max(n_rows, 1)):
        return None
    text = f"the chances are off by {100 * error:.0f} percentage points on average; {advice}"
    return Finding("calibration", None, text)
