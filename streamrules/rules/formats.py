"""Joined into `export`."""

from streamrules.rules.export import MEDIA_TYPES as MEDIA_TYPES
from streamrules.rules.export import as_file

written = as_file
