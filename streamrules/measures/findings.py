"""Findings, and the checks for shifts and calibration that runs, validations and services share.

Each check takes its limits as arguments. A report is read once, so it may be quick to speak. An
alert is checked all day, so its caller sets stricter limits.
"""

import math
from typing import NamedTuple

from streamrules.data.values import FeatureName
from streamrules.measures.stability import CHANGED_SHARE, SHIFTED, Figures
from streamrules.pickling import picklable

INVALIDATING_KINDS = ("leak", "duplicate", "overlap", "few_rows", "no_skill")
"""With a finding of one of these kinds, the evidence cannot be taken as it stands."""
KINDS = (
    *INVALIDATING_KINDS,
    *("calibration", "rival", "weak_line", "segment", "label_order", "shift", "input"),
)
"""All that a validation may find, in falling order of weight."""
OF_A_FEATURE = ("leak", "weak_line", "segment", "shift")
_RATE_TOLERANCE = 0.15
"""How far a predicted rate may be off in a report, as a share of the rarer outcome's rate."""
_MOST_CALIBRATION_ERROR = 0.05


@picklable
class Finding(NamedTuple):
    """Something that was seen in the data or in a card's answers, and what to do about it.

    docs/validation.md lists the kinds. `feature` is the column that it concerns, or None.

    >>> Finding("leak", "refund", "column 'refund' is filled in only after the outcome").kind
    'leak'
    """

    kind: str
    feature: FeatureName | None
    text: str

    def __str__(self) -> str:
        return self.text


class ShiftLimits(NamedTuple):
    """How far a feature's shares of missing and unseen values may rise, and its highest index."""

    missing: float = CHANGED_SHARE
    unseen: float = CHANGED_SHARE
    psi: float = SHIFTED

    def exceeded_by(self, figures: Figures) -> set[str]:
        """Return the ways in which a feature has changed: "missing", "unseen" and "shifted"."""
        exceeded = {
            "missing": figures.missing > figures.missing_before + self.missing,
            "unseen": figures.unseen > figures.unseen_before + self.unseen,
            "shifted": figures.psi > self.psi,
        }
        return {kind for kind, is_exceeded in exceeded.items() if is_exceeded}


def shift_finding(
    feature: FeatureName, figures: Figures, then: str, advice: str, title: str | None = None
) -> Finding | None:
    """Judge a feature's shift for a report. `then` says in words when the earlier rows came."""
    limits = ShiftLimits()
    kinds = limits.exceeded_by(figures)
    if "missing" in kinds or figures.missing_before - figures.missing > limits.missing:
        before = figures.missing_before
        seen = f"is missing in {figures.missing:.0%} of the rows, against {before:.0%} {then}"
    elif "unseen" in kinds:
        seen = f"has a category in {figures.unseen:.0%} of the rows that was not usual {then}"
    elif "shifted" in kinds:
        seen = (
            f"has shifted from what it was {then}: {figures.change}. Its stability index is "
            f"{figures.psi:.2f}, where over {limits.psi} is a clear change"
        )
    else:
        return None
    return Finding("shift", feature, f"{title or feature!r} {seen}; {advice}")


class Rates(NamedTuple):
    """The mean chance that an outcome was given, and how often it came true."""

    predicted: float
    true: float

    def are_apart(self, margin: float, tolerance: float) -> bool:
        """Tell whether they differ by more than luck's `margin`, and by enough to matter.

        `tolerance` is a share of the rarer outcome's rate.
        """
        gap = abs(self.predicted - self.true)
        rarest = min(self.predicted, self.true, 1 - self.predicted, 1 - self.true)
        return gap > margin and gap >= tolerance * rarest

    def finding(self, margin: float, outcome: str, advice: str) -> Finding | None:
        """Judge the rates for a report."""
        if not (0 < self.predicted < 1 and self.are_apart(margin, _RATE_TOLERANCE)):
            return None
        way = "high" if self.predicted > self.true else "low"
        seen = f"they average {self.predicted:.1%}, but {self.true:.1%} came true"
        text = f"the chances of {outcome} are too {way}: {seen}; {advice}"
        return Finding("calibration", None, text)


def calibration_finding(error: float, n_rows: int, advice: str) -> Finding | None:
    """Judge the mean gap between chances and true rates, over all bands of chances."""
    if not error > _MOST_CALIBRATION_ERROR + 2 / math.sqrt(max(n_rows, 1)):
        return None
    text = f"the chances are off by {100 * error:.0f} percentage points on average; {advice}"
    return Finding("calibration", None, text)
