"""Repairs of pickled results of earlier releases."""

from typing import Any


def counts_with_answered(_counts: object, state: dict[str, Any]) -> dict[str, Any]:
    """Add the weight of the answered rows. Release 1 averaged its log loss over all the rows."""
    sums, lines = state["sums"], state["lines"]
    return state | {
        "sums": {"answered": sums["weight"], **sums},
        "lines": {"answered": lines["weight"], **lines},
    }
