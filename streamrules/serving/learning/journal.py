"""Moved."""

from streamrules.serving.learning.files import Entry
from streamrules.serving.learning.files import journal_path as path_for

__all__ = ["Entry", "path_for"]
