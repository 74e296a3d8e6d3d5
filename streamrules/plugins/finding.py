"""A hint for unknown names."""

from streamrules.plugins import elsewhere as elsewhere
