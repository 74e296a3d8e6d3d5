"""The units of a numeric target and its intervals, from their definitions."""

import numpy as np
from scipy.stats.mstats import winsorize


def scale(targets):
    """Return the mean, deviation and range, with the wildest few at either end pulled in."""
    wild = min(2 + len(targets) // 200, (len(targets) - 1) // 4)
    held = np.asarray(winsorize(targets, [(wild + 0.5) / len(targets)] * 2))
    return held.mean(), held.std(), held.min(), held.max()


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
