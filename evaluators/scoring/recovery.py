"""Moved to `evaluators.scoring.drifts`."""

from evaluators.scoring.drifts import RECOVERY_MEASURES, mean_recovery
from evaluators.scoring.drifts import Span as Span
from evaluators.scoring.drifts import recovery_frame as recovery_frame
from evaluators.scoring.drifts import spans_of as spans_of

MEASURES, summary = RECOVERY_MEASURES, mean_recovery
