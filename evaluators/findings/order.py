"""Moved to `evaluators.findings`."""

from evaluators.findings import OutcomeOrder as OutcomeOrder
