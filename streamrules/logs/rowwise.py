"""Moved."""

from streamrules.serving.learning.waiting import same_features

__all__ = ["same_features"]
