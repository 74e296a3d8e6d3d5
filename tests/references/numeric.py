"""The units of a numeric target and its intervals, from their definitions."""

import numpy as np


def scale(targets):
    """Return the mean and deviation with the wildest few pulled in, and the range to believe."""
    middle = np.sort(targets)[len(targets) // 2]
    ends, reaches = [], []
    for side in (-1, 1):
        gaps = sorted((gap for gap in side * (targets - middle) if gap > 0), reverse=True)
        wild = min(2 + len(targets) // 200, (len(targets) - 1) // 4, max(len(gaps) // 4, 2))
        end = gaps[wild] if len(gaps) > wild else 0
        growth = min(end / gaps[: 4 * wild + 1][-1], 6) if end else 0
        ends.append(middle + side * end)
        reaches.append(middle + side * end * max(growth**3 / 3, 1))
    held = targets.clip(*ends)
    return held.mean(), held.std(), *reaches


def interval(forecasts, targets, prediction, level):
    """Return an interval around a prediction, from earlier forecasts and their targets."""
    errors = targets - forecasts
    sizes = np.minimum(abs(errors), np.quantile(abs(errors), 0.99, method="lower"))
    line = np.polyfit(forecasts, sizes, 1)

    def usual(at):
        return np.maximum(np.polyval(line, at), sizes.mean() / 4)

    tails = [(1 - level) / 2, (1 + level) / 2]
    ends = np.quantile(errors / usual(forecasts), tails, method="weibull")
    return prediction + usual(prediction) * ends
