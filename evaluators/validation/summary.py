"""Moved to `evaluators.validation.result`."""

from evaluators.validation.result import Summary as Summary
