"""Moved to `streamrules.serving.watching.monitor`."""

from streamrules.serving.watching.monitor import Feed as Feed
