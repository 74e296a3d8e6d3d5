"""These have moved to `serve`."""

from streamrules.cli.serve import backup, token, why

__all__ = ["backup", "token", "why"]
