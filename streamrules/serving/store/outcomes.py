"""These have moved to `writer`."""

from streamrules.serving.store.writer import Change, label_of

__all__ = ["Change", "label_of"]
