"""Findings, and the checks of calibration and shifts that a report of any learner makes."""

import math
from typing import NamedTuple

from streamrules.data.values import FeatureName
from streamrules.measures.stability import CHANGED_SHARE, SHIFTED, Figures
from streamrules.pickling import picklable

INVALIDATING_KINDS = ("leak", "duplicate", "overlap", "few_rows", "no_skill", "stale", "loss")
"""With a finding of one of these kinds, the evidence cannot be taken as it stands."""
KINDS = (
    *INVALIDATING_KINDS,
    *("calibration", "group", "rival", "weak_line", "segment", "label_order", "shift", "input"),
)
"""All that a validation may find, in falling order of weight."""
OF_A_FEATURE = ("leak", "weak_line", "segment", "shift")
ALERT, NOTE = "alert", "note"
_RATE_TOLERANCE = 0.15
"""How far a predicted rate may be off in a report, as a share of the rarer outcome's rate."""
_MOST_CALIBRATION_ERROR = 0.05


@picklable
class Finding(NamedTuple):
    """Something that was seen in the data or in a card's answers, and what to do about it.

    docs/validation.md lists the kinds. `feature` is the column that it concerns, or None. In a
    service it has a `level`, alert or note, and a time `since` which it stands. `size` is how bad
    it is, on its kind's own scale.

    >>> Finding("leak", "refund", "column 'refund' is filled in only after the outcome").kind
    'leak'
    """

    kind: str
    feature: FeatureName | None
    text: str
    level: str = ALERT
    since: str | None = None
    size: float = 1.0

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, object]:
        """Return it as a report's JSON has it."""
        return {"kind": self.kind, "feature": self.feature, "text": self.text}


def shift_finding(feature: FeatureName, figures: Figures, then: str, advice: str) -> Finding | None:
    """Judge a feature's shift where no card says what it is worth. `then` dates the old rows."""
    if abs(figures.missing - (before := figures.missing_before)) > CHANGED_SHARE:
        seen = f"is missing in {figures.missing:.0%} of the rows, against {before:.0%} {then}"
    elif figures.unseen > figures.unseen_before + CHANGED_SHARE:
        seen = f"has a category in {figures.unseen:.0%} of the rows that was not usual {then}"
    elif figures.psi > SHIFTED:
        seen = (
            f"has shifted from what it was {then}: {figures.change}. Its stability index is "
            f"{figures.psi:.2f}, where over {SHIFTED} is a clear change"
        )
    else:
        return None
    return Finding("shift", feature, f"{feature!r} {seen}; {advice}", NOTE)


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

    def written(self, decimals: int = 1) -> tuple[str, str]:
        """Write both as percentages, with enough decimals to show each, and tell them apart."""
        for count in range(decimals, 6):
            first, second = (f"{rate:.{count}%}" for rate in self)
            is_too_coarse = any(0 < rate * 10 ** (count + 2) < 2 for rate in self)
            if (first != second or self.predicted == self.true) and not is_too_coarse:
                break
        return first, second

    def finding(self, margin: float, outcome: str, advice: str) -> Finding | None:
        """Judge the rates for a report."""
        if not (0 < self.predicted < 1 and self.are_apart(margin, _RATE_TOLERANCE)):
            return None
        way = "high" if self.predicted > self.true else "low"
        seen = "they average {}, but {} came true".format(*self.written())
        text = f"the chances of {outcome} are too {way}: {seen}; {advice}"
        return Finding("calibration", None, text)


def calibration_finding(error: float, n_rows: int, advice: str) -> Finding | None:
    """Judge the mean gap between chances and true rates, over all bands of chances."""
    if not error > _MOST_CALIBRATION_ERROR + 2 / math.sqrt(max(n_rows, 1)):
        return None
    text = f"the chances are off by {100 * error:.0f} percentage points on average; {advice}"
    return Finding("calibration", None, text)
