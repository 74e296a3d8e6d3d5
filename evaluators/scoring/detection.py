"""Scoring a detector's alarms against the known drifts.

Bifet, Read, Pfahringer, Holmes and Žliobaitė, "CD-MOA: Change Detection Framework for Massive
Online Analysis", 2013.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evaluators.scoring.recovery import Span

MEASURES = ("n_alarms", "detection_delay", "missed_drifts", "false_alarms")


class Detection(NamedTuple):
    delays: list[float]
    """For each drift, the rows from its beginning to its first alarm. NaN if it was missed."""
    false_alarms: int


def detect(alarms: Sequence[int], spans: Sequence[Span], max_delay: int | None) -> Detection:
    """Match alarms with drifts. With a `max_delay`, a second alarm within it is not false."""
    delays: list[float] = []
    true: set[int] = set()
    followers = [*(span.begin for span in spans[1:]), math.inf]
    for span, following in zip(spans, followers, strict=False):
        last = following if max_delay is None else min(following, span.end + max_delay)
        timely = [row for row in alarms if span.begin < row <= last]
        delays.append(timely[0] - span.begin if timely else math.nan)
        true.update(timely[:1] if max_delay is None else timely)
    return Detection(delays, len(alarms) - len(true))
