"""This has moved to `jobs`."""

from streamrules.serving.store.jobs import exported

__all__ = ["exported"]
