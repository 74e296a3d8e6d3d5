"""Moved to `evaluators.scoring.drifts`."""

from evaluators.scoring.drifts import RuleSnapshots as RuleSnapshots
from evaluators.scoring.drifts import StabilityWatch as StabilityWatch
