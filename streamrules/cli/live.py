"""This has moved to `serve`."""

from streamrules.cli.serve import live

__all__ = ["live"]
