"""How a learner fares at each known drift: how soon it recovers, and when its alarms come.

Alarms are scored as in Bifet, Read, Pfahringer, Holmes and Žliobaitė, "CD-MOA: Change Detection
Framework for Massive Online Analysis", 2013.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from streamrules.pickling import picklable

TOLERANCE = 0.01
"""A learner has recovered once a window's accuracy is within this of the level before."""
RECOVERY_MEASURES = ("drop", "rows_to_recover", "unrecovered")
DETECTION_MEASURES = ("n_alarms", "detection_delay", "missed_drifts", "false_alarms")
_WINDOWS_BEFORE = 3


@picklable
class Span(NamedTuple):
    """The number of rows before a drift begins, before its middle, and before it ends."""

    begin: int
    middle: int
    end: int


@picklable
class Detection(NamedTuple):
    """How a detector's alarms match the known drifts."""

    delays: list[float]
    """For each drift, the rows from its beginning to its first alarm. NaN if it was missed."""
    false_alarms: int


def spans_of(drifts: Sequence[int], widths: Sequence[int]) -> list[Span]:
    """Return in order the spans of drifts that have these middles and widths."""
    pairs = zip(drifts, widths, strict=True)
    return sorted(Span(row - width // 2, row, row + width // 2) for row, width in pairs)


def recovery_frame(windows: pd.DataFrame, spans: Sequence[Span]) -> pd.DataFrame:
    """Return for each drift the accuracy before it, the drop, and the rows needed to recover."""
    ends, accuracy = windows["row"], windows["accuracy"]
    starts = ends.shift(fill_value=0)
    lines = []
    for i, (span, following) in enumerate(zip(spans, _next_beginnings(spans), strict=False)):
        previous = spans[i - 1].end if i else 0
        before = accuracy[(ends <= span.begin) & (ends > previous)].tail(_WINDOWS_BEFORE).mean()
        after = (ends > span.begin) & (ends <= following)
        back = ends[after & (starts >= span.end) & (accuracy >= before - TOLERANCE)].min()
        lowest = accuracy[after & ~(ends > back)].min()
        rows = 0 if lowest >= before - TOLERANCE else back - span.begin
        lines.append([span.middle, before, lowest, max(before - lowest, 0.0), rows])
    return pd.DataFrame(lines, columns=["drift", "before", "lowest", "drop", "rows_to_recover"])


def mean_recovery(recovery: pd.DataFrame, spans: Sequence[Span], rows: int) -> dict[str, float]:
    """Average over the drifts. Never to recover counts as all the rows up to the next drift."""
    if not (measured := recovery["drop"].notna()).any():
        return {}
    until_next = pd.Series([*(span.begin for span in spans), rows]).diff().shift(-1).iloc[:-1]
    needed = recovery["rows_to_recover"][measured]
    return {
        "drop": float(recovery["drop"].mean()),
        "rows_to_recover": float(needed.fillna(until_next).mean()),
        "unrecovered": float(needed.isna().sum()),
    }


def detect(alarms: Sequence[int], spans: Sequence[Span], max_delay: int | None) -> Detection:
    """Match alarms with drifts. With a `max_delay`, a second alarm within it is not false."""
    delays: list[float] = []
    true_alarms: set[int] = set()
    for span, following in zip(spans, _next_beginnings(spans), strict=False):
        last = following if max_delay is None else min(following, span.end + max_delay)
        timely = [row for row in alarms if span.begin < row <= last]
        delays.append(timely[0] - span.begin if timely else math.nan)
        true_alarms.update(timely[:1] if max_delay is None else timely)
    return Detection(delays, len(alarms) - len(true_alarms))


def _next_beginnings(spans: Sequence[Span]) -> list[float]:
    return [*(span.begin for span in spans[1:]), math.inf]
