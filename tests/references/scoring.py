"""The stream measures, each counted directly from lists of labels."""

import math
from collections import Counter
from statistics import fmean


def kappa(accuracy, reference):
    return (accuracy - reference) / (1 - reference) if reference < 1 - 1e-12 else math.nan


def commonest(labels, order):
    counts = Counter(labels)
    return max(order, key=lambda label: counts[label])


def measures(truths, guesses, rows, delay=0, window=None):
    """Measure the given rows. With `window`, the majority of kappa-M is a sliding one."""
    order = list(dict.fromkeys(truths))

    def known(t):
        return truths[: max(t - delay, 0)]

    def leader(t):
        recent = known(t)[max(t - delay - window + 1, 0) :] if window else known(t)
        return commonest([*recent, truths[t]], order)

    def rate(guess):
        return fmean(guess(t) == truths[t] for t in rows)

    accuracy = rate(lambda t: guesses[t])
    chance = sum(
        fmean(truths[t] == c for t in rows) * fmean(guesses[t] == c for t in rows) for c in order
    )
    return {
        "accuracy": accuracy,
        "kappa": kappa(accuracy, chance),
        "kappa_t": kappa(accuracy, rate(lambda t: (known(t) or order[:1])[-1])),
        "kappa_m": kappa(accuracy, rate(leader)),
        "majority": rate(lambda t: commonest(known(t), order) if known(t) else None),
        "no_change": rate(lambda t: (known(t) or [None])[-1]),
    }
