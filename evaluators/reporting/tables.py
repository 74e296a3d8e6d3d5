"""Moved to `streamrules.measures.meanings`."""

from streamrules.measures.meanings import is_rare as is_rare
