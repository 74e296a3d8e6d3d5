"""Moved to `evaluators.findings`."""

from evaluators.findings import Checks as Checks
from evaluators.findings import warning_findings as warning_findings
