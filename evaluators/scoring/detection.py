"""Moved to `evaluators.scoring.drifts`."""

from evaluators.scoring.drifts import DETECTION_MEASURES
from evaluators.scoring.drifts import Detection as Detection
from evaluators.scoring.drifts import detect as detect

MEASURES = DETECTION_MEASURES
