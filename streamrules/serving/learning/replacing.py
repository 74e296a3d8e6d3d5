"""Moved."""

from streamrules.serving.learning.files import keep_apart

__all__ = ["keep_apart"]
