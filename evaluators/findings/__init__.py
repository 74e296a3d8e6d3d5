"""Checks of a source's rows for what would make a result mislead: leaks, copies, order, shifts."""

from streamrules.measures.findings import Finding

__all__ = ["Finding"]  # Pickles look for it here.
