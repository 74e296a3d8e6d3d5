"""Moved."""

from streamrules.logs.history.state import usual_positive

__all__ = ["usual_positive"]
