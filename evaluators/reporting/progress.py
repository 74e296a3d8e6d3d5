"""Moved to `evaluators.progress`."""

from evaluators.progress import progress_bar as progress_bar
