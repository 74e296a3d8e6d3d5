"""Moved."""

from streamrules.serving.store.history import add_past as add

__all__ = ["add"]
