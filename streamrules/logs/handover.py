"""Moved."""

from streamrules.logs.room import Handover

__all__ = ["Handover"]
