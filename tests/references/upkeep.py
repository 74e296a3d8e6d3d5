"""When a card forgets its past, how it shares its lines, and where a frozen card cuts."""

import numpy as np


def first_forgetting(losses, patience):
    """Return the first window that ends a run of so many poor ones, or None."""
    usual, verdicts = losses[0], ""
    for window, loss in enumerate(losses):
        if loss > 1.5 * usual + 0.05:
            verdicts += "p"
        else:
            verdicts, usual = verdicts + ".", 0.7 * usual + 0.3 * loss
        if verdicts.endswith("p" * patience):
            return window
    return None


def lines(total, lasting_share, late, past):
    """Return the most lasting terms, and the most current ones."""
    if not late:
        return round(total * lasting_share), total
    holds = lasting_share >= 0.15 and lasting_share * past >= 10_000
    current = 0 if holds else round(total * (1 - lasting_share) / 2)
    return total - current, current


def next_refit(rows, past, late):
    grown = 1.25 * past if late and past > 500 else 3 * past
    return rows + min(int(grown - past), 30_000)


def cuts_to_choose_from(values, loss_at, cut):
    """Return the ends between which a cut may settle, by trying one after each value."""
    values = np.unique(values[~np.isnan(values)])
    losses = [loss_at(value) for value in values[:-1]]
    first = last = np.argmin(losses) if min(losses) < loss_at(cut) - 2 else sum(values <= cut) - 1
    most = losses[first] + 0.5
    while first > 0 and losses[first - 1] <= most:
        first -= 1
    while last + 1 < len(losses) and losses[last + 1] <= most:
        last += 1
    return values[first], values[last + 1]


def decimals_needed(low, high):
    """Return the fewest decimals of any number from `low` up to, but without, `high`."""
    return next(d for d in range(-3, 9) if np.ceil(low * 10.0**d - 1e-9) < high * 10.0**d - 1e-9)
