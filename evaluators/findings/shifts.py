"""Noticing a feature whose values are no longer like those that came before."""

from typing import Any

from evaluators.findings import Finding
from streamrules.measures.stability import CHANGED_SHARE, SHIFTED, Figures


def of(name: Any, own: Figures, then: str, advice: str, title: str | None = None) -> Finding | None:
    if abs(own.missing - own.missing_before) > CHANGED_SHARE:
        seen = (
            f"is missing in {own.missing:.0%} of the rows, against {own.missing_before:.0%} {then}"
        )
    elif own.unseen > own.unseen_before + CHANGED_SHARE:
        seen = f"has a category in {own.unseen:.0%} of the rows that was not usual {then}"
    elif own.psi > SHIFTED:
        seen = (
            f"has shifted from what it was {then}: {own.change}. Its stability index is "
            f"{own.psi:.2f}, where over {SHIFTED} is a clear change"
        )
    else:
        return None
    return Finding("shift", name, f"{title or name!r} {seen}; {advice}")
